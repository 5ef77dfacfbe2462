//! Held fields are no worse off than with no webhook: while it is dead, after its rule is gone, and before there was one.

use serde_json::{Value, json};

use super::{HELD, RECORD, is_sealed, set_image};
use crate::{
    cli::fieldwarden,
    planes::{Exclusive, define, exclusive},
    support::{
        Client, Object, Server,
        objects::{config_map, crd, deployment, named},
    },
};

const POLICY: &str = r#"
hold:
  - &image
    name: image
    resources: [deployments.apps]
    namespaces: ["closed-*"]
    fields: ["spec.template.spec.containers[*].image"]
    for: [{managers: [updater]}]
  - {<<: *image, name: open, namespaces: ["open-*"], failOpen: true}
  - {<<: *image, name: custom, resources: [dials.hold.example.com, configmaps], fields: [spec.level, data]}
"#;

fn updated(ns: &Client, manager: &str, name: &str) -> Value {
    let web = deployment(name);
    ns.by(manager).apply(&web).ok();
    set_image(&ns.by("updater"), &web, "app", "app:v2").ok();
    web
}

#[test]
fn with_the_webhook_dead_only_a_deploy_that_could_undo_a_hand_back_fails() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let (ns, open) = (plane.namespace("closed"), plane.namespace("open"));
    let [web, forced, loose] =
        [updated(&ns, "helm", "web"), updated(&ns, "argocd-controller", "forced"), updated(&open, "helm", "web")];
    ns.by("helm").apply(&deployment("untouched")).ok();
    drop(server);

    ns.by("helm").apply(&web).refused(500, &["handed-back-fields.fieldwarden.io"]);
    assert_eq!(ns.get(&web).stored_image(), "app:v2");
    ns.by("helm").apply(&web.clone().image("app:v2").label("a", "b")).ok();
    ns.by("helm").apply(&deployment("untouched").image("app:v3")).ok();
    ns.by("argocd-controller").force_apply(&forced).ok();
    assert_eq!(open.by("helm").apply(&loose).ok().stored_image(), "app:v1");

    // What the setter does meanwhile gets its 409 back, and the record still knows the manifest.
    set_image(&ns.by("updater"), &web, "app", "app:v4").ok();
    ns.by("helm").apply(&web).refused(409, &["updater"]);
    let junk = config_map("junk").annotation(RECORD, "x".repeat(20_000));
    ns.by("helm").apply(&junk).ok();
    ns.by("helm").apply(&junk.clone().with("/data/a", "1")).ok();

    let _server = plane.install().serve(&mut plane.install().server_command());
    ns.by("helm").apply(&junk.with("/data/a", "2")).warned("hold/damagedRecord", &["larger than 16 KiB"]);
    let repair = fieldwarden(&plane, &format!("repair -n {}", ns.namespace));
    assert!(repair.stdout.contains("1 repair made"), "{repair:?}");
    assert_eq!(ns.by("helm").apply(&web.image("app:v5")).ok().stored_image(), "app:v5");
}

#[test]
fn a_field_from_before_the_rule_is_held_or_else_audited_and_repaired() {
    let plane = exclusive();
    let ns = plane.namespace("closed");
    let [web, forced] = [updated(&ns, "helm", "web"), updated(&ns, "argocd-controller", "forced")];
    let command = |arguments: &str| fieldwarden(&plane, &format!("{arguments} -n {}", ns.namespace));
    let _server = plane.install().complete(POLICY);

    ns.by("helm").apply(&web).refused(409, &["updater"]);
    let audit = command("audit -o wide").stdout;
    assert!(
        audit.contains("hold/conflict (1)") && audit.contains("fieldwarden repair deployments.apps/web"),
        "{audit}"
    );
    command("repair").ok();
    command("audit").ok();
    let mut explained: Value = serde_json::from_str(&command("explain deploy/web -o json").ok().stdout).unwrap();
    let hold = explained["heldFields"][0].as_object_mut().unwrap().remove("hold").unwrap();
    assert_eq!((&hold["value"], &hold["user"]), (&json!("app:v2"), &Value::Null));
    let field = r#".spec.template.spec.containers[name="app"].image"#;
    assert_eq!(
        explained["heldFields"],
        json!([{"field": field, "rule": "image", "setBy": "updater", "owners": ["helm"]}])
    );
    assert!(!ns.get(&web)["metadata"]["managedFields"].to_string().contains("fieldwarden-repair"));

    for (manager, manifest) in [("helm", web), ("argocd-controller", forced)] {
        let deploy = |image| ns.by(manager).apply_to(&manifest, &manifest.clone().image(image), manager != "helm");
        assert_eq!(deploy("app:v1").warned(HELD, &[]).stored_image(), "app:v2");
        assert_eq!(deploy("app:v3").ok().stored_image(), "app:v3");
    }
}

