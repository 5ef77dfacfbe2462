//! What the guard costs the cluster, and what it may read.

use std::time::Duration;

use serde_json::json;

use super::{config_maps, set_owners};
use crate::{
    planes::{define, exclusive},
    support::{
        Install, Object, Server, in_parallel,
        objects::{controller, crd, deployment, named, owner, pod, secret, workload},
        wait_until,
    },
};

#[test]
fn ordinary_traffic_and_built_in_controllers_never_reach_the_webhook() {
    let plane = exclusive();
    let server = plane.install().complete("");
    let ns = plane.namespace("quiet");
    let calls = || server.metric("admission_requests_total", &["route=\"/mutate/references\""]);

    let [parent] = config_maps(&ns, ["parent"]);
    let child = ns.create(&secret("child")).clean();
    ns.create(&pod("bare")).clean();
    assert_eq!(calls(), 0);

    set_owners(&ns, &child, &[owner(&parent)]).clean();
    ns.merge(&child, &json!({}).label("a", "b")).clean();
    assert_eq!(calls(), 1);

    ns.create(&workload("ReplicationController", "web").replicas(3)).clean();
    wait_until("its pods", || ns.list("v1", "Pod").len() == 4);
    assert_eq!(calls(), 2);
}

#[test]
fn a_forbidden_kind_is_not_guilty_is_remembered_and_can_be_granted_by_a_label() {
    let plane = exclusive();
    let install = plane.install();
    let server = install.complete("");
    define(&plane, &crd("private.example.com", "Vault"));
    let ns = plane.namespace("private");
    let absent = json!({"apiVersion": "private.example.com/v1", "kind": "Vault", "name": "absent", "uid": "1"});
    let write = || ns.dry_run().create(&secret("data").owned_by(std::slice::from_ref(&absent)));
    let refusals = || plane.metric("authorization_attempts_total", &["no-opinion"]);
    wait_until("the kind to be known", || {
        write().clean();
        server.metric("lookups_total", &["forbidden"]) == 1
    });

    let before = refusals();
    for _ in 0..10 {
        write().clean();
    }
    assert!(before > 0 && refusals() < before + 5);
    assert_eq!(server.metric("lookups_total", &["forbidden"]), 11);
    assert_eq!(server.logged("not allowed to get vaults.private.example.com").len(), 1);

    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "vault-reader")
        .label("fieldwarden.io/aggregate-to-reader", "true");
    plane
        .admin
        .create(
            &role.with(
                "/rules",
                json!([{"apiGroups": ["private.example.com"], "resources": ["vaults"], "verbs": ["get"]}]),
            ),
        )
        .ok();
    plane.admin.wait_for(&named("rbac.authorization.k8s.io/v1", "ClusterRole", "fieldwarden-reader"), |role| {
        role["rules"].to_string().contains("vaults")
    });
    drop(server);
    let _fresh: Server = install.serve(&mut install.server_command());
    write().denied("controllerRefs/danglingOwner", &["Vault \"absent\""]);
}

#[test]
fn a_burst_under_one_owner_shares_its_lookups_and_every_finding_rests_on_a_live_read() {
    let plane = exclusive();
    let server = plane.install().complete("");
    let ns = plane.namespace("burst");
    let [parent] = config_maps(&ns, ["parent"]);
    let create =
        |name: &str, parent: &serde_json::Value| ns.dry_run().create(&secret(name).owned_by(&[controller(parent)]));

    in_parallel(4, 200, |number| create(&format!("child-{number}"), &parent).clean());
    let reads = server.metric("lookups_total", &[]);
    assert!(reads < 50 && reads + server.metric("lookups_saved_total", &[]) == 200, "{reads}");

    // What is remembered would deny the first of these, and is put right before the second.
    ns.delete(&parent).ok();
    let [successor] = config_maps(&ns, ["parent"]);
    create("new", &successor).clean();
    create("old", &parent).denied("controllerRefs/danglingOwner", &["ConfigMap \"parent\""]);

    ns.delete(&successor).ok();
    let existing = ns.create(&secret("existing")).clean();
    set_owners(&ns, &existing, &[owner(&successor)]).denied("controllerRefs/danglingOwner", &[]);
    create("late", &successor).denied("controllerRefs/danglingOwner", &[]);
}

