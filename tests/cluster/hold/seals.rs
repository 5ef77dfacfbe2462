//! A field that was handed back outlasts what other tools do to the object and its record.

use serde_json::{Value, json};

use super::{CONTAINERS, ENDED, HELD, RECORD, RECORDED, installed, is_sealed, namespace, set_image, steadily};
use crate::{
    cli::{fieldwarden, plan::plan},
    support::{
        Client, Object, Tool,
        objects::{config_map, deployment, hpa, named},
        restore_from_backup,
    },
};

/// The manifest, which says `v1` where the tuner has set `v2`.
fn tuned_map(ns: &Client, key: &str) -> Value {
    let manifest =
        config_map("c").with("/data/other", "1").annotation("note", "v1").with(&format!("/data/{key}"), "v1");
    ns.by("helm").apply(&manifest).clean();
    ns.by("tuner").merge(&manifest, &json!({"data": {key: "v2"}})).warned(RECORDED, &["handed back"]);
    manifest
}

#[test]
fn the_server_finds_that_this_api_server_keeps_seals() {
    installed().server.wait_for_log("this API server keeps seals");
}

#[test]
fn a_seal_outlasts_every_kind_of_write_and_owns_nothing() {
    let ns = namespace("any");
    let manifest = tuned_map(&ns, "a");
    let other = ns.by("other");
    let writes: [&dyn Fn(&Client) -> _; 5] = [
        &|it| it.merge(&manifest, &json!({}).label("a", "1")),
        &|it| it.patch("strategic-merge", &manifest, &json!({}).label("b", "1")),
        &|it| it.force_apply(&config_map("c").label("c", "1")),
        &|it| it.edit(&manifest, |stored| stored.label("d", "1").without("/metadata/managedFields")),
        &|it| it.edit(&manifest, |stored| stored.label("e", "1")),
    ];
    for write in writes {
        assert!(is_sealed(&steadily(&other, write).clean()));
    }
    assert_eq!(ns.get(&manifest).owners_of(&["data", "a"]), ["helm"]);
    assert_eq!(ns.by("helm").apply(&manifest).warned(HELD, &[]).text("/data/a"), "v2");
    assert!(!is_sealed(&ns.by("helm").apply(&manifest.with("/data/a", "v3")).warned(ENDED, &[])));
}

#[test]
fn a_seal_for_a_name_that_json_escapes_is_steady() {
    let ns = namespace("any");
    let mounting = |folder: &str| {
        let mount = json!({"name": "v", "mountPath": "/<a>&\"é\u{2028}", "subPath": folder});
        deployment("web").with(&format!("{CONTAINERS}/0/volumeMounts"), json!([mount]))
    };
    let manifest = mounting("v1").with("/spec/template/spec/volumes", json!([{"name": "v", "emptyDir": {}}]));
    ns.by("helm").apply(&manifest).ok();
    let tune = |tuner: &Client| tuner.patch("strategic-merge", &manifest, &mounting("v2"));
    assert!(is_sealed(&steadily(&ns.by("tuner"), tune).ok()));
    steadily(&ns.by("helm"), |helm| helm.apply(&manifest)).warned(HELD, &[]);
}

#[test]
fn an_object_that_is_restored_from_a_backup_is_still_held() {
    let ns = namespace("any");
    let manifest = tuned_map(&ns, "a");
    assert!(is_sealed(&restore_from_backup(&ns, &manifest).ok()));
    fieldwarden(&installed().plane, &format!("audit -n {}", ns.namespace)).ok();
    assert_eq!(steadily(&ns.by("helm"), |helm| helm.apply(&manifest)).warned(HELD, &[]).text("/data/a"), "v2");
    assert_eq!(ns.by("helm").apply(&manifest.with("/data/a", "v3")).ok().text("/data/a"), "v3");
}

#[test]
fn an_update_that_drops_the_annotations_ends_no_hold() {
    let ns = namespace("any");
    let manifest = tuned_map(&ns, "a");
    for dropped in [&["/metadata/annotations"][..], &["/metadata/annotations", "/metadata/managedFields"]] {
        let strip = |stored: Value| dropped.iter().fold(stored, |object, pointer| object.without(pointer));
        assert_ne!(ns.by("operator").edit(&manifest, strip).ok().annotation_value(RECORD), "");
        assert_eq!(ns.by("helm").apply(&manifest).warned(HELD, &[]).text("/data/a"), "v2");
    }
}

