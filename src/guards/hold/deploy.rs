//! A write by anyone but a setter. A deployer that only repeats its manifest does not undo a held field.

use super::{
    digest,
    judgement::{Judgement, Tracked},
    moved::{self, Moved},
    record::{self, Held},
    tracked, unrecorded,
    wording::Act,
    writer::Role,
};
use crate::{
    change::{Change, Edit, Located, Undo, Write, owned_as},
    fields::{Entry, Manager, Path},
    kubernetes::{managers, server_set::Moment},
    object::Object,
    policy::{HoldRule, KeyRules, OnViolation},
};

/// A change to put back.
struct Undone<'c> {
    rule: &'c HoldRule,
    held: Held,
    change: Change<'c>,
    /// Whether it sends just the value that the setter has displaced.
    sends_displaced: bool,
}

pub(super) fn judge<'c>(judgement: &mut Judgement<'c>, recorded: Vec<Tracked<'c>>) {
    let mut undone = of_unrecorded_fields(judgement);
    for tracked in recorded {
        let rule = judgement.rule_against_writer(&tracked.held, &[&tracked.old, &tracked.new]);
        let sent = rule.and(tracked.change.as_ref()).map(|change| digest::of(change.new));
        let is_displaced = sent.is_some() && sent == tracked.held.displaced;
        match (rule, tracked.change) {
            (Some(rule), Some(change)) if is_repeated(judgement, rule, &tracked.held, &change, is_displaced) => {
                let sends_displaced = is_displaced && change.new.is_some() && judgement.keeps_digests();
                undone.push(Undone { rule, held: tracked.held, change, sends_displaced });
            }
            (_, Some(_)) => judgement.end(rule, &tracked.held.path, Vec::new()),
            (Some(rule), None)
                if !rule.holds_changes
                    && declares_live_value(judgement, &tracked.held, &tracked.old)
                    && !may_be_restored(judgement, &tracked.held.path) =>
            {
                let edits = disown(&judgement.case.write.new, &tracked.held);
                judgement.end(Some(rule), &tracked.held.path, edits);
            }
            (_, None) => {}
        }
    }
    put_back(judgement, undone);
}

/// Fields that a setter took before the rule existed, or while the webhook was down.
fn of_unrecorded_fields<'c>(judgement: &Judgement<'c>) -> Vec<Undone<'c>> {
    let write = judgement.case.write;
    // Looking for changes costs more than seeing that the record has all that a setter owns.
    let recorded: Vec<&Path> = judgement.record.fields().iter().map(|held| &held.path).collect();
    let owns_more = |entry: &Entry<'_>| !entry.keeps_within(&recorded);
    let has_setter =
        |rule: &HoldRule| write.old.entries().iter().any(|it| rule.lists_setter(&it.manager.name) && owns_more(it));
    let (changes, _) = judgement.changes(|rule| has_setter(rule) && judgement.writer.role(rule) == Role::Deployer);
    let mut undone = Vec::new();
    let paths: Vec<Path> = changes.iter().map(|it| it.lasting_path(write)).collect();
    let all: Vec<&Path> = paths.iter().collect();
    for (selected, path) in changes.into_iter().zip(paths.clone()) {
        // The change may only be that another item is in this place now.
        if moved::follow(write, &path, &all) != Moved::To(path.clone()) {
            continue;
        }
        if let Some(setter) =
            unrecorded::setter_of(&write.old, &judgement.record, selected.rule, &path, &selected.change.path)
        {
            let held = Held::new(path, write.subject.api_version(), setter);
            undone.push(Undone { rule: selected.rule, held, change: selected.change, sends_displaced: false });
        }
    }
    undone
}

/// Whether the deploy asks for nothing new.
fn is_repeated(
    judgement: &Judgement<'_>,
    rule: &HoldRule,
    held: &Held,
    change: &Change<'_>,
    is_displaced: bool,
) -> bool {
    if rule.holds_changes {
        return true;
    }
    let is_as_before = held.displaced.is_none() || is_displaced;
    let is_dropped = || change.new.is_none() || stopped_declaring(judgement, &change.path);
    !held.agrees_with_manifest() && (is_as_before || (is_dropped() && !is_replaced(judgement.case.write, &change.path)))
}

/// Whether the field's item gets another in its place, as a variable's `valueFrom` for its `value`. Both together may be invalid.
fn is_replaced(write: &Write<'_>, path: &Path) -> bool {
    let item = path.up(1);
    let [old, new] = [&write.old, &write.new].map(|object| Located::value_at(object, &item).filter(|_| item.is_item()));
    old.zip(new).is_some_and(|(old, new)| new.members().iter().any(|(name, _)| old.get(name).is_none()))
}

/// Whether what is sent is a default and not the manifest's. After a server-side apply nobody owns a
/// default, and `kubectl apply` records its manifest. Other writes leave no such trace.
fn stopped_declaring(judgement: &Judgement<'_>, path: &Path) -> bool {
    let write = judgement.case.write;
    if judgement.writer.name == Some(managers::CLIENT_SIDE_APPLY) {
        let is_declared = |object| in_last_applied(object, path, |at| at.value.is_some());
        return is_declared(&write.old) == Some(true) && is_declared(&write.new) == Some(false);
    }
    let is_owned = |field: &Path| write.new.entries().iter().any(|entry| entry.set().reaches(field));
    !is_owned(path)
        && !is_owned(&owned_as(&[&write.old, &write.new], path))
        && tracked::owners(&write.old, path).any(|entry| entry.manager.applies_object())
}

