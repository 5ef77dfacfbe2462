//! Keeps a deploy from failing on, or resetting, a field that something else sets. The last real change wins.
//!
//! When a setter changes a field, the [record](crate::record) gets a digest of what it displaced. A deploy that
//! sends that value again is only repeating its manifest, so the live value is put back. One that
//! sends another has changed the manifest on purpose, which ends the hold.
//!
//! [`machine`] has every decision. [`run`] finds the events for it, and [`actions`] carries out what it says.

mod actions;
mod arrivals;
mod client_side;
mod condition;
mod deploy;
mod dry_run;
mod events;
mod expiry;
mod hand_back;
mod hotfix_wording;
mod judgement;
mod listing;
mod machine;
mod memory;
mod moved;
mod notes;
mod requests;
mod run;
mod scale;
mod self_service;
mod set;
mod shelter;
mod split;
mod stored;
mod unrecorded;
mod unseen;
mod upkeep;
mod wording;
mod writer;

pub use listing::{HeldField, has_traces, held_fields, recorded_fields};
pub use self_service::fault_in;
use strum::{IntoStaticStr, VariantArray};

use super::{
    About, Call, Case, Code, Depth, Event, Fails, Finding, FoundIn, Guard, Hook, Inspection, Interest, StoredCase,
    hook::REPLICAS,
};
use crate::{
    change::{Operation, json_patch, may_change},
    fields::Path,
    kubernetes::{Catalog, Resource, Subresource},
    policy::{HoldRule, Mode, Policy, self_service::SelfService},
    record::{self, request},
};

/// A server from before the `hold` rules does not have this route, but cannot read a policy with such rules either.
const ROUTE: &str = "/mutate/hold";
pub const HELD: Hook = Hook::added(&REPLICAS, "held-fields.fieldwarden.io", ROUTE, Fails::Open);
/// Gets the deploys that could undo a hand-back.
pub const HANDED_BACK: Hook = Hook::added(&REPLICAS, "handed-back-fields.fieldwarden.io", ROUTE, Fails::Closed);
/// Gets a write that changes the record once more, and again after any later webhook has changed the object. A
/// registry mirror, for one, rewrites both the setter's image and the manifest's after the other two have seen them.
pub const REWRITTEN: Hook = Hook {
    is_called_again: true,
    ..Hook::added(&REPLICAS, "rewritten-fields.fieldwarden.io", "/mutate/hold/rewritten", Fails::Open)
};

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
    Drift,
    Released,
    Expired,
    Extended,
    Refused,
    ScaleNotHeld,
    BadAnnotation,
}

impl Code for Check {
    fn about(self) -> About {
        match self {
            Self::Held => About { event: Some(Event::Normal("FieldHeld")), ..About::WRITES },
            Self::Recorded
            | Self::Ended
            | Self::Unclear
            | Self::RecordKept
            | Self::RecordFull
            | Self::Extended
            | Self::Refused
            | Self::ScaleNotHeld => About::WRITES,
            Self::Expired => About { event: Some(Event::Normal("HoldExpired")), ..About::BOTH },
            Self::DamagedRecord | Self::BadAnnotation => About::BOTH,
            Self::Conflict | Self::Exposed => About::AUDITS,
            Self::Drift | Self::Released => About { found_in: FoundIn::Neither, event: None },
        }
    }
}

