//! Issuing, sharing, rotating and healing certificates.

use std::{collections::HashSet, fs};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    availability::under_steady_writes,
    planes::{Exclusive, exclusive},
    support::{Install, Object, Server, dev_pair, objects::secret, wait_until},
};

fn stored(plane: &Exclusive) -> Value {
    plane.home().wait_for(&secret("fieldwarden-tls"), |_| true)["data"].clone()
}

fn published(plane: &Exclusive) -> Vec<Value> {
    [
        "replicas",
        "references",
        "keys",
        "handed-back",
        "held-fields",
        "handed-back-fields",
        "enforced-keys",
        "fail-open-keys",
    ]
    .map(|name| plane.install().entry(name)["clientConfig"]["caBundle"].clone())
    .into()
}

#[test]
fn replicas_that_start_at_once_end_with_one_ca() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let is_guarded = plane.takeover_probe();
    let commands = [(); 3].map(|()| install.server_command());
    let servers = std::thread::scope(|scope| {
        commands.map(|mut command| scope.spawn(move || Server::start(&mut command))).map(|start| start.join().unwrap())
    });

    for server in &servers {
        install.route_to(server.address.port());
        install.wait_for_registration(server);
        assert!(is_guarded());
        assert_eq!(server.logged("certificate loaded").len(), 1);
    }
    let bundle = stored(&plane)["ca.crt"].clone();
    assert_eq!(
        String::from_utf8(STANDARD.decode(bundle.as_str().unwrap()).unwrap()).unwrap().matches("BEGIN").count(),
        1
    );
    assert_eq!(published(&plane), vec![bundle; 8]);
}

#[test]
fn the_certificate_and_the_ca_rotate_without_a_failed_call() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let start = || {
        let mut command = install.server_command();
        command.arg("--certificate-lifetime=12s");
        command
    };
    let server = install.serve(&mut start());
    let _sibling = Server::start(&mut start());
    let first = stored(&plane);
    let first_expiry = server.metric("certificate_expiry_timestamp_seconds", &[]);

    // A kept connection would hide a certificate that nobody trusts.
    let balancer = crate::support::Proxy::start(server.address);
    install.route_to(balancer.port);
    plane.settle_webhooks();
    let mut certificates = HashSet::new();
    under_steady_writes(&plane, &balancer, || {
        wait_until("the first CA to be gone", || {
            let now = stored(&plane);
            certificates.insert(now.text("/tls.crt").to_owned());
            let bundle = |data: &Value| String::from_utf8(STANDARD.decode(data.text("/ca.crt")).unwrap()).unwrap();
            !bundle(&now).contains(&bundle(&first))
        });
    });

    assert!(certificates.len() >= 4, "{}", certificates.len());
    assert!(server.metric("certificate_expiry_timestamp_seconds", &[]) > first_expiry);
}

#[test]
fn a_deleted_or_corrupt_secret_and_a_wiped_registration_heal() {
    let plane = exclusive();
    let install = plane.install();
    let server = install.complete("");
    let (is_guarded, good, object) = (plane.takeover_probe(), stored(&plane), secret("fieldwarden-tls"));
    let garbage = STANDARD.encode("garbage");

    plane.home().delete(&object).ok();
    assert_eq!(stored(&plane), good);
    for key in ["tls.crt", "tls.key", "ca.crt"] {
        plane.home().merge(&object, &json!({"data": {key: garbage}})).ok();
        plane.home().wait_for(&object, |secret| secret["data"] == good);
    }

    let [mutating, _] = Install::shells();
    let registered = plane.admin.get(&mutating)["webhooks"].clone();
    for field in ["clientConfig/caBundle", "rules", "matchConditions"] {
        plane
            .admin
            .by("vandal")
            .patch("json", &mutating, &json!([{"op": "remove", "path": format!("/webhooks/1/{field}")}]))
            .ok();
        plane.admin.wait_for(&mutating, |shell| shell["webhooks"] == registered);
    }
    plane.settle_webhooks();
    assert!(is_guarded());

    // With no replica left to remember the old one, a new CA is issued.
    drop(server);
    plane.home().merge(&object, &json!({"data": {"ca.crt": garbage, "tls.key": null}})).ok();
    let _server = install.serve(&mut install.server_command());
    assert_ne!(stored(&plane)["ca.crt"], good["ca.crt"]);
    assert!(is_guarded());
}

#[test]
fn with_files_an_injected_bundle_is_left_alone_unless_a_ca_is_given() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    let folder = dev_pair();
    let ca = json!(STANDARD.encode(fs::read(folder.join("ca.crt")).unwrap()));
    let is_guarded = plane.takeover_probe();
    let start = |more: &[&str]| {
        install.serve(
            install.server_command().current_dir(&folder).args(["--tls-cert=tls.crt", "--tls-key=tls.key"]).args(more),
        )
    };

    let server = start(&["--tls-ca=ca.crt"]);
    assert_eq!(published(&plane), vec![ca.clone(); 8]);
    assert!(is_guarded());
    drop(server);

    let injected = json!(STANDARD.encode(fs::read_to_string(folder.join("ca.crt")).unwrap().repeat(2)));
    for shell in Install::shells() {
        let hooks = plane.admin.get(&shell)["webhooks"].as_array().unwrap().clone();
        let hooks: Vec<Value> =
            hooks.iter().map(|hook| json!({"name": hook["name"], "clientConfig": {"caBundle": injected}})).collect();
        plane.admin.by("cainjector").force_apply(&shell.with("/webhooks", hooks)).ok();
    }
    let server = start(&[]);
    install.set_policy(&server, "replicas: {mode: off}");
    assert_eq!(published(&plane), vec![injected; 8]);
    assert!(is_guarded() && !plane.home().exists(&secret("fieldwarden-tls")));
}
