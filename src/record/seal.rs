//! The seals: [marks](crate::fields::marks) in an `Apply` entry of our own. They are stored on users' objects, so
//! every later version has to read them:
//!
//! ```text
//! manager: fieldwarden-seal
//! operation: Apply
//! fieldsV1:
//!   f:fieldwarden.io/seal:{"path":["spec","suspend"],"apiVersion":"batch/v1","by":"pager","rule":"pause",…}: {}
//!   f:fieldwarden.io/fails-closed:spec|suspend: {}
//! ```
//!
//! A seal repeats the record's entry without its user, start and earlier value, since anyone can write managedFields. The second kind of mark
//! tells the API server's condition where to look, so that the condition needs no rule.

use std::collections::BTreeSet;

use super::{Held, MAX_BYTES, Record, annotation};
use crate::{
    change::{Direction, Edit, Shift, Write, owned_as},
    fields::{Entry, Manager, Step, marks},
    kubernetes::managers,
    object::Object,
};

const SEAL: &str = "fieldwarden.io/seal:";
pub const FAILS_CLOSED: &str = "fieldwarden.io/fails-closed:";
/// Between the names in a mark of the second kind.
pub const SEPARATOR: &str = "|";
pub const MAX_NAMES: usize = 8;

/// The fields that the object's seals name. A seal names no rule if it was made from an entry that named none,
/// and here that becomes a rule with no name: only a stored record is trusted without one.
pub fn read(object: &Object<'_>) -> Vec<Held> {
    let (mut fields, mut bytes) = (Vec::new(), 0);
    for name in names_in(object) {
        let Some(text) = name.strip_prefix(SEAL) else { continue };
        bytes += text.len();
        // We write no more than a record holds.
        if bytes > MAX_BYTES {
            break;
        }
        if let Ok(held) = serde_json::from_str::<Held>(text)
            && held.is_sound()
        {
            fields.push(Held { handed_back: true, unproven: false, ..held.without_proof() });
        }
    }
    fields
}

/// Whether a field is handed back, also by a version that wrote no seals.
pub fn is_on(object: &Object<'_>) -> bool {
    let is_in_record = || {
        let record = Record::of(object, annotation::text_in(object).as_deref());
        record.is_ok_and(|record| record.has_any_handed_back())
    };
    !read(object).is_empty() || is_in_record()
}

/// Whether the write is `repair --release`, and `shift` is part of how that gives a sealed field to its setter. Anyone can make up a
/// seal, so that has to be a manager that `may_own` the field.
pub fn is_released(
    write: &Write<'_>,
    Shift { manager, path, direction }: &Shift<'_, '_>,
    may_own: impl Fn(&str) -> bool,
) -> bool {
    if !is_release(write) {
        return false;
    }
    let recorded = Record::of(&write.old, annotation::text_in(&write.old).as_deref()).map(|it| it.fields().to_vec());
    read(&write.old).into_iter().chain(recorded.unwrap_or_default()).any(|held| {
        let is_a_party = if *direction == Direction::Gain { manager.name == held.by } else { manager.applies_object() };
        held.handed_back && is_a_party && may_own(&held.by) && path.is_within(&owned_as(&[&write.old], &held.path))
    })
}

pub fn is_release(write: &Write<'_>) -> bool {
    write.field_manager.as_deref() == Some(managers::REPAIR)
        && write.new.seal_entry().is_none()
        && annotation::text_in(&write.new).is_none()
}

/// The marks for one handed-back field.
pub fn marks_for(held: &Held, fails_closed: bool) -> Vec<String> {
    let sealed = Held { user: None, since: None, was: held.was_without_value(), handed_back: false, ..held.clone() };
    let mut names = Vec::from_iter(serde_json::to_string(&sealed).map(|text| format!("{SEAL}{text}")));
    if fails_closed {
        names.push(closing_mark(held));
    }
    names
}

/// False if the object's seals let a deploy near this field pass while the webhook is down.
pub fn fails_closed(object: &Object<'_>, held: &Held) -> bool {
    object.seal_entry().is_none_or(|entry| entry.has_mark(&closing_mark(held)))
}

fn closing_mark(held: &Held) -> String {
    let plain = held.path.steps().iter().map_while(Step::name).take_while(|name| !name.contains(SEPARATOR));
    format!("{FAILS_CLOSED}{}", plain.take(MAX_NAMES).collect::<Vec<_>>().join(SEPARATOR))
}

/// The edits that leave `object` with just the `wanted` marks. A kind of mark that a later version wrote stays.
pub fn edits(object: &Object<'_>, api_version: &str, wanted: &BTreeSet<String>) -> Vec<Edit> {
    let present: BTreeSet<String> = names_in(object).into_iter().collect();
    let manager = Manager {
        name: marks::SEAL_MANAGER.into(),
        operation: "Apply".into(),
        api_version: api_version.into(),
        ..Manager::default()
    };
    let is_ours = |name: &&String| name.starts_with(SEAL) || name.starts_with(FAILS_CLOSED);
    let stale = present.difference(wanted).filter(is_ours).map(|name| Edit::revoke(&manager, &marks::path(name)));
    stale.chain(wanted.difference(&present).map(|name| Edit::grant(&manager, &marks::path(name)))).collect()
}

/// The edits that take out every seal, and the appliers' marks that go with them.
pub fn removal(object: &Object<'_>) -> Vec<Edit> {
    let mut edits = Vec::new();
    if let Some(entry) = object.seal_entry() {
        edits.extend(names_in(object).iter().map(|name| Edit::revoke(&entry.manager, &marks::path(name))));
    }
    let marked = object.entries().iter().filter(|entry| entry.has_mark(marks::HANDED_BACK));
    edits.extend(marked.map(|entry| Edit::revoke(&entry.manager, &marks::path(marks::HANDED_BACK))));
    edits
}

fn names_in(object: &Object<'_>) -> Vec<String> {
    object.seal_entry().map(Entry::marks).unwrap_or_default().into_iter().map(|(name, _)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users' objects hold this format, so the sample must never be edited.
    #[test]
    fn the_sample_of_a_seal_opens_whole() {
        let object = Object::parse(include_str!("../../tests/upgrade/samples/sealed.json")).unwrap();
        let [held] = &read(&object)[..] else { panic!("{:?}", read(&object)) };
        assert_eq!(held.path.to_string(), r#".spec.containers[name="app"].image"#);
        assert_eq!((&*held.by, held.rule.as_deref(), held.handed_back), ("updater", Some("images"), true));
        assert_eq!(edits(&object, "v1", &marks_for(held, true).into_iter().collect()), []);
        assert_eq!(object.entries().len(), 1, "a seal is nobody's entry");
        assert_eq!(removal(&object).len(), 3);
    }
}