impl Guard for Hold {
    const NAME: &'static str = "hold";
    /// In this order, because the second one's patch would make the first one's condition true.
    const HOOKS: &'static [&'static Hook] = &[&HELD, &HANDED_BACK, &REWRITTEN];
    type Check = Check;

    fn wants(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Interest {
        let (is_wanted, condition): (fn(&HoldRule) -> bool, _) = if *hook == HANDED_BACK {
            (condition::fails_closed, condition::undoing(policy))
        } else if *hook == REWRITTEN {
            (HoldRule::is_enforced, condition::changing_the_record())
        } else {
            (|_| true, condition::any_other(policy))
        };
        let resources = policy.holds.iter().filter(|rule| is_wanted(rule)).flat_map(|rule| &rule.resources);
        let mut calls: Vec<Call> = resources.map(|resource| call(hook, resource, catalog)).collect();
        if *hook == HELD {
            calls.extend(scales(policy, catalog));
        }
        Interest { calls, conditions: vec![condition], ..Interest::default() }
    }

    fn judge(case: Case<'_, '_>) -> Vec<Finding> {
        let Case { policy, write, facts, route } = case;
        if write.subresource == Subresource::Scale && route.mutates() {
            return scale::judge(case);
        }
        let own = SelfService::of(policy, &write.subject, &[&write.new, &write.old]);
        let is_asked = own.rule.is_some()
            || own.fault.is_some()
            || write.field_manager.as_ref().is_some_and(|name| name.starts_with(request::PREFIX));
        if !has_traces(&write.old) && !has_traces(&write.new) && !is_asked && !concerns_a_setter(case) {
            return Vec::new();
        }
        let is_judged =
            |it| it == Subresource::None || storing_annotations(&write.subject.resource, &facts.catalog).contains(&it);
        // Holding a finalizer against its removal would keep the object for ever.
        if !route.mutates() || !is_judged(write.subresource) || write.old.is_terminating() {
            return Vec::new();
        }
        let mut findings = run::judge(case, &upkeep::Annotation::of(record::in_both(write)), own.rule.as_deref());
        findings.extend(own.fault.and_then(|fault| self_service::in_write(case, &fault)));
        if route.hook == Some(&REWRITTEN) {
            // The first call has reported all else.
            findings.retain(|finding| finding.mode == Mode::Enforce && !finding.edits().is_empty());
            if json_patch(findings.iter().flat_map(Finding::edits), &write.new, &write.old).is_empty() {
                findings.clear();
            }
        }
        findings
    }

    fn audits(policy: &Policy, _: &Catalog, _: Inspection) -> Vec<(Resource, Depth)> {
        policy.holds.iter().flat_map(|rule| &rule.resources).map(|it| (it.clone(), Depth::Whole)).collect()
    }

    fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding> {
        stored::inspect(case)
    }
}

/// The writes to a resource that one of this guard's entries gets.
pub(super) fn call(hook: &Hook, resource: &Resource, catalog: &Catalog) -> Call {
    if *hook == HELD {
        Call {
            operations: Call::WRITES,
            subresources: storing_annotations(resource, catalog),
            resource: resource.clone(),
        }
    } else {
        Call { operations: &[Operation::Update], subresources: Vec::new(), resource: resource.clone() }
    }
}

/// The writes to `/scale` that a rule may hold.
fn scales(policy: &Policy, catalog: &Catalog) -> Vec<Call> {
    let mut calls = Vec::new();
    for rule in &policy.holds {
        let may_hold = |count: &Path| rule.may_hold_scales_of(count);
        for kind in rule.resources.iter().filter_map(|it| catalog.get(it)).filter(|it| it.counts.values().any(may_hold))
        {
            calls.push(Call {
                operations: Call::WRITES,
                subresources: vec![Subresource::Scale],
                resource: kind.resource.clone(),
            });
        }
    }
    calls
}

/// Whether a setter may claim or change a held path, or have its value changed.
fn concerns_a_setter(Case { policy, write, .. }: Case<'_, '_>) -> bool {
    let Some(index) = policy.hold_indexes.get(&write.subject.resource) else { return false };
    let names = write.new.entries().iter().map(|entry| &*entry.manager.name);
    let has_setter = || !index.rules_for(names.chain([write.field_manager.as_deref().unwrap_or_default()])).is_empty();
    write.may_shift_owners() || (has_setter() && may_change(write, &index.outline))
}

/// The subresources through which the record can be written.
fn storing_annotations(resource: &Resource, catalog: &Catalog) -> Vec<Subresource> {
    let all = Subresource::with_metadata(resource, catalog.is_custom(resource)).iter();
    all.filter(|(it, stores)| *it != Subresource::Binding && stores.annotations).map(|(it, _)| *it).collect()
}
