mod advice;
mod custom;
mod exposure;
mod holds;
mod outages;
mod scale;
mod tools;
mod zero;

use serde_json::Value;

use crate::support::{Client, Object, wait_until};

const HPA_CONTROLLER: &str = "kube-controller-manager (scale)";

fn count(stored: &Value) -> i64 {
    stored["spec"]["replicas"].as_i64().unwrap()
}

/// Waits for the server's watch: until a dry run of `manifest`, which has another count, is held or not.
fn wait_until_held(ns: &Client, manifest: &Value, held: bool) {
    wait_until("the autoscaler to be noticed", || {
        let reply = ns.by("argocd-probe").dry_run().force_apply(manifest);
        assert!(reply.status < 300, "{reply:?}");
        reply.findings().contains(&"replicas/held") == held
    });
}

/// The workload, once its controller has nothing more to write.
fn settled(ns: &Client, workload: &Value) -> Value {
    ns.wait_for(workload, |stored| {
        stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
            && stored["status"]["replicas"] == stored["spec"]["replicas"]
            && (stored.text("/kind") != "Deployment"
                || stored["status"]["unavailableReplicas"] == stored["spec"]["replicas"])
    })
}

/// Entries are dated in seconds, so only a later write shows whether a refreshed date is stored.
pub fn wait_for_the_next_second(ns: &Client) {
    let now = || {
        ns.dry_run().create(&crate::support::objects::config_map("clock")).ok()["metadata"]["creationTimestamp"].clone()
    };
    let start = now();
    wait_until("the next second", || now() != start);
}
