//! A count that was handed back has lost its 409, so it must be safe in every state of the webhook.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::count;
use crate::{
    planes::{define, exclusive, namespace},
    support::{
        Client, Object, Reply, Tool, eventually,
        objects::{COUNT, crd, deployment, hpa, named, workload},
        wait_until,
    },
};

const FAILED_CLOSED: &str = "failed calling webhook \"handed-back.fieldwarden.io\"";

/// A Deployment that helm applies with 2, that is scaled to 4, and whose count helm owns again.
fn handed_back(ns: &Client, name: &str) -> Value {
    let web = deployment(name).replicas(2);
    ns.by("helm").apply(&web).ok();
    ns.autoscale(&web, 4);
    assert_eq!(ns.get(&web).owners_of(COUNT), ["helm"]);
    // Leaves the count to the test, since an HPA with no metrics only enforces its bounds.
    ns.force_apply(&hpa(&web, 1)).ok();
    web
}

#[test]
fn with_the_webhook_dead_only_a_deploy_that_lowers_a_count_fails() {
    let plane = exclusive();
    let install = plane.install();
    let policy = "exempt: {namespaces: [\"exempt-*\"], identities: [{groups: [break-glass]}]}\nreplicas: {extraAppliers: [\"c'i*\"]}";
    let server = install.complete(policy);
    let scale = json!({"scale": {"specReplicasPath": ".spec.deep.size", "statusReplicasPath": ".status.size"}});
    define(&plane, &crd("dead.example.com", "Herd").with("/spec/versions/0/subresources", scale));
    wait_until("the registration", || install.entry("handed-back")["rules"].to_string().contains("herds"));
    install.wait_for_registration(&server);
    let ns = plane.namespace("dead");
    let (web, helm) = (handed_back(&ns, "web"), ns.by("helm"));
    drop(server);

    for manifest in [web.clone(), web.clone().without("/spec/replicas")] {
        helm.apply(&manifest).refused(500, &[FAILED_CLOSED]);
    }
    for manager in ["kubectl", "fleetagent", "pulumi-kubernetes-1", "c'i-7"] {
        ns.by(manager).force_apply(&web).refused(500, &[FAILED_CLOSED]);
    }
    assert_eq!(count(&ns.get(&web)), 4);

    let lowered_by = |writer: Client| count(&writer.dry_run().force_apply(&web).ok());
    assert_eq!(lowered_by(ns.by("argocd-controller")), 2);
    assert_eq!(lowered_by(ns.as_user("sam", &["break-glass"]).by("helm")), 2);
    helm.dry_run().apply(&web.clone().annotation("fieldwarden.io/replicas", "release")).ok();
    helm.apply(&web.clone().replicas(4).image("app:v2")).ok();
    helm.apply(&web.clone().replicas(5)).ok();
    helm.scale(&web, 3).ok();
    let exempt = plane.namespace("exempt").by("helm");
    for replicas in [2, 1] {
        exempt.apply(&web.clone().replicas(replicas)).ok();
    }

    let herd = |spec: Value| named("dead.example.com/v1", "Herd", "h").with("/spec", spec);
    helm.apply(&herd(json!({"deep": {"size": 3}}))).ok();
    for spec in [json!({"deep": {"size": 2}}), json!({"other": 1})] {
        helm.apply(&herd(spec)).refused(500, &[FAILED_CLOSED]);
    }
    helm.apply(&herd(json!({"deep": {"size": 4}, "other": 1}))).ok();
    // Validation comes after the condition, which must not err on a value of another type.
    for odd in [json!("text"), json!([1]), json!({"deep": [1]})] {
        ns.merge(&herd(Value::Null), &herd(odd)).refused(422, &["spec.deep.size"]);
    }
}

#[test]
fn with_fail_open_or_a_lower_mode_nothing_fails() {
    let plane = exclusive();
    for policy in ["replicas: {failOpen: true}", "replicas: {mode: warn}"] {
        let server = plane.install().complete("");
        let ns = plane.namespace("open");
        let web = handed_back(&ns, "web");
        plane.install().set_policy(&server, policy);
        drop(server);
        assert_eq!(count(&ns.by("helm").apply(&web).ok()), 2, "{policy}");
        plane.install().remove();
    }
}

#[test]
fn a_deploy_right_after_its_hpa_is_held() {
    let ns = namespace("race");
    thread::scope(|scope| {
        for client in 0..8 {
            let ns = &ns;
            scope.spawn(move || {
                for round in 0..5 {
                    let web = deployment(&format!("web-{client}-{round}")).with("/spec/paused", true);
                    ns.by("helm").apply(&web.clone().replicas(4)).ok();
                    ns.create(&hpa(&web, 1)).ok();
                    assert_eq!(count(&retried(|| ns.by("helm").apply(&web.clone().replicas(2))).ok()), 4);
                }
            });
        }
    });
}

/// As kubectl and Helm do when they are told to.
fn retried(write: impl Fn() -> Reply) -> Reply {
    eventually("a write that need not be retried", || Some(write()).filter(|reply| reply.status != 503))
}

