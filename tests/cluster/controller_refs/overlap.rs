//! `selectorOverlap`.

use serde_json::{Value, json};

use crate::{
    planes::{exclusive, namespace, shared},
    support::{
        Install, Object, Tool, binary,
        objects::{deployment, workload},
        run,
    },
};

const CHECK: &str = "controllerRefs/selectorOverlap";

/// A workload called `name` that selects and makes pods labelled `app: web`.
fn selecting_web(kind: &str, name: &str) -> Value {
    let manifest = workload(kind, "web").with("/metadata/name", name);
    match kind {
        "Job" => manifest
            .with("/spec/manualSelector", true)
            .with("/spec/selector/matchLabels/app", "web")
            .with("/spec/suspend", true),
        "DaemonSet" => manifest.with("/spec/template/spec/nodeSelector/none", "none"),
        _ => manifest.replicas(0),
    }
}

#[test]
fn every_kind_is_caught_on_both_sides() {
    let kinds = ["ReplicationController", "ReplicaSet", "Deployment", "StatefulSet", "DaemonSet", "Job"];
    for (first, second) in kinds.into_iter().zip(kinds.into_iter().cycle().skip(1)) {
        let ns = namespace("overlap");
        ns.create(&selecting_web(first, "first")).clean();
        ns.create(&selecting_web(second, "second")).warned(CHECK, &[&format!("{first} \"first\"")]);
    }
}

#[test]
fn selectors_are_read_in_full_and_in_both_directions() {
    let selector = |operator: &str, key: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let cases = [
        (selector("In", "app", &["web", "api"]), true),
        (selector("In", "app", &["api"]), false),
        (selector("NotIn", "app", &["db"]), true),
        (selector("NotIn", "app", &["web"]), false),
        (selector("Exists", "app", &[]), true),
        (selector("DoesNotExist", "tier", &[]), true),
    ];
    for (selector, overlaps) in cases {
        let api = deployment("api").replicas(0).with("/spec/selector", selector.clone());
        for [first, second] in [[deployment("web").replicas(0), api.clone()], [api, deployment("web").replicas(0)]] {
            let ns = shared().plane.admin.in_namespace(&crate::support::unique("overlap"));
            ns.create(&crate::support::objects::namespace(&ns.namespace)).ok();
            ns.create(&first).clean();
            assert_eq!(ns.create(&second).findings() == [CHECK], overlaps, "{selector} after {}", first.name());
        }
    }
}

#[test]
fn two_in_one_file_are_caught() {
    let ns = namespace("overlap");
    let file = format!("{}\n{}", selecting_web("Deployment", "first"), selecting_web("Deployment", "second"));
    let output = shared().plane.run(Tool::Kubectl, &format!("create -n {} -f -", ns.namespace), &file).ok();
    assert_eq!(output.stderr.matches(CHECK).count(), 1, "{output:?}");
}

#[test]
fn what_is_already_there_blocks_no_edit_and_a_plain_job_overlaps_nothing() {
    let ns = namespace("overlap");
    ns.create(&selecting_web("Deployment", "first")).clean();
    ns.create(&selecting_web("Deployment", "first")).refused(409, &["already exists"]);
    let second = ns.create(&selecting_web("Deployment", "second")).warned(CHECK, &[]);
    ns.merge(&second, &json!({}).label("a", "b")).clean();
    ns.create(&workload("Job", "web").with("/spec/suspend", true)).clean();
    assert_eq!(shared().findings_in(&ns), [CHECK]);
}

#[test]
fn a_rival_is_found_among_large_workloads_and_their_page_is_not_asked_for_again() {
    let plane = exclusive();
    let ns = plane.namespace("overlap");
    for index in 0..14 {
        let bulky = workload("ReplicaSet", &format!("bulky-{index}")).replicas(0);
        ns.create(&bulky.annotation("bulk", "x".repeat(250_000))).ok();
    }
    ns.create(&selecting_web("ReplicaSet", "last")).ok();
    ns.create(&selecting_web("Deployment", "new")).ok();

    let before = plane.lists_of("replicasets");
    let audit = run(plane.command(binary()).args(["audit", "replicasets", "-o", "wide", "-n", &ns.namespace]), "");
    assert!(audit.stdout.contains("/last overlaps with Deployment \"new\""), "{audit:?}");
    // Once to inspect each, and once for their selectors.
    assert_eq!(plane.lists_of("replicasets") - before, 2);

    let server = plane.install().complete("");
    Install::wait_for_index(&server);
    ns.create(&selecting_web("StatefulSet", "third")).warned(CHECK, &["ReplicaSet \"last\" and Deployment \"new\""]);
}