/// Whether the manifest has caught up with the setter, as when an image updater also commits to Git.
fn declares_live_value(judgement: &Judgement<'_>, held: &Held, live: &Located<'_, '_>) -> bool {
    let (write, path) = (judgement.case.write, &held.path);
    // An export of the object is no manifest, and another tool's says nothing of the one that was handed the field.
    let is_an_export = || {
        write.new.owners_of(&record::path()).next().is_some()
            || in_last_applied(&write.new, &record::path(), |at| at.value.is_some()) == Some(true)
    };
    let is_writers = |entry: &Entry<'_>| judgement.writer.applied.is_some_and(|it| it.manager.is(&entry.manager));
    if is_an_export() || (held.handed_back && !tracked::owners(&write.old, path).any(is_writers)) {
        return false;
    }
    match judgement.writer.applied {
        Some(_) => tracked::owners(&write.new, path).any(is_writers),
        None if judgement.writer.name == Some(managers::CLIENT_SIDE_APPLY) => {
            in_last_applied(&write.new, path, |at| digest::of(at.value) == digest::of(live.value)) == Some(true)
        }
        // What was read from the cluster and edited would still have the record.
        None => judgement.writer.name == Some(managers::REPLACE) && record::text_in(&write.new).is_none(),
    }
}

/// Whether a `protect` rule, which is called first, would put the live value in place of this writer's.
fn may_be_restored(judgement: &Judgement<'_>, path: &Path) -> bool {
    let (Write { subject, old, user, .. }, protection) = (judgement.case.write, &judgement.case.policy.protection);
    let fields = protection.fields_in(subject, old).into_iter();
    let on_fields = fields.filter(|(it, ..)| it.is_within(path) || path.is_within(it)).map(|(.., rule)| rule);
    on_fields.chain(KeyRules::new(protection, subject, old, Moment::STORED).on(path)).any(|rule| {
        rule.is_enforced() && rule.on_violation == OnViolation::Restore && !rule.permits(judgement.writer.name, user)
    })
}

fn in_last_applied<T>(object: &Object<'_>, path: &Path, read: impl Fn(&Located<'_, '_>) -> T) -> Option<T> {
    let text = object.annotation(managers::LAST_APPLIED)?;
    let manifest = Object::parse(&text).ok()?;
    Located::find(&manifest, path).map(|at| read(&at))
}

/// Takes a field from its setter. With no record, the setter's claim alone would get it held again.
pub(super) fn disown(object: &Object<'_>, held: &Held) -> Vec<Edit> {
    let field = owned_as(&[object], &held.path);
    let own = tracked::owners(object, &held.path).filter(|entry| entry.manager.name == held.by);
    own.map(|entry| Edit::revoke(&entry.manager, &field)).collect()
}

fn put_back<'c>(judgement: &mut Judgement<'c>, mut undone: Vec<Undone<'c>>) {
    let write = judgement.case.write;
    // Without an entry, the next real change could not be told from this one.
    undone.retain(|Undone { rule, held, change, sends_displaced }| {
        // The usual deploy leaves the entry as it is.
        if *sends_displaced && judgement.record.fields().contains(held) {
            return true;
        }
        let is_dropped = stopped_declaring(judgement, &change.path);
        let sent = judgement.digest(change.new.filter(|_| !is_dropped));
        let next = Held {
            api_version: write.subject.api_version(),
            value: judgement.digest(change.old),
            displaced: if rule.holds_changes { held.displaced.clone().or(sent) } else { sent },
            handed_back: held.handed_back && !is_dropped,
            ..held.clone()
        };
        judgement.remember(rule, next) || rule.holds_changes || held.handed_back
    });
    let enforced = undone.iter().filter(|it| it.rule.is_enforced());
    let mut undo = Undo::new(write, enforced.map(|it| &it.change.path).collect());
    for Undone { rule, held, change, .. } in &undone {
        let mut edits = undo.edits(change);
        // An applier that has let go of a field would prune it again at each apply.
        let is_writer =
            |manager: &Manager<'_>| manager.subresource.is_empty() && Some(&*manager.name) == judgement.writer.name;
        let regrants =
            |edit: &Edit| matches!(edit, Edit::Grant { manager, .. } if manager.is_apply() && is_writer(manager));
        let still_sends = || {
            let field = owned_as(&[&write.old, &write.new], &change.path);
            write.new.entries().iter().any(|entry| is_writer(&entry.manager) && entry.set().reaches(&field))
        };
        if edits.iter().any(regrants) && !still_sends() {
            edits.retain(|edit| !regrants(edit));
        }
        judgement.notes.add(
            Some(rule),
            Act::Hold { setter: held.by.clone(), is_final: rule.holds_changes },
            &change.path,
            edits,
        );
    }
}
