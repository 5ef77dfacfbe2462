//! Taints, and Nodes, which must always be able to join and be managed.

use serde_json::{Value, json};

use super::{CHANGED, mallory};
use crate::{
    planes::shared,
    support::{
        Object,
        objects::{self, named},
        unique,
    },
};

const LABEL: &str = "node.example.com/role";

fn taint(key: &str, value: &str, effect: &str) -> Value {
    json!({"key": key, "value": value, "effect": effect})
}

/// Adds the taints to those of Kubernetes itself, which its node controller may have taken off by now.
fn tainted(node: Value, taints: &[Value]) -> Value {
    let mut all = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    all.retain(|taint| taint.text("/key").starts_with("node.kubernetes.io/"));
    all.extend_from_slice(taints);
    node.with("/spec/taints", all)
}

fn taints_of(node: &Value) -> Vec<Value> {
    node["spec"]["taints"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|taint| !taint.text("/key").starts_with("node.kubernetes.io/"))
        .cloned()
        .collect()
}

#[test]
fn a_taint_is_its_key_and_effect_and_is_protected_by_value() {
    let admin = &shared().plane.admin;
    let (gpu, free) = (taint("node.example.com/gpu", "a", "NoSchedule"), taint("free", "a", "NoSchedule"));
    // The API server's own not-ready taint is covered by the rule too.
    let node = mallory(admin).create(&named("v1", "Node", &unique("node"))).clean();
    admin.as_user("ada", &["node-admins"]).edit(&node, |node| tainted(node, std::slice::from_ref(&gpu))).clean();
    let set = |taints: &[Value]| mallory(admin).edit(&node, |node| tainted(node, taints));

    set(&[]).denied(CHANGED, &["removes the taint \"node.example.com/gpu\"", "group node-admins"]);
    set(&[gpu.clone().with("/value", "b")]).denied(CHANGED, &["changes the taint"]);
    set(&[gpu.clone(), gpu.clone().with("/effect", "NoExecute")]).denied(CHANGED, &["adds the taint"]);
    set(&[free.clone(), gpu.clone()]).clean();
    assert_eq!(taints_of(&admin.get(&node)), [free, gpu]);
}

#[test]
fn a_kubelet_is_restored_never_denied_and_keeps_its_taints_on_joining() {
    let admin = &shared().plane.admin;
    let name = unique("node");
    let kubelet = admin.as_user(&format!("system:node:{name}"), &["system:nodes"]).by_agent("kubelet/v1");
    let gpu = taint("node.example.com/gpu", "a", "NoSchedule");
    let node = named("v1", "Node", &name).label(LABEL, "control").label("free", "x").with("/spec/taints", json!([gpu]));
    mallory(admin).create(&node).denied(CHANGED, &["adds the label", "adds the taint"]);

    assert_eq!(kubelet.create(&node).findings(), [CHANGED; 2]);
    let stored = admin.get(&node);
    assert_eq!(
        (stored.label_value(LABEL), stored.label_value("free"), taints_of(&stored)),
        ("", "x", vec![gpu.clone()])
    );

    kubelet.edit(&node, |node| tainted(node, &[])).warned(CHANGED, &["undone"]);
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    kubelet.through("status").merge(&node, &ready.label(LABEL, "control")).warned(CHANGED, &["undone"]);

    // The node controller takes off not-ready, a protected taint.
    let stored = admin.wait_for(&node, |stored| stored["spec"]["taints"] == json!([gpu]));
    assert_eq!(stored.label_value(LABEL), "");

    let other = admin.as_user("system:node:other", &["system:nodes"]);
    other.merge(&node, &json!({}).label(LABEL, "control")).denied(CHANGED, &[LABEL]);
}

#[test]
fn the_scheduler_places_a_pod_whose_claim_is_under_a_rule_on_its_annotation() {
    const SELECTED: &str = "volume.kubernetes.io/selected-node";
    let plane = crate::planes::exclusive();
    let rule = "protect: [{name: volumes, resources: [persistentvolumeclaims], annotations: [\"volume.kubernetes.io/*\"], owners: []}]";
    let _server = plane.install().complete(rule);
    let _scheduler = plane.start_scheduler();
    let ns = plane.namespace("scheduled");
    // The taint keeps other tests' pods off it.
    let node = named("v1", "Node", &ns.namespace).with("/spec/taints", json!([taint("reserved", "a", "NoSchedule")]));
    let node = ns.create(&node.with("/status/allocatable/pods", "99")).ok();
    let class = named("storage.k8s.io/v1", "StorageClass", &ns.namespace);
    ns.create(&class.with("/provisioner", "example.com/disks").with("/volumeBindingMode", "WaitForFirstConsumer")).ok();
    let spec = objects::claim_template("data")["spec"].clone().with("/storageClassName", ns.namespace.as_str());
    let claim = ns.create(&named("v1", "PersistentVolumeClaim", "data").with("/spec", spec)).clean();
    mallory(&ns).merge(&claim, &json!({}).annotation(SELECTED, "other")).denied(CHANGED, &[SELECTED]);

    let pod = objects::pod("db")
        .with("/spec/volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
        .with("/spec/tolerations", json!([{"operator": "Exists"}]));
    ns.create(&pod).ok();

    ns.wait_for(&claim, |stored| stored.annotation_value(SELECTED) == node.name());
    ns.delete(&node).ok();
}
