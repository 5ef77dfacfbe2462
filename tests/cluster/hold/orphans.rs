//! A sealed field keeps its value where no rule is there to hold it, and can be released.

use serde_json::{Value, json};

use super::{HELD, RECORD, is_sealed, set_image};
use crate::{
    cli::fieldwarden,
    planes::exclusive,
    support::{
        Client, ControlPlane, Install, Object, Proxy,
        objects::{config_map, deployment},
        policy, registry_mirror, wait_until,
    },
};

const POLICY: &str = r#"
hold:
  - name: tuned
    resources: [configmaps, deployments.apps]
    selector: {matchLabels: {tuned: "yes"}}
    fields: [data, "spec.template.spec.containers[*].image"]
    for: [{managers: [tuner]}]
"#;

/// The manifest, which says `v1` where the tuner has set `v2`.
fn tuned(ns: &Client, name: &str) -> Value {
    let manifest = config_map(name).label("tuned", "yes").with("/data/a", "v1");
    ns.by("helm").apply(&manifest).ok();
    assert!(is_sealed(&ns.by("tuner").merge(&manifest, &json!({"data": {"a": "v2"}})).ok()));
    manifest
}

/// The first deploy leaves the value, and from then on it is as with no webhook.
#[track_caller]
fn assert_returns_to_the_setter(ns: &Client, manifest: &Value) {
    let stored = ns.by("helm").apply(manifest).warned(HELD, &["no enforced rule", "tuner owns it again"]);
    assert_eq!((stored.text("/data/a"), stored.annotation_value(RECORD), is_sealed(&stored)), ("v2", "", false));
    ns.by("helm").apply(manifest).refused(409, &["tuner"]);
    assert_eq!(ns.by("helm").force_apply(manifest).clean().text("/data/a"), "v1");
}

#[test]
fn a_field_returns_to_its_setter_when_its_rule_no_longer_covers_it() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let ns = plane.namespace("orphans");
    let [unselected, lowered, deleted, restarted] = ["a", "b", "c", "d"].map(|name| tuned(&ns, name));

    ns.by("labeller").merge(&unselected, &json!({}).label("tuned", Value::Null)).ok();
    assert_returns_to_the_setter(&ns, &unselected.without("/metadata/labels"));
    plane.install().set_policy(&server, &format!("mode: warn{POLICY}"));
    assert_eq!(ns.by("helm").apply(&lowered).ok().text("/data/a"), "v2");
    ns.by("helm").apply(&lowered).refused(409, &["tuner"]);
    plane.install().set_policy(&server, "");
    assert_returns_to_the_setter(&ns, &deleted);

    drop(server);
    ns.by("helm").apply(&restarted).refused(500, &["handed-back-fields.fieldwarden.io"]);
    let _server = plane.install().serve(&mut plane.install().server_command());
    assert_returns_to_the_setter(&ns, &restarted);
}

#[test]
fn a_resource_is_registered_until_its_last_seal_has_gone() {
    // Other tests' sealed objects would keep it registered.
    let plane = ControlPlane::start();
    let server = Install(&plane).complete(POLICY);
    let ns = plane.namespace("orphans");
    let manifest = tuned(&ns, "c");
    let is_registered = |resource: &str| {
        let hooks = plane.admin.get(&Install::shells()[0])["webhooks"].as_array().unwrap().clone();
        let entry = hooks.iter().find(|hook| hook["name"] == "handed-back-fields.fieldwarden.io");
        entry.is_some_and(|entry| entry["rules"].to_string().contains(resource))
    };
    Install(&plane).set_policy(&server, "");
    wait_until("the resource with no seal to go", || !is_registered("deployments"));
    assert!(is_registered("configmaps"));
    assert_returns_to_the_setter(&ns, &manifest);
    wait_until("the other one to go", || !is_registered("configmaps"));
}

#[test]
fn a_replica_that_has_not_seen_the_rule_keeps_the_value() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let (mut command, network) = install.server_command_behind_proxy();
    let stalled = install.serve(&mut command);
    network.silence_new_connections(true);
    network.silence_open_connections();
    install.write_policy(&policy(POLICY));
    let current = install.serve(&mut install.server_command());
    let service = Proxy::start(current.address);
    install.route_to(service.port);
    install.wait_for_registration(&current);
    let ns = plane.namespace("orphans");
    let manifest = tuned(&ns, "c");

    service.switch_to(stalled.address);
    service.hang_up();
    assert_returns_to_the_setter(&ns, &manifest);
}

#[test]
fn a_record_that_is_dropped_while_the_webhook_is_down_loses_nothing() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let ns = plane.namespace("orphans");
    let manifest = tuned(&ns, "c");
    drop(server);
    let stored = ns.by("operator").edit(&manifest, |stored| stored.without("/metadata/annotations")).ok();
    assert_eq!(stored.annotation_value(RECORD), "");
    ns.by("helm").apply(&manifest).refused(500, &["handed-back-fields.fieldwarden.io"]);

    let _server = plane.install().serve(&mut plane.install().server_command());
    let stored = ns.by("helm").apply(&manifest).warned(HELD, &[]);
    assert_eq!(stored.text("/data/a"), "v2");
    assert_ne!(stored.annotation_value(RECORD), "");
}

