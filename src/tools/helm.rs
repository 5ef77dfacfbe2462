//! Helm 4 applies without force. Helm 3 patches under the same name, and so does Helm 4 on a release that is client-side.
//!
//! When a release goes over to server-side apply, and on a rollback, Helm first folds its own `Update` entry into its
//! `Apply` entry with a JSON patch.

use super::{Role, Tool};
use crate::{kubernetes::KeyKind, object::Object};

pub const MANAGER: &str = "helm";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// Of a release.
pub const LONGEST_NAME: usize = 53;
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const HOOK: &str = "helm.sh/hook";
/// `helm template` leaves these out.
pub const ADDS: [(KeyKind, &str); 3] = [
    (KeyKind::Annotation, RELEASE_NAME),
    (KeyKind::Annotation, RELEASE_NAMESPACE),
    (KeyKind::Label, "app.kubernetes.io/managed-by"),
];

pub(super) const TOOL: Tool = Tool {
    managers: &[(MANAGER, Role::AppliesUnforced)],
    adds: &ADDS,
    obeys: &[RESOURCE_POLICY],
    release: |object| Some(format!("the Helm release {}", object.annotation(RELEASE_NAME)?)),
    runs_charts: &[MANAGER],
    ..Tool::PLAIN
};

pub fn is_in_a_release(object: &Object<'_>) -> bool {
    object.annotation(RELEASE_NAME).is_some()
}

/// Whether `manager` is Helm or Flux's helm-controller, which both keep their releases in the cluster.
pub fn keeps_releases(manager: &str) -> bool {
    [MANAGER, "helm-controller"].contains(&manager)
}

/// Whether the entries show a client-side release, for when its record cannot be read.
pub fn deploys_by_update(object: &Object<'_>, manager: &str) -> bool {
    let mut own = object.entries().iter().filter(|entry| entry.manager.name == manager).peekable();
    is_in_a_release(object) && own.peek().is_some() && own.all(|entry| !entry.manager.is_apply())
}
