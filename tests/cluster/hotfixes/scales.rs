//! `kubectl scale` under a rule that expires.

use serde_json::json;

use super::*;
use crate::{
    cli::paste,
    planes::define,
    support::{
        Reply,
        objects::{crd, named},
    },
};

fn count(ns: &Client) -> Value {
    ns.get(&web())["spec"]["replicas"].clone()
}

/// Scales, and types what the warning says if the scale is not held by itself. Says whether it was.
fn scale(ns: &Client, count: i64, who: &str) -> bool {
    let warning = kubectl(ns, &format!("scale deploy/web --replicas {count} {who}")).ok().stderr;
    if warning.contains("hold/scaleNotHeld") {
        paste(&installed().plane, &format!("{} {who}", command_in(&warning, "kubectl patch"))).ok();
        return false;
    }
    assert!(warning.contains("held until"), "{warning}");
    true
}

#[test]
fn a_scale_is_held_and_then_undone_whether_or_not_the_manifest_has_a_count() {
    in_parallel(2, 2 * TOOLS.len(), |at| {
        let (tool, is_declared) = (TOOLS[at / 2], at % 2 == 0);
        let (manifest, before) = if is_declared { (web(), 3) } else { (deployment("web"), 1) };
        let (ns, case) = (deployed(tool, &manifest), format!("{tool}, declared: {is_declared}"));
        let would_conflict = is_declared && ["helm 4", "apply --server-side"].contains(&tool);
        for wanted in [5, 7] {
            assert_eq!(scale(&ns, wanted, ADA), !would_conflict, "{case}");
        }
        let expected = json!([[".spec.replicas", "incidents", "ada", 7, before]]);
        for image in ["app:v2", "app:v3"] {
            assert_eq!(listed(&ns, &["field", "rule", "user", "value", "was"]), expected, "{case}");
            deploy(&ns, tool, &manifest.clone().image(image));
            assert_eq!(count(&ns), 7, "{case}");
        }
        holds_command(&ns, "end deploy/web --field spec.replicas").ok();
        deploy(&ns, tool, &manifest.image("app:v4"));
        // Helm 3 does not show that its chart has no count.
        assert_eq!(count(&ns), if tool == "helm 3" && !is_declared { 7 } else { before }, "{case}");
        assert!(!ns.get(&web())["metadata"].to_string().contains("fieldwarden"), "{case}");
    });
}

#[test]
fn a_scale_expires_with_no_write_in_between_and_zero_is_a_count_too() {
    for manifest in [web(), deployment("web")] {
        let ns = namespace("shop");
        let before = ns.by("kustomize-controller").apply(&manifest).ok()["spec"]["replicas"].clone();
        assert!(scale(&ns, 0, NIGHT));
        wait_for_expiry(&ns);
        let stored = ns.by("kustomize-controller").force_apply(&manifest).warned("hold/expired", &["nox"]);
        assert_eq!(stored["spec"]["replicas"], before);
    }
}

#[test]
fn a_user_whose_name_does_not_fit_a_scale_is_told_what_to_type() {
    let (ns, user) = (deployed("apply", &web()), format!("arn:aws:sts::1:assumed-role/{}/ada", "r".repeat(90)));
    assert!(!scale(&ns, 7, &format!("--as {user} --as-group oncall --as-group test:writers")));
    deploy(&ns, "apply", &web());
    assert_eq!(listed(&ns, &["user", "value", "was"]), json!([[user, 7, 3]]));
}

#[test]
fn an_autoscaled_count_is_listed_and_a_scale_of_it_points_to_the_autoscaler() {
    let ns = deployed("helm 4", &web());
    ns.autoscale(&web(), 4);
    let warning = kubectl(&ns, &format!("scale deploy/web --replicas 6 {ADA}")).ok().stderr;
    assert_eq!(listed(&ns, &["rule", "value", "until"]), json!([["replicas", 6, null]]));
    paste(&installed().plane, &format!("{} {ADA}", command_in(&warning, "kubectl patch hpa/"))).ok();
    assert_eq!(ns.list("autoscaling/v2", "HorizontalPodAutoscaler")[0]["spec"]["minReplicas"], 6);
    assert_eq!(holds_command(&ns, "-o patch").ok().stdout, "");
}

#[test]
fn anyone_elses_scale_is_as_without_the_rule_and_ends_the_hold() {
    let ns = deployed("apply", &web());
    assert!(scale(&ns, 7, ADA));
    assert_eq!(kubectl(&ns, &format!("scale deploy/web --replicas 9 {MALLORY}")).ok().stderr, "");
    // A rule with no `expiresAfter` never held a scale.
    ns.by("tuner").scale(&web(), 8).clean();
    assert!(holds(&ns).iter().all(|hold| hold["user"].is_null()));
    assert_eq!(ns.get(&web()).owners_of(&["spec", "replicas"]), ["tuner (scale)"]);
}

#[test]
fn a_release_leaves_the_scalers_plain_entry() {
    let ns = deployed("apply", &web());
    assert!(scale(&ns, 7, ADA));
    fieldwarden(&installed().plane, &format!("repair deploy/web --release -n {}", ns.namespace)).ok();
    let stored = ns.get(&web());
    assert_eq!(stored.owners_of(&["spec", "replicas"]), ["kubectl-scale (scale)"]);
    assert_eq!(stored.annotation_value(RECORD), "");
}

#[test]
fn a_custom_resource_that_had_no_count_has_none_again() {
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    define(&installed().plane, &crd("hotfixes.example.com", "Dial").with("/spec/versions/0/subresources/scale", scale));
    let (ns, dial) = (namespace("shop"), named("hotfixes.example.com/v1", "Dial", "d").with("/spec/size", 1));
    let deploy = || ns.by("kustomize-controller").force_apply(&dial).ok();
    deploy();
    let nox = ns.as_user("nox", &["night"]);
    // The shipped role may not read this kind.
    let is_told = |reply: Reply| reply.warnings.concat().contains("could not read the workload");
    wait_until("the registration of its scales", || is_told(nox.dry_run().scale(&dial, 5)));
    let warning = nox.scale(&dial, 5).warnings.join("\n");
    paste(&installed().plane, &format!("{} {NIGHT}", command_in(&warning, "kubectl patch"))).ok();
    wait_for_expiry(&ns);
    assert_eq!(deploy()["spec"], dial["spec"]);
}

#[test]
fn where_the_manifest_has_no_count_the_warning_says_what_makes_the_hold_safe() {
    for tool in ["helm 4", "apply"] {
        let ns = deployed(tool, &deployment("web"));
        let warning = kubectl(&ns, &format!("scale deploy/web --replicas 7 {NIGHT}")).ok().stderr;
        paste(&installed().plane, &command_in(&warning, "kubectl patch")).ok();
        wait_for_expiry(&ns);
        deploy(&ns, tool, &if tool == "apply" { deployment("web") } else { deployment("web").replicas(5) });
        assert_eq!(count(&ns), if tool == "apply" { 1 } else { 5 });
    }
}
