//! Helm's hooks, and the objects that it refuses to take into a release.

use std::collections::BTreeMap;

use super::report::{Action, Plan};
use crate::{
    cli::manifests::Manifest,
    object::Object,
    tools::{
        self,
        helm::{self, MANAGER as HELM, RELEASE_NAME, RELEASE_NAMESPACE},
    },
};

/// Where charts put their release's name.
const RELEASE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];

/// Helm, and the tools that run its charts, create a hook anew each time.
pub fn is_hook(manifest: &Manifest, manager: &str) -> bool {
    tools::runs_charts(manager) && !manifest.0["metadata"]["annotations"][helm::HOOK].is_null()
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
        let [name, namespace] = [RELEASE_NAME, RELEASE_NAMESPACE].map(|key| live.annotation(key));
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
