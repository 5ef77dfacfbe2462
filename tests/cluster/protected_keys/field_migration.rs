//! `migrate` with `fields`: hand edits that last until the next deploy.

use serde_json::{Value, json};

use crate::{
    planes::{namespace, shared},
    support::{
        Client, Object, Output, Tool,
        objects::{config_map, deployment},
    },
};

const LEGACY: &str = "migration/legacyEntry";

fn tool(ns: &Client, tool: Tool, arguments: &str, input: &str) -> Output {
    shared().plane.run(tool, &format!("{arguments} -n {}", ns.namespace), input)
}

fn selected(object: Value) -> Value {
    object.label("hotfixes", "expire")
}

#[test]
fn a_hotfix_stands_until_the_next_helm_upgrade_which_would_otherwise_fail() {
    for has_rule in [false, true] {
        let ns = namespace("hotfix");
        let web = deployment("web");
        tool(&ns, Tool::Helm4, "install web examples/demo/chart", "").ok();
        ns.by("labeller").merge(&web, &if has_rule { selected(json!({})) } else { json!({}) }).ok();
        let name = ns.get(&web).text("/spec/template/spec/containers/0/name").to_owned();
        tool(&ns, Tool::Kubectl, &format!("set image deploy/web {name}=app:hotfix"), "").ok();
        tool(&ns, Tool::Kubectl, "set env deploy/web TOKEN=hunter2", "").ok();
        tool(&ns, Tool::Kubectl, "rollout restart deploy/web", "").ok();
        assert_eq!(ns.get(&web).stored_image(), "app:hotfix");

        let upgrade = tool(&ns, Tool::Helm4, "upgrade web examples/demo/chart --set image=app:v2", "");
        if !has_rule {
            assert!(upgrade.stderr.contains("conflict with \"kubectl-set\""), "{upgrade:?}");
            continue;
        }
        upgrade.ok();
        let stored = ns.get(&web);
        let template = &stored["spec"]["template"];
        assert_eq!((stored.stored_image(), &template["spec"]["containers"][0]["env"]), ("app:v2", &Value::Null));
        assert_ne!(template.annotation_value("kubectl.kubernetes.io/restartedAt"), "");

        let lines = shared().server.logged(&ns.namespace);
        let handed =
            |line: &Value| format!("{} {} {}", line.text("/owners"), line.text("/manager"), line.text("/field"));
        let handed: Vec<String> = lines.iter().filter(|line| line["check"] == "legacyEntry").map(handed).collect();
        let container = format!("kubectl-set helm .spec.template.spec.containers[name=\"{name}\"]");
        let variable = format!("{container}.env[name=\"TOKEN\"]");
        assert_eq!(handed, [format!("{container}.image"), variable.clone(), variable], "handed over, and then pruned");
        assert!(!json!(lines).to_string().contains("hunter2"));
    }
}

#[test]
fn a_key_that_is_dropped_in_the_move_to_server_side_apply_is_pruned() {
    let ns = namespace("hotfix");
    let map = selected(config_map("c")).with("/data", json!({"kept": "1", "dropped": "1"}));
    tool(&ns, Tool::Kubectl, "apply -f -", &map.to_string()).ok();
    ns.by("operator").merge(&map, &json!({"data": {"other": "1"}}).annotation("other", "1")).clean();
    let map = map.without("/data/dropped");
    ns.by("helm").apply(&map).warned(LEGACY, &["kubectl-client-side-apply", ".data.dropped"]);
    let stored = ns.by("helm").apply(&map).clean();
    assert_eq!((&stored["data"], stored.annotation_value("other")), (&json!({"kept": "1", "other": "1"}), "1"));
    assert_eq!(ns.by("helm").apply(&map).clean().version(), stored.version());
}

