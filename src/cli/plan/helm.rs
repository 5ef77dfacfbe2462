//! What Helm does to a manifest between `helm template` and the API server.

use serde_json::{Value, json};

use super::report::{Action, Plan};
use crate::{
    cli::manifests::Manifest,
    fields::Path,
    json::Json,
    kubernetes::{
        KeyKind,
        managers::{HELM, HELM_ANNOTATIONS, HELM_HOOK, HELM_LABEL},
    },
    object::Object,
};

/// Helm, and the tools that run its charts, create a hook anew each time.
pub fn is_hook(manifest: &Manifest, manager: &str) -> bool {
    let runs_charts = manager.contains(HELM) || manager.starts_with("argocd") || manager == "fleetagent";
    runs_charts && !manifest.0["metadata"]["annotations"][HELM_HOOK].is_null()
}

/// The manifest with the label and the annotations of its release, where `manager` has set those on the live object.
pub fn as_deployed(manifest: &Manifest, live: &Object<'_>, manager: &str) -> Value {
    let mut deployed = manifest.0.clone();
    let keys = HELM_ANNOTATIONS.map(|key| (KeyKind::Annotation, key)).into_iter().chain([(KeyKind::Label, HELM_LABEL)]);
    let is_its_own = |path: &Path| manager == HELM || live.owners_of(path).any(|entry| entry.manager.name == manager);
    if !is_its_own(&KeyKind::Annotation.container().field(HELM_ANNOTATIONS[0])) || !is_in_a_release(live) {
        return deployed;
    }
    for (kind, key) in keys {
        if let Some(value) = live.get(&kind.container().field(key)).and_then(Json::text) {
            json_patch::merge(&mut deployed, &json!({"metadata": {format!("{}s", kind.noun()): {key: value}}}));
        }
    }
    deployed
}

fn is_in_a_release(live: &Object<'_>) -> bool {
    live.annotation(HELM_ANNOTATIONS[0]).is_some()
}

/// Helm 4 goes on updating a release that Helm 3 installed.
pub fn deploys_by_update(live: &Object<'_>, manager: &str) -> bool {
    let mut own = live.entries().iter().filter(|entry| entry.manager.name == manager).peekable();
    manager == HELM && is_in_a_release(live) && own.peek().is_some() && own.all(|entry| !entry.manager.is_apply())
}

/// What an object that exists is to Helm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    InARelease,
    Stranger,
}

impl Membership {
    /// Nothing for a CRD, which Helm may have installed without marking it.
    pub fn of(live: &Object<'_>, manifest: &Manifest, manager: &str) -> Option<Self> {
        let is_marked = manager == HELM && manifest.text("/kind") != "CustomResourceDefinition";
        is_marked.then(|| if is_in_a_release(live) { Self::InARelease } else { Self::Stranger })
    }
}

/// Helm does not add an object to a release if that exists already. Another object has to show that this is one.
pub fn refuse_strangers(plans: &mut [Plan]) {
    if !plans.iter().any(|plan| plan.release == Some(Membership::InARelease)) {
        return;
    }
    for plan in plans.iter_mut().filter(|plan| plan.release == Some(Membership::Stranger)) {
        plan.action = Action::Fail;
        plan.denial.get_or_insert(
            "It exists and belongs to no release, so Helm refuses it: invalid ownership metadata.".into(),
        );
        plan.remedies.push("Upgrade with --take-ownership.".into());
    }
}
