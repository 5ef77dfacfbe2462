//! What Helm does to a manifest between `helm template` and the API server.

use serde_json::{Value, json};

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
