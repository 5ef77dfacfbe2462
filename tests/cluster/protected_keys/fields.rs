//! `protect` with `fields`, `verbs`, `selector` and `message`.

use serde_json::{Value, json};

use super::{CHANGED, keeper, mallory};
use crate::{
    cli::{fieldwarden, json_of},
    planes::{namespace, shared},
    support::{
        Object,
        objects::{config_map, deployment, named, pod, workload},
        wait_until,
    },
};

const IMAGE: &str = r#"/f:spec/f:template/f:spec/f:containers/k:{"name":"app"}/f:image"#;

fn service(name: &str) -> Value {
    named("v1", "Service", name)
        .with("/spec", json!({"ports": [{"port": 80}], "selector": {"app": "db", "role": "primary"}}))
}

fn owners(stored: &Value, pointer: &str) -> Vec<String> {
    let entries = stored["metadata"]["managedFields"].as_array().unwrap().iter();
    entries
        .filter(|entry| entry["fieldsV1"].pointer(pointer).is_some())
        .map(|entry| entry.text("/manager").into())
        .collect()
}

#[test]
fn a_rule_applies_to_its_verbs_and_to_what_its_selector_matches_before_or_after() {
    let ns = namespace("fields");
    let (db, web) = (service("db").label("tier", "data"), service("web"));
    let expose = json!({"spec": {"type": "NodePort"}});
    for service in [&db, &web] {
        mallory(&ns).create(service).clean();
    }
    for patch in [expose.clone(), expose.clone().label("tier", Value::Null)] {
        mallory(&ns).merge(&db, &patch).denied(CHANGED, &["changes the field .spec.type", "Ask the network team."]);
    }
    mallory(&ns).merge(&web, &expose.clone().label("tier", "data")).denied(CHANGED, &[".spec.type"]);
    assert_eq!(ns.get(&db).text("/spec/type"), "ClusterIP");

    // The API server fills in the address that a replace leaves out, after the mutating webhooks.
    let address = ns.get(&db)["spec"]["clusterIP"].clone();
    let replaced = db.clone().with("/metadata/resourceVersion", ns.get(&db).version()).label("free", "x");
    assert_eq!(mallory(&ns).update(&replaced).clean()["spec"]["clusterIP"], address);
    mallory(&ns).merge(&db, &json!({"spec": {"externalIPs": ["192.0.2.1"]}})).clean();
    mallory(&ns).merge(&web, &expose).clean();
    keeper(&ns).merge(&db, &expose).clean();
    assert_eq!(ns.get(&db).text("/spec/type"), "NodePort");
}

#[test]
fn a_rule_on_removals_keeps_a_label_from_its_own_writer() {
    let writer = namespace("fields").by("helm");
    writer.apply(&config_map("a").label("backup", "daily")).clean();
    writer.apply(&config_map("a").label("backup", "hourly")).clean();
    writer.apply(&config_map("a")).denied(CHANGED, &["removes the label \"backup\""]);
    assert_eq!(writer.get(&config_map("a")).label_owners("backup"), ["helm"]);
}

#[test]
fn a_pods_field_is_judged_in_templates_and_through_each_subresource_that_stores_it() {
    let ns = namespace("fields");
    for kind in ["ReplicationController", "ReplicaSet", "Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"] {
        let spec = if kind == "CronJob" { "/spec/jobTemplate/spec/template/spec" } else { "/spec/template/spec" };
        let plain = workload(kind, "w");
        mallory(&ns)
            .create(&plain.clone().with(&format!("{spec}/hostNetwork"), true))
            .denied(CHANGED, &["hostNetwork"]);
        mallory(&ns).dry_run().create(&plain).clean();
    }
    keeper(&ns).create(&deployment("web").with("/spec/template/spec/hostNetwork", true)).clean();
    wait_until("its pod", || ns.list("v1", "Pod").iter().any(|pod| pod["spec"]["hostNetwork"] == true));

    let resources = json!({"limits": {"cpu": "2"}, "requests": {"cpu": "1"}});
    let target = keeper(&ns).create(&pod("p").with("/spec/containers/0/resources", resources)).clean();
    let debug = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "shell"}]}});
    let status = json!({"status": {"message": "x"}});
    let binding = named("v1", "Binding", "p").with("/target/name", "node");
    mallory(&ns).through("ephemeralcontainers").merge(&target, &debug).denied(CHANGED, &[".spec.ephemeralContainers"]);
    mallory(&ns).through("status").merge(&target, &status).denied(CHANGED, &[".status.message"]);
    mallory(&ns).through("binding").post_to(&target, &binding).denied(CHANGED, &["adds the field .spec.nodeName"]);
    mallory(&ns).create(&binding).denied(CHANGED, &[".spec.nodeName"]);
    let larger = json!({"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": "3"}}}]}});
    // Kubernetes 1.30 has no such subresource.
    if ns.send("GET", "/api/v1", "", "").ok().to_string().contains("pods/resize") {
        mallory(&ns).through("resize").patch("strategic-merge", &target, &larger).denied(CHANGED, &["limits.cpu"]);
    }
    // The object itself discards a status.
    mallory(&ns).merge(&target, &status).clean();
    assert_eq!(ns.get(&target).version(), target.version());

    keeper(&ns).through("status").merge(&target, &status).clean();
    keeper(&ns).through("binding").post_to(&target, &binding).clean();
    assert_eq!(ns.get(&target).text("/spec/nodeName"), "node");
}

