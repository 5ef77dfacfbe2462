//! Fields in lists, and fields that are absent on one side.

use serde_json::{Value, json};

use super::{CONTAINERS, ENDED, HELD, RECORD, RECORDED, installed, is_sealed, namespace, set_image, steadily};
use crate::support::{
    Object, Tool,
    objects::{config_map, deployment, named},
};

fn with_containers(names: &[&str]) -> Value {
    let containers: Vec<Value> = names.iter().map(|name| json!({"name": name, "image": "v1"})).collect();
    deployment("web").with(CONTAINERS, containers)
}

fn images(stored: &Value) -> Vec<String> {
    let containers = stored.pointer(CONTAINERS).unwrap().as_array().unwrap().iter();
    containers.map(|it| format!("{}:{}", it.text("/name"), it.text("/image"))).collect()
}

#[test]
fn a_held_image_follows_its_container_and_goes_with_it() {
    for updater_applies in [false, true] {
        let ns = namespace("shop");
        let (helm, updater) = (ns.by("helm"), ns.by("image-updater"));
        helm.apply(&with_containers(&["app", "side"])).clean();
        let applied = named("apps/v1", "Deployment", "web").with(CONTAINERS, json!([{"name": "side", "image": "v2"}]));
        let update =
            if updater_applies { updater.force_apply(&applied) } else { set_image(&updater, &applied, "side", "v2") };
        update.warned(RECORDED, &["handed back"]);

        let stored =
            steadily(&helm, |helm| helm.apply(&with_containers(&["side", "new", "app"]))).warned(HELD, &["side"]);
        assert_eq!(images(&stored), ["side:v2", "new:v1", "app:v1"]);
        let stored = steadily(&helm, |helm| helm.apply(&with_containers(&["app"]))).warned(ENDED, &["side"]);
        assert_eq!((images(&stored), stored.annotation_value(RECORD)), (vec!["app:v1".into()], ""));
    }
}

#[test]
fn items_that_a_setter_adds_changes_and_removes_in_a_nested_list_stay_so() {
    let variables = |pairs: &[(&str, &str)]| -> Value {
        pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
    };
    let env = format!("{CONTAINERS}/0/env");
    for manager in ["helm", "argocd-controller", "kubectl-replace"] {
        let ns = namespace("any");
        let deploy = |own: &str| {
            let web = deployment("web").with(&env, variables(&[("OWN", own), ("CHANGED", "1"), ("REMOVED", "1")]));
            let web = web.annotation("deployment.kubernetes.io/revision", "1").with("/spec/paused", true);
            steadily(&ns.by(manager), |ns| match manager {
                "kubectl-replace" if ns.exists(&web) => ns.update(&web),
                _ => ns.apply_to(&web, &web, manager != "helm"),
            })
        };
        deploy("1").ok();
        let tuned = |own| variables(&[("OWN", own), ("CHANGED", "2"), ("ADDED", "2")]);
        ns.by("tuner").edit(&deployment("web"), |stored| stored.with(&env, tuned("1"))).ok();
        for own in ["1", "3"] {
            assert_eq!(deploy(own).warned(HELD, &["CHANGED", "REMOVED"]).pointer(&env), Some(&tuned(own)), "{manager}");
        }
    }
}

#[test]
fn a_list_without_a_key_is_held_and_replaced_as_a_whole() {
    let (helm, pointer) = (namespace("any").by("helm"), format!("{CONTAINERS}/0/args"));
    let web = |arguments: &[&str]| deployment("web").with(&pointer, arguments);
    helm.apply(&web(&["a", "b"])).ok();
    helm.by("tuner")
        .edit(&web(&[]), |stored| stored.with(&pointer, ["x", "b", "a"]))
        .warned(RECORDED, &["handed back"]);
    let deploy =
        |arguments: &[&str]| steadily(&helm, |helm| helm.apply(&web(arguments))).ok().pointer(&pointer).cloned();
    assert_eq!(deploy(&["a", "b"]), Some(json!(["x", "b", "a"])));
    assert_eq!(deploy(&["a", "c"]), Some(json!(["a", "c"])));
}

#[test]
fn an_item_that_is_selected_by_its_content_is_found_wherever_it_moves() {
    let (helm, pointer) = (namespace("content").by("helm"), "/spec/template/spec/tolerations");
    let web = |keys: &[&str]| {
        deployment("web").with(pointer, keys.iter().map(|key| json!({"key": key, "value": "a"})).collect::<Value>())
    };
    helm.apply(&web(&["gpu"])).ok();
    helm.by("tuner").edit(&web(&[]), |stored| stored.with(&format!("{pointer}/0/value"), "b")).ok();
    let stored = steadily(&helm, |helm| helm.apply(&web(&["spot", "gpu"]))).warned(HELD, &["gpu"]);
    assert_eq!(stored.pointer(pointer), Some(&json!([{"key": "spot", "value": "a"}, {"key": "gpu", "value": "b"}])));
}

