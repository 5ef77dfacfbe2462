//! Takes labels and annotations from a tool's old `Update` entries, which would otherwise keep them
//! for ever after it has moved to server-side apply.

use std::collections::HashSet;

use super::{
    Case, Check, Finding, Remedy,
    protected_keys::{map_field, own_rules},
    summarize,
};
use crate::{
    fields::{Entry, FieldPath, Manager},
    policy::{KeyKind, MigrateRule, Mode, ProtectRule},
    review::{Edit, Object, Write},
};

pub(super) fn judge(case: Case<'_, '_>, findings: &mut Vec<Finding>) {
    let write = case.write;
    for rule in rules(case, Mode::Audit).filter(|_| write.subresource.is_empty()) {
        let Some(manager) = write.manager(None).filter(|manager| rule.to.matches(manager)) else { continue };
        // An apply that declares nothing leaves no entry, and may still have abandoned keys.
        let manager_of_apply = Manager {
            name: manager.into(),
            operation: "Apply".into(),
            api_version: write.api_version().into(),
            ..Manager::default()
        };
        let blank = Entry { manager: manager_of_apply, fields: None };
        let stored = write.new.entries().iter().find(|entry| entry.manager.is(&blank.manager));
        let Some(applier) = stored.or(may_be_empty_apply(write, &blank.manager).then_some(&blank)) else { continue };
        findings
            .extend(plan(rule, &write.new, applier, &write.subject(), |kind, key| may_own(case, manager, kind, key)));
    }
}

/// Whether a write that left no `Apply` entry can have been an apply. Any update that sets a field
/// leaves an `Update` entry, and one that removes a field changes another manager's.
fn may_be_empty_apply(write: &Write<'_>, applier: &Manager<'_>) -> bool {
    let [old, new] = [&write.old, &write.new].map(|object| -> Vec<_> {
        let others = object.entries().iter().filter(|entry| !entry.manager.is(applier));
        others.map(|entry| (&entry.manager, entry.fields)).collect()
    });
    let has_updated = new.iter().any(|(manager, _)| manager.name == applier.name && manager.subresource.is_empty());
    !write.is_create() && write.field_manager.is_some() && !has_updated && old == new
}

pub(super) fn inspect(case: Case<'_, '_>, findings: &mut Vec<Finding>) {
    let write = case.write;
    for rule in rules(case, Mode::Audit) {
        for applier in write.new.entries().iter().filter(|entry| is_applier(rule, &entry.manager)) {
            let may_own = |kind, key: &str| {
                enforced_rules(case, kind, key).all(|rule| !rule.rules_out_manager(&applier.manager.name))
            };
            findings.extend(plan(rule, &write.new, applier, &write.subject(), may_own));
        }
    }
}

/// What `rule` hands to `applier`, of the keys that it `may_own`.
fn plan(
    rule: &MigrateRule,
    object: &Object<'_>,
    applier: &Entry<'_>,
    subject: &str,
    may_own: impl Fn(KeyKind, &str) -> bool,
) -> Option<Finding> {
    let (mut edits, mut keys) = (Vec::new(), Vec::new());
    for kind in [KeyKind::Label, KeyKind::Annotation] {
        let map = map_field(kind);
        let declared: HashSet<_> = applier.keys_under(&map).into_iter().collect();
        for legacy in object.entries().iter().filter(|entry| is_legacy(rule, &entry.manager)) {
            let handed_over =
                legacy.keys_under(&map).into_iter().filter(|key| declared.contains(key) || rule.abandoned.matches(key));
            for key in handed_over.filter(|key| may_own(kind, key)) {
                let field = map.field(&key);
                edits.extend([Edit::revoke(&legacy.manager, &field), Edit::grant(&applier.manager, &field)]);
                keys.push(format!("the {} {key:?}", kind.noun()));
            }
        }
    }
    (!edits.is_empty()).then(|| Finding {
        check: Check::LEGACY_ENTRY,
        mode: rule.mode,
        problem: format!(
            "An old entry of {} keeps {} from pruning {} on {subject}.",
            rule.from,
            applier.manager,
            summarize(keys)
        ),
        advice: String::new(),
        remedy: Remedy::Mend {
            edits,
            done: format!("Rule {:?} hands that over; the next apply prunes what it does not declare.", rule.name),
        },
    })
}

/// Whether a migration of at least this `mode` would take `key` from `loser`.
pub(super) fn explains_loss(case: Case<'_, '_>, mode: Mode, loser: &Manager<'_>, key: &str, field: &FieldPath) -> bool {
    let write = case.write;
    rules(case, mode).filter(|rule| is_legacy(rule, loser)).any(|rule| {
        let is_held = |object: &Object<'_>| object.owners_of(field).any(|entry| is_applier(rule, &entry.manager));
        is_held(&write.new) && (is_held(&write.old) || rule.abandoned.matches(key))
    })
}

/// Whether a migration of at least this `mode` would give `key` to `winner`.
pub(super) fn explains_gain(
    case: Case<'_, '_>,
    mode: Mode,
    winner: &Manager<'_>,
    key: &str,
    field: &FieldPath,
) -> bool {
    let write = case.write;
    rules(case, mode).filter(|rule| is_applier(rule, winner) && rule.abandoned.matches(key)).any(|rule| {
        let is_held = |object: &Object<'_>| object.owners_of(field).any(|entry| is_legacy(rule, &entry.manager));
        is_held(&write.old) && !is_held(&write.new)
    })
}

fn rules<'c>(case: Case<'c, '_>, at_least: Mode) -> impl Iterator<Item = &'c MigrateRule> {
    let Case { policy, write, .. } = case;
    let resource = &write.resource;
    policy
        .document
        .migrate
        .iter()
        .filter(move |rule| rule.resources.contains(resource) && policy.effective(rule.mode) >= at_least)
}

fn is_legacy(rule: &MigrateRule, manager: &Manager<'_>) -> bool {
    !manager.is_apply() && rule.from.matches(&manager.name)
}

fn is_applier(rule: &MigrateRule, manager: &Manager<'_>) -> bool {
    manager.applies_object() && rule.to.matches(&manager.name)
}

/// Borrowing the applier's name must not be a way to a protected key.
fn may_own(case: Case<'_, '_>, manager: &str, kind: KeyKind, key: &str) -> bool {
    enforced_rules(case, kind, key).all(|rule| rule.permits(Some(manager), &case.write.user))
}

fn enforced_rules<'c>(case: Case<'c, '_>, kind: KeyKind, key: &str) -> impl Iterator<Item = &'c ProtectRule> {
    own_rules(case, kind, key).into_iter().filter(move |rule| case.policy.effective(rule.mode) == Mode::Enforce)
}
