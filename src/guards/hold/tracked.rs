//! An entry of the record, checked against the stored object.

use super::{digest, record::Held};
use crate::{
    change::{Located, owned_as},
    fields::{Entry, Path, PathPattern},
    object::{Object, Subject},
    policy::HoldRule,
};

pub(super) enum Standing {
    /// The setter's value is still there.
    Current,
    /// It was replaced by a write that we did not see or did not act on.
    Outdated,
    /// It is of another API version, in which the field may be elsewhere or look different.
    Foreign,
}

pub(super) fn standing(
    held: &Held,
    subject: &Subject<'_>,
    object: &Object<'_>,
    at: Option<&Located<'_, '_>>,
) -> Standing {
    let is_as_recorded = |at: &Located<'_, '_>| held.value.as_ref().is_none_or(|value| *value == digest::of(at.value));
    // The setter may have set it again while the webhook was down.
    let is_still_setters = || !held.unproven && owners(object, &held.path).any(|entry| entry.manager.name == held.by);
    if at.is_some_and(is_as_recorded) {
        Standing::Current
    } else if held.api_version != subject.api_version() {
        Standing::Foreign
    } else if at.is_some() && is_still_setters() {
        Standing::Current
    } else {
        Standing::Outdated
    }
}

/// The entries that own a field, something in it, or the atomic list or map around it.
pub(super) fn owners<'o, 'a>(object: &'o Object<'a>, path: &Path) -> impl Iterator<Item = &'o Entry<'a>> + use<'o, 'a> {
    let reaching =
        |path: &Path| -> Vec<_> { object.entries().iter().filter(|entry| entry.set().reaches(path)).collect() };
    let direct = reaching(path);
    if direct.is_empty() { reaching(&owned_as(&[object], path)) } else { direct }.into_iter()
}

pub(super) fn owner_names(object: &Object<'_>, path: &Path) -> Vec<String> {
    owners(object, path).map(|entry| entry.manager.to_string()).collect()
}

/// Whether `rule` holds this field for the writer that set it. Without a place, the path alone has to tell.
pub(super) fn is_covered(held: &Held, rule: &HoldRule, places: &[&Located<'_, '_>]) -> bool {
    let selects = |pattern: &PathPattern| match places {
        [] => pattern.selects(&held.path),
        _ => places.iter().any(|at| at.is_selected_by(pattern, &held.path)),
    };
    rule.may_be_setter(&held.by) && rule.fields.iter().any(selects)
}
