//! Upgrades from each release in either order, and back, on a real control plane.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod holds;
mod release;
#[path = "../support/mod.rs"]
mod support;

use std::{path::Path, process::Command};

use release::{FIRST, LAST, Release};
use serde_json::Value;
use support::{
    Client, ControlPlane, Install, Object, ROOT, Server, Tool, binary,
    objects::{self, COUNT, deployment, secret},
    run, unique,
};

const POLICY: &str = include_str!("samples/policy.yaml");

/// A cluster with the release installed by Helm 4 and running, and a count that it has handed back.
struct Cluster {
    plane: ControlPlane,
    ns: Client,
    server: Option<Server>,
    certificates: Value,
}

impl Cluster {
    fn with(release: &Release) -> Self {
        let plane = ControlPlane::start();
        let ns = plane.namespace("shop");
        let mut cluster = Self { plane, ns, server: None, certificates: Value::Null };
        cluster.use_chart(&release.source);
        cluster.use_binary(&release.binary);
        cluster.certificates = cluster.stored_certificates();
        cluster.ns.by("helm").apply(&deployment("web").replicas(2)).ok();
        cluster.ns.autoscale(&deployment("web"), 3);
        cluster.assert_guarded();
        cluster
    }

    /// With the release's values and policy.
    fn use_chart(&self, source: &Path) {
        let service = objects::named("v1", "Service", "fieldwarden");
        // The tests point it at loopback, which Helm would take for a conflict.
        self.home().delete(&service);
        let policy = support::scratch_dir().join("policy.json");
        // The release cannot register a policy in which only taints fail closed.
        let sample = serde_saphyr::from_str::<Value>(POLICY).unwrap().with("/protect/0/failOpen", false);
        let values = serde_json::json!({"policy": sample});
        std::fs::write(&policy, values.to_string()).unwrap();
        let arguments = format!(
            "upgrade --install fieldwarden {}/manifests/chart -n fieldwarden --create-namespace -f tests/upgrade/samples/values.yaml -f {}",
            source.display(),
            policy.display()
        );
        self.plane.run(Tool::Helm4, &arguments, "").ok();
        if let Some(server) = &self.server {
            Install(&self.plane).route_to(server.address.port());
            Install(&self.plane).wait_for_registration(server);
        }
    }

    /// The new replica is ready before the old one stops, as in a rolling update.
    fn use_binary(&mut self, program: &Path) {
        let mut command = Server::command(program);
        command.env("FIELDWARDEN_KUBECONFIG", self.plane.kubeconfig_of_account("fieldwarden", "fieldwarden"));
        let server = Server::start(&mut command);
        support::wait_until("it to register", || server.metric("registered", &[]) == 1);
        if self.server.is_some() {
            // The old replica still gets the calls, under the new one's registration.
            self.plane.settle_webhooks();
            self.assert_guarded();
        }
        Install(&self.plane).route_to(server.address.port());
        Install(&self.plane).wait_for_registration(&server);
        self.server = Some(server);
    }

    fn home(&self) -> Client {
        self.plane.admin.in_namespace("fieldwarden")
    }

    fn stored_certificates(&self) -> Value {
        self.home().get(&secret("fieldwarden-tls"))["data"].clone()
    }

    #[track_caller]
    fn assert_guarded(&self) {
        let web = deployment("web").replicas(2).image(&unique("app:v"));
        self.ns.by("helm").apply(&web).warned("replicas/held", &["held at 3"]);
        self.ns.by("oncall").scale(&web, 4).warned("replicas/handedBack", &[]);
        self.ns.by("oncall").scale(&web, 3).ok();
        assert_eq!(self.ns.get(&web).owners_of(COUNT), ["helm"]);
        let taints = serde_json::json!([{"key": "dedicated.example.com/gpu", "effect": "NoSchedule"}]);
        let node = objects::named("v1", "Node", "node").with("/spec/taints", taints);
        self.ns.dry_run().create(&node).denied("protectedKeys/changed", &["dedicated-nodes"]);

        assert_eq!(self.stored_certificates(), self.certificates);
        assert_eq!(self.server.as_ref().unwrap().metric("policy_valid", &[]), 1);
    }

    fn assert_fails_closed_without_its_server(&mut self) {
        self.server = None;
        self.ns.by("helm").apply(&deployment("web").replicas(2)).refused(500, &["handed-back.fieldwarden.io"]);
    }
}

#[test]
fn the_manifests_go_first_and_both_are_rolled_back() {
    for (release, knows_hand_backs) in [(&*FIRST, false), (&*LAST, true)] {
        let mut cluster = Cluster::with(release);
        cluster.use_chart(Path::new(ROOT));
        cluster.assert_guarded();
        cluster.use_binary(binary());
        cluster.assert_guarded();

        cluster.use_chart(&release.source);
        cluster.assert_guarded();
        cluster.use_binary(&release.binary);
        cluster.assert_guarded();
        let entries = cluster.plane.admin.get(&Install::shells()[0])["webhooks"].to_string();
        assert_eq!(entries.contains("handed-back"), knows_hand_backs);
    }
}

#[test]
fn the_binary_goes_first_and_needs_no_new_manifests_to_fail_closed() {
    for release in [&*FIRST, &*LAST] {
        let mut cluster = Cluster::with(release);
        cluster.use_binary(binary());
        cluster.assert_guarded();
        cluster.assert_fails_closed_without_its_server();

        cluster.use_binary(binary());
        cluster.use_chart(Path::new(ROOT));
        cluster.assert_guarded();
        cluster.assert_fails_closed_without_its_server();
    }
}

#[test]
fn the_releases_policy_passes_check_without_a_warning() {
    let output = run(Command::new(binary()).args(["check", "--strict"]), POLICY).ok();
    assert_eq!(output.stdout, "The policy is valid: mode enforce, 2 protect rules, 1 migrate rule.\n");
}