#[test]
fn helm_going_client_side_and_rolling_back_is_not_git_catching_up() {
    let ns = namespace("shop");
    let helm = |arguments: &str| installed().plane.run(Tool::Helm4, &format!("{arguments} -n {}", ns.namespace), "");
    helm("install web examples/demo/chart --set image=app:v1").ok();
    set_image(&ns.by("image-updater"), &deployment("web"), "app", "app:v2").ok();
    let upgrade = "upgrade web examples/demo/chart --set image=app:v1";
    for command in [&format!("{upgrade} --server-side=false"), "rollback web 1", upgrade] {
        helm(command).ok();
        assert_eq!(ns.get(&deployment("web")).stored_image(), "app:v2", "{command}");
    }
    helm("upgrade web examples/demo/chart --set image=app:v3").ok();
    assert_eq!(ns.get(&deployment("web")).stored_image(), "app:v3");
}

#[test]
fn an_empty_patch_under_the_deployers_name_is_not_git_catching_up() {
    let ns = namespace("any");
    let manifest = tuned_map(&ns, "a");
    let before = ns.get(&manifest);
    assert_eq!(ns.by("helm").merge(&manifest, &json!({})).clean().version(), before.version());
    assert_eq!(ns.by("helm").apply(&manifest).warned(HELD, &[]).text("/data/a"), "v2");
}

#[test]
fn a_manifest_in_another_api_version_does_not_end_a_hold_unnoticed() {
    let ns = namespace("any");
    let cpu = |percent: u8| json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}}]);
    let manifest = hpa(&deployment("absent"), 1).with("/spec/metrics", cpu(50));
    ns.by("helm").apply(&manifest).ok();
    ns.by("tuner").merge(&manifest, &json!({"spec": {"metrics": cpu(70)}})).ok();
    let older = manifest.clone().with("/apiVersion", "autoscaling/v1").without("/spec/metrics");
    let older = older.with("/spec/targetCPUUtilizationPercentage", 50);
    let reply = ns.by("helm").apply(&older);
    assert!(reply.status == 409 || reply.findings().iter().any(|it| it.starts_with("hold/")), "{reply:?}");
    assert_eq!(ns.get(&manifest)["spec"]["metrics"], cpu(70));
    ns.by("helm").apply(&manifest);
    assert_eq!(ns.get(&manifest)["spec"]["metrics"], cpu(70));
}

#[test]
fn a_field_that_only_an_older_api_version_has_is_still_held_after_a_restore() {
    let ns = namespace("any");
    let newer = hpa(&deployment("absent"), 1);
    let manifest = newer.clone().with("/apiVersion", "autoscaling/v1").without("/spec/minReplicas");
    let manifest = manifest.with("/spec/targetCPUUtilizationPercentage", 70);
    ns.by("helm").apply(&manifest).ok();
    ns.by("tuner").merge(&manifest, &json!({"spec": {"targetCPUUtilizationPercentage": 50}})).ok();
    assert!(is_sealed(&restore_from_backup(&ns, &newer).ok()));
    assert_eq!(ns.by("helm").apply(&manifest).ok()["spec"]["targetCPUUtilizationPercentage"], 50);
}

#[test]
fn a_field_in_an_atomic_map_is_sealed_whenever_an_applier_has_the_map() {
    let ns = namespace("atomic");
    let (helm, tuner) = (ns.by("helm"), ns.by("tuner"));
    let service = |name| {
        named("v1", "Service", name).with("/spec", json!({"selector": {"a": "v1", "b": "v1"}, "ports": [{"port": 80}]}))
    };
    let select = |key: &str, value: &str| json!({"spec": {"selector": {key: value}}});

    let manifest = service("neighbour-goes-back");
    helm.apply(&manifest).ok();
    for (key, value) in [("b", "v2"), ("a", "v2"), ("b", "v1")] {
        assert!(is_sealed(&tuner.merge(&manifest, &select(key, value)).ok()), "{key}={value}");
    }

    let manifest = service("entries-are-folded");
    helm.create(&manifest).ok();
    tuner.merge(&manifest, &select("a", "v2")).ok();
    let mut stored = ns.by("other").merge(&manifest, &select("c", "v1")).ok();
    assert!(!is_sealed(&stored));
    let entries = stored["metadata"]["managedFields"].as_array_mut().unwrap();
    let last = entries.iter_mut().find(|entry| entry["manager"] == "other").unwrap();
    (last["manager"], last["operation"]) = ("helm".into(), "Apply".into());
    assert!(is_sealed(&helm.update(&stored).ok()));
}

