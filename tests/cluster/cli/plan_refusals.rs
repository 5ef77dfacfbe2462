//! The refusals that people report most get a cause, and a remedy after which the deploy passes.

use serde_json::json;

use super::{commands, paste, planned, ways};
use crate::{
    planes::{define, namespace, shared},
    support::{
        Object,
        objects::{crd, deployment, named, workload},
    },
};

#[test]
fn an_item_that_is_there_twice_is_named() {
    let (plane, ns) = (&shared().plane, namespace("refused"));
    let twice = |list: &str, item: serde_json::Value| {
        deployment("web").with(&format!("/spec/template/spec/containers/0/{list}"), json!([item, item]))
    };
    for (manifest, item, remedy) in [
        (twice("env", json!({"name": "MODE"})), r#"env[name="MODE"]"#, "only the last"),
        (twice("ports", json!({"containerPort": 80})), r#"ports[containerPort=80,protocol="TCP"]"#, "only one"),
    ] {
        let (plan, code) = planned(plane, &ns, "--manager helm", &manifest);
        let cause = format!(r#"The manifest has .spec.template.spec.containers[name="app"].{item} more than once"#);
        assert!(
            code == 1 && plan.text("/cause").starts_with(&cause) && plan.text("/advice/0/text").contains(remedy),
            "{plan:#}"
        );
    }
}

#[test]
fn a_switch_of_strategy_gets_the_patch_that_removes_the_default() {
    let (plane, ns) = (&shared().plane, namespace("refused"));
    for (kind, field, strategy) in
        [("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")]
    {
        let before = workload(kind, &kind.to_lowercase()).replicas(0);
        ns.by("helm").apply(&before).ok();
        let after = before.clone().with(&format!("/spec/{field}/type"), strategy);
        ns.by("helm").apply(&after).refused(422, &["rollingUpdate"]);
        let (plan, _) = planned(plane, &ns, "--manager helm", &after);
        assert!(plan.text("/cause").contains(&format!("leaves .spec.{field}.rollingUpdate")), "{plan:#}");
        paste(plane, commands(&plan)[0]).ok();
        assert_eq!(ns.by("helm").apply(&after).ok()["spec"][field], json!({"type": strategy}));
        assert_eq!(
            ns.by("helm").apply(&before).ok()["spec"][field]["type"],
            "RollingUpdate",
            "no owner is left behind"
        );
    }
}

#[test]
fn that_patch_also_ends_the_conflict_with_whoever_created_the_object() {
    let (plane, ns, web) = (&shared().plane, namespace("refused"), workload("Deployment", "web").replicas(0));
    ns.by("kubectl-create").create(&web).ok();
    ns.by("ci").apply(&web).ok();
    let after = web.with("/spec/strategy/type", "Recreate");
    let plan = planned(plane, &ns, "--manager ci", &after).0;
    paste(plane, commands(&plan).into_iter().find(|it| it.starts_with("kubectl patch")).unwrap()).ok();
    assert_eq!(ns.by("ci").apply(&after).ok()["spec"]["strategy"], json!({"type": "Recreate"}));
}

#[test]
fn a_switch_in_a_first_apply_gets_a_patch_too() {
    let (plane, ns, web) = (&shared().plane, namespace("refused"), workload("Deployment", "web").replicas(0));
    ns.by("kubectl-create").create(&web).ok();
    let after = web.with("/spec/strategy/type", "Recreate");
    paste(plane, commands(&planned(plane, &ns, "--manager ci", &after).0)[0]).ok();
    assert_eq!(ns.by("ci").apply(&after).ok()["spec"]["strategy"], json!({"type": "Recreate"}));
}

#[test]
fn an_entry_in_an_older_version_is_told_from_a_misspelt_field() {
    let (plane, ns) = (&shared().plane, namespace("refused"));
    let version = |name: &str, fields: &[&str]| {
        let spec = json!({"type": "object", "properties": fields.iter().map(|it| (*it, json!({"type": "integer"}))).collect::<serde_json::Value>()});
        json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}})
    };
    let versions = json!([version("v1", &["old", "other", "new"]), version("v1beta1", &["old", "other"])]);
    define(plane, &crd("refused.example.com", "Dial").with("/spec/versions", versions));
    let dial = |version: &str, spec| named(&format!("refused.example.com/{version}"), "Dial", "d").with("/spec", spec);
    ns.by("operator").create(&dial("v1beta1", json!({"other": 1}))).ok();
    let next = dial("v1", json!({"old": 1, "new": 2}));
    ns.by("ci").apply(&next).refused(500, &["field not declared in schema"]);

    let (misspelt, _) = planned(plane, &ns, "--manager ci", &dial("v1", json!({"nwe": 2})));
    assert!(misspelt.text("/cause").contains("has no field .spec.nwe") && ways(&misspelt) == ["edit"], "{misspelt:#}");
    let (plan, _) = planned(plane, &ns, "--manager ci", &next);
    assert!(
        plan.text("/cause").contains("operator is in refused.example.com/v1beta1, which has no field .spec.new"),
        "{plan:#}"
    );
    paste(plane, commands(&plan)[0]).ok();
    let stored = ns.by("ci").apply(&next).ok();
    assert_eq!(
        (&stored["spec"], stored.owners_of(&["spec", "other"])),
        (&json!({"old": 1, "new": 2, "other": 1}), vec!["operator".into()])
    );
}

#[test]
fn a_scale_by_hand_is_named_and_no_autoscaler_is_assumed() {
    let (plane, ns, web) =
        (&shared().plane, namespace("refused"), deployment("web").replicas(2).with("/spec/paused", true));
    ns.by("helm").apply(&web).ok();
    ns.by("kubectl").scale(&web, 6).ok();
    let (plan, _) = planned(plane, &ns, "--manager helm", &web);
    assert!(plan.text("/cause").contains("scaled to 6 by hand with kubectl, and no autoscaler"), "{plan:#}");
    assert_eq!(ways(&plan), ["declare", "drop", "force"]);
    assert_eq!(plan["advice"][2]["loses"], json!([{"field": ".spec.replicas", "live": 6, "becomes": 2}]));
}