#[test]
fn a_field_that_is_also_protected_is_released() {
    let plane = exclusive();
    let protect =
        "protect: [{name: p, resources: [configmaps], fields: [data.a], owners: [{managers: [tuner, helm]}]}]";
    let server = plane.install().complete(&format!("{POLICY}{protect}"));
    let ns = plane.namespace("orphans");
    let assert_released = |manifest: &Value| {
        fieldwarden(&plane, &format!("repair --release -n {}", ns.namespace)).ok();
        let stored = ns.get(manifest);
        assert_eq!(stored.owners_of(&["data", "a"]), ["tuner"]);
        assert!(!stored["metadata"].to_string().contains("fieldwarden"), "{stored}");
        ns.by("helm").apply(manifest).refused(409, &["tuner"]);
    };
    assert_released(&tuned(&ns, "while-it-enforces"));
    let manifest = tuned(&ns, "after-an-uninstall");
    plane.install().remove();
    drop(server);
    assert_released(&manifest);
}

#[test]
fn a_later_webhook_that_rewrites_the_value_ends_no_hold() {
    let plane = exclusive();
    let _server = plane.install().complete(POLICY);
    registry_mirror(&plane);
    let ns = plane.namespace("orphans");
    for (name, set) in [("raw", "app:v2"), ("mirrored", "mirror/app:v2")] {
        let manifest = deployment(name).label("tuned", "yes").label("mirrored", "yes");
        ns.by("helm").apply(&manifest).ok();
        set_image(&ns.by("tuner"), &manifest, "app", set).ok();
        for _ in 0..2 {
            assert_eq!(ns.by("helm").apply(&manifest).ok().stored_image(), "mirror/app:v2", "{name}");
        }
        assert_eq!(ns.by("helm").apply(&manifest.image("app:v3")).ok().stored_image(), "mirror/app:v3", "{name}");
    }
}

#[test]
fn a_setter_keeps_an_orphan_that_it_sets_again_behind_a_mirror() {
    let plane = exclusive();
    let policy = POLICY.replace("[tuner]", "[kubectl-set]");
    let server = plane.install().complete(&policy);
    registry_mirror(&plane);
    let ns = plane.namespace("orphans");
    let manifest = deployment("again").label("tuned", "yes").label("mirrored", "yes");
    ns.by("helm").apply(&manifest).ok();
    assert!(is_sealed(&set_image(&ns.by("kubectl-set"), &manifest, "app", "app:v2").ok()));
    plane.install().set_policy(&server, &format!("mode: warn{policy}"));

    // To our second call, this write changes nothing but the record, which the first call has removed.
    assert!(!is_sealed(&set_image(&ns.by("kubectl-set"), &manifest, "app", "app:v2").ok()));
    ns.by("helm").apply(&manifest).refused(409, &["kubectl-set"]);
}

#[test]
fn a_deploy_that_ends_the_last_seal_of_a_deleted_rule_leaves_no_mark() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let ns = plane.namespace("orphans");
    let manifest = tuned(&ns, "a").with("/data/b", "v1");
    ns.by("helm").apply(&manifest).ok();
    ns.by("tuner").merge(&manifest, &json!({"data": {"b": null}})).ok();
    // This object keeps the resource registered.
    tuned(&ns, "b");
    plane.install().set_policy(&server, "");

    let caught_up = manifest.with("/data", json!({"a": "v2", "c": "v1"}));
    let stored = ns.by("helm").apply(&caught_up).ok();
    assert_eq!((&stored["data"], is_sealed(&stored)), (&caught_up["data"], false));
    assert_eq!(ns.by("helm").apply(&caught_up).ok().version(), stored.version());
}

#[test]
fn a_sealed_variable_is_audited_and_released_whole() {
    const ENV: &str = "/spec/template/spec/containers/0/env";
    let plane = exclusive();
    let server = plane.install().complete(&POLICY.replace("[*].image", "[*].env"));
    let ns = plane.namespace("orphans");
    let with = |object: Value, value: &str| object.with(ENV, json!([{"name": "A", "value": value}]));
    let [dropped, emptied] = ["dropped", "emptied"].map(|name| deployment(name).label("tuned", "yes").without(ENV));
    for web in [&dropped, &emptied] {
        ns.by("helm").apply(&with(web.clone(), "v1")).ok();
        ns.by("tuner").edit(web, |stored| stored.without(ENV)).ok();
    }
    ns.by("tuner").edit(&dropped, |stored| with(stored, "v2")).ok();
    ns.by("helm").apply(&dropped).ok();
    let only_the_container = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "emptied"}})
        .with("/spec/template/spec/containers", json!([{"name": "app"}]));
    assert!(is_sealed(&ns.by("tuner").apply(&with(only_the_container, "")).ok()));
    plane.install().set_policy(&server, "");

    // The tuner's claim on the list of the first is none on the variable in it.
    let audit = fieldwarden(&plane, &format!("audit -n {}", ns.namespace)).stdout;
    assert!(audit.lines().any(|line| line.contains("dropped") && line.contains("hold/exposed")), "{audit}");
    // The tuner's empty value is not stored, but it has a claim on it.
    fieldwarden(&plane, &format!("repair --release -n {}", ns.namespace)).ok();
    ns.by("helm").apply(&with(emptied, "v1")).refused(409, &["tuner"]);
}
