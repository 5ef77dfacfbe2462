//! Argo CD syncs with kubectl's client-side apply by default, and forces when it applies server-side.

use super::{Role, Tool, Update};
use crate::{kubernetes::KeyKind, object::Object};

/// Its value is `application:group/Kind:namespace/name`.
const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

pub(super) const TOOL: Tool = Tool {
    managers: &[
        // It never syncs. This is someone who edits or scales in the UI.
        ("argocd-server", Role::Person),
        // A sync with `Replace=true`, which names no manager.
        ("argocd-application-controller", Role::Updates(Update::Replace)),
        ("argocd-*", Role::AppliesForced(Update::ClientSideApply)),
    ],
    adds: &[(KeyKind::Annotation, TRACKING_ID)],
    release: application,
    takes_over: &[("argocd-controller", "kubectl-client-side-apply")],
    against_drift: Some("ServerSideDiff=true in the annotation argocd.argoproj.io/compare-options"),
    runs_charts: &["argocd"],
};

fn application(object: &Object<'_>) -> Option<String> {
    let id = object.annotation(TRACKING_ID)?;
    Some(format!("the Application {}", id.split(':').next()?))
}
