//! Which entries are left over from a hand edit or from an earlier way to deploy.

use serde::Serialize;

use super::Policy;
use crate::{
    fields::{Entry, Manager, Path, Step},
    kubernetes::{
        KeyKind, Resource, managers,
        server_set::{self, Moment},
    },
    object::Stored,
    tools::{self, Role, flux},
};

/// An entry that no controller looks after. What only it owns, no apply ever prunes.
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

    /// The same with the object at hand, and with what the applier `declares`. That tells a tool which used to deploy the
    /// object from one that only adds something of its own.
    pub fn stray_on(
        &self,
        stored: &Stored<'_>,
        entry: &Entry<'_>,
        applier: &str,
        declares: impl Fn(&Path) -> bool,
    ) -> Option<Stray> {
        let Entry { manager, .. } = entry;
        if tools::keeps_data_in(&manager.name, stored) {
            return None;
        }
        let is_another_tool = manager.name != applier && self.replicas.is_of_a_deploy(manager);
        if !is_another_tool || (!manager.is_apply() && tools::kubectl::TOOL.writes_as(&manager.name)) {
            return self.stray(manager, applier);
        }
        let is_its_mark = |path: &Path| KeyKind::of(path).is_some_and(|kind| tools::adds(kind, kind.key_in(path)));
        let shows_a_deploy = |path: &Path| {
            (Stray::counts(&stored.subject.resource, path) && declares(path))
                || (!manager.is_apply() && is_its_mark(path))
        };
        let shares_on_purpose = manager.name == flux::KUSTOMIZE && flux::leaves_entries(&stored.object);
        (!shares_on_purpose && entry.set().leaves().iter().any(shows_a_deploy)).then_some(Stray::Legacy)
    }
}

impl Stray {
    /// Whether this is in a Secret that the applier ships empty, for someone else to fill.
    pub fn is_filled_in(resource: &Resource, path: &Path, declares: impl Fn(&Path) -> bool) -> bool {
        let data = Path::of(&["data"]);
        resource.is("secrets") && path.is_within(&data) && !declares(&data) && !declares(&Path::of(&["stringData"]))
    }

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
        let is_for_a_tool = key.starts_with("fieldwarden.io/") || tools::adds(kind, key) || tools::is_obeyed(path);
        !is_for_a_tool && !server_set::patterns(resource, kind, Moment::STORED).any(|it| it.matches(key))
    }
}
