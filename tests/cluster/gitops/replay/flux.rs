//! Flux's two controllers, which both find drift by a forced dry run.

use serde_json::{Value, json};

use super::{
    Outcome, Replay, Shown,
    merging::{canonical, folded, leaves},
};
use crate::support::{Object, Reply, objects::escape};

const KUSTOMIZE: &str = "kustomize-controller";
const HELM: &str = "helm-controller";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Replay {
    pub(super) fn reconcile_kustomization(&mut self, manifest: &Value) -> Outcome<Shown> {
        let (live, predicted) = self.dry_run(KUSTOMIZE, &typed(self.labelled(manifest, "kustomize")))?;
        if live.is_some_and(|live| cleanup_of(&live).is_empty() && leaves(&live) == leaves(&predicted)) {
            return Ok(Shown::Unchanged);
        }
        self.apply_kustomization(manifest)?;
        Ok(Shown::Deployed)
    }

    pub(super) fn apply_kustomization(&mut self, manifest: &Value) -> Outcome<()> {
        self.clean_up(manifest)?;
        self.written(self.ns.by(KUSTOMIZE).force_apply(&typed(self.labelled(manifest, "kustomize")))).map(drop)
    }

    /// The write with which kustomize-controller begins, if it has anything to take over.
    pub fn take_over(self, object: &Value) -> Reply {
        self.answer(|replay| replay.clean_up(object))
    }

    fn clean_up(&mut self, object: &Value) -> Outcome<()> {
        let cleanup = self.live(object).as_ref().map(cleanup_of).unwrap_or_default();
        if !cleanup.is_empty() {
            self.written(self.ns.by(KUSTOMIZE).patch("json", object, &cleanup.into()))?;
        }
        Ok(())
    }

    pub(super) fn reconcile_release(&mut self, manifest: &Value) -> Outcome<Shown> {
        let is_upgraded = self.deployed.as_ref() != Some(manifest);
        if is_upgraded {
            self.upgrade(manifest)?;
        }
        let is_corrected = self.correct_drift(manifest)?;
        Ok(if is_upgraded || is_corrected { Shown::Deployed } else { Shown::Unchanged })
    }

    pub(super) fn upgrade(&mut self, manifest: &Value) -> Outcome<()> {
        self.written(self.ns.by(HELM).force_apply(&self.released(manifest)))?;
        self.deployed = Some(manifest.clone());
        Ok(())
    }

    pub(super) fn roll_back(&mut self, manifest: &Value) -> Outcome<()> {
        let is_own = |entry: &Value| entry["manager"] == HELM && entry["operation"] == "Update";
        if let Some(entries) = folded(&self.ns.get(manifest), HELM, is_own) {
            self.written(self.ns.by(HELM).patch("json", manifest, &json!([replacing(&entries)])))?;
        }
        self.upgrade(manifest)
    }

    /// Patches in whatever the dry run has that the object lacks, but removes no label or annotation.
    fn correct_drift(&mut self, manifest: &Value) -> Outcome<bool> {
        let (live, predicted) = self.dry_run(HELM, &typed(self.released(manifest)))?;
        let live = live.unwrap();
        let mut corrected = predicted.clone().with("/metadata", live["metadata"].clone());
        for map in ["labels", "annotations"] {
            json_patch::merge(&mut corrected["metadata"][map], &predicted["metadata"][map]);
        }
        let patch = json_patch::diff(&live.without("/status"), &corrected.without("/status"));
        if !patch.is_empty() {
            self.written(self.ns.by(HELM).patch("json", manifest, &json!(patch)))?;
        }
        Ok(!patch.is_empty())
    }

    fn labelled(&self, manifest: &Value, toolkit: &str) -> Value {
        let with_label = |object: Value, key: &str| {
            object.label(&format!("{toolkit}.toolkit.fluxcd.io/{key}"), self.ns.namespace.as_str())
        };
        ["name", "namespace"].into_iter().fold(manifest.clone(), with_label)
    }

    fn released(&self, manifest: &Value) -> Value {
        let name = self.ns.namespace.as_str();
        self.labelled(manifest, "helm")
            .label("app.kubernetes.io/managed-by", "Helm")
            .annotation("meta.helm.sh/release-name", name)
            .annotation("meta.helm.sh/release-namespace", name)
    }
}

/// Flux reads a built-in kind into its Go type, which writes out some structs though they are empty, and no empty map.
fn typed(mut manifest: Value) -> Value {
    if manifest["kind"] == "Deployment" {
        json_patch::merge(&mut manifest, &json!({"spec": {"strategy": {}}}));
        for container in manifest["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap() {
            json_patch::merge(container, &json!({"resources": {}}));
            container["resources"].as_object_mut().unwrap().retain(|_, quantities| *quantities != json!({}));
        }
    }
    canonical(manifest)
}

/// The JSON patch with which kustomize-controller takes over what kubectl has left.
fn cleanup_of(live: &Value) -> Vec<Value> {
    let mut patch = Vec::new();
    if !live.annotation_value(LAST_APPLIED).is_empty() {
        patch.push(json!({"op": "remove", "path": format!("/metadata/annotations/{}", escape(LAST_APPLIED))}));
    }
    let is_taken = |entry: &Value| {
        let name = entry.text("/manager");
        name.starts_with("kubectl")
            || (entry["operation"] == "Update" && [KUSTOMIZE, "before-first-apply"].contains(&name))
    };
    patch.extend(folded(live, KUSTOMIZE, is_taken).as_deref().map(replacing));
    patch
}

fn replacing(entries: &[Value]) -> Value {
    json!({"op": "replace", "path": "/metadata/managedFields", "value": entries})
}
