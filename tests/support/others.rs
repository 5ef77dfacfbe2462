//! What other software does to objects.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Client, ControlPlane, Object, Reply, mock_webhook, objects};

/// Registers a webhook that runs after ours, and puts `mirror/` before each image of the Deployments labelled `mirrored`.
pub fn registry_mirror(plane: &ControlPlane) {
    const CONTAINERS: &str = "/spec/template/spec/containers";
    let mirror = mock_webhook(|request| {
        let mut patch = Vec::new();
        for (at, container) in request["object"].pointer(CONTAINERS).unwrap().as_array().unwrap().iter().enumerate() {
            let image = format!("mirror/{}", container.text("/image").trim_start_matches("mirror/"));
            patch.push(json!({"op": "replace", "path": format!("{CONTAINERS}/{at}/image"), "value": image}));
        }
        json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(Value::from(patch).to_string())})
    });
    let rules = json!([{"operations": ["CREATE", "UPDATE"], "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}]);
    let configuration =
        objects::webhook_configuration("MutatingWebhookConfiguration", "registry-mirror", &mirror, &rules)
            .with("/webhooks/0/objectSelector", json!({"matchLabels": {"mirrored": "yes"}}));
    plane.admin.force_apply(&configuration).ok();
    plane.settle_webhooks();
}

/// Deletes an object and restores it as Velero does: it is created again, and its managedFields are patched back.
pub fn restore_from_backup(ns: &Client, object: &Value) -> Reply {
    let (backup, velero) = (ns.get(object), ns.by("velero"));
    ns.delete(object).ok();
    let metadata = ["name", "labels", "annotations"].map(|field| (field, backup["metadata"][field].clone()));
    let copy = backup.clone().with("/metadata", Value::from_iter(metadata)).without("/status");
    velero.create(&copy.without("/spec/clusterIP").without("/spec/clusterIPs")).ok();
    velero.merge(object, &json!({"metadata": {"managedFields": backup["metadata"]["managedFields"]}}))
}
