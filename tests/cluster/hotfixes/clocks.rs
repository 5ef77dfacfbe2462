//! Two replicas whose clocks differ.

use serde_json::json;

use super::*;
use crate::{
    planes::exclusive,
    support::{Proxy, Server, objects::config_map},
};

#[test]
fn a_hold_ends_once_whichever_replica_answers() {
    let plane = exclusive();
    let install = plane.install();
    let on_time = install.complete(&POLICY.replace("expiresAfter: 1h", "expiresAfter: 55s"));
    let mut command = install.server_command();
    command.env("LD_PRELOAD", Tool::FakeTime.path()).env("FAKETIME", "+60").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let ahead = Server::start(&mut command);
    ahead.wait_until_ready();
    let service = Proxy::start(on_time.address);
    install.route_to(service.port);
    plane.settle_webhooks();
    let answer_from = |server: &Server| {
        service.switch_to(server.address);
        service.hang_up();
    };

    for (deployer, is_marked_first) in [("helm", false), ("kustomize-controller", false), ("helm", true)] {
        let (ns, map) = (plane.namespace("shop"), config_map("c").with("/data/a", "1"));
        let deploy = |ns: &Client| ns.by(deployer).apply_to(&map, &map, deployer != "helm").ok()["data"].clone();
        answer_from(&on_time);
        deploy(&ns);
        ns.as_user("ada", &["oncall"]).by("k9s").merge(&map, &json!({"data": {"a": "2", "b": "2"}})).ok();
        let hotfix = ns.get(&map);

        // What only the faster clock takes for expired stays as it is through a dry run and through anyone else's write.
        answer_from(&ahead);
        assert_eq!(deploy(&ns.dry_run()), map["data"]);
        let stored = ns.by("labeller").merge(&map, &json!({}).label("a", "b")).ok();
        assert_eq!(
            (&stored["data"], stored.annotation_value(RECORD)),
            (&hotfix["data"], hotfix.annotation_value(RECORD))
        );
        if is_marked_first {
            ns.by("fieldwarden-holds/end-expired").merge(&map, &json!({})).warned("hold/ended", &[]);
            answer_from(&on_time);
        }
        assert_eq!(deploy(&ns), map["data"]);
        let undone = ns.get(&map);
        for server in [&on_time, &ahead, &on_time] {
            answer_from(server);
            deploy(&ns);
            assert_eq!(ns.get(&map), undone);
        }
    }
}
