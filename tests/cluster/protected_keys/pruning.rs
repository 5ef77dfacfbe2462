//! What `migrate` must not prune: it is another manager's too, or the object needs it.

use serde_json::{Value, json};

use crate::{
    cli::{fieldwarden, json_of, plan::plan},
    planes::{exclusive, namespace},
    support::{
        Client, Object, Reply, Tool,
        objects::{config_map, deployment, named},
        scratch_dir,
    },
};

const CONTAINERS: &str = "/spec/template/spec/containers";

fn deployed(ns: &Client, object: Value) -> Value {
    let manifest = object.label("hotfixes", "expire");
    ns.by("helm").apply(&manifest).ok();
    manifest
}

fn patch_container(ns: &Client, workload: &Value, container: &Value) -> Reply {
    ns.patch("strategic-merge", workload, &json!({}).with(CONTAINERS, json!([container])))
}

#[test]
fn a_sidecar_goes_unless_another_manager_has_since_added_to_it() {
    let ns = namespace("hotfix");
    for (name, containers) in [("alone", 1), ("added-to", 2)] {
        let web = deployed(&ns, deployment(name));
        patch_container(&ns.by("kubectl-edit"), &web, &json!({"name": "side", "image": "side:v1"})).ok();
        if name == "added-to" {
            patch_container(&ns.by("third"), &web, &json!({"name": "side", "env": [{"name": "A", "value": "1"}]})).ok();
        }
        for _ in 0..2 {
            let stored = ns.by("helm").apply(&web).ok();
            assert_eq!(stored.pointer(CONTAINERS).unwrap().as_array().unwrap().len(), containers, "{name}");
            assert_eq!(stored["spec"].to_string().contains(r#""name":"A""#), name == "added-to");
        }
    }
}

#[test]
fn a_probe_stays_once_another_manager_has_set_its_timeout() {
    let ns = namespace("hotfix");
    let web = deployed(&ns, deployment("web"));
    let probe = |probe: Value| json!({"name": "app", "readinessProbe": probe});
    patch_container(&ns.by("kubectl-edit"), &web, &probe(json!({"httpGet": {"port": 80}}))).ok();
    let before = patch_container(&ns.by("third"), &web, &probe(json!({"timeoutSeconds": 7}))).ok();
    for _ in 0..2 {
        assert_eq!(ns.by("helm").apply(&web).ok()["spec"], before["spec"]);
    }
}

#[test]
fn a_key_stays_once_its_config_map_is_immutable() {
    let ns = namespace("hotfix");
    for freezer in ["kubectl-edit", "third"] {
        let map = deployed(&ns, config_map(freezer).with("/data/own", "1"));
        ns.by("kubectl-edit").merge(&map, &json!({"data": {"a": "1"}})).ok();
        ns.by(freezer).merge(&map, &json!({"immutable": true})).ok();
        for _ in 0..2 {
            assert_eq!(ns.by("helm").apply(&map).ok().text("/data/a"), "1");
        }
    }
}

#[test]
fn an_empty_patch_under_the_appliers_name_prunes_nothing() {
    let ns = namespace("hotfix");
    let map = deployed(&ns, config_map("c").with("/data/own", "1"));
    let before = ns.by("kubectl-edit").merge(&map, &json!({"data": {"a": "1"}})).ok();
    assert_eq!(ns.by("helm").merge(&map, &json!({})).clean().version(), before.version());
    assert_eq!(ns.by("helm").apply(&map).ok()["data"], map["data"]);
}

#[test]
fn held_edits_outlast_the_move_from_helm_3_to_server_side_apply() {
    let plane = exclusive();
    let server = plane.install().complete("");
    let ns = plane.namespace("helm");
    let tool = |tool, arguments: &str| plane.run(tool, &format!("{arguments} -n {}", ns.namespace), "");
    // As in many charts, the Service has an empty map of annotations.
    let service = named("v1", "Service", "web").with("/spec/ports", json!([{"port": 80}]));
    let (service, map) = (service.with("/metadata/annotations", Value::Null), config_map("web").with("/data/a", "v1"));
    let chart = scratch_dir();
    std::fs::create_dir(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}").unwrap();
    std::fs::write(chart.join("templates/all.yaml"), format!("{service:#}\n---\n{map:#}")).unwrap();
    let upgrade = format!("upgrade web {} --server-side=true", chart.display());

    tool(Tool::Helm3, &format!("install web {}", chart.display())).ok();
    tool(Tool::Kubectl, "annotate service/web example.com/tuned=yes").ok();
    tool(Tool::Kubectl, r#"patch configmap/web -p {"data":{"a":"v2"}}"#).ok();
    tool(Tool::Helm4, &upgrade).fails_with("conflict with \"kubectl-patch\"");
    let rule = r"hold: [{name: edits, resources: [services, configmaps], fields: [data, metadata.annotations],
                          for: [{managers: [kubectl-annotate, kubectl-patch]}]}]";
    plane.install().set_policy(&server, rule);
    fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).ok();
    let planned = json_of(&plan(&plane, &ns, "--manager helm -o json", &format!("{service}\n---\n{map}")));
    assert!(planned["objects"].as_array().unwrap().iter().all(|it| it["conflicts"] == json!([])), "{planned}");

    for _ in 0..2 {
        tool(Tool::Helm4, &upgrade).ok();
        assert_eq!(ns.get(&service).annotation_value("example.com/tuned"), "yes");
        assert_eq!(ns.get(&map).text("/data/a"), "v2");
    }
}
