//! A plan of an upgrade, beside what the real Helm then does.

use serde_json::{Value, json};

use super::{
    chart,
    plan::{fields, plan},
    plan_model::APP,
    planned, ways,
};
use crate::{
    planes::{namespace, shared},
    support::{
        Client, Object, Tool,
        objects::{config_map, deployment, hpa, named, secret},
    },
};

const SWITCH: &str = "upgrade --server-side=true";

/// Helm's complaint, or nothing.
fn helm(tool: Tool, verb: &str, ns: &Client, manifest: &impl ToString) -> String {
    let output =
        shared().plane.run(tool, &format!("{verb} web {} -n {}", chart(&manifest.to_string()), ns.namespace), "");
    if output.code == Some(0) { String::new() } else { output.stderr }
}

fn installed(tool: Tool, manifest: &Value) -> Client {
    let ns = namespace("upgrade");
    assert_eq!(helm(tool, "install", &ns, manifest), "");
    ns
}

fn planned_for(ns: &Client, flags: &str, manifest: &Value) -> (Value, i32) {
    planned(&shared().plane, ns, &format!("--manager helm {flags}"), manifest)
}

fn with_variables(variables: &[(&str, &str)]) -> Value {
    let list: Value = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    deployment("web").replicas(0).with(&format!("{APP}/env"), list)
}