#[test]
fn with_its_connections_silent_it_confirms_a_count_or_says_to_retry_and_then_recovers() {
    let plane = exclusive();
    let (server, network) = plane.install().complete_behind_proxy();
    let ns = plane.namespace("silent");
    let helm_4 = |arguments: &str| {
        plane.run(Tool::Helm4, &format!("{arguments} web examples/demo/chart -n {}", ns.namespace), "")
    };
    helm_4("install").ok();
    let (web, free) = (deployment("web"), deployment("free"));
    ns.by("helm").apply(&free.clone().replicas(3)).ok();

    network.silence_new_connections(true);
    network.silence_open_connections();
    ns.autoscale(&web, 4);
    assert_eq!(ns.get(&web).owners_of(COUNT), ["helm"]);

    ns.by("helm").apply(&free.clone().replicas(2)).refused(503, &["replicas/unconfirmed", "from 3 to 2", "retry"]);
    assert_eq!(count(&ns.by("helm").apply(&free.clone().replicas(5)).clean()), 5);
    assert_eq!(count(&ns.by("argocd-controller").force_apply(&free.replicas(1)).clean()), 1);

    network.silence_new_connections(false);
    helm_4("upgrade --set image=app:v2").ok();
    assert_eq!((count(&ns.get(&web)), ns.get(&web).stored_image()), (4, "app:v2"));

    server.wait_for_log("cannot watch autoscalers");
    assert!(server.metric("sync_errors_total", &["watch"]) > 0);
    wait_until("the watch to bring the HPA", || {
        ns.by("kubectl-edit")
            .dry_run()
            .merge(&web, &json!({}).replicas(9))
            .findings()
            .contains(&"replicas/unlistedManager")
    });
}

#[test]
fn with_the_webhook_hung_a_busy_workload_is_still_deployed_and_scaled() {
    let plane = exclusive();
    let server =
        plane.install().complete("protect: [{name: a, resources: [deployments.apps, pods], labels: [a], owners: []}]");
    let ns = plane.namespace("hung");
    let web = handed_back(&ns, "web");
    let pod = eventually("a pod", || ns.list("v1", "Pod").pop());
    server.process.signal("STOP");

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        // Each change of readiness has the Deployment controller write the status.
        scope.spawn(|| {
            for round in (0..60).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let ready = json!({"type": "Ready", "status": if round % 2 == 0 { "True" } else { "False" }});
                ns.through("status").merge(&pod, &json!({"status": {"conditions": [ready]}})).ok();
                thread::sleep(Duration::from_secs(2));
            }
        });
        let writes = scope.spawn(|| {
            ns.by("helm").apply(&web.clone().replicas(4).annotation("deployed", "again")).ok();
            ns.by("helm").apply(&web.clone().replicas(5)).ok();
            ns.by("helm").apply(&web).refused(500, &[FAILED_CLOSED]);
            plane.kubectl(&format!("scale deployment web --replicas 6 -n {}", ns.namespace)).ok();
            ns.autoscale(&web, 7);
        });
        let outcome = writes.join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn it_is_not_called_for_a_write_that_no_guard_can_act_on() {
    let plane = exclusive();
    let server = plane.install().complete(
        "exempt: {namespaces: [\"exempt-*\"]}
protect: [{name: a, resources: [deployments.apps, pods], labels: [tier], owners: [{groups: [ops]}], onViolation: restore}]
migrate: [{name: m, resources: [deployments.apps], from: [old], to: helm}]",
    );
    let (ns, exempt) = (plane.namespace("calls"), plane.namespace("exempt"));
    let calls_for = |write: &dyn Fn() -> Reply| {
        let count = |route: &str| server.metric("admission_requests_total", &[&format!("route=\"/mutate/{route}\"")]);
        let before = ["replicas", "references", "keys"].map(|route| (route, count(route)));
        write().ok();
        before
            .into_iter()
            .filter(|(route, calls)| count(route) > *calls)
            .map(|(route, _)| route)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let (web, helm) = (deployment("web").replicas(2), ns.by("helm"));

    assert_eq!(calls_for(&|| helm.apply(&web)), "references");
    assert_eq!(calls_for(&|| helm.apply(&web.clone().image("app:v2").label("version", "2"))), "");
    wait_until("the rollout", || ns.list("apps/v1", "ReplicaSet").len() == 2);
    assert_eq!(server.metric("admission_requests_total", &[]), 1);
    assert_eq!(calls_for(&|| ns.create(&workload("Job", "job"))), "");
    assert_eq!(calls_for(&|| ns.as_user("ada", &["ops"]).by("ada").merge(&web, &json!({}).label("tier", "gold"))), "");
    for replicas in [2, 1] {
        assert_eq!(calls_for(&|| exempt.by("helm").apply(&web.clone().replicas(replicas).label("tier", "x"))), "");
    }

    assert_eq!(calls_for(&|| helm.apply(&web.clone().replicas(3))), "replicas");
    assert_eq!(calls_for(&|| ns.scale(&web, 4)), "replicas");
    assert_eq!(calls_for(&|| ns.scale(&web, 5)), "", "no applier owns the count any more");
    assert_eq!(calls_for(&|| helm.apply(&web.clone().replicas(5).label("tier", "gold"))), "keys");
    ns.by("old").merge(&web, &json!({}).label("legacy", "x")).ok();
    assert_eq!(calls_for(&|| helm.apply(&web.clone().replicas(5))), "keys");
}
