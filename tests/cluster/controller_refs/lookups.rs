//! What the guard costs the cluster, and what it may read.

use serde_json::json;

use super::{config_maps, set_owners};
use crate::{
    planes::{define, exclusive},
    support::{
        Object, Server,
        objects::{crd, named, owner, pod, secret, workload},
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
    let refusals = || {
        let metrics = plane.admin.send("GET", "/metrics", "", "").ok();
        let line = metrics
            .as_str()
            .unwrap()
            .lines()
            .find(|line| line.starts_with("authorization_attempts_total{result=\"no-opinion\""));
        line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
    };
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
