//! What Helm does to a manifest between `helm template` and the API server.

use std::collections::BTreeMap;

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

/// Where charts put their release's name.
const RELEASE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];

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
pub struct Membership {
    /// As `namespace/name`.
    release: Option<String>,
    /// Whether the manifest's labels show that it was rendered for that release.
    is_confirmed: bool,
}

impl Membership {
    /// Nothing for a CRD, which Helm may have installed without marking it.
    pub fn of(live: &Object<'_>, manifest: &Manifest, manager: &str) -> Option<Self> {
        let is_marked = manager == HELM && manifest.text("/kind") != "CustomResourceDefinition";
        let [name, namespace] = HELM_ANNOTATIONS.map(|key| live.annotation(key));
        let labels = &manifest.0["metadata"]["labels"];
        is_marked.then(|| Self {
            is_confirmed: name.as_deref().is_some_and(|name| RELEASE_LABELS.iter().any(|key| labels[key] == name)),
            release: name.map(|name| format!("{}/{name}", namespace.unwrap_or_default())),
        })
    }
}

/// Helm does not add an object to a release if that exists already. The input does not name its
/// release, so that is taken to be the one that most of it is in.
pub fn refuse_strangers(plans: &mut [Plan]) {
    let mut tally: BTreeMap<&String, (usize, usize)> = BTreeMap::new();
    for membership in plans.iter().filter_map(|plan| plan.release.as_ref()) {
        if let Some((confirmed, all)) = membership.release.as_ref().map(|release| tally.entry(release).or_default()) {
            (*confirmed, *all) = (*confirmed + usize::from(membership.is_confirmed), *all + 1);
        }
    }
    let Some(ours) = tally.into_iter().max_by_key(|(_, counts)| *counts).map(|(release, _)| release.clone()) else {
        return;
    };
    for plan in plans {
        let home = match &plan.release {
            Some(Membership { release: None, .. }) => "no release".into(),
            Some(Membership { release: Some(other), is_confirmed: false }) if *other != ours => {
                format!("the release {other}, and others of this input to {ours}")
            }
            _ => continue,
        };
        plan.action = Action::Fail;
        plan.denial
            .get_or_insert(format!("It exists and belongs to {home}, so Helm refuses it: invalid ownership metadata."));
        plan.remedies.push("Upgrade with --take-ownership.".into());
    }
}