#[test]
fn a_second_variable_of_one_name_is_not_dropped() {
    let ns = namespace("any");
    let variables = format!("{CONTAINERS}/0/env");
    let manifest = deployment("web").with(&variables, json!([{"name": "A", "value": "v1"}]));
    ns.by("helm").apply(&manifest).ok();
    let append = json!([{"op": "add", "path": format!("{variables}/-"), "value": {"name": "A", "value": "v2"}}]);
    let tuned =
        ns.by("tuner").patch("json", &manifest, &append).warned("hold/unclear", &["several items have one key"]);
    ns.by("helm").apply(&manifest).refused(409, &["tuner"]);
    assert_eq!(ns.get(&manifest).pointer(&variables), tuned.pointer(&variables));
}

#[test]
fn a_key_that_is_added_again_after_git_dropped_it_is_not_pruned() {
    let ns = namespace("any");
    let (helm, tuner) = (ns.by("helm"), ns.by("tuner"));
    let manifest = config_map("c").with("/data", json!({"a": "v1", "other": "1"}));
    helm.apply(&manifest).clean();
    tuner.merge(&manifest, &json!({"data": {"a": null}})).warned(RECORDED, &[]);
    let manifest = manifest.without("/data/a");
    helm.apply(&manifest).ok();
    tuner.merge(&manifest, &json!({"data": {"a": "v2"}})).ok();
    assert_eq!(steadily(&helm, |helm| helm.apply(&manifest)).ok().text("/data/a"), "v2");
}

#[test]
fn a_forced_deploy_wins_over_a_value_that_cannot_be_stored_with_it() {
    let ns = namespace("strategy");
    let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}});
    let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
    for manager in ["argocd-controller", "helm"] {
        let manifest = deployment(manager).with("/spec/strategy", rolling.clone());
        ns.by(manager).apply(&manifest).ok();
        ns.by("tuner").merge(&manifest, &recreate).ok();
        // Without force, it gets the conflict that Kubernetes alone gives.
        if manager == "helm" {
            ns.by(manager).apply(&manifest).refused(409, &["tuner"]);
        }
        let stored = ns.by(manager).force_apply(&manifest).warned(ENDED, &["cannot be stored", "The deploy wins"]);
        assert_eq!(stored["spec"]["strategy"]["rollingUpdate"]["maxSurge"], 2);
    }
}

#[test]
fn plan_names_the_hold_behind_a_refusal_that_only_the_schema_knows_of() {
    let rules = json!([{"rule": "self.low <= self.high", "message": "low is above high"}]);
    let numbers = json!({"low": {"type": "integer"}, "high": {"type": "integer"}});
    let spec = json!({"type": "object", "properties": numbers, "x-kubernetes-validations": rules});
    let definition = crate::support::objects::crd("hold.example.com", "Range")
        .with("/spec/versions/0/schema/openAPIV3Schema", json!({"type": "object", "properties": {"spec": spec}}));
    crate::planes::define(&installed().plane, &definition);
    let ns = namespace("strategy");
    let manifest = named("hold.example.com/v1", "Range", "r").with("/spec", json!({"low": 1, "high": 9}));
    ns.by("helm").apply(&manifest).ok();
    ns.by("tuner").merge(&manifest, &json!({"spec": {"low": 8}})).warned(RECORDED, &[]);

    let manifest = manifest.with("/spec/high", 5);
    ns.by("helm").apply(&manifest).refused(422, &["low is above high"]);
    let planned = plan(&installed().plane, &ns, "--manager helm", &manifest.to_string()).stdout;
    let command = planned.split_once("A held value is stored in place of").unwrap().1.split_once("kubectl ").unwrap().1;
    installed().plane.kubectl(command.lines().next().unwrap()).ok();
    assert_eq!(ns.by("helm").apply(&manifest).ok()["spec"], manifest["spec"]);
}
