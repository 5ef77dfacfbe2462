//! Keeps a deploy from failing on, or resetting, a count that something else scales.

mod condition;
mod hand_back;
mod parent;
mod scale;
mod stored;
mod wording;

pub use stored::Count;
use strum::{IntoStaticStr, VariantArray};

use super::{
    About, Call, Case, Code, Depth, Event, Fails, Finding, FoundIn, Guard, Hook, Inspection, Interest, StoredCase,
    hook::REPLICAS,
};
use crate::{
    change::{Operation, claims_on},
    fields::{Entry, Path},
    kubernetes::{Catalog, Kind, Resource, Subresource, split_api_version},
    object::Object,
    policy::Policy,
};

/// Gets the deploys that could undo a hand-back.
pub const HANDED_BACK: Hook = Hook::added(&REPLICAS, "handed-back.fieldwarden.io", REPLICAS.route, Fails::Closed);

pub struct Replicas;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Check {
    Held,
    Kept,
    HandedBack,
    ScalerRecorded,
    UnlistedManager,
    Unconfirmed,
    UnknownAnnotation,
    Conflict,
    Exposed,
    Drift,
    Released,
}

impl Code for Check {
    fn about(self) -> About {
        match self {
            Self::Held | Self::Kept => About { event: Some(Event::Normal("ReplicasHeld")), ..About::WRITES },
            Self::HandedBack
            | Self::ScalerRecorded
            | Self::UnlistedManager
            | Self::Unconfirmed
            | Self::UnknownAnnotation => About::WRITES,
            Self::Conflict | Self::Exposed => About::AUDITS,
            Self::Drift | Self::Released => About { found_in: FoundIn::Neither, event: None },
        }
    }
}

impl Guard for Replicas {
    const NAME: &'static str = "replicas";
    const HOOKS: &'static [&'static Hook] = &[&REPLICAS, &HANDED_BACK];
    type Check = Check;

    fn wants(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Interest {
        let rules = &policy.replicas;
        let fails_closed = rules.protects_hand_backs();
        let interest = |operations, subresources: &[Subresource], condition| {
            let call = |resource| Call { operations, resource, subresources: subresources.into() };
            Interest {
                calls: scalable(catalog).map(call).collect(),
                conditions: vec![condition],
                may_grow_by: condition::MAX_GROWTH,
            }
        };
        if *hook == HANDED_BACK && fails_closed {
            interest(&[Operation::Update], &[], condition::lowering(rules, catalog))
        } else if *hook == REPLICAS && rules.mode.is_on() {
            interest(Call::WRITES, &[Subresource::Scale], condition::any_other(rules, catalog, fails_closed))
        } else {
            Interest::default()
        }
    }

    fn judge(case: Case<'_, '_>) -> Vec<Finding> {
        let Case { policy, write, facts, route } = case;
        let is_on = policy.replicas.mode.is_on() && route.mutates();
        let Some(kind) = facts.catalog.get(&write.subject.resource).filter(|_| is_on) else { return Vec::new() };
        let Some(path) = kind.count_path(&write.subject.version) else { return Vec::new() };
        match write.subresource {
            Subresource::None => parent::judge(case, kind, path),
            Subresource::Scale => Vec::from_iter(scale::judge(case, kind)),
            _ => Vec::new(),
        }
    }

    /// In any mode, since a lower one is what exposes a count.
    fn audits(_: &Policy, catalog: &Catalog, _: Inspection) -> Vec<(Resource, Depth)> {
        scalable(catalog).map(|resource| (resource, Depth::Metadata)).collect()
    }

    fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding> {
        let Some(count) = Count::of(case) else { return Vec::new() };
        match case.inspection {
            Inspection::Everything | Inspection::Ownership => {
                count.conflicts().into_iter().chain(count.exposure()).chain(count.drift()).collect()
            }
            Inspection::Exposure => Vec::from_iter(count.exposure()),
            Inspection::Release => Vec::from_iter(count.release()),
        }
    }
}

fn scalable(catalog: &Catalog) -> impl Iterator<Item = Resource> {
    catalog.kinds().filter(|kind| !kind.counts.is_empty()).map(|kind| kind.resource.clone())
}

/// The count's path in the API version that `entry` was written in.
fn count_path<'k>(kind: &'k Kind, entry: &Entry<'_>) -> Option<&'k Path> {
    kind.count_path(split_api_version(&entry.manager.api_version).1)
}

fn owns_count(kind: &Kind, entry: &Entry<'_>) -> bool {
    count_path(kind, entry).is_some_and(|path| entry.owns(path))
}

fn count_owners(kind: &Kind, workload: &Object<'_>) -> Vec<String> {
    claims_on(workload, |entry| count_path(kind, entry)).iter().map(|(owner, _)| owner.to_string()).collect()
}

fn has_selector(entry: &Entry<'_>) -> bool {
    entry.set().reaches(&Path::of(&["spec", "selector"]))
}

/// Whether `entry` is that of a whole manifest, and not of a tool that sets a field or two. Every
/// manifest of a workload has its selector. For a kind without one, any other field has to do.
fn is_deployer(kind: &Kind, workload: &Object<'_>, entry: &Entry<'_>) -> bool {
    if workload.entries().iter().any(has_selector) {
        return has_selector(entry);
    }
    let mut spec = entry.set().within(&Path::of(&["spec"]));
    count_path(kind, entry).map(|count| spec.remove(count));
    !spec.is_empty()
}
