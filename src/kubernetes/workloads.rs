//! The resources that select pods by label, and what each of them adopts.

use super::Resource;

/// The resource, its kind as an owner, and the resources that it claims by its selector.
const WORKLOADS: [(&str, &str, &[&str]); 6] = [
    ("replicationcontrollers", "ReplicationController", &["pods"]),
    ("replicasets.apps", "ReplicaSet.apps", &["pods"]),
    ("deployments.apps", "Deployment.apps", &["replicasets.apps"]),
    ("statefulsets.apps", "StatefulSet.apps", &["pods", "controllerrevisions.apps"]),
    ("daemonsets.apps", "DaemonSet.apps", &["pods", "controllerrevisions.apps"]),
    ("jobs.batch", "Job.batch", &["pods"]),
];

/// This resource is given a selector that is its alone, unless this field of its spec is true.
pub const GENERATED_SELECTOR: (&str, &str) = ("jobs.batch", "manualSelector");
/// The label that a Deployment puts on each of its ReplicaSets.
pub const REVISION_LABEL: &str = "pod-template-hash";

pub fn all() -> [Resource; 6] {
    WORKLOADS.map(|(resource, ..)| Resource::named(resource))
}

pub fn includes(resource: &Resource) -> bool {
    WORKLOADS.iter().any(|(name, ..)| resource.is(name))
}

/// Whether a controller of this `Kind.group` keeps an object of `resource` only while its selector matches.
pub fn adopts_by_selector(qualified_kind: &str, resource: &Resource) -> bool {
    WORKLOADS.iter().any(|(_, kind, adopted)| *kind == qualified_kind && adopted.iter().any(|name| resource.is(name)))
}
