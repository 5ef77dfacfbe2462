//! Marks: fields that no object has, which fieldwarden writes into managedFields entries.
//!
//! The API server carries such a field along through every write that leaves managedFields to it, but for one: a
//! server-side apply replaces the applier's own entry whole. So a mark in an applier's entry tells an apply from a
//! patch, which otherwise look the same, and a mark in an entry of our own lasts as long as the ownership does.

use super::{Entry, Path, Step};
use crate::json::Json;

/// The name of every mark starts so.
pub const PREFIX: &str = "fieldwarden.io/";
/// The manager of the entry that carries the seals.
pub const SEAL_MANAGER: &str = "fieldwarden-seal";
/// In an applier's entry: it has been handed a value back, and has not applied since.
pub const HANDED_BACK: &str = "fieldwarden.io/handed-back";
/// In an applier's entry: a `migrate` rule has acted since it last applied. Under it is what the rule has handed it.
pub const MIGRATED: &str = "fieldwarden.io/migrated";
/// In an applier's entry: `fieldwarden move` has made it, and the applier has not applied since.
pub const MOVED: &str = "fieldwarden.io/moved";
/// In an `Update` entry. Under it is what a `migrate` rule has taken from that entry, for the next apply to decide on.
pub const PARKED: &str = "fieldwarden.io/parked";

/// Whether a step at the top of a field set is a mark.
pub fn is_mark(step: &Step) -> bool {
    step.name().is_some_and(|name| name.starts_with(PREFIX))
}

/// The same for a key as FieldsV1 spells it.
pub fn is_spelled(key: &str) -> bool {
    key.strip_prefix("f:").is_some_and(|name| name.starts_with(PREFIX))
}

pub fn path(name: &str) -> Path {
    Path::default().field(name)
}

/// Where an entry lists `field` under a mark.
pub fn under(mark: &str, field: &Path) -> Path {
    [Step::field(mark)].into_iter().chain(field.steps().iter().cloned()).collect()
}

impl<'a> Entry<'a> {
    /// The name of each mark, and the field set under it.
    pub fn marks(&self) -> Vec<(String, Json<'a>)> {
        let members = self.fields.map(Json::members).unwrap_or_default().into_iter();
        members.filter(|(key, _)| is_spelled(key)).map(|(key, set)| (key["f:".len()..].to_owned(), set)).collect()
    }

    pub fn has_mark(&self, name: &str) -> bool {
        self.manager.is_apply() && self.set().reaches(&path(name))
    }

    /// What is parked in this entry, as if it were still owned.
    pub fn parked(&self) -> Option<Self> {
        let set = self.fields?.get(&format!("f:{PARKED}"))?;
        (!self.manager.is_apply()).then(|| Self::new(self.manager.clone(), Some(set)))
    }

    pub fn carries_seals(&self) -> bool {
        self.manager.name == SEAL_MANAGER && self.manager.applies_object()
    }

    /// Whether it owns nothing. Anyone can write under our name, and a real claim must not hide behind it.
    pub fn has_only_seals(&self) -> bool {
        self.carries_seals() && self.fields.is_some_and(|set| set.members().iter().all(|(key, _)| is_spelled(key)))
    }
}
