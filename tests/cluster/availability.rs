//! Restarts, outages and replicas that disagree.

use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread,
};

use serde_json::{Value, json};

use crate::{
    planes::{Exclusive, define, exclusive},
    support::{
        Connection, Install, Object, Proxy, Server, dev_pair,
        objects::{config_map, crd, dead_api, deployment, hpa, secret},
        policy, review_of, scratch_dir, wait_until,
    },
};

/// Runs `disturb` while writes go on that only a working webhook denies. `between` follows each.
fn with_writes(plane: &Exclusive, between: impl Fn() + Sync, disturb: impl FnOnce(&dyn Fn())) {
    let is_guarded = plane.takeover_probe();
    let (done, sent, missed) = (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let let_some_pass = || {
        let start = sent.load(Ordering::Relaxed);
        wait_until("more writes", || sent.load(Ordering::Relaxed) > start + 10);
    };
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in (0..100_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                missed.fetch_add(usize::from(!is_guarded()), Ordering::Relaxed);
                sent.fetch_add(1, Ordering::Relaxed);
                between();
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let_some_pass();
            disturb(&let_some_pass);
            let_some_pass();
        }));
        done.store(true, Ordering::Relaxed);
        writer.join().unwrap();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    assert_eq!(missed.into_inner(), 0, "of {} calls", sent.into_inner());
}

/// Each write makes a new TLS handshake.
pub fn under_steady_writes(plane: &Exclusive, balancer: &Proxy, disturb: impl FnOnce()) {
    let between = || {
        balancer.hang_up();
        // Paces the load, which runs for the better part of a minute.
        thread::sleep(std::time::Duration::from_millis(100));
    };
    with_writes(plane, between, |_| disturb());
}

#[test]
fn a_rolling_restart_under_steady_writes_fails_none() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let start = || {
        let server = Server::start(install.server_command().arg("--shutdown-delay=8s"));
        server.wait_until_ready();
        server
    };
    let mut old = start();
    let balancer = Proxy::start(old.address);
    install.route_to(balancer.port);
    install.wait_for_registration(&old);

    with_writes(
        &plane,
        || (),
        |let_some_pass| {
            for _ in 0..2 {
                let new = start();
                old.process.signal("TERM");
                wait_until("it to be unready", || old.probe("/readyz") == (503, "stopping\n".into()));
                // Endpoints learn of that late.
                let_some_pass();
                balancer.switch_to(new.address);
                wait_until("it to exit", || old.process.exit_status().is_some());
                assert!(old.process.exit_status().unwrap().success());
                assert!(new.metric("admission_requests_total", &["denied"]) > 0);
                old = new;
            }
        },
    );
}

#[test]
fn it_serves_from_its_caches_while_the_api_server_is_down_and_then_catches_up() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let folder = dev_pair();
    let server = install.serve(install.server_command().current_dir(&folder).args([
        "--tls-cert=tls.crt",
        "--tls-key=tls.key",
        "--tls-ca=ca.crt",
    ]));
    let ns = plane.namespace("restart");
    let web = deployment("web").replicas(2);
    ns.create(&web).ok();
    ns.create(&hpa(&web, 1)).ok();

    let review = review_of(&ns.namespace, &web, &web.clone().replicas(1)).to_string();
    let connect = || Connection::open(server.address, &folder.join("ca.crt")).unwrap();
    let is_held = || connect().post("/mutate", review.as_bytes()).1.contains("replicas/held");
    wait_until("the HPA to be noticed", is_held);

    plane.without_api_server(|| {
        server.wait_for_log("cannot watch");
        assert_eq!((server.probe("/healthz").0, server.probe("/readyz").0, is_held()), (200, 200, true));
    });

    // The restart has also expired every watch.
    ns.delete(&hpa(&web, 1)).ok();
    wait_until("the HPA to be forgotten", || !is_held());
    install.set_policy(&server, "protect: [{name: new, resources: [configmaps], labels: [new], owners: []}]");
    ns.create(&config_map("c").label("new", "x")).denied("protectedKeys/changed", &[]);
}

#[test]
fn replicas_on_different_policies_do_not_fight() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let folder = scratch_dir();
    let rule = "protect: [{name: a, resources: [configmaps], labels: [a], owners: []}]";
    let start = |name: &str, body: &str| {
        fs::write(folder.join(name), policy(body)).unwrap();
        install.serve(install.server_command().arg("--policy-file").arg(folder.join(name)))
    };
    let old = start("old", &format!("controllerRefs: {{mode: off}}\n{rule}"));
    let new = start("new", "replicas: {mode: off}");
    let versions = || Install::shells().map(|shell| plane.admin.get(&shell).version().to_owned());
    let before = versions();

    wait_until("the old replica to see the new one's write", || old.metric("registered", &[]) == 0);
    // Wakes both, and gives a fight the time to show.
    define(&plane, &crd("fight.example.com", "Bystander"));
    plane.settle_webhooks();
    assert_eq!(versions(), before);

    fs::copy(folder.join("new"), folder.join("old")).unwrap();
    wait_until("them to agree", || [&old, &new].iter().all(|server| server.metric("registered", &[]) == 1));
    assert_eq!(versions(), before);
}

#[test]
fn a_broken_aggregated_api_holds_nothing_up() {
    let plane = exclusive();
    let broken = plane.admin.create(&dead_api("broken.example.com")).ok();
    wait_until("it to break", || plane.admin.send("GET", "/apis/broken.example.com/v1", "", "").status == 503);

    let server = plane.install().complete("");
    let scale = json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
    define(&plane, &crd("late.example.com", "Late").with("/spec/versions/0/subresources", scale));
    wait_until("the registration", || plane.install().entry("replicas")["rules"].to_string().contains("lates/scale"));

    let owner: Value = json!({"apiVersion": "broken.example.com/v1", "kind": "Thing", "name": "a", "uid": "1"});
    plane.namespace("broken").dry_run().create(&secret("child").owned_by(&[owner])).clean();
    assert_eq!(server.metric("lookups_total", &["failed"]), 1);
    plane.admin.delete(&broken).ok();
}
