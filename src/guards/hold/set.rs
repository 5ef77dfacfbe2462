//! A write by a setter: what it displaces is recorded, and an applier that owned the field keeps it.

use std::collections::HashSet;

use super::{
    digest, hand_back,
    judgement::{Judgement, Selected},
    record::Held,
    tracked,
    wording::Act,
    writer::Role,
};
use crate::{
    change::{Located, Undo, owned_as},
    fields::Path,
    policy::HoldRule,
};

/// Returns the paths of the entries that it has written.
pub(super) fn judge(judgement: &mut Judgement<'_>) -> HashSet<Path> {
    let write = judgement.case.write;
    let is_setter = |rule: &HoldRule| matches!(judgement.writer.role(rule), Role::Setter | Role::Lookalike);
    if !judgement.rules.iter().any(|rule| is_setter(rule)) {
        return HashSet::new();
    }
    let (changes, is_complete) = judgement.changes(is_setter);
    let mut recorded = Vec::new();
    for selected in &changes {
        let held = entry_for(judgement, selected);
        if judgement.remember(selected.rule, held.clone()) {
            recorded.push((selected, held));
        }
    }
    if let Some(last) = changes.last().filter(|_| !is_complete) {
        judgement.notes.add(Some(last.rule), Act::Overflow, &last.change.path, Vec::new());
    }

    // Only what is recorded can be held, and so only that may lose the 409 that protects it.
    let is_held = |(it, held): &&(&Selected<'_>, Held)| it.rule.is_enforced() && !held.unproven;
    let mut undo = Undo::new(write, recorded.iter().filter(is_held).map(|(it, _)| &it.change.path).collect());
    let (mut renewed, mut taken) = (HashSet::new(), Vec::new());
    for (Selected { rule, change, .. }, held) in &recorded {
        if held.unproven {
            judgement.notes.add(Some(rule), Act::Borrow, &change.path, Vec::new());
        } else {
            let back = hand_back::of_change(judgement, rule, (change, held), &mut undo);
            let was_handed_back = judgement.record.around(&held.path).is_some_and(|it| it.handed_back);
            let handed_back = (back.is_some() || was_handed_back) && !held.agrees_with_manifest();
            if judgement.remember(rule, Held { handed_back, ..held.clone() }) {
                let (field, edits) = back.unzip();
                taken.extend(field.map(|field| (*rule, field)));
                judgement.notes.add(
                    Some(rule),
                    Act::Set { is_handed_back: edits.is_some() },
                    &change.path,
                    edits.unwrap_or_default(),
                );
            }
        }
        if rule.is_enforced() {
            // A field that was added and is gone again leaves nothing to hold.
            if held.is_undeclared() && held.value.as_deref() == Some(digest::ABSENT) {
                judgement.record.remove(&held.path);
            }
            renewed.insert(held.path.clone());
        }
    }
    hand_back::drop_shared_claims(judgement, taken);
    renewed
}

fn entry_for(judgement: &Judgement<'_>, selected @ Selected { rule, change, .. }: &Selected<'_>) -> Held {
    let (write, setter) = (judgement.case.write, judgement.writer.manager());
    let (path, api_version) = (selected.lasting_path(write), write.subject.api_version());
    let unproven = judgement.writer.role(rule) == Role::Lookalike;
    if let Some(known) = judgement.record.around(&path) {
        let value = Located::value_at(&write.new, &known.path);
        let before = Located::value_at(&write.old, &known.path);
        // In another version, the digest of the manifest's value only holds if values look the same there.
        let is_comparable = known.api_version == api_version || known.value == judgement.digest(before);
        return Held {
            value: judgement.digest(value),
            displaced: known.displaced.clone().filter(|_| is_comparable),
            handed_back: known.handed_back && !unproven,
            unproven,
            ..Held::new(known.path.clone(), api_version, &setter)
        };
    }
    // Only a deployer's value is the manifest's. In an atomic list that the setter owns, the record shows what is its own.
    let owners: Vec<&str> = tracked::owners(&write.old, &change.path).map(|entry| &*entry.manager.name).collect();
    let is_deployed = || write.old.entries().iter().any(|entry| rule.is_deployer(&entry.manager.name));
    let is_foreign =
        |name: &&str| *name == setter.name || rule.lists_setter(name) || (!rule.is_deployer(name) && is_deployed());
    let is_recorded_nearby = || judgement.record.has_any_within(&owned_as(&[&write.old], &change.path));
    let is_unknown = !owners.is_empty() && owners.iter().all(is_foreign) && !is_recorded_nearby();
    let inside = judgement.record.fields().iter().filter(|held| held.path.is_within(&path));
    let inside: Vec<_> =
        inside.map(|held| (&held.path.steps()[path.steps().len()..], held.displaced.as_deref())).collect();
    let value = judgement.digest(change.new);
    Held {
        displaced: value.as_ref().filter(|_| !is_unknown).and_then(|_| digest::with(change.old, &inside, 0)),
        value,
        unproven,
        ..Held::new(path, api_version, &setter)
    }
}
