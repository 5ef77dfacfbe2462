//! The cluster of the twin test, and the faults that it can have.

use std::net::SocketAddr;

use crate::{
    planes::define,
    support::{Client, ControlPlane, Install, Object, Proxy, Server, free_port, objects, policy, registry_mirror},
};

/// The protected key `data.p` is held too.
const OTHER_RULES: &str = r#"
exempt: {namespaces: [plain]}
replicas: {mode: "off"}
controllerRefs: {mode: "off"}
fights: {mode: "off"}
protect:
  - name: denied
    resources: [configmaps]
    fields: [data.p]
    owners: [{managers: ["tuner*", helm, "argocd-*", "*-controller", kubectl, kubectl-set, kubectl-client-side-apply, kubectl-replace, velero]}]
  - {name: restored, resources: [configmaps, deployments.apps], labels: [team], owners: [{managers: [tuner, kubectl-set, velero]}], onViolation: restore}
migrate:
  - &hotfixes
    name: hotfixes
    resources: [configmaps, deployments.apps, services, gears.twin.example.com]
    from: [kubectl-edit]
    to: helm
    fields: ["*"]
  - {<<: *hotfixes, name: under-argo-cd, to: argocd-controller}
  - {<<: *hotfixes, name: under-kustomize, to: kustomize-controller}
  - {<<: *hotfixes, name: under-helm-controller, to: helm-controller}
"#;

const HOLD_RULES: &str = r#"
hold:
  - &tuned
    name: tuned
    mode: MODE
    resources: [configmaps, deployments.apps, services, ingresses.networking.k8s.io, horizontalpodautoscalers.autoscaling,
                gears.twin.example.com]
    selector: {matchExpressions: [{key: unheld, operator: DoesNotExist}]}
    fields: [data.a, data.b, data.p, metadata.labels.team, metadata.annotations.note, spec.strategy.type, spec.selector.role,
             "spec.template.spec.containers[*].image", "spec.template.spec.containers[*].env",
             "spec.template.spec.containers[*].readinessProbe.timeoutSeconds", "spec.rules[*].http.paths[*].backend.service.name",
             spec.metrics, spec.targetCPUUtilizationPercentage, spec.minReplicas, spec.tuned, spec.replicas]
    for: [{managers: ["tuner*", kubectl-set]}]
  - {<<: *tuned, name: incidents, for: [{groups: [oncall]}], expiresAfter: 1h}
  - {<<: *tuned, name: brief, for: [{groups: [night]}], expiresAfter: 1s}
  - {name: rotated, mode: MODE, resources: [secrets], fields: [data.a], for: [{managers: ["tuner*"]}], onManifestChange: hold}
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    Down,
    /// A replica answers whose watch has stalled since before the `hold` rules.
    Stalled,
    RulesDeleted,
    RulesLowered,
}

pub struct World {
    pub plane: ControlPlane,
    pub fault: Fault,
    server: Server,
    stalled: Server,
    service: Proxy,
    dead: SocketAddr,
    policy: String,
}

impl World {
    pub fn start() -> Self {
        let mut plane = ControlPlane::start();
        let mut gears = objects::crd("twin.example.com", "Gear");
        let second = gears["spec"]["versions"][0].clone().with("/name", "v2").with("/storage", false);
        gears["spec"]["versions"].as_array_mut().unwrap().push(second);
        define(&plane, &gears);
        for name in ["guarded", "plain"] {
            plane.namespace_named(name);
        }
        registry_mirror(&plane);

        let install = Install(&plane);
        install.apply_manifests();
        install.write_policy(&policy(OTHER_RULES));
        let (mut command, network) = install.server_command_behind_proxy();
        let stalled = install.serve(&mut command);
        network.silence_new_connections(true);
        network.silence_open_connections();
        let server = install.serve(&mut install.server_command());
        let service = Proxy::start(server.address);
        install.route_to(service.port);
        install.wait_for_registration(&server);
        // Their writes would move `resourceVersion`.
        plane.stop_controllers();
        let dead = ([127, 0, 0, 1], free_port()).into();
        Self { plane, fault: Fault::RulesDeleted, server, stalled, service, dead, policy: OTHER_RULES.into() }
    }

    pub fn namespaces(&self) -> [Client; 2] {
        ["guarded", "plain"].map(|name| self.plane.admin.in_namespace(name))
    }

    /// The webhook can go down under any policy.
    pub fn set_fault(&mut self, fault: Fault) {
        let with_holds = |mode| format!("{OTHER_RULES}{}", HOLD_RULES.replace("MODE", mode));
        let wanted = match fault {
            Fault::None | Fault::Stalled => with_holds("enforce"),
            Fault::Down => self.policy.clone(),
            Fault::RulesDeleted => OTHER_RULES.into(),
            Fault::RulesLowered => with_holds("warn"),
        };
        if wanted != self.policy {
            Install(&self.plane).set_policy(&self.server, &wanted);
            self.policy = wanted;
        }
        self.service.switch_to(match fault {
            Fault::Down => self.dead,
            Fault::Stalled => self.stalled.address,
            _ => self.server.address,
        });
        self.service.hang_up();
        self.fault = fault;
    }

    pub fn holds_anything(&self) -> bool {
        self.policy.contains("mode: enforce")
    }
}
