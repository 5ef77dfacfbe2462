//! Keeps a deploy from failing on, or resetting, a field that something else sets. The last real change wins.
//!
//! When a setter changes a field, the [`record`] gets a digest of what it displaced. A deploy that
//! sends that value again is only repeating its manifest, so the live value is put back. One that
//! sends another has changed the manifest on purpose, which ends the hold.

mod condition;
mod deploy;
mod digest;
mod hand_back;
mod judgement;
mod moved;
mod notes;
mod record;
mod set;
mod stored;
mod tracked;
mod unrecorded;
mod upkeep;
mod wording;
mod writer;

use judgement::Judgement;
#[cfg(any(test, fuzzing))]
pub use record::Record;
#[cfg(test)]
pub use record::tests::record_from_short;
pub use stored::{HeldField, held_fields};
use strum::{IntoStaticStr, VariantArray};

use super::{
    About, Call, Case, Code, Depth, Event, Fails, Finding, FoundIn, Guard, Hook, Inspection, Interest, StoredCase,
    hook::REPLICAS,
};
use crate::{
    change::{Operation, may_change},
    kubernetes::{Catalog, KeyKind, KeyPlace, Resource, Subresource},
    policy::{HoldIndex, HoldRule, Policy},
};

/// A route of its own, since no write may be judged twice. An older server does not have it, but
/// cannot read a policy with `hold` rules either.
const ROUTE: &str = "/mutate/hold";
pub const HELD: Hook = Hook::added(&REPLICAS, "held-fields.fieldwarden.io", ROUTE, Fails::Open);
/// Gets the deploys that could undo a hand-back.
pub const HANDED_BACK: Hook = Hook::added(&REPLICAS, "handed-back-fields.fieldwarden.io", ROUTE, Fails::Closed);

pub struct Hold;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Check {
    Held,
    Recorded,
    Ended,
    Unclear,
    RecordKept,
    RecordFull,
    DamagedRecord,
    Conflict,
    Exposed,
    Released,
}

impl Code for Check {
    fn about(self) -> About {
        match self {
            Self::Held => About { event: Some(Event::Normal("FieldHeld")), ..About::WRITES },
            Self::Recorded | Self::Ended | Self::Unclear | Self::RecordKept | Self::RecordFull => About::WRITES,
            Self::DamagedRecord => About::BOTH,
            Self::Conflict | Self::Exposed => About::AUDITS,
            Self::Released => About { found_in: FoundIn::Neither, event: None },
        }
    }
}

impl Guard for Hold {
    const NAME: &'static str = "hold";
    /// In this order, because the second one's patch would make the first one's condition true.
    const HOOKS: &'static [&'static Hook] = &[&HELD, &HANDED_BACK];
    type Check = Check;

    fn wants(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Interest {
        let resources = |is_wanted: fn(&HoldRule) -> bool| {
            policy.holds.iter().filter(move |rule| is_wanted(rule)).flat_map(|rule| rule.resources.clone())
        };
        let (calls, condition): (Vec<Call>, _) = if *hook == HANDED_BACK {
            let call = |resource| Call { operations: &[Operation::Update], resource, subresources: Vec::new() };
            (resources(condition::fails_closed).map(call).collect(), condition::undoing(policy))
        } else {
            let call = |resource| Call {
                operations: Call::WRITES,
                subresources: storing_annotations(&resource, catalog),
                resource,
            };
            (resources(|_| true).map(call).collect(), condition::any_other(policy))
        };
        Interest { calls, conditions: vec![condition], ..Interest::default() }
    }

    fn judge(case: Case<'_, '_>) -> Vec<Finding> {
        let Case { policy, write, facts, route } = case;
        let Some(index) = policy.hold_indexes.get(&write.subject.resource) else { return Vec::new() };
        let records = record::in_both(write);
        if records == [None, None] && !write.may_shift_owners() && !concerns_a_setter(case, index) {
            return Vec::new();
        }
        let Some(strictest) = policy.holds_on(&write.subject).next() else { return Vec::new() };
        let is_judged =
            |it| it == Subresource::None || storing_annotations(&write.subject.resource, &facts.catalog).contains(&it);
        // Holding a finalizer against its removal would keep the object for ever.
        if !route.mutates() || !is_judged(write.subresource) || write.old.is_terminating() {
            return Vec::new();
        }
        Judgement::run(case, index, strictest, records)
    }

    fn audits(policy: &Policy, _: &Catalog, _: Inspection) -> Vec<(Resource, Depth)> {
        policy.holds.iter().flat_map(|rule| &rule.resources).map(|it| (it.clone(), Depth::Whole)).collect()
    }

    fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding> {
        stored::inspect(case)
    }
}

/// Whether the write may change a held path, and a setter, or what a migration makes look like a deploy, can be involved.
fn concerns_a_setter(Case { policy, write, .. }: Case<'_, '_>, index: &HoldIndex) -> bool {
    let names = write.new.entries().iter().map(|entry| &*entry.manager.name);
    let has_setter = !index.rules_for(names.chain([write.field_manager.as_deref().unwrap_or_default()])).is_empty();
    (has_setter || policy.migrations_of(&write.subject.resource).next().is_some()) && may_change(write, &index.outline)
}

/// The subresources through which the record can be written.
fn storing_annotations(resource: &Resource, catalog: &Catalog) -> Vec<Subresource> {
    let place = KeyPlace::own(KeyKind::Annotation);
    let all = Subresource::with_metadata(resource, catalog.is_custom(resource)).iter();
    all.filter(|(it, stores)| *it != Subresource::Binding && stores.keys_at(&place)).map(|(it, _)| *it).collect()
}