#[test]
fn audit_reports_what_a_lower_mode_or_a_deleted_rule_exposes_and_release_ends_it() {
    let plane = exclusive();
    define(&plane, &crd("hold.example.com", "Dial"));
    let server = plane.install().complete(POLICY);
    let ns = plane.namespace("closed");
    let command = |arguments: &str| fieldwarden(&plane, &format!("{arguments} -n {}", ns.namespace));
    let (web, dial) = (updated(&ns, "helm", "web"), named("hold.example.com/v1", "Dial", "d").with("/spec/level", 1));
    ns.by("helm").apply(&dial).ok();
    ns.by("updater").force_apply(&dial.clone().with("/spec/level", 2)).ok();
    ns.wait_for(&web, |stored| stored["status"]["observedGeneration"] == stored["metadata"]["generation"]);
    command("audit").ok();

    for (policy, cause) in [(format!("mode: warn{POLICY}"), "is not enforce"), (String::new(), "no hold rule")] {
        plane.install().set_policy(&server, &policy);
        let audit = command("audit -o wide").stdout;
        assert!(audit.contains("hold/exposed (2)") && audit.contains(cause) && audit.contains("Dial"), "{audit}");
    }
    server.wait_for_log("the hold rule \"image\" is gone, lowered or changed");

    // As in an uninstall, the webhook still enforces.
    plane.install().set_policy(&server, POLICY);
    command("repair --release").ok();
    plane.install().remove();
    command("audit").ok();
    for manifest in [&web, &dial] {
        ns.by("helm").apply(manifest).refused(409, &["updater"]);
    }
    let mut all = ns.list("apps/v1", "ReplicaSet").into_iter().chain([ns.get(&web), ns.get(&dial)]);
    assert!(all.all(|stored| stored.annotation_value(RECORD).is_empty()));
    ns.by("updater").apply(&dial.with("/spec/level", 3)).ok();
}

#[test]
fn a_value_that_a_protect_rule_restores_is_not_taken_for_the_manifests() {
    let plane = exclusive();
    let restore = r#"protect:
  - name: restore
    resources: [deployments.apps]
    fields: ["spec.template.spec.containers[*].image"]
    verbs: [change]
    owners: [{managers: [updater]}]
    onViolation: restore"#;
    let server = plane.install().complete(&format!("{POLICY}{restore}"));
    let ns = plane.namespace("closed");
    let web = updated(&ns, "helm", "web");
    let record = ns.get(&web).annotation_value(RECORD).to_owned();
    let stored = ns.by("helm").apply(&web).warned("protectedKeys/changed", &[]);
    assert_eq!((stored.stored_image(), stored.annotation_value(RECORD)), ("app:v2", &*record));

    plane.install().set_policy(&server, POLICY);
    assert_eq!(ns.by("helm").apply(&web).warned(HELD, &[]).stored_image(), "app:v2");
}

#[test]
fn a_manifest_that_caught_up_unseen_is_what_the_setters_next_value_displaces() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let ns = plane.namespace("closed");
    let cases = [("argocd-controller", "forced"), ("helm", "sealed"), ("helm", "labelled")];
    let cases = cases.map(|(manager, name)| (manager, updated(&ns, manager, name).image("app:v2")));
    let deploy = |manager: &str, web: &Value| ns.by(manager).apply_to(web, web, manager != "helm");
    drop(server);
    for (manager, web) in &cases {
        deploy(manager, web).ok();
    }

    let _server = plane.install().serve(&mut plane.install().server_command());
    ns.by("labeller").merge(&deployment("labelled"), &json!({}).label("a", "b")).clean();
    for (manager, web) in &cases {
        set_image(&ns.by("updater"), web, "app", "app:v3").ok();
        assert_eq!(deploy(manager, web).warned(HELD, &[]).stored_image(), "app:v3", "{}", web.name());
        assert_eq!(deploy(manager, &web.clone().image("app:v1")).ok().stored_image(), "app:v1", "{}", web.name());
    }
}

#[test]
fn a_manifest_that_caught_up_unseen_with_an_atomic_map_resets_no_later_value() {
    let plane = exclusive();
    let rule = "{name: r, resources: [services], fields: [spec.selector.role], for: [{managers: [updater]}]}";
    let server = plane.install().complete(&format!("hold: [{rule}]"));
    let ns = plane.namespace("closed");
    let service = |role: &str, tier: &str| {
        named("v1", "Service", "web")
            .with("/spec", json!({"ports": [{"port": 80}], "selector": {"role": role, "tier": tier}}))
    };
    let set = |role: &str| {
        let selector = service(role, "b")["spec"]["selector"].take();
        ns.by("updater").merge(&service("", ""), &json!({"spec": {"selector": selector}})).ok()
    };
    ns.by("helm").apply(&service("v1", "a")).ok();
    set("v2");
    drop(server);
    ns.by("helm").apply(&service("v2", "b")).ok();

    let _server = plane.install().serve(&mut plane.install().server_command());
    set("v3");
    assert_eq!(ns.by("helm").apply(&service("v2", "b")).warned(HELD, &[]).text("/spec/selector/role"), "v3");
}