#[test]
fn a_switch_to_server_side_apply_prunes_what_the_client_side_release_declared() {
    let probed = |handler: Value| deployment("web").replicas(0).with(&format!("{APP}/livenessProbe"), handler);
    let keys = |data: Value| secret("s").without("/data").with("/stringData", data);
    let app = r#".spec.template.spec.containers[name="app"]"#;
    for (before, after, pruned, gone) in [
        (
            with_variables(&[("A", "1"), ("B", "2")]),
            with_variables(&[("A", "1")]),
            format!(r#"{app}.env[name="B"]"#),
            format!("{APP}/env/1"),
        ),
        (keys(json!({"a": "1", "b": "2"})), keys(json!({"a": "1"})), ".data.b".into(), "/data/b".into()),
        (
            probed(json!({"httpGet": {"port": 80}})),
            probed(json!({"tcpSocket": {"port": 80}})),
            format!("{app}.livenessProbe.httpGet"),
            format!("{APP}/livenessProbe/httpGet"),
        ),
    ] {
        let ns = installed(Tool::Helm3, &before);
        let (same, _) = planned_for(&ns, "--server-side", &before);
        assert_eq!((same.text("/action"), &same["prunes"]), ("unchanged", &json!([])), "{same:#}");
        let (plan, code) = planned_for(&ns, "--server-side", &after);
        assert_eq!((fields(&plan["prunes"]), code), (vec![pruned.as_str()], 0), "{plan:#}");
        assert_eq!(helm(Tool::Helm4, SWITCH, &ns, &after), "");
        assert_eq!(ns.get(&after).pointer(&gone), None);
    }

    // This namespace is exempt, so no webhook keeps the count.
    let web = deployment("web").with("/spec/paused", true).with("/metadata/name", "counted");
    let ns = shared().plane.admin.in_namespace("kube-system");
    assert_eq!(helm(Tool::Helm3, "install", &ns, &web.clone().replicas(5)), "");
    let (plan, code) = planned_for(&ns, "--server-side", &web);
    assert_eq!((&plan["resets"]["becomes"], code), (&json!(1), 1), "{plan:#}");
    assert_eq!(helm(Tool::Helm4, SWITCH, &ns, &web), "");
    assert_eq!(ns.get(&web)["spec"]["replicas"], 1);
}

#[test]
fn items_that_share_a_key_fail_a_plan_just_where_a_client_side_upgrade_does_not_store_them() {
    let dns = |protocols: &[&str]| {
        let ports: Value =
            protocols.iter().map(|it| json!({"name": it.to_lowercase(), "port": 53, "protocol": it})).collect();
        named("v1", "Service", "dns").with(
            "/spec/ports",
            ports.as_array().unwrap().iter().cloned().chain([json!({"name": "web", "port": 80})]).collect::<Value>(),
        )
    };
    let twice = with_variables(&[("A", "1"), ("B", "1"), ("A", "2")]);
    let from_a_field = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let also_from_a_field = with_variables(&[("A", "1"), ("A", "")]).with(&format!("{APP}/env/1"), from_a_field);
    let declared = |object: &Value| {
        let list = object.pointer(&format!("{APP}/env")).unwrap_or(&object["spec"]["ports"]).as_array().cloned();
        let mut items: Vec<_> =
            list.into_iter().flatten().map(|it| (it["name"].to_string(), it["value"].to_string())).collect();
        items.sort_by(|a, b| a.0.cmp(&b.0));
        items
    };
    for (before, after, is_stored) in [
        (twice.clone(), twice.clone(), true),
        (twice.clone(), with_variables(&[("A", "1"), ("B", "2"), ("A", "2")]), true),
        (twice.clone(), with_variables(&[("B", "1"), ("A", "2")]), false),
        (twice.clone(), with_variables(&[("A", "1"), ("B", "1"), ("A", "3")]), false),
        (with_variables(&[("A", "1")]), twice.clone(), false),
        (with_variables(&[("A", ""), ("A", "debug")]), with_variables(&[("A", ""), ("A", "")]), false),
        (with_variables(&[("A", "1")]), also_from_a_field, false),
        (dns(&["TCP", "UDP"]), dns(&["UDP"]), false),
        (dns(&["TCP"]), dns(&["TCP", "UDP"]), false),
    ] {
        let ns = installed(Tool::Helm3, &before);
        let (plan, code) = planned_for(&ns, "", &after);
        let complaint = helm(Tool::Helm3, "upgrade", &ns, &after);
        assert_eq!(
            complaint.is_empty() && declared(&ns.get(&after)) == declared(&after),
            is_stored,
            "{after} {complaint}"
        );
        assert_eq!((code == 0, plan["denial"].is_null()), (is_stored, complaint.is_empty()), "{plan:#}");
        assert_eq!(plan["advice"].to_string().contains("server-side"), !is_stored, "{plan:#}");
    }

    let ns = installed(Tool::Helm3, &twice);
    let once = with_variables(&[("B", "1"), ("A", "2")]);
    assert!(planned_for(&ns, "--server-side", &twice).0.text("/advice/0/text").contains("Deploy that server-side"));
    assert_eq!(helm(Tool::Helm4, SWITCH, &ns, &once), "");
    assert_eq!(declared(&ns.get(&once)), declared(&once));

    let ns = installed(Tool::Helm3, &with_variables(&[("A", "1"), ("B", "1")]));
    assert_eq!(planned_for(&ns, "", &with_variables(&[("B", "1"), ("A", "1")])).0["action"], "update");
}

#[test]
fn a_placeholder_that_would_wipe_a_value_with_no_conflict_fails_the_plan() {
    let manifest = config_map("ca").with("/data", json!({"ca": "", "other": "x"}));
    let ns = installed(Tool::Helm3, &manifest);
    ns.by("job").merge(&manifest, &json!({"data": {"ca": "real"}})).ok();
    let (plan, code) = planned_for(&ns, "", &manifest);
    assert_eq!((&plan["wipes"], ways(&plan), code), (&json!([".data.ca"]), vec!["drop"], 1), "{plan:#}");
    assert_eq!(plan["advice"][0]["loses"], json!([{"field": ".data.ca", "live": "real", "becomes": null}]));
    assert_eq!(helm(Tool::Helm3, "upgrade", &ns, &manifest.clone().without("/data/ca")), "");
    assert_eq!(ns.get(&manifest)["data"], json!({"other": "x"}));

    for tool in [Tool::Helm3, Tool::Helm4] {
        let manifest = secret("key").without("/data").with("/stringData/a", "");
        let ns = installed(tool, &manifest);
        ns.by("job").merge(&manifest, &json!({"data": {"a": "eA=="}})).ok();
        let (plan, code) = planned_for(&ns, "", &manifest);
        assert_eq!(
            (&plan["wipes"], code, planned_for(&ns, "--force", &manifest).1),
            (&json!([".data.a"]), 1, 0),
            "{plan:#}"
        );
        assert_eq!((helm(tool, "upgrade", &ns, &manifest), ns.get(&manifest).text("/data/a")), (String::new(), ""));
    }
}

#[test]
fn the_method_is_the_releases_and_not_each_objects() {
    let version = |value: &str| config_map("c").with("/data/a", value);
    let ns = installed(Tool::Helm4, &version("1"));
    assert_eq!(helm(Tool::Helm3, "upgrade", &ns, &version("2")), "");
    let repeated = with_variables(&[("A", "1"), ("A", "2")]);
    let next = format!("---\n{}\n---\n{repeated}", version("3").with("/unknown", 1));
    let output = plan(&shared().plane, &ns, "--manager helm", &next).ok();
    assert!(output.stdout.contains("1 new, 1 changed") && output.stdout.contains("the Helm release web"), "{output:?}");
    assert_eq!(helm(Tool::Helm3, "upgrade", &ns, &next), "");
    super::fieldwarden(&shared().plane, &format!("audit configmaps -n {}", ns.namespace)).ok();
}

#[test]
fn another_api_version_is_no_clean_plan_since_helm_4_0_deletes_the_object() {
    let newer = hpa(&deployment("absent"), 1);
    let older = newer.clone().with("/apiVersion", "autoscaling/v1").without("/spec/metrics");
    let ns = installed(Tool::Helm4, &older);
    let (plan, _) = planned_for(&ns, "", &newer);
    assert!(plan.text("/notKnown/0").contains("has it in autoscaling/v1, and Helm 4.0.0 to 4.1.0 deletes"), "{plan:#}");
    assert_eq!(helm(Tool::Helm4, "upgrade", &ns, &newer), "");
    assert_eq!(ns.list("autoscaling/v2", "HorizontalPodAutoscaler"), Vec::<Value>::new());
}

#[test]
fn a_port_that_leaves_its_protocol_to_the_default_is_declared_and_no_leftover() {
    let (plane, ns) = (&shared().plane, namespace("ports"));
    let ports = json!([{"name": "a", "port": 53, "targetPort": 0}, {"name": "b", "port": 53, "protocol": "UDP"}]);
    let service = named("v1", "Service", "dns").with("/spec/ports", ports);
    plane.run(Tool::Kubectl, &format!("apply -n {} -f -", ns.namespace), &service.to_string()).ok();
    let (plan, code) = planned(plane, &ns, "--manager argocd-controller", &service);
    assert_eq!(code, 0, "{plan:#}");
}

#[test]
fn an_object_that_has_only_metadata_exists() {
    let account = named("v1", "ServiceAccount", "web");
    let (plan, code) = planned_for(&installed(Tool::Helm3, &account), "", &account.label("a", "b"));
    assert_eq!((plan.text("/action"), plan.text("/method"), code), ("update", "clientSide", 0), "{plan:#}");
}
