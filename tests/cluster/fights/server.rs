//! The server's watch for fights.

use super::flip_image;
use crate::{
    planes::{events_about, exclusive},
    support::{
        Object, Server,
        objects::{config_map, deployment},
        wait_until,
    },
};

const DEPLOYMENTS: &[&str] = &["resource=\"deployments.apps\""];

fn is_watching(server: &Server) -> bool {
    server.probe("/metrics").1.contains("fights_unwatched{resource=\"deployments.apps\"} 0")
}

#[test]
fn two_replicas_report_a_fight_with_one_event_and_go_on_after_the_api_server_restarts() {
    let plane = exclusive();
    let first = plane.install().complete("fights: {resources: [deployments.apps, secrets]}");
    let servers = [first, Server::start(&mut plane.install().server_command())];
    wait_until("the watches", || servers.iter().all(is_watching));
    servers[0].wait_for_log("not allowed to list and watch secrets");
    assert_eq!(servers[0].metric("fights_unwatched", &["resource=\"secrets\""]), 1);

    let ns = plane.namespace("fights");
    flip_image(&ns, 5);
    wait_until("the gauges", || servers.iter().all(|server| server.metric("fights", DEPLOYMENTS) == 1));
    let line = servers[0].wait_for_log("ownership fight");
    assert_eq!(line["parties"], "argocd-controller,updater");
    assert!(line.text("/suggested_rule").starts_with("hold: [") && line.text("/field").ends_with("].image"), "{line}");
    wait_until("both to post", || servers.iter().map(|server| server.metric("events_total", &[])).sum::<u64>() == 2);
    let events = events_about(&ns, &deployment("web"));
    assert!(matches!(&events[..], [only] if only["reason"] == "OwnershipFight"), "{events:#?}");

    // Moves the cluster past the version that the watches hold, so that the restart expires them.
    ns.create(&config_map("later")).ok();
    plane.without_api_server(|| wait_until("the failure", || !is_watching(&servers[0])));
    let other = plane.namespace("fights");
    wait_until("the next fight", || {
        flip_image(&other, 1);
        servers[0].metric("fights", DEPLOYMENTS) == 2
    });

    ns.delete(&deployment("web")).ok();
    wait_until("the deletion", || servers[0].metric("fights", DEPLOYMENTS) == 1);
    plane.install().set_policy(&servers[0], "fights: {mode: off}");
    wait_until("the watch to stop", || !servers[0].probe("/metrics").1.contains("fieldwarden_fights{"));
}