fn hold_knobs(plane: &Exclusive) -> Server {
    define(plane, &crd("hold.example.com", "Knob"));
    let rule = "{name: r, resources: [knobs.hold.example.com], fields: [spec.tuned], for: [{managers: [updater]}]}";
    plane.install().complete(&format!("hold: [{rule}]"))
}

#[test]
fn a_sealed_field_that_is_removed_leaves_no_claim() {
    let plane = exclusive();
    let _server = hold_knobs(&plane);
    let ns = plane.namespace("closed");
    let knob = |level: i32| named("hold.example.com/v1", "Knob", "k").with("/spec/tuned/level", level);
    ns.by("helm").apply(&knob(1)).ok();
    ns.by("updater").merge(&knob(1), &knob(2)).warned("hold/recorded", &["handed back"]);
    ns.by("cleaner").edit(&knob(1), |stored| stored.without("/spec/tuned")).warned("hold/ended", &[]);
    assert_eq!(ns.by("helm").apply(&knob(3)).clean()["spec"], knob(3)["spec"]);
    ns.by("updater").merge(&knob(1), &knob(2)).warned("hold/recorded", &["handed back"]);
    ns.by("cleaner").edit(&knob(1), |stored| stored.without("/spec/tuned/level")).warned("hold/ended", &[]);
    assert_eq!(ns.by("helm").apply(&knob(4)).clean()["spec"], knob(4)["spec"]);
}

#[test]
fn a_release_gives_no_claim_on_members_that_the_value_has_lost() {
    let plane = exclusive();
    let _server = hold_knobs(&plane);
    let ns = plane.namespace("closed");
    let knob = |shape: Value| named("hold.example.com/v1", "Knob", "k").with("/spec/tuned/shape", shape);
    ns.by("helm").apply(&knob(json!({"z": 1}))).ok();
    ns.by("updater").merge(&knob(json!(0)), &knob(json!(["x"]))).warned("hold/recorded", &["handed back"]);
    ns.by("editor").merge(&knob(json!(0)), &knob(json!(["y"]))).warned("hold/ended", &[]);
    ns.by("editor").merge(&knob(json!(0)), &json!({"spec": {"tuned": {"shape": null}}})).ok();
    assert_eq!(ns.by("helm").apply(&knob(json!({"z": 2}))).clean()["spec"]["tuned"]["shape"], json!({"z": 2}));

    ns.by("updater").merge(&knob(json!(0)), &knob(json!(["x"]))).warned("hold/recorded", &["handed back"]);
    ns.by("updater").merge(&knob(json!(0)), &knob(json!({"w": 1}))).ok();
    fieldwarden(&plane, &format!("repair --release -n {}", ns.namespace)).ok();
    ns.by("helm").apply(&knob(json!({"w": 2}))).refused(409, &["updater"]);
    assert_eq!(ns.by("helm").apply(&knob(json!({"z": 3}))).clean()["spec"]["tuned"]["shape"], json!({"w": 1, "z": 3}));
}

#[test]
fn a_new_value_in_the_first_deploy_after_an_unseen_one_is_stored() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let ns = plane.namespace("closed");
    let web = updated(&ns, "helm", "web");
    drop(server);
    ns.by("helm").apply(&web.clone().image("app:v2")).ok();

    let _server = plane.install().serve(&mut plane.install().server_command());
    assert_eq!(ns.by("helm").apply(&web.image("app:v3")).ok().stored_image(), "app:v3");
}

#[test]
fn catching_up_ends_a_hold_that_only_its_seal_remembers() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let ns = plane.namespace("closed");
    let web = updated(&ns, "helm", "web").image("app:v2");
    drop(server);
    for image in ["app:v3", "app:v2"] {
        set_image(&ns.by("updater"), &web, "app", image).ok();
    }
    ns.by("helm").apply(&web).ok();
    ns.by("operator").edit(&web, |stored| stored.without("/metadata/annotations").label("a", "b")).ok();

    let _server = plane.install().serve(&mut plane.install().server_command());
    let stored = ns.by("helm").apply(&web.label("a", "b")).warned("hold/ended", &[]);
    assert_eq!((stored.annotation_value(RECORD), is_sealed(&stored)), ("", false));
}
