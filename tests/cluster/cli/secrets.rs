//! No command that reads a cluster prints a Secret's values, on any path. Each value here starts with "hunter".

use serde_json::{Value, json};

use super::{fieldwarden, plan::plan};
use crate::{
    planes::exclusive,
    support::{
        Object, Output, Tool, mock_webhook,
        objects::{self, deployment, secret},
    },
};

#[track_caller]
fn assert_hidden(Output { stdout, stderr, .. }: Output, part: &str) {
    let shown = stdout + &stderr;
    assert!(shown.contains(part) && !shown.contains("aHVudGVy") && !shown.contains("hunter"), "{part}: {shown}");
}

#[test]
fn no_command_prints_a_secrets_values() {
    let plane = exclusive();
    let ns = plane.namespace("secrets");
    let with = |keys: Value| secret("s").label("a", "b").with("/data", keys);
    let old = with(json!({"old": "aHVudGVyMQ=="})).to_string();
    plane.run(Tool::Kubectl, &format!("apply -n {} -f -", ns.namespace), &old).ok();
    ns.by("helm").apply(&with(json!({"a": "aHVudGVyMg==", "dropped": "aHVudGVyMw=="}))).ok();
    ns.by("kubectl-edit").merge(&secret("s"), &with(json!({"a": "aHVudGVyNA=="}))).ok();
    let password = |value: &str| {
        deployment("web").with("/spec/template/spec/containers/0/env", json!([{"name": "P", "value": value}]))
    };
    ns.by("helm").apply(&password("first")).ok();
    ns.by("kubectl-edit")
        .edit(&deployment("web"), |it| it.with("/spec/template/spec/containers/0/env/0/value", "x"))
        .ok();

    let planned =
        |format: &str, input: Value| plan(&plane, &ns, &format!("--manager helm -o {format}"), &input.to_string());
    for format in ["text", "json", "markdown"] {
        assert_hidden(planned(format, with(json!({"a": "aHVudGVyNQ=="}))), "dropped");
        assert_hidden(planned(format, secret("s").with("/stringData/a", "hunter6")), ".data.old");
        assert_hidden(planned(format, with(json!({"a": {"hunter": 1}}))), "It is refused");
        assert_hidden(planned(format, with(json!({"a": "hunter, no base64"}))), "It is refused");
        assert_hidden(
            planned(format, json!([secret("new").with("/stringData/a", "hunter_Pw7"), password("hunter_Pw7")])),
            "(hidden)",
        );
        // One that a line is cut in, and one that could pass for a name.
        let long = format!("{}hunter_Pw8_and_much_more", "x".repeat(88));
        for (value, sent) in [("hunter_Pw8_and_much_more", long.as_str()), ("hunter0123456789", "hunter0123456789")] {
            assert_hidden(planned(format, json!([secret("new").with("/stringData/a", value), password(sent)])), "(hid");
        }
        assert_hidden(planned(format, with(json!({})).with("/hunter_line", 2)), "no field");
    }
    let command = |arguments: &str| fieldwarden(&plane, &format!("{arguments} -n {}", ns.namespace));
    for format in ["text", "json"] {
        assert_hidden(command(&format!("explain secret/s --fields -o {format}")), "(hidden)");
        assert_hidden(command(&format!("explain secret/s --field metadata -o {format}")), "(hidden)");
        assert_hidden(command(&format!("explain secret/s -o {format}")), "kubectl-edit");
        assert_hidden(
            command(&format!("repair secret/s --from kubectl-* --to helm --dry-run -o {format}")),
            ".data.old",
        );
        assert_hidden(command(&format!("suggest -o {format}")), "Policy");
        assert_hidden(command(&format!("watch secrets --for 100ms -o {format}")), "found");
    }
    for format in ["text", "wide", "json"] {
        assert_hidden(command(&format!("audit secrets -o {format}")), ".data.a");
    }
    assert_hidden(command("audit -o report"), ".data.a");

    let quoting = mock_webhook(|request| {
        let text = format!("bad: {}", request["object"]["data"]);
        json!({"allowed": false, "status": {"code": 400, "message": text}, "warnings": [text]})
    });
    let rules = json!([{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}]);
    let quoting = objects::webhook_configuration("ValidatingWebhookConfiguration", "quoting", &quoting, &rules);
    plane.admin.create(&quoting).ok();
    plane.settle_webhooks();
    assert_hidden(planned("text", with(json!({"a": "aHVudGVyNQ=="}))), "It is refused");
    assert_hidden(command("repair secret/s --from kubectl-edit --to helm"), "It is refused");
    plane.admin.delete(&quoting).ok();
}
