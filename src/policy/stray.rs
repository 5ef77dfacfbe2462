//! Which entries are left over from a hand edit or from an earlier way to deploy.

use std::sync::LazyLock;

use serde::Serialize;

use super::Policy;
use crate::{
    fields::{Manager, Path, Step},
    glob::Patterns,
    kubernetes::{
        KeyKind, Resource, managers,
        server_set::{self, Moment},
    },
};

/// An `Update` entry that no controller looks after. What only it owns, no apply ever prunes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stray {
    HandEdit,
    Legacy,
}

impl Policy {
    /// What `entry` is on an object that `applier` deploys with server-side apply.
    pub fn stray(&self, entry: &Manager<'_>, applier: &str) -> Option<Stray> {
        static BY_HAND: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(managers::BY_HAND));
        let name = &*entry.name;
        if entry.is_apply() || !entry.subresource.is_empty() {
            None
        } else if name != managers::KUBECTL
            && (name == applier || self.replicas.appliers.matches(name) || managers::MAKERS.contains(&name))
        {
            Some(Stray::Legacy)
        } else {
            BY_HAND.matches(name).then_some(Stray::HandEdit)
        }
    }
}

impl Stray {
    /// Whether a field that such an entry owns is worth a word. Some are meant to be set by hand.
    pub fn counts(resource: &Resource, path: &Path) -> bool {
        if path.steps().last().and_then(Step::name) == Some(managers::RESTARTED_AT) {
            return false;
        }
        let Some(kind) = KeyKind::of(path) else {
            let mut names = path.steps().iter().rev().map(Step::name);
            let is_map_of_keys =
                matches!((names.next(), names.next()), (Some(Some("labels" | "annotations")), Some(Some("metadata"))));
            return !is_map_of_keys
                && !matches!(path.steps().first().and_then(Step::name), Some("metadata" | "status"));
        };
        let key = kind.key_in(path);
        let is_for_a_tool = key.starts_with("fieldwarden.io/")
            || key == managers::HELM_LABEL
            || managers::HELM_ANNOTATIONS.contains(&key);
        !is_for_a_tool && !server_set::patterns(resource, kind, Moment::STORED).any(|it| it.matches(key))
    }
}
