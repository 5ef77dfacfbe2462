//! `selectorOverlap`: two workloads that would count each other's pods.

use super::{Check, Checks, wording::Problem};
use crate::{
    facts::{Answer, Query, Workload},
    json::Json,
    kubernetes::workloads,
};

pub(super) fn judge(checks: &mut Checks<'_, '_>) {
    let (subject, object) = (checks.subject, checks.object);
    if !workloads::includes(&subject.resource) || !checks.is_on(Check::SelectorOverlap) {
        return;
    }
    let (resource, switch) = workloads::GENERATED_SELECTOR;
    if subject.resource.is(resource) && object.spec(switch).and_then(Json::read) != Some(true) {
        return;
    }
    let new = Workload::of(&subject.kind, object);
    if !new.active || (is_deployment_revision(&new) && new.controller.is_some()) {
        return;
    }
    let mut rivals = Vec::new();
    for resource in workloads::all() {
        if let Answer::Workloads(others) =
            checks.facts.ask(Query::Workloads { resource, namespace: subject.namespace.to_string() })
        {
            let overlapping = others.iter().filter(|other| overlap(&new, other));
            rivals.extend(overlapping.map(|other| format!("{} {:?}", other.kind, other.name)));
        }
    }
    if !rivals.is_empty() {
        checks.deny(&Problem::Overlap { rivals });
    }
}

fn overlap(new: &Workload, other: &Workload) -> bool {
    // Creating what already exists is the API server's 409 to give.
    let is_same = (&new.kind, &new.name) == (&other.kind, &other.name);
    // A Deployment stands for its ReplicaSets.
    let is_represented = is_deployment_revision(other) && other.controller.is_some();
    other.active
        && !is_same
        && !is_represented
        && !are_family(new, other)
        && (new.selects(&other.pod_labels) || other.selects(&new.pod_labels))
}

fn are_family(a: &Workload, b: &Workload) -> bool {
    let is_child = |child: &Workload, parent: &Workload| match &child.controller {
        Some(controller) => controller.uid == parent.uid,
        // Orphaned or restored, and about to be adopted.
        None => is_deployment_revision(child) && parent.kind == "Deployment" && parent.selects(&child.labels),
    };
    is_child(a, b) || is_child(b, a)
}

/// Whether this is a ReplicaSet that a Deployment controls or once made.
fn is_deployment_revision(workload: &Workload) -> bool {
    workload.kind == "ReplicaSet"
        && match &workload.controller {
            Some(controller) => controller.qualified_kind() == "Deployment.apps",
            None => workload.labels.contains_key(workloads::REVISION_LABEL),
        }
}
