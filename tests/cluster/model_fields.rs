//! Random hand edits and deploys under `protect` and `migrate` rules on fields, checked after every step.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{collection, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::{
    planes::exclusive,
    support::{Client, Object, Reply, objects::deployment},
};

const POLICY: &str = r#"
protect:
  - name: proxy
    resources: [deployments.apps]
    fields: ["spec.template.spec.containers[name=proxy]"]
    owners: [{managers: [helm], users: [ci]}]
    onViolation: restore
migrate:
  - {name: hotfixes, resources: [deployments.apps], from: [kubectl-edit, kubectl-patch], to: helm, fields: ["*"]}
"#;

const CONTAINERS: &str = "/spec/template/spec/containers";

/// For each container, its image and its variables.
type Containers = BTreeMap<&'static str, (&'static str, BTreeMap<&'static str, &'static str>)>;

fn containers() -> impl Strategy<Value = Containers> {
    let variables = collection::btree_map(select(&["A", "B"][..]), select(&["1", "2"][..]), 0..3);
    collection::btree_map(select(&["app", "debug", "proxy"][..]), (select(&["v1", "v2"][..]), variables), 1..4)
}

fn as_list(containers: &Containers) -> Value {
    let container = |(name, (image, variables)): (&&str, &(&str, BTreeMap<&str, &str>))| {
        let env: Vec<Value> = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let container = json!({"name": name, "image": image});
        if env.is_empty() { container } else { container.with("/env", env) }
    };
    containers.iter().map(container).collect()
}

/// What the API server does not fill in, whatever the order.
fn gist(list: &Value) -> BTreeMap<String, (String, BTreeSet<String>)> {
    let of = |container: &Value| {
        let variables = container["env"].as_array().into_iter().flatten().map(Value::to_string).collect();
        (container.text("/name").into(), (container.text("/image").into(), variables))
    };
    list.as_array().unwrap().iter().map(of).collect()
}

fn manifest() -> Value {
    deployment("web").with("/spec/paused", true)
}

fn write(ns: &Client, manager: &str, list: &Value) -> Reply {
    let person = ns.as_user("mallory", &[]).by(manager);
    match manager {
        "helm" => ns.as_user("ci", &[]).by(manager).apply(&manifest().with(CONTAINERS, list.clone())),
        "kubectl-edit" => person.edit(&manifest(), |stored| stored.with(CONTAINERS, list.clone())),
        _ => person.patch("strategic-merge", &manifest(), &json!({}).with(CONTAINERS, list.clone())),
    }
}

#[test]
fn hand_edits_stand_until_a_deploy_which_never_conflicts_and_never_reach_a_protected_item() {
    let steps: usize = std::env::var("FIELDWARDEN_TEST_STEPS").map_or(200, |steps| steps.parse().unwrap());
    let plane = exclusive();
    let _server = plane.install().complete(POLICY);
    let ns = plane.namespace("model");
    let step = (select(&["helm", "kubectl-edit", "kubectl-patch"][..]), containers());
    let (mut runner, mut seen, mut history) = (TestRunner::deterministic(), BTreeSet::new(), Vec::new());
    let stored = || gist(ns.get(&manifest()).pointer(CONTAINERS).unwrap());
    write(&ns, "helm", &json!([{"name": "app", "image": "v1"}])).ok();

    for _ in 0..steps {
        let (manager, containers) = step.new_tree(&mut runner).unwrap().current();
        let (list, before) = (as_list(&containers), stored());
        let reply = write(&ns, manager, &list);
        history.push(format!("{manager} {list}: {} {:?} {}", reply.status, reply.findings(), reply.message()));
        let history = history[history.len().saturating_sub(8)..].join("\n");
        let (mut sent, mut after) = (gist(&list), stored());
        if manager != "helm" {
            sent.remove("proxy");
            assert_eq!(after.remove("proxy").as_ref(), before.get("proxy"), "{history}");
        }
        // Without the container that it may not add, such a pod would have none.
        let is_left_empty = manager == "kubectl-edit" && sent.is_empty() && !before.contains_key("proxy");
        assert_eq!(reply.status, if is_left_empty { 422 } else { 200 }, "{history}");
        if manager == "kubectl-patch" {
            assert!(sent.iter().all(|(name, (image, _))| after[name].0 == *image), "{history}");
        } else if !is_left_empty {
            assert_eq!(after, sent, "{history}");
        }
        seen.extend(reply.findings().into_iter().map(String::from));
    }
    assert_eq!(seen, ["migration/legacyEntry", "protectedKeys/changed"].map(String::from).into());
}
