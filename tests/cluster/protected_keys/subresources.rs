//! No subresource that the API server has is a way to a protected key, or to its ownership.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::mallory;
use crate::{
    planes::{define, exclusive},
    support::{
        Client, Object,
        objects::{self, claim_template, crd, hpa, named, pod, workload},
        unique,
    },
};

/// Their request is not the object, and no metadata is copied from it. `pods/binding`, from which
/// some is, has a test of its own.
const CARRY_NO_METADATA: [&str; 8] = ["attach", "binding", "eviction", "exec", "log", "portforward", "proxy", "token"];

struct Served {
    api_version: String,
    kind: String,
    plural: String,
    is_namespaced: bool,
    subresources: Vec<String>,
}

impl Served {
    fn name(&self) -> String {
        self.api_version.split_once('/').map_or(self.plural.clone(), |(group, _)| format!("{}.{group}", self.plural))
    }
}

fn discover(admin: &Client) -> Vec<Served> {
    let groups = admin.send("GET", "/apis", "", "").ok();
    let preferred =
        groups["groups"].as_array().unwrap().iter().map(|group| group.text("/preferredVersion/groupVersion"));
    let mut served = Vec::new();
    for api_version in preferred.chain(["v1"]) {
        let listed = admin.send("GET", &root(api_version), "", "").body;
        let resources = listed["resources"].as_array().cloned().unwrap_or_default();
        let mut by_parent: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (parent, subresource) in resources.iter().filter_map(|resource| resource.text("/name").split_once('/')) {
            if !CARRY_NO_METADATA.contains(&subresource) {
                by_parent.entry(parent).or_default().push(subresource.into());
            }
        }
        for (plural, subresources) in by_parent {
            let parent = resources.iter().find(|resource| resource["name"] == plural).unwrap();
            served.push(Served {
                api_version: api_version.into(),
                kind: parent.text("/kind").into(),
                plural: plural.into(),
                is_namespaced: parent["namespaced"] == true,
                subresources,
            });
        }
    }
    // No webhook is ever called for these, which `check` warns of.
    served.retain(|kind| !kind.api_version.starts_with("admissionregistration.k8s.io"));
    served
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// A valid object. A kind that is new to discovery fails here, until it is given one.
fn sample(Served { api_version, kind, .. }: &Served) -> Value {
    let name = unique("sample");
    let with_spec = |spec: Value| named(api_version, kind, &name).with("/spec", spec);
    match kind.as_str() {
        "Pod" => pod(&name),
        "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController" => workload(kind, &name).replicas(0),
        "DaemonSet" => workload(kind, &name).with("/spec/template/spec/nodeSelector/none", "none"),
        "Job" | "CronJob" => workload(kind, &name).with("/spec/suspend", true),
        "HorizontalPodAutoscaler" => hpa(&objects::deployment(&name), 1),
        "CustomResourceDefinition" => crd(&format!("{name}.example.com"), "Sample"),
        "PersistentVolumeClaim" => with_spec(claim_template(&name)["spec"].clone()),
        "PersistentVolume" => with_spec(json!({"capacity": {"storage": "1Ki"}, "accessModes": ["ReadOnlyMany"], "hostPath": {"path": "/x"}})),
        "Service" => with_spec(json!({"ports": [{"port": 80}]})),
        "Ingress" => with_spec(json!({"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}})),
        "ServiceCIDR" => with_spec(json!({"cidrs": ["10.97.0.0/24"]})),
        "VolumeAttachment" => with_spec(json!({"attacher": "a", "nodeName": "a", "source": {"persistentVolumeName": "a"}})),
        "PriorityLevelConfiguration" => with_spec(json!({"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}}})),
        "FlowSchema" => with_spec(json!({"priorityLevelConfiguration": {"name": "catch-all"}})),
        "APIService" => with_spec(json!({"group": format!("{name}.example.com"), "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}))
            .with("/metadata/name", format!("v1.{name}.example.com")),
        "CertificateSigningRequest" => {
            let key = rcgen::KeyPair::generate().unwrap();
            let request = rcgen::CertificateParams::default().serialize_request(&key).unwrap().pem().unwrap();
            with_spec(json!({"request": STANDARD.encode(request), "signerName": "example.com/a", "usages": ["client auth"]}))
        }
        "ResourceClaim" => with_spec(json!({"devices": {}})),
        "Namespace" | "Node" | "ResourceQuota" | "PodDisruptionBudget" => with_spec(json!({})),
        _ if api_version.contains("example.com") || api_version.starts_with("keda.sh") => {
            with_spec(json!({"size": 1, "deep": {"size": 1}}))
        }
        _ => panic!("{api_version} {kind} has subresources, and needs a sample"),
    }
}

#[test]
fn every_subresource_in_discovery_leaves_a_protected_key_and_its_owner_alone() {
    let plane = exclusive();
    let both = json!({"status": {}, "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
    define(&plane, &crd("routes.example.com", "Routed").with("/spec/versions/0/subresources", both));
    let served = discover(&plane.admin);
    let resources = json!(served.iter().map(Served::name).collect::<Vec<_>>());
    let rule = |name: &str| {
        format!(
            "- {{name: {name}, onViolation: {name}, resources: {resources}, labels: [{name}], annotations: [{name}], owners: [{{users: [admin]}}]}}\n"
        )
    };
    let _server = plane.install().complete(&format!("protect:\n{}{}", rule("deny"), rule("restore")));
    let ns = plane.namespace("routes");
    let keys = [["labels", "deny"], ["labels", "restore"], ["annotations", "deny"], ["annotations", "restore"]];
    let state = |object: &Value| {
        keys.map(|[map, key]| (object["metadata"][map][key].clone(), object.owners_of(&["metadata", map, key])))
    };
    let mut tried = BTreeSet::new();

    for kind in &served {
        let scope = if kind.is_namespaced { format!("namespaces/{}/", ns.namespace) } else { String::new() };
        let collection = format!("{}/{scope}{}", root(&kind.api_version), kind.plural);
        let manifest =
            keys.iter().fold(sample(kind), |object, [map, key]| object.with(&format!("/metadata/{map}/{key}"), "kept"));
        let created = ns
            .send("POST", &format!("{collection}?fieldManager=keeper"), "application/json", &manifest.to_string())
            .ok();
        let path = format!("{collection}/{}", created.name());
        let stored = || ns.send("GET", &path, "", "").ok();

        for (subresource, [map, key]) in kind.subresources.iter().flat_map(|sub| keys.map(|key| (sub, key))) {
            let send = |method: &str, media: &str, query: &str, body: Value| {
                let reply = mallory(&ns).send(
                    method,
                    &format!("{path}/{subresource}?fieldManager=mallory{query}"),
                    media,
                    &body.to_string(),
                );
                assert_eq!(
                    state(&stored()),
                    state(&created),
                    "{method} {media} {}/{subresource} {map} {key}",
                    kind.name()
                );
                reply.status
            };
            let (at, bare) = (format!("/metadata/{map}/{key}"), named(&kind.api_version, &kind.kind, created.name()));
            let statuses = [
                send("PATCH", "application/merge-patch+json", "", json!({}).with(&at, "taken")),
                send("PATCH", "application/merge-patch+json", "", json!({}).with(&at, Value::Null)),
                send("PATCH", "application/apply-patch+yaml", "&force=true", bare.clone().with(&at, "taken")),
                send("PATCH", "application/apply-patch+yaml", "", bare.with(&at, "kept")),
                send("PUT", "application/json", "", stored().with(&at, "taken")),
            ];
            assert!(
                statuses.iter().any(|status| matches!(status, 200 | 403 | 409)),
                "{}/{subresource}: {statuses:?}",
                kind.name()
            );
            tried.insert(format!("{}/{subresource}", kind.plural));
        }
        ns.send("DELETE", &path, "", "").ok();
    }
    for expected in ["pods/ephemeralcontainers", "namespaces/finalize", "routeds/status", "deployments/scale"] {
        assert!(tried.contains(expected), "{tried:?}");
    }
}