#[test]
fn a_manager_that_also_updates_does_not_conflict_with_itself() {
    let helm = namespace("hotfix").by("helm");
    let map = selected(config_map("c")).with("/data/a", "1");
    helm.apply(&map).clean();
    helm.merge(&map, &json!({"data": {"a": "2"}})).warned(LEGACY, &[".data.a"]);
    assert_eq!(helm.apply(&map.with("/data/a", "3")).clean().text("/data/a"), "3");
}

#[test]
fn a_count_goes_back_only_if_the_manifest_declares_one_and_finalizers_stay() {
    let ns = namespace("hotfix");
    for (web, count) in [(deployment("undeclared"), 5), (deployment("declared").replicas(2), 2)] {
        let web = selected(web);
        ns.by("helm").apply(&web).ok();
        let edit =
            json!({"metadata": {"finalizers": ["example.com/keep"]}, "spec": {"replicas": 5, "minReadySeconds": 9}});
        ns.by("kubectl-edit").merge(&web, &edit).warned(LEGACY, &["minReadySeconds"]);
        let stored = ns.by("helm").apply(&web).ok();
        assert_eq!((&stored["spec"]["replicas"], &stored["spec"]["minReadySeconds"]), (&json!(count), &Value::Null));
        assert_eq!(stored["metadata"]["finalizers"], edit["metadata"]["finalizers"]);
    }
}

#[test]
fn a_count_that_an_old_entry_shares_stays_when_the_manifest_drops_it() {
    let ns = namespace("hotfix");
    let web = selected(deployment("web"));
    ns.by("kubectl-client-side-apply").create(&web.clone().replicas(5)).ok();
    for manifest in [web.clone().replicas(5), web.clone(), web] {
        assert_eq!(ns.by("helm").apply(&manifest).ok()["spec"]["replicas"], 5);
    }
}

#[test]
fn a_hotfix_to_another_managers_container_is_not_pruned_from_under_it() {
    let ns = namespace("hotfix");
    let web = selected(deployment("web"));
    let side =
        |image: &str| json!({}).with("/spec/template/spec/containers", json!([{"name": "side", "image": image}]));
    ns.by("helm").apply(&web).ok();
    ns.by("injector").patch("strategic-merge", &web, &side("side:v1")).clean();
    ns.by("kubectl-set").patch("strategic-merge", &web, &side("side:v2")).clean();
    for _ in 0..2 {
        assert!(ns.by("helm").apply(&web).clean()["spec"].to_string().contains("side:v2"));
    }
}

#[test]
fn what_an_object_cannot_do_without_is_not_pruned() {
    let ns = namespace("hotfix");
    let (web, map) = (selected(deployment("web")), selected(config_map("c")));
    let probed = |port: u16| {
        json!({}).with(
            "/spec/template/spec/containers",
            json!([{"name": "app", "readinessProbe": {"httpGet": {"port": port}}}]),
        )
    };
    ns.by("helm").apply(&web).ok();
    ns.by("injector").patch("strategic-merge", &web, &probed(80)).clean();
    ns.by("kubectl-patch").patch("strategic-merge", &web, &probed(81)).clean();
    assert_eq!(
        ns.by("helm").apply(&web).clean().pointer("/spec/template/spec/containers/0/readinessProbe/httpGet/port"),
        Some(&json!(81))
    );

    ns.by("helm").apply(&map).ok();
    ns.by("kubectl-patch").merge(&map, &json!({"immutable": true, "data": {"a": "1"}})).clean();
    assert_eq!(ns.by("helm").apply(&map).clean().text("/data/a"), "1");
}

#[test]
fn too_many_fields_stay_where_they_are_and_the_writer_is_told() {
    let ns = namespace("hotfix");
    let map = selected(config_map("c"));
    let data: Value = (0..8000).map(|index| (format!("a-longer-key-{index}"), "1")).collect();
    ns.by("helm").apply(&map).clean();
    ns.by("kubectl-edit").merge(&map, &json!({"data": data})).warned(LEGACY, &["too many fields"]);
    assert_eq!(ns.by("helm").apply(&map).ok()["data"], data);
}