#[test]
fn a_key_that_a_setter_removes_stays_away() {
    let helm = namespace("any").by("helm");
    let map = |value: &str| config_map("c").with("/data/a.b", value).label("example.com/a", value);
    helm.apply(&map("1")).ok();
    let removal = json!({"data": null, "metadata": {"labels": null}});
    steadily(&helm.by("tuner"), |tuner| tuner.merge(&map(""), &removal)).warned(RECORDED, &[]);
    let stored = steadily(&helm, |helm| helm.apply(&map("1"))).warned(HELD, &["example.com/a"]);
    assert_eq!((&stored["data"], &stored["metadata"]["labels"]), (&Value::Null, &Value::Null));
    let stored = helm.apply(&map("2")).warned(ENDED, &[]);
    assert_eq!((stored.text("/data/a.b"), stored.label_value("example.com/a")), ("2", "2"));
}

#[test]
fn a_manifest_that_stops_declaring_a_field_leaves_the_live_value_and_not_a_default() {
    let pointer = "/spec/revisionHistoryLimit";
    for apply in ["apply", "apply --server-side"] {
        let ns = namespace("any");
        let deploy = |web: Value| {
            let arguments = format!("{apply} -n {} -f -", ns.namespace);
            installed().plane.run(Tool::Kubectl, &arguments, &web.to_string()).ok();
            ns.get(&web).pointer(pointer).and_then(Value::as_i64)
        };
        deploy(deployment("web").with(pointer, 3));
        ns.by("tuner").merge(&deployment("web"), &json!({}).with(pointer, 5)).ok();
        assert_eq!([deploy(deployment("web")), deploy(deployment("web"))], [Some(5); 2], "{apply}");
        assert_eq!(deploy(deployment("web").with(pointer, 4)), Some(4), "{apply}");
    }
}

/// With a host and a backend for each rule.
fn ingress(routes: &[(&str, &str)]) -> Value {
    let path = |name| json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}});
    let rules: Value =
        routes.iter().map(|(host, name)| json!({"host": host, "http": {"paths": [path(name)]}})).collect();
    named("networking.k8s.io/v1", "Ingress", "web").with("/spec/rules", rules)
}

#[test]
fn another_item_of_the_last_manifest_is_not_git_catching_up() {
    let ns = namespace("any");
    let deploy = |routes: &[(&str, &str)]| {
        let arguments = format!("apply -n {} -f -", ns.namespace);
        installed().plane.run(Tool::Kubectl, &arguments, &ingress(routes).to_string()).ok();
        ns.get(&ingress(&[]))["spec"].take()
    };
    deploy(&[("a", "blue"), ("b", "green")]);
    ns.by("tuner").merge(&ingress(&[]), &ingress(&[("a", "green"), ("b", "green")])).warned(RECORDED, &[]);
    let held = ingress(&[("b", "green"), ("a", "green")]);
    assert_eq!(deploy(&[("b", "green"), ("a", "blue")]), held["spec"]);

    ns.by("sorter").merge(&held, &ingress(&[("a", "green"), ("b", "green")])).ok();
    assert_eq!(deploy(&[("b", "green"), ("a", "blue")]), held["spec"]);
}

#[test]
fn an_item_with_no_key_is_known_by_what_is_not_held_in_it() {
    let helm = namespace("any").by("helm");
    let deploys = |sent: &[(&str, &str)], stored: &[(&str, &str)]| {
        assert_eq!(steadily(&helm, |helm| helm.apply(&ingress(sent))).ok()["spec"], ingress(stored)["spec"]);
    };
    deploys(&[("a", "blue"), ("b", "blue")], &[("a", "blue"), ("b", "blue")]);
    helm.by("tuner").merge(&ingress(&[]), &ingress(&[("a", "green"), ("b", "red")])).warned(RECORDED, &["handed back"]);

    deploys(&[("new", "blue"), ("b", "blue"), ("a", "blue")], &[("new", "blue"), ("b", "red"), ("a", "green")]);
    deploys(&[("b", "blue"), ("new", "blue")], &[("b", "red"), ("new", "blue")]);
    deploys(&[("renamed", "blue"), ("new", "blue")], &[("renamed", "red"), ("new", "blue")]);

    let unclear = ingress(&[("c", "blue"), ("d", "blue"), ("new", "blue")]);
    let stored = helm.apply(&unclear).warned("hold/unclear", &["tuner owns it again", "force the next deploy"]);
    assert_eq!(stored["spec"], ingress(&[("renamed", "red"), ("new", "blue")])["spec"]);
    helm.apply(&unclear).refused(409, &["tuner"]);
    assert_eq!(helm.force_apply(&unclear).warned(ENDED, &[])["spec"], unclear["spec"]);
}

#[test]
fn a_claim_on_a_list_of_variables_is_none_on_a_sealed_variable_in_it() {
    let ns = namespace("any");
    let env = format!("{CONTAINERS}/0/env");
    let with = |object: Value, value: &str| object.with(&env, json!([{"name": "A", "value": value}]));
    let web = deployment("web").without(&env);
    ns.by("helm").apply(&with(web.clone(), "v1")).ok();
    ns.by("tuner").edit(&web, |stored| stored.without(&env)).ok();
    assert!(is_sealed(&ns.by("tuner").edit(&web, |stored| with(stored, "v2")).ok()));
    let stored = steadily(&ns.by("helm"), |helm| helm.apply(&web)).ok();
    assert_eq!((stored.text(&format!("{env}/0/value")), is_sealed(&stored)), ("v2", true));
}
