//! Argo CD: a diff, and a sync only if that shows a difference.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Outcome, Replay, Shown,
    merging::{canonical, folded, leaves, owns, three_way, with_leaf},
};
use crate::support::{Object, objects::escape};

const MANAGER: &str = "argocd-controller";
/// What a write that names no manager goes by.
const AGENT: &str = "argocd-application-controller/v3";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Replay {
    pub(super) fn reconcile_application(&mut self, manifest: &Value) -> Outcome<Shown> {
        if self.is_synced(manifest)? {
            return Ok(Shown::Unchanged);
        }
        self.sync(manifest)?;
        Ok(if self.is_synced(manifest)? { Shown::Deployed } else { Shown::OutOfSync })
    }

    fn is_synced(&mut self, manifest: &Value) -> Outcome<bool> {
        let Some(live) = self.live(manifest) else { return Ok(false) };
        let wanted = canonical(self.tracked(manifest));
        let ignored = self.ignored_differences(&wanted, &live);
        let normalized =
            |object: Value| ignored.keys().fold(without_last_applied(object), |it, steps| with_leaf(it, steps, None));
        let wanted = normalized(wanted);
        if !self.tool.has("ServerSideDiff") {
            let last = if self.tool.has("ServerSideApply") { self.deployed.clone() } else { last_applied(&live) };
            let live = normalized(live);
            return Ok(leaves(&three_way("", &last.unwrap_or_default(), &wanted, &live)) == leaves(&live));
        }
        let (live, result) = self.dry_run(MANAGER, &wanted)?;
        let stored = leaves(&normalized(live.unwrap_or_default()));
        let predicted = leaves(&without_last_applied(result.clone()));
        // By default it sees what is removed, and of the rest only what it would own.
        let counts = |steps: &[String]| self.tool.has("IncludeMutationWebhook") || owns(&result, MANAGER, steps);
        let is_changed = predicted.iter().any(|(steps, value)| counts(steps) && stored.get(steps) != Some(value));
        Ok(!is_changed && stored.keys().all(|steps| predicted.contains_key(steps)))
    }

    pub(super) fn sync(&mut self, manifest: &Value) -> Outcome<()> {
        let (mut wanted, live) = (self.tracked(manifest), self.live(manifest));
        if let (Some(live), true) = (&live, self.tool.has("RespectIgnoreDifferences")) {
            for (steps, value) in self.ignored_differences(&wanted, live) {
                wanted = with_leaf(wanted, &steps, Some(&value));
            }
        }
        if self.tool.has("Replace") {
            self.replace(&wanted, live.as_ref())?;
        } else if self.tool.has("ServerSideApply") {
            self.apply_server_side(&wanted, live.as_ref())?;
        } else {
            self.apply_client_side(&wanted, live)?;
        }
        self.deployed = Some(manifest.clone());
        Ok(())
    }

    fn replace(&mut self, wanted: &Value, live: Option<&Value>) -> Outcome<Value> {
        let ns = self.ns.by_agent(AGENT);
        let reply = match live {
            Some(_) if self.tool.has("Force") => {
                ns.delete(wanted).ok();
                ns.create(wanted)
            }
            Some(_) => ns.edit(wanted, |live| wanted.clone().with("/metadata/resourceVersion", live.version())),
            None => ns.create(wanted),
        };
        self.written(reply)
    }

    fn apply_server_side(&mut self, wanted: &Value, live: Option<&Value>) -> Outcome<Value> {
        let is_client_side = |entry: &Value| entry["manager"] == "kubectl-client-side-apply";
        if let Some(entries) = live.and_then(|live| folded(live, MANAGER, is_client_side)) {
            let patch = json!([{"op": "replace", "path": "/metadata/managedFields", "value": entries}]);
            self.written(self.ns.by_agent(AGENT).patch("json", wanted, &patch))?;
        }
        self.written(self.ns.by(MANAGER).force_apply(wanted))
    }

    /// kubectl sends the merge as a patch, which a webhook cannot tell from this update.
    fn apply_client_side(&mut self, wanted: &Value, live: Option<Value>) -> Outcome<Value> {
        let (ns, sent) = (self.ns.by(MANAGER), wanted.clone().annotation(LAST_APPLIED, format!("{wanted}\n")));
        let Some(live) = live else { return self.written(ns.create(&sent)) };
        let merge = |live: Value| three_way("", &last_applied(&live).unwrap_or_default(), &sent, &live);
        if merge(live.clone()) == live { Ok(live) } else { self.written(ns.edit(&sent, merge)) }
    }

    fn tracked(&self, manifest: &Value) -> Value {
        let (namespace, group) =
            (&self.ns.namespace, manifest.text("/apiVersion").split_once('/').unwrap_or_default().0);
        let id = format!("{namespace}:{group}/{}:{namespace}/{}", manifest.text("/kind"), manifest.name());
        manifest
            .clone()
            .with("/metadata/namespace", namespace.as_str())
            .annotation("argocd.argoproj.io/tracking-id", id)
    }

    /// The live values that differ from the manifest's, and that one of the `managedFieldsManagers` owns.
    fn ignored_differences(&self, wanted: &Value, live: &Value) -> BTreeMap<Vec<String>, Value> {
        let (trusted, declared) = (self.tool.setting("managedFieldsManagers").unwrap_or_default(), leaves(wanted));
        let mut stored = leaves(live);
        stored.retain(|steps, value| declared.get(steps).is_some_and(|it| it != value) && owns(live, trusted, steps));
        stored
    }
}

fn last_applied(live: &Value) -> Option<Value> {
    serde_json::from_str(live.annotation_value(LAST_APPLIED)).ok()
}

fn without_last_applied(object: Value) -> Value {
    object.without(&format!("/metadata/annotations/{}", escape(LAST_APPLIED)))
}
