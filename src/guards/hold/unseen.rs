//! A deploy that no rule saw. The record then still has the value that the manifest had before.

use super::{judgement::Judgement, memory};
use crate::{
    change::Located,
    fields::{Entry, marks},
    object::Object,
    policy::HoldRule,
    record::Held,
};

/// An applier without its mark has applied unseen, or under a release that made no marks. What its manifest has is no longer known.
pub(super) fn forget_what_was_displaced(judgement: &mut Judgement<'_>) {
    let (policy, old) = (judgement.case.policy, &judgement.case.write.old);
    let is_unmarked = |entry: &Entry<'_>| {
        entry.manager.applies_object()
            && policy.replicas.hands_back_to(&entry.manager.name)
            && !entry.has_mark(marks::HANDED_BACK)
    };
    // A release from before the seals made no marks either.
    if old.seal_entry().is_none() || !old.entries().iter().any(is_unmarked) {
        return;
    }
    let is_applied = |held: &&Held| {
        let owners: Vec<_> = memory::owners(old, &held.path).collect();
        let is_live =
            Located::find(old, &held.path).is_some_and(|at| at.value.is_some() && memory::is_as_recorded(held, &at));
        // If the applier now changes the field, the displaced value still tells a repeat from a new manifest.
        let sends_another = |applier: &Entry<'_>| {
            judgement.writer.name == Some(&applier.manager.name)
                && Located::change_between(&held.path, [old, &judgement.case.write.new]).is_some()
        };
        held.handed_back
            && is_live
            && matches!(owners[..], [only] if is_unmarked(only) && !sends_another(only))
            && !memory::is_migrated(old, &held.path)
    };
    for held in judgement.record.fields().iter().filter(is_applied).cloned().collect::<Vec<_>>() {
        judgement.update(&Held { displaced: None, ..held });
    }
}

/// Whether a deployer's `Apply` entry has a field that we never handed back, or the atomic list or map around it.
pub(super) fn has_gone_to_a_deployer(object: &Object<'_>, held: &Held, rule: &HoldRule) -> bool {
    let is_a_deployers = |Entry { manager, .. }: &Entry<'_>| {
        manager.applies_object() && manager.name != held.by && rule.is_deployer(&manager.name)
    };
    !held.handed_back
        && !held.agrees_with_manifest()
        && !held.is_a_removal()
        && memory::owners(object, &held.path).any(is_a_deployers)
        && !memory::is_migrated(object, &held.path)
}
