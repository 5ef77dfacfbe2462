//! Which writes to protected fields fail while the webhook is dead, and what `repair` does without it.

use serde_json::{Value, json};

use super::{fail_closed::is_blocked, keeper, mallory};
use crate::{
    cli::{fieldwarden, policy_flag},
    planes::{define, exclusive},
    support::{
        Object,
        objects::{config_map, crd, deployment, named, secret},
    },
};

const POLICY: &str = r#"
protect:
  - {name: data, resources: [configmaps], fields: [data.app.yaml], verbs: [change, remove], owners: [{groups: [proven]}]}
  - {name: open, resources: [configmaps], fields: [data.open], owners: [], failOpen: true}
  - {name: local, resources: [configmaps], namespaces: ["local-*"], fields: [data.local], owners: []}
  - {name: count, resources: [deployments.apps], fields: [spec.replicas], verbs: [change]}
  - {name: image, resources: [pods], fields: ["spec.containers[*].image"], verbs: [change]}
  - {name: frozen, resources: [secrets], fields: ["*"], verbs: [change]}
"#;

#[test]
fn with_the_webhook_dead_only_writes_near_an_enforced_field_fail() {
    let plane = exclusive();
    drop(plane.install().complete(POLICY));
    let ns = plane.namespace("dead");
    let map = config_map("c").with("/data", json!({"app.yaml": "1"}));
    let set = |key: &str| json!({"data": {key: "Mg=="}});
    mallory(&ns).create(&map).ok();
    assert!(is_blocked(&mallory(&ns).merge(&map, &set("app.yaml"))));
    assert!(is_blocked(&mallory(&ns).merge(&map, &json!({"data": null}))));
    assert!(["free", "open", "local"].iter().all(|key| !is_blocked(&mallory(&ns).merge(&map, &set(key)))));
    ns.as_user("ada", &["proven"]).merge(&map, &set("app.yaml")).ok();
    assert!(is_blocked(&mallory(&plane.namespace("local")).create(&map.with("/data/local", "x"))));

    let web = mallory(&ns).create(&deployment("web")).ok();
    assert!(is_blocked(&mallory(&ns).scale(&web, 3)));
    assert!(is_blocked(&mallory(&ns).edit(&web, |stored| stored.image("app:v2"))));
    mallory(&ns).edit(&web, |stored| stored.with("/spec/template/spec/priority", 0).label("a", "b")).ok();
    ns.autoscale(&web, 2);

    let frozen = mallory(&ns).create(&secret("s").with("/data/a", "MQ==")).ok();
    assert!(is_blocked(&mallory(&ns).merge(&frozen, &set("a"))));
    mallory(&ns).merge(&frozen, &json!({"metadata": {"finalizers": ["example.com/a"]}})).ok();
    mallory(&ns).merge(&frozen, &json!({"metadata": {"finalizers": null}})).ok();
}

#[test]
fn the_condition_neither_errs_nor_misses_whatever_the_shape_or_size_of_the_object() {
    let plane = exclusive();
    define(&plane, &crd("shapes.example.com", "Shape"));
    let (server, ns) = (plane.install().complete(""), plane.namespace("shapes"));
    let shape = |name: &str, spec: &Value| named("shapes.example.com/v1", "Shape", name).with("/spec", spec.clone());
    let deep = |leaf: i64| (0..10).fold(json!(leaf), |inner, _| json!({"a": inner}));
    let free =
        [json!(1), json!("x".repeat(900_000)), json!([{"a": 1}]), json!({"a": [1]}), json!({"a": {"": 1}}), json!({})];
    for (round, count) in [0, 98, 600].into_iter().enumerate() {
        let more: Vec<String> = (0..count).map(|index| format!("spec.a.a.a.a.a.a.k{index}")).collect();
        let fields = [vec![format!("spec{}", ".a".repeat(10)), r#"spec["it's \\"].b"#.into()], more].concat();
        let rule = json!({"name": "deep", "resources": ["shapes.shapes.example.com"], "fields": fields, "owners": []});
        plane.install().set_policy(&server, &format!("protect: [{rule}]"));
        for (index, spec) in free.iter().enumerate() {
            let stored = mallory(&ns).create(&shape(&format!("s{round}-{index}"), spec)).clean();
            mallory(&ns).merge(&stored, &json!({}).label("a", "b")).clean();
            for protected in [deep(1), json!({"it's \\": {"b": 1}})] {
                mallory(&ns)
                    .edit(&stored, |it: Value| it.with("/spec", protected.clone()))
                    .denied(super::CHANGED, &["adds"]);
            }
        }
    }
}

#[test]
fn repair_takes_a_field_from_a_wrong_owner_and_hands_over_an_old_edit() {
    const RULES: &str = "
protect: [{name: p, resources: [configmaps], fields: [data.kept], owners: [{managers: [keeper], users: [nobody]}]}]
migrate: [{name: m, resources: [configmaps], from: [kubectl-edit], to: keeper, fields: [data]}]
";
    let plane = exclusive();
    let ns = plane.namespace("repair");
    let map = config_map("c").with("/data", json!({"kept": "1", "image": "v1"}));
    keeper(&ns).apply(&map).ok();
    mallory(&ns).apply(&config_map("c").with("/data/kept", "1")).ok();
    ns.by("kubectl-edit").merge(&map, &json!({"data": {"image": "hotfix", "debug": "1"}})).ok();
    keeper(&ns).apply(&map).refused(409, &[".data.image"]);

    let _server = plane.install().complete(RULES);
    let run = |command: &str| fieldwarden(&plane, &format!("{command} -n {} {}", ns.namespace, policy_flag(RULES)));
    let found = run("audit").stdout;
    assert!(found.contains("protectedKeys/wrongOwner") && found.contains("migration/legacyEntry"), "{found}");
    run("repair").ok();
    run("audit").ok();
    assert_eq!(ns.get(&map).owners_of(&["data", "kept"]), ["keeper"]);
    assert_eq!(
        keeper(&ns).apply(&map).warned("migration/legacyEntry", &["prunes", ".data.debug"])["data"],
        map["data"]
    );
}
