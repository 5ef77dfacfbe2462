//! What a plan says will follow from a deploy, and what it leaves out as noise.

use serde_json::json;

use super::{fieldwarden, json_of, plan::plan, planned};
use crate::{
    hold,
    planes::{define, namespace, shared},
    support::{
        Object,
        objects::{config_map, crd, deployment, named, workload},
        wait_until,
    },
};

#[test]
fn a_long_value_is_shown_where_it_differs() {
    let (plane, ns) = (&shared().plane, namespace("effects"));
    let file = |level: &str| {
        config_map("c").label("a", "b").with("/data/a", format!("{0}level: {level}\n{0}", "same: line\n".repeat(90)))
    };
    ns.by("helm").apply(&file("info")).ok();
    ns.by("kubectl-edit").merge(&file("debug"), &file("debug")).ok();
    let text = plan(plane, &ns, "--manager helm", &file("info").to_string()).stdout;
    assert!(
        text.lines().any(|line| line.contains("level: debug") && line.contains("level: info") && line.len() < 260),
        "{text}"
    );
}

#[test]
fn pods_restart_only_if_their_template_changes_and_their_controller_acts_on_that() {
    let (plane, ns) = (&shared().plane, namespace("effects"));
    for (name, kind, pointer, value, restarts) in [
        ("rolling", "Deployment", "/spec/minReadySeconds", json!(1), true),
        ("daemon", "DaemonSet", "/spec/minReadySeconds", json!(1), true),
        ("paused", "Deployment", "/spec/paused", json!(true), false),
        ("manual", "DaemonSet", "/spec/updateStrategy/type", json!("OnDelete"), false),
        ("later", "CronJob", "/spec/suspend", json!(true), false),
    ] {
        let before = workload(kind, name).with(pointer, value);
        ns.by("helm").apply(&before).ok();
        let next = if kind == "CronJob" {
            before.clone().with("/spec/schedule", "1 0 1 1 *")
        } else {
            before.clone().image("app:v2")
        };
        assert_eq!(planned(plane, &ns, "--manager helm", &before.label("a", "b")).0["restartsPods"], false);
        assert_eq!(
            plan(plane, &ns, "--manager helm", &next.to_string()).ok().stdout.contains("will restart"),
            restarts,
            "{name}"
        );
    }
}

#[test]
fn a_hold_that_ends_is_shown_with_its_values() {
    let (plane, ns, web) = (&hold::installed().plane, hold::namespace("shop"), deployment("web"));
    ns.by("helm").apply(&web).ok();
    ns.by("image-updater").edit(&web, |it| it.image("app:v2")).ok();
    let ended = |image: &str| planned(plane, &ns, "--manager helm", &web.clone().image(image)).0["endedHolds"].take();
    assert_eq!(ended("app:v1"), json!([]));
    for image in ["app:v2", "app:v3"] {
        let hold = &ended(image)[0];
        assert_eq!(["/setBy", "/live", "/becomes"].map(|it| hold.text(it)), ["image-updater", "app:v2", image]);
    }
    let text = plan(plane, &ns, "--manager helm", &web.image("app:v3").to_string()).ok().stdout;
    assert!(text.contains("hold ends") && text.contains(r#"live "app:v2", becomes "app:v3""#), "{text}");
}

#[test]
fn a_generation_is_not_pruned_and_an_empty_value_is_not_taken() {
    let (plane, ns) = (&shared().plane, namespace("effects"));
    let daemon = workload("DaemonSet", "agent");
    ns.by("helm").apply(&daemon.clone().annotation("deprecated.daemonset.template.generation", "1")).ok();
    assert_eq!(planned(plane, &ns, "--manager helm", &daemon.image("app:v2")).0["prunes"], json!([]));

    let mounted = deployment("web").with("/spec/template/spec/volumes", json!([{"name": "a", "emptyDir": {}}])).with(
        "/spec/template/spec/containers/0/volumeMounts",
        json!([{"name": "a", "mountPath": "/a", "subPath": ""}]),
    );
    ns.by("helm").apply(&mounted).ok();
    ns.by("argocd-controller").dry_run().apply(&mounted).refused(409, &["subPath"]);
    let (plan, _) = planned(plane, &ns, "--manager argocd-controller --server-side", &mounted);
    assert_eq!((&plan["takes"], &plan["restartsPods"]), (&json!([]), &json!(false)), "{plan:#}");
}

#[test]
fn explain_marks_the_defaults_in_an_atomic_list() {
    let (plane, ns) = (&shared().plane, namespace("effects"));
    let number = json!({"type": "integer", "default": 1});
    let path = json!({"type": "object", "default": {"value": "/"}, "properties": {"value": {"type": "string"}}});
    let rule = json!({"type": "object", "properties": {"name": {"type": "string"}, "weight": number, "path": path}});
    let spec = json!({"type": "object", "properties": {"size": number, "rules": {"type": "array", "items": rule}}});
    define(
        plane,
        &crd("defaults.example.com", "Route")
            .with("/spec/versions/0/schema/openAPIV3Schema", json!({"type": "object", "properties": {"spec": spec}})),
    );
    wait_until("its schema", || {
        plane.admin.send("GET", "/openapi/v3/apis/defaults.example.com/v1", "", "").status == 200
    });
    let rules = json!([{"name": "a"}, {"name": "b", "weight": 2, "path": {"value": "/b"}}]);
    ns.by("helm")
        .apply(&named("defaults.example.com/v1", "Route", "r").with("/spec", json!({"size": 1, "rules": rules})))
        .ok();

    let explain = |flags: &str| {
        fieldwarden(plane, &format!("explain routes.defaults.example.com/r -n {} {flags}", ns.namespace)).ok()
    };
    let all = json_of(&explain("-o json"))["fields"].take();
    let defaults: Vec<&str> =
        all.as_array().unwrap().iter().filter(|it| it["default"] == true).map(|it| it.text("/field")).collect();
    assert_eq!(defaults, [r#".spec.rules[name="a"].path.value"#, r#".spec.rules[name="a"].weight"#]);
    assert_eq!(explain("--fields").stdout.matches("# default").count(), 2);
}