#[test]
fn a_scale_is_judged_as_a_change_of_its_parents_count() {
    let ns = namespace("fields");
    let (db, cache) = (workload("StatefulSet", "db").label("tier", "data"), workload("StatefulSet", "cache"));
    for set in [&db, &cache] {
        keeper(&ns).create(&set.clone().replicas(2)).clean();
    }
    mallory(&ns).scale(&db, 0).denied(CHANGED, &["changes the field .spec.replicas", "rule \"sized\""]);
    mallory(&ns).scale(&db, 2).ok();
    mallory(&ns).scale(&cache, 0).ok();
    keeper(&ns).scale(&db, 3).ok();
    ns.autoscale(&db, 4);
    assert_eq!([&db, &cache].map(|set| ns.get(set)["spec"]["replicas"].clone()), [4, 0]);
}

#[test]
fn restore_puts_back_value_and_owner_so_that_nothing_rolls_and_a_repeat_stores_nothing() {
    let ns = namespace("undone");
    let sidecar = json!({"name": "proxy", "image": "proxy:v1"});
    let containers = json!([{"name": "app", "image": "app:v1"}, sidecar]);
    let web = deployment("web").replicas(0).with("/spec/template/spec/containers", containers);
    keeper(&ns).apply(&web).clean();
    let before = ns.wait_for(&web, |stored| {
        stored["status"]["observedGeneration"] == 1
            && stored["status"]["conditions"]
                .as_array()
                .is_some_and(|all| all.iter().any(|it| it["reason"] == "NewReplicaSetAvailable"))
    });
    let in_pod = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    for change in [
        json!({"containers": [{"name": "app", "image": "evil:v1"}]}),
        json!({"containers": [{"name": "proxy", "$patch": "delete"}]}),
        json!({"securityContext": {"runAsUser": 0}}),
    ] {
        for writer in [mallory(&ns).dry_run(), mallory(&ns)] {
            let reply = writer.patch("strategic-merge", &web, &in_pod(change.clone()));
            assert!(!format!("{:?}", reply.warnings).contains("evil"));
            assert_eq!(reply.warned(CHANGED, &["That is undone"])["spec"], before["spec"]);
        }
        assert_eq!(ns.get(&web), before, "{change}");
    }

    let forced = web.clone().image("evil:v1").label("free", "x");
    let stored = mallory(&ns).force_apply(&forced).ok();
    assert_eq!((stored.stored_image(), stored.label_value("free")), ("app:v1", "x"));
    assert_eq!(owners(&stored, IMAGE), ["keeper"]);
    assert_eq!(mallory(&ns).force_apply(&forced).ok().version(), stored.version());
    assert_eq!(keeper(&ns).apply(&web.image("app:v2")).clean().stored_image(), "app:v2");
}

#[test]
fn one_key_of_an_atomic_map_and_a_key_with_dots_are_restored_alone() {
    let ns = namespace("undone");
    let db = keeper(&ns).apply(&service("db")).clean();
    let repoint = |selector: Value| mallory(&ns).merge(&db, &json!({"spec": {"selector": selector}}));
    assert_eq!(repoint(json!({"role": "standby"})).warned(CHANGED, &[".spec.selector.role"]), db);
    let stored = repoint(json!({"role": "standby", "app": "other"})).warned(CHANGED, &[]);
    assert_eq!(stored["spec"]["selector"], json!({"app": "other", "role": "primary"}));
    assert_eq!(stored.owners_of(&["spec", "selector"]), ["mallory"]);

    let map = keeper(&ns).apply(&config_map("c").with("/data", json!({"app.yaml": "1", "note": "1"}))).clean();
    let stored = mallory(&ns).merge(&map, &json!({"data": {"app.yaml": null, "note": "2"}})).warned(CHANGED, &[]);
    assert_eq!(stored["data"], json!({"app.yaml": "1", "note": "2"}));
    assert_eq!(stored.owners_of(&["data", "app.yaml"]), ["keeper"]);
}

#[test]
fn nobody_else_comes_to_own_a_field_and_explain_shows_its_rule() {
    let ns = namespace("undone");
    let map = config_map("c").with("/data", json!({"app.yaml": "1"}));
    keeper(&ns).apply(&map).clean();
    let claimed = mallory(&ns).apply(&map).warned("protectedKeys/claimed", &[".data.app.yaml"]);
    let cleared = json!({"metadata": {"managedFields": [{}]}});
    let forged = mallory(&ns).merge(&map, &cleared).warned("protectedKeys/ownershipForged", &[]);
    assert_eq!([claimed, forged].map(|stored| stored.owners_of(&["data", "app.yaml"])), [["keeper"], ["keeper"]]);

    let report = json_of(&fieldwarden(&shared().plane, &format!("explain configmap/c -n {} -o json", ns.namespace)));
    let shown = &report["protectedKeys"][0];
    assert_eq!(
        [shown.text("/key"), shown.text("/rule"), shown.text("/managers/0")],
        [".data.app.yaml", "put-back", "keeper"]
    );
}

#[test]
fn an_owner_that_names_no_manager_may_change_thousands_of_fields_at_once() {
    let ns = namespace("fields");
    let data = |value: &str| -> Value { (0..1500).map(|index| (format!("k{index}"), value)).collect() };
    let map = ns.by("sync").apply(&config_map("c").label("synced", "yes").with("/data", data("1"))).clean();
    let stored = ns.by_agent("sync/v1").merge(&map, &json!({"data": data("2")})).clean();
    assert_eq!(stored["data"], data("2"));
    mallory(&ns).merge(&map, &json!({"data": data("3")})).denied(CHANGED, &["rule \"synced\""]);
}