#[test]
fn lookups_wait_in_a_queue_of_their_own() {
    let plane = exclusive();
    let _server = plane.install().complete("");
    let ns = plane.namespace("queue");
    let [parent] = config_maps(&ns, ["parent"]);
    let dispatched = || {
        let labels = ["flow_schema=\"fieldwarden\"", "priority_level=\"workload-high\""];
        plane.metric("apiserver_flowcontrol_dispatched_requests_total", &labels)
    };
    wait_until("the FlowSchema to take effect", || {
        let before = dispatched();
        ns.dry_run().create(&secret("child").owned_by(&[owner(&parent)])).clean();
        dispatched() > before
    });
}

#[test]
fn a_new_workload_lists_nothing_and_is_checked_against_what_came_by_another_way() {
    const CHECK: &str = "controllerRefs/selectorOverlap";
    let plane = exclusive();
    let (ns, install) = (plane.namespace("index"), plane.install());
    let rival_of = |name: &str| deployment(name).replicas(0).with("/metadata/name", format!("rival-of-{name}"));
    ns.create(&deployment("listed").replicas(0)).ok();
    let server = install.complete("exempt: {identities: [{users: [unseen]}]}");
    Install::wait_for_index(&server);
    server.wait_for_log("audit finished");
    let lists = plane.lists_of("statefulsets");

    ns.dry_run().create(&rival_of("listed")).warned(CHECK, &["Deployment \"listed\""]);
    let watched = ns.as_user("unseen", &[]).create(&deployment("watched").replicas(0)).clean();
    wait_until("the watch", || ns.dry_run().create(&rival_of("watched")).findings() == [CHECK]);
    ns.delete(&watched).ok();
    ns.create(&rival_of("watched")).clean();
    // It passes the webhook, and is then refused.
    ns.create(&deployment("invalid").replicas(-1)).refused(422, &["replicas"]);
    ns.create(&rival_of("invalid")).clean();
    assert_eq!(plane.lists_of("statefulsets"), lists);

    install.set_policy(&server, "controllerRefs: {checks: {selectorOverlap: off}}");
    wait_until("the watches to end", || server.metric("workloads_indexed", &[]) == 0);
}

#[test]
fn two_creates_in_a_row_are_compared_even_while_the_watches_are_silent() {
    let plane = exclusive();
    let (server, proxy) = plane.install().complete_behind_proxy();
    Install::wait_for_index(&server);
    let ns = plane.namespace("row");

    proxy.silence_open_connections();
    ns.create(&deployment("web").replicas(0)).clean();
    // Each lookup that meets a silenced connection is lost.
    let second = deployment("web").replicas(0).with("/metadata/name", "second");
    wait_until("the overlap", || ns.dry_run().create(&second).findings() == ["controllerRefs/selectorOverlap"]);
    assert_eq!(server.metric("sync_errors_total", &["watch"]), 0, "the watches had already come back");
}

#[test]
fn a_slow_api_server_gets_the_check_skipped_unless_the_entry_has_a_longer_timeout() {
    let plane = exclusive();
    let (server, proxy) = plane.install().complete_behind_proxy();
    let ns = plane.namespace("slow");
    let [parent] = config_maps(&ns, ["parent"]);
    ns.delete(&parent).ok();
    let orphan = |name: &str| secret(name).owned_by(&[owner(&parent)]);

    proxy.delay_requests(Duration::from_millis(700));
    ns.create(&orphan("unchecked")).clean();
    // On a busy machine the API server can give a call up before we count its lookup.
    wait_until("a failure to be counted", || {
        ns.dry_run().create(&orphan("again")).clean();
        server.metric("lookups_total", &["failed"]) > 0
    });

    plane.install().set_references_timeout(10);
    ns.create(&orphan("checked")).denied("controllerRefs/danglingOwner", &["ConfigMap \"parent\""]);
    assert!(!ns.exists(&orphan("checked")));
}
