//! The policy ConfigMap: edits, mistakes and modes.

use serde_json::json;

use crate::{
    planes::{events_about, exclusive},
    support::{
        Install, Object, Server, eventually,
        objects::{config_map, controller, deployment, named, secret},
        policy, wait_until,
    },
};

const RULE: &str = "protect:\n  - {name: tier, resources: [configmaps], labels: [tier], owners: [{groups: [ops]}]}\n";

#[test]
fn an_edit_takes_effect_and_a_bad_or_deleted_policy_keeps_the_last_good_one() {
    let plane = exclusive();
    let server = plane.install().complete("");
    let ns = plane.namespace("edit");
    let write = || ns.dry_run().create(&config_map("c").label("tier", "gold"));
    write().clean();

    plane.install().write_policy(&policy(RULE));
    wait_until("the rule to apply", || write().status == 403);
    assert_eq!(server.metric("policy_valid", &[]), 1);

    plane.install().write_policy(&policy("replicas:\n  apliers: [helm]\n"));
    let record = server.wait_for_log("policy rejected");
    assert_eq!((&record["line"], &record["field"]), (&json!(4), &json!("replicas.apliers")));
    assert_eq!((server.metric("policy_valid", &[]), server.probe("/readyz").0), (0, 200));
    write().denied("protectedKeys/changed", &["\"tier\""]);
    let event = eventually("an Event", || {
        events_about(&plane.home(), &config_map("fieldwarden"))
            .into_iter()
            .find(|event| event.text("/message").contains("apliers"))
    });
    assert_eq!(event["reason"], "PolicyRejected");

    plane.install().set_policy(&server, RULE);
    assert_eq!(server.metric("policy_valid", &[]), 1);
    plane.home().delete(&config_map("fieldwarden")).ok();
    server.wait_for_log("the ConfigMap does not exist");
    assert_eq!(server.metric("policy_valid", &[]), 0);
    write().denied("protectedKeys/changed", &["\"tier\""]);
}

#[test]
fn while_the_newest_policy_is_unreadable_only_what_fails_closed_is_refused() {
    let plane = exclusive();
    // The API server sends us these writes, and the selector then lets them pass.
    let rules = "protect:
  - &tier {name: tier, resources: [configmaps], selector: {matchLabels: {a: b}}, labels: [tier], owners: [{groups: [ops]}]}
  - {<<: *tier, name: team, labels: [team], failOpen: true}\n";
    let server = plane.install().complete(rules);
    let ns = plane.namespace("unreadable").dry_run();
    let write = |key| ns.create(&config_map("c").label(key, "a"));

    plane.install().write_policy(&policy(&format!("{rules}fromALaterVersion: {{}}\n")));
    server.wait_for_log("policy rejected");
    write("tier").refused(500, &["cannot read the newest policy", "fieldwarden check"]);
    write("team").clean();
    write("other").clean();

    plane.install().set_policy(&server, rules);
    write("tier").clean();
}

#[test]
fn without_a_good_policy_it_is_not_ready_and_registers_nothing() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    install.write_policy("mode: [");
    let versions = || Install::shells().map(|shell| plane.admin.get(&shell).version().to_owned());
    let before = versions();

    let server = Server::start(&mut install.server_command());
    server.wait_for_log("policy rejected");
    server.wait_for_log("certificate loaded");
    assert_eq!(server.probe("/readyz"), (503, "waiting for a valid policy\n".into()));
    assert_eq!(server.probe("/healthz").0, 200);
    assert_eq!(versions(), before);

    install.write_policy(&policy(""));
    install.wait_for_registration(&server);
    assert_eq!(server.probe("/readyz").0, 200);
}

#[test]
fn it_is_not_ready_until_its_caches_are_filled() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let role = plane.admin.get(&named("rbac.authorization.k8s.io/v1", "ClusterRole", "fieldwarden"));
    let mut narrowed = role.clone();
    narrowed["rules"].as_array_mut().unwrap().retain(|rule| rule["apiGroups"][0] != "apiextensions.k8s.io");
    plane.admin.update(&narrowed).ok();

    let server = Server::start(&mut install.server_command());
    server.wait_for_log("cannot watch CustomResourceDefinitions");
    wait_until("only the cache to be missing", || {
        server.probe("/readyz") == (503, "waiting for the list of CustomResourceDefinitions\n".into())
    });
    assert!(install.entry("replicas")["rules"].is_null());

    plane.admin.delete(&role).ok();
    install.apply_manifests();
    server.wait_until_ready();
}

#[test]
fn each_mode_does_what_its_row_says_for_every_guard() {
    let plane = exclusive();
    let server = plane.install().complete("");
    let checks = ["replicas/held", "controllerRefs/takeover", "protectedKeys/changed"];

    for (mode, actions) in [
        ("enforce", ["patched", "denied", "denied"]),
        ("warn", ["warned"; 3]),
        ("audit", ["audited"; 3]),
        ("off", [""; 3]),
    ] {
        plane.install().set_policy(&server, &format!("mode: {mode}\n{RULE}"));
        let ns = plane.namespace(mode);
        let web = deployment("web").annotation("fieldwarden.io/replicas", "hold");
        ns.by("kubectl").apply(&web.clone().replicas(3)).ok();
        let [first, second] = ["first", "second"].map(|name| controller(&ns.create(&config_map(name)).ok()));
        let child = ns.create(&secret("child").owned_by(&[first])).ok();
        let counted = server.metric("findings_total", &[]);

        let replies = [
            ns.by("kubectl").update(&web.clone().replicas(1)),
            ns.update(&child.clone().owned_by(&[second])),
            ns.create(&config_map("labelled").label("tier", "gold")),
        ];

        let went_through = [
            ns.get(&web)["spec"]["replicas"] == 1,
            ns.get(&child).text("/metadata/ownerReferences/0/name") == "second",
            ns.exists(&config_map("labelled")),
        ];
        assert_eq!(went_through, [mode != "enforce"; 3], "{mode}");
        for ((reply, check), action) in replies.iter().zip(checks).zip(actions) {
            let is_told = reply.findings() == [check] || reply.message().contains(check);
            assert_eq!(is_told, matches!(mode, "enforce" | "warn"), "{mode} {reply:?}");
            let logged = server.logged(check).into_iter().filter(|record| record["namespace"] == ns.namespace.as_str());
            let logged: Vec<String> = logged.map(|record| record.text("/action").to_owned()).collect();
            assert_eq!(logged.first().map_or("", String::as_str), action, "{mode} {check}");
        }
        // The Deployment controller's own write can make the API server send that update twice.
        let added = server.metric("findings_total", &[]) - counted;
        assert_eq!(
            added,
            server.logged("").iter().filter(|record| record["namespace"] == ns.namespace.as_str()).count() as u64
        );
        assert_eq!(
            server.metric("findings_total", &["guard=\"protectedKeys\"", &format!("action=\"{}\"", actions[2])]),
            u64::from(mode != "off")
        );
        assert_eq!(plane.install().entry("enforced-keys")["rules"].is_array(), mode == "enforce");
        assert_eq!(plane.install().entry("replicas")["rules"].is_array(), mode != "off");
    }
}
