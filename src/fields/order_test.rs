//! The order of a field set, proved on a real API server.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::tests::{read, set_of, text};
use crate::support::{ControlPlane, Object, mock_webhook, objects};

/// A webhook's patch that writes each entry's set anew, from its paths or with its keys sorted as text.
fn rewriting_patch(request: &Value) -> String {
    let entries = request["object"]["metadata"]["managedFields"].as_array().unwrap().iter().enumerate();
    let operations = entries.map(|(index, entry)| {
        let mut fields = entry["fieldsV1"].clone();
        fields.sort_all_objects();
        let as_text = fields.to_string();
        let is_ours = request.text("/userInfo/username") == "ours";
        let rewritten = if is_ours { text(&set_of(read(&as_text).paths().iter().rev())) } else { as_text };
        format!(r#"{{"op":"add","path":"/metadata/managedFields/{index}/fieldsV1","value":{rewritten}}}"#)
    });
    format!("[{}]", operations.collect::<Vec<_>>().join(","))
}

#[test]
fn a_set_that_we_write_anew_is_a_no_op_and_one_sorted_as_text_is_not() {
    let plane = ControlPlane::start();
    let ns = plane.namespace("order").by("helm");
    let ports = [(443, "TCP"), (80, "UDP"), (80, "TCP"), (1000, "TCP")];
    let ports = ports.map(|(port, protocol)| json!({"containerPort": port, "protocol": protocol}));
    let manifest = objects::named("v1", "PodTemplate", "web")
        .with("/metadata/finalizers", json!(["example.com/b", "example.com/a.b", "example.com/a"]))
        .with("/template/spec", objects::pod("web")["spec"].clone())
        .with("/template/spec/containers/0/ports", json!(ports))
        .with("/template/spec/containers/0/volumeMounts", json!([{"name": "v", "mountPath": "/a<b>&é"}, {"name": "v", "mountPath": "/a b"}, {"name": "v", "mountPath": "/a"}]))
        .with("/template/spec/volumes", json!([{"name": "v", "emptyDir": {}}]));
    let stored = ns.apply(&manifest).ok();

    let webhook = mock_webhook(
        |request| json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(rewriting_patch(request))}),
    );
    let rules =
        json!([{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"]}]);
    plane
        .admin
        .create(&objects::webhook_configuration("MutatingWebhookConfiguration", "rewriter", &webhook, &rules))
        .ok();
    plane.settle_webhooks();

    assert_eq!(ns.as_user("ours", &[]).apply(&manifest).ok().version(), stored.version());
    assert_ne!(ns.as_user("as-text", &[]).apply(&manifest).ok().version(), stored.version());
}
