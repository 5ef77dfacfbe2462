//! Leaves an applier that does not force as the only owner of a field that a setter writes, so that
//! its next apply gets no 409.

use super::{
    judgement::{Judgement, MAX_CHANGES},
    record::Held,
    wording::Act,
    writer::Role,
};
use crate::{
    change::{Change, Edit, Undo, owned_as},
    fields::{Entry, FieldSet, Path, Step},
    object::Object,
    policy::{HoldRule, Policy},
};

/// The entries that a field is handed back to under `rule`.
pub(super) fn appliers<'o, 'a>(policy: &Policy, rule: &HoldRule, object: &'o Object<'a>) -> Vec<&'o Entry<'a>> {
    let is_unforced = |Entry { manager, .. }: &&Entry<'_>| {
        manager.applies_object() && policy.replicas.hands_back_to(&manager.name) && rule.is_deployer(&manager.name)
    };
    object.entries().iter().filter(is_unforced).collect()
}

/// The field that goes back, which may be the atomic list or map around the change, and the edits.
pub(super) fn of_change(
    judgement: &Judgement<'_>,
    rule: &HoldRule,
    (change, held): (&Change<'_>, &Held),
    recorded: &mut Undo<'_, '_>,
) -> Option<(Path, Vec<Edit>)> {
    let write = judgement.case.write;
    let field = owned_as(&[&write.old, &write.new], &change.path);
    // Nobody owns what is gone, so nothing conflicts, but a null has an owner. And the 409 has to go
    // on protecting whatever else the setter has changed in an atomic list.
    let is_atomic = field != change.path;
    let is_gone = !is_atomic && change.new.is_none() && write.new.owners_of(&field).next().is_none();
    if is_gone || (is_atomic && rule.is_enforced() && recorded.stays_changed(&field)) {
        return None;
    }
    let within = |object: &Object<'_>, applier: &Entry<'_>| -> Vec<Path> {
        let entries = object.entries().iter().filter(|entry| entry.manager.is(&applier.manager));
        entries.flat_map(|entry| entry.set().paths_within(&field)).collect()
    };
    let mut edits = Vec::new();
    let appliers = appliers(judgement.case.policy, rule, &write.old);
    let own = || write.new.entries().iter().filter(|entry| Some(&*entry.manager.name) == judgement.writer.name);
    for applier in &appliers {
        let kept = within(&write.new, applier);
        let lost = within(&write.old, applier).into_iter().filter(|path| kept.binary_search(path).is_err());
        edits.extend(lost.map(|path| Edit::grant(&applier.manager, &path)));
    }
    // The applier lost the field when the setter removed it, but its manifest still declares it.
    let is_declared = held.path == field && held.displaced.is_some() && !held.is_undeclared();
    if let ([applier], None, true) = (appliers.as_slice(), change.old, is_declared) {
        edits.extend(
            own().flat_map(|entry| entry.set().paths_within(&field)).map(|it| Edit::grant(&applier.manager, &it)),
        );
    }
    if edits.is_empty() {
        return None;
    }
    edits.extend(own().map(|entry| Edit::revoke(&entry.manager, &field)));
    Some((field, edits))
}

/// A setter that applies claims all that it sends, each time, and the items around it. Sharing those
/// would give the applier a 409 too, or keep it from pruning the item. `taken` has just been handed back.
pub(super) fn drop_shared_claims<'c>(judgement: &mut Judgement<'c>, mut taken: Vec<(&'c HoldRule, Path)>) {
    let (write, policy) = (judgement.case.write, judgement.case.policy);
    let Some(setter) = judgement.writer.applied else { return };
    let mut own = setter.set();
    let rules = judgement.rules.iter().filter(|rule| judgement.writer.role(rule) == Role::Setter);
    let changed = taken.len();
    for &rule in rules {
        for applier in appliers(policy, rule, &write.new) {
            let is_selected =
                |path: &Path| !is_item_itself(path) && rule.fields.iter().any(|it| it.leads_through(path));
            let shared = own.intersection(&applier.set()).leaves().into_iter().filter(is_selected);
            // A leaf of both may still have something under it that only the setter owns.
            taken.extend(shared.take(MAX_CHANGES).filter(|path| own.steps_under(path).is_empty()).map(|it| (rule, it)));
        }
    }
    for (index, (rule, field)) in taken.into_iter().enumerate() {
        own.remove(&field);
        let mut edits = vec![Edit::revoke(&setter.manager, &field)];
        for item in field.and_above().skip(1).filter(Path::is_item) {
            let is_appliers = appliers(policy, rule, &write.new).iter().any(|applier| applier.owns(&item));
            if is_appliers && has_only_the_item(&own, &item) {
                own.remove(&item);
                edits.push(Edit::revoke(&setter.manager, &item));
            }
        }
        if index < changed {
            judgement.notes.add_edits(rule, edits);
        } else {
            judgement.notes.add(Some(rule), Act::Claim, &field, edits);
        }
    }
}

/// Whether `path` is an item, or one of the fields that it is known by.
fn is_item_itself(path: &Path) -> bool {
    match path.steps() {
        [.., Step::Key(fields), Step::Field(name)] => fields.iter().any(|(key, _)| key == name),
        steps => matches!(steps.last(), Some(Step::Key(_))),
    }
}

fn has_only_the_item(set: &FieldSet<'_>, item: &Path) -> bool {
    set.steps_under(item).into_iter().all(|step| step.name().is_some() && is_item_itself(&item.then(step)))
}
