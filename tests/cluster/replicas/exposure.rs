//! Counts that were handed back and that nothing holds any more, and what `audit` and `repair` do about them.

use serde_json::Value;

use super::{HPA_CONTROLLER, count};
use crate::{
    cli::{fieldwarden, json_of, policy_flag},
    planes::exclusive,
    support::{
        Client, ControlPlane, Object,
        objects::{COUNT, deployment, hpa, named},
        wait_until,
    },
};

/// The messages of the findings with this code.
fn audited(plane: &ControlPlane, ns: &Client, check: &str) -> Vec<String> {
    let report = json_of(&fieldwarden(plane, &format!("audit -n {} -o json", ns.namespace)));
    let found = report["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] == check);
    found.map(|finding| finding.text("/message").to_owned()).collect()
}

#[track_caller]
fn assert_one(messages: &[String], parts: &[&str]) {
    assert!(matches!(messages, [only] if parts.iter().all(|part| only.contains(part))), "{parts:?}: {messages:#?}");
}

fn autoscaled(ns: &Client, manager: &str, name: &str) -> Value {
    let web = deployment(name).replicas(2);
    ns.by(manager).apply(&web).ok();
    ns.autoscale(&web, 4);
    web
}

#[test]
fn whatever_stops_holding_a_handed_back_count_is_logged_and_audited() {
    let plane = exclusive();
    let install = plane.install();
    let server = install.complete("");
    let ns = plane.namespace("exposed");
    let web = autoscaled(&ns, "helm", "web");
    let never_scaled = ns.by("helm").apply(&deployment("new").replicas(2)).ok();
    ns.create(&hpa(&never_scaled, 1).with("/spec/maxReplicas", 2)).ok();
    let exposed = || -> Vec<String> {
        audited(&plane, &ns, "replicas/exposed").into_iter().filter(|message| message.contains("/web ")).collect()
    };
    assert_eq!(audited(&plane, &ns, "replicas/exposed"), [""; 0]);

    for (policy, logged, cause) in [
        ("mode: warn", "mode is no longer enforce", "mode is not enforce"),
        ("replicas: {mode: off}", "mode is no longer enforce", "mode is not enforce"),
        ("replicas: {appliers: [kubectl]}", "helm is no longer an applier", "`extraAppliers: [\"helm\"]`"),
        ("replicas: {handBackTo: []}", "helm is no longer handed back to", "`handBackTo: [\"helm\"]`"),
        ("exempt: {namespaces: [\"exposed-*\"]}", "exposed-* is now exempt", "namespace is not guarded"),
    ] {
        let before = server.logged(logged).len();
        install.set_policy(&server, policy);
        assert_eq!(server.logged(logged).len(), before + 1, "{policy}");
        assert_one(&exposed(), &[cause, &format!("repair deployments.apps/web -n {} --release", ns.namespace)]);
        wait_until("the server's own audit", || server.metric("audit_findings", &["exposed"]) > 0);
        install.set_policy(&server, "");
    }
    assert!(audited(&plane, &ns, "replicas/exposed").is_empty());
    install.set_policy(&server, "exempt: {identities: [{users: [ci]}]}");
    server.wait_for_log("a deploy by user ci, now exempt, resets a count");

    drop(server);
    install.remove();
    assert_one(&audited(&plane, &ns, "replicas/exposed"), &["/web ", "not installed"]);
    fieldwarden(&plane, &format!("repair --release -n {}", ns.namespace)).ok();
    assert_eq!(exposed(), [""; 0]);
    ns.by("helm").apply(&web).refused(409, &["kube-controller-manager"]);
}

#[test]
fn repair_hands_back_only_under_a_registered_webhook_that_enforces() {
    let plane = exclusive();
    let install = plane.install();
    let ns = plane.namespace("unguarded");
    let web = autoscaled(&ns, "helm", "web");
    let is_refused = |flags: &str, cause: &str| {
        let output = fieldwarden(&plane, &format!("repair -n {} {flags}", ns.namespace));
        assert!(output.code == Some(1) && output.stdout.contains(cause), "{output:?}");
        assert_eq!(ns.get(&web).owners_of(COUNT), [HPA_CONTROLLER]);
    };

    is_refused("", "because fieldwarden is not installed");
    assert_one(&audited(&plane, &ns, "replicas/conflict"), &["because fieldwarden is not installed"]);
    install.apply_manifests();
    is_refused("", "no fieldwarden server has registered");
    let server = install.complete("mode: warn");
    is_refused("", "mode is not enforce");
    is_refused(&policy_flag(""), "mode is not enforce");
    // The ConfigMap says enforce, but no server has acted on it.
    server.process.signal("STOP");
    install.write_policy(&crate::support::policy(""));
    is_refused("", "no fieldwarden server has registered to enforce");
    server.process.signal("CONT");
    wait_until("the edit to load", || server.logged("policy loaded").len() == 2);
    install.set_policy(&server, "replicas: {appliers: [kubectl]}");
    is_refused(&policy_flag(""), "helm is not among the policy's appliers");

    install.set_policy(&server, "");
    let tenant = ns.create(&named("v1", "ServiceAccount", "tenant")).ok();
    let binding = crate::support::objects::cluster_role_binding("tenant", "edit", "system:serviceaccounts");
    ns.create(&binding.with("/kind", "RoleBinding")).ok();
    let kubeconfig = plane.kubeconfig_of_account(&ns.namespace, tenant.name());
    is_refused(
        &format!("{} --kubeconfig {}", policy_flag(""), kubeconfig.display()),
        "may not read the webhook configuration",
    );

    fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).ok();
    assert_eq!((count(&ns.get(&web)), ns.get(&web).owners_of(COUNT)), (4, vec!["helm".into()]));
}

#[test]
fn an_unlisted_tool_is_reported_with_its_line_then_handed_back_to_and_released_after_it_is_dropped() {
    let plane = exclusive();
    let install = plane.install();
    let server = install.complete("replicas: {extraAppliers: [other]}");
    let ns = plane.namespace("unlisted");
    let web = autoscaled(&ns, "ci", "web");
    let forced = autoscaled(&ns, "argocd-controller", "forced");
    let image = named("apps/v1", "Deployment", "forced").with("/spec/template", forced["spec"]["template"].clone());
    ns.by("image-updater").apply(&image).ok();
    ns.by("ci").apply(&web).refused(409, &[]);

    let line = "extraAppliers: [\"other\", \"ci\"]";
    assert_one(&audited(&plane, &ns, "replicas/conflict"), &["/web ", "apply by ci", line]);
    install.set_policy(&server, "replicas: {extraAppliers: [ci], handBackTo: [helm]}");
    assert_one(&audited(&plane, &ns, "replicas/conflict"), &["Set `handBackTo: [\"helm\", \"ci\"]` under"]);

    install.set_policy(&server, &format!("replicas:\n  {line}"));
    fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).ok();
    ns.by("ci").apply(&web).warned("replicas/held", &["held at 4"]);
    ns.by("argocd-controller").force_apply(&forced).warned("replicas/held", &["held at 4"]);

    install.set_policy(&server, "");
    fieldwarden(&plane, &format!("repair --release -n {}", ns.namespace)).ok();
    assert_eq!(ns.get(&web).owners_of(COUNT), [HPA_CONTROLLER]);
    ns.by("ci").apply(&web).refused(409, &[]);
}
