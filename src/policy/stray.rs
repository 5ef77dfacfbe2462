//! Which entries are left over from a hand edit or from an earlier way to deploy.

use serde::Serialize;

use super::Policy;
use crate::{
    fields::{Manager, Path, Step},
    kubernetes::{
        KeyKind, Resource, managers,
        server_set::{self, Moment},
    },
    tools::{self, Role},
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
        let name = &*entry.name;
        if entry.is_apply() || !entry.subresource.is_empty() {
            return None;
        }
        let is_the_applier = name == applier && name != tools::kubectl::SERVER_SIDE_APPLY;
        if is_the_applier
            || self.replicas.is_of_a_deploy(entry)
            || matches!(tools::role(name), Role::Maker | Role::Updates(_))
        {
            return Some(Stray::Legacy);
        }
        tools::is_person(name, false).then_some(Stray::HandEdit)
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
        let is_for_a_tool = key.starts_with("fieldwarden.io/") || tools::adds(kind, key);
        !is_for_a_tool && !server_set::patterns(resource, kind, Moment::STORED).any(|it| it.matches(key))
    }
}
