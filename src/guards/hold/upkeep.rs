//! The record itself. Only the stored one counts, since manifests are exported and copied, and
//! `kubectl rollout undo` brings back an old one. A client can ask for just two things.

use super::{
    deploy,
    judgement::Judgement,
    record::{self, Record},
    unrecorded,
    wording::Act,
};
use crate::{
    change::{Edit, Write, for_each_keyed_change},
    fields::PathPattern,
    json::quote,
    kubernetes::{KeyKind, managers, server_set},
};

/// Takes over the removal of the record, or what `repair` adds to it, if the write changes nothing else.
pub(super) fn accept_request(judgement: &mut Judgement<'_>, sent: Option<&str>) {
    let write = judgement.case.write;
    match (sent, judgement.writer.name) {
        (Some(sent), Some(managers::REPAIR)) if !changes_more(write) => accept_repair(judgement, sent),
        (None, name) if is_removed_on_purpose(judgement) => {
            for held in judgement.record.fields().to_vec() {
                // `repair --release` wants the setter to own the field.
                let edits = if name == Some(managers::REPAIR) { Vec::new() } else { deploy::disown(&write.new, &held) };
                judgement.end(None, &held.path, edits);
            }
        }
        _ => {}
    }
}

/// Anyone can write under the name of `repair`, so its entries only count if we arrive at the same.
fn accept_repair(judgement: &mut Judgement<'_>, sent: &str) {
    let (policy, write) = (judgement.case.policy, judgement.case.write);
    let Ok(sent) = Record::parse(sent) else { return };
    for conflict in unrecorded::conflicts(policy, &write.subject, &write.old, &judgement.record) {
        for held in conflict.fields.into_iter().filter(|held| sent.fields().contains(held)) {
            let path = held.path.clone();
            if judgement.remember(conflict.rule, held) {
                judgement.notes.add(Some(conflict.rule), Act::Repair, &path, Vec::new());
            }
        }
    }
}

/// A writer that replaces the whole object drops the record without meaning to.
fn is_removed_on_purpose(judgement: &Judgement<'_>) -> bool {
    let (policy, write) = (judgement.case.policy, judgement.case.write);
    let is_party =
        |name: &str| policy.holds_on(&write.subject).any(|it| it.against.matches(name) || it.lists_setter(name));
    match judgement.writer.name {
        Some(managers::ANNOTATE | managers::REPAIR) => true,
        name => name.is_some_and(|name| !is_party(name)) && !changes_more(write),
    }
}

fn changes_more(write: &Write<'_>) -> bool {
    let mut changes_more = false;
    for_each_keyed_change(write, &[&PathPattern::everything()], |change| {
        changes_more |= !server_set::is_never_deployed(&change.path);
    });
    changes_more
}

/// The edits that store `wanted` and leave it without an owner, so that no apply prunes it.
pub(super) fn edits(write: &Write<'_>, wanted: Option<&str>, sent: Option<&str>) -> Vec<Edit> {
    let mut edits = Vec::from_iter((wanted != sent).then(|| edit(wanted)));
    if sent.is_none() {
        return edits;
    }
    let (path, map) = (record::path(), KeyKind::Annotation.container());
    for entry in write.new.owners_of(&path) {
        let has_other_keys = entry.set().steps_under(map).len() > 1;
        edits.push(Edit::revoke(&entry.manager, if has_other_keys { &path } else { map }));
    }
    edits
}

pub(super) fn edit(text: Option<&str>) -> Edit {
    match text {
        Some(text) => Edit::Set { pointer: record::path(), value: quote(text) },
        None => Edit::Remove { pointer: record::path() },
    }
}
