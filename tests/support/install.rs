//! fieldwarden in a control plane: the shipped manifests, and the real binary under the shipped
//! ServiceAccount. No kubelet runs the Deployment, so the Service is pointed at loopback.

use std::process::Command;

use serde_json::{Value, json};

use super::{ControlPlane, Object, Proxy, Server, binary, objects, wait_until};

const NAME: &str = "fieldwarden";

/// A whole policy, from what follows its `apiVersion` and `kind`.
pub fn policy(body: &str) -> String {
    format!("apiVersion: fieldwarden.io/v1\nkind: Policy\n{body}")
}

/// The install's part of a control plane.
#[derive(Clone, Copy)]
pub struct Install<'p>(pub &'p ControlPlane);

impl Install<'_> {
    pub fn shells() -> [Value; 2] {
        ["Mutating", "Validating"]
            .map(|side| objects::named("admissionregistration.k8s.io/v1", &format!("{side}WebhookConfiguration"), NAME))
    }

    /// Installs with `policy_body`, and returns the server once the API server calls it.
    pub fn complete(self, policy_body: &str) -> Server {
        self.apply_manifests();
        self.write_policy(&policy(policy_body));
        self.serve(&mut self.server_command())
    }

    /// The same with the shipped policy, and a proxy between the server and the API server.
    pub fn complete_behind_proxy(self) -> (Server, Proxy) {
        self.apply_manifests();
        let (mut command, proxy) = self.server_command_behind_proxy();
        (self.serve(&mut command), proxy)
    }

    pub fn apply_manifests(self) {
        self.0.kubectl("apply --server-side -f manifests/install.yaml").ok();
    }

    /// Leaves nothing that the next install would inherit.
    pub fn remove(self) {
        let home = self.0.admin.in_namespace(NAME);
        let service = objects::named("v1", "Service", NAME);
        for object in
            Self::shells().into_iter().chain([service, objects::config_map(NAME), objects::secret("fieldwarden-tls")])
        {
            assert!(matches!(home.delete(&object).status, 200 | 404));
        }
        self.0.settle_webhooks();
    }

    pub fn server_command(self) -> Command {
        let mut command = Server::command(binary());
        command.env("FIELDWARDEN_KUBECONFIG", self.0.kubeconfig_of_account(NAME, NAME));
        command
    }

    /// The same, with a proxy between the server and the API server.
    pub fn server_command_behind_proxy(self) -> (Command, Proxy) {
        let proxy = Proxy::start(self.0.address);
        let kubeconfig = self.0.kubeconfig_of_account(NAME, NAME);
        let direct = std::fs::read_to_string(&kubeconfig).unwrap();
        std::fs::write(&kubeconfig, direct.replace(&self.0.address.to_string(), &format!("127.0.0.1:{}", proxy.port)))
            .unwrap();
        let mut command = Server::command(binary());
        command.env("FIELDWARDEN_KUBECONFIG", kubeconfig);
        (command, proxy)
    }

    /// Starts a server and sends the API server's calls to it.
    pub fn serve(self, command: &mut Command) -> Server {
        let server = Server::start(command);
        self.route_to(server.address.port());
        self.wait_for_registration(&server);
        server
    }

    /// The certificate is still checked against the Service's name.
    pub fn route_to(self, port: u16) {
        let home = self.0.admin.in_namespace(NAME);
        let service = objects::named("v1", "Service", NAME);
        home.update(&service.with("/spec", json!({"type": "ExternalName", "externalName": "localhost"}))).ok();
        for shell in Self::shells() {
            let hooks = home.get(&shell)["webhooks"].as_array().unwrap().clone();
            let ports: Vec<Value> = hooks
                .iter()
                .map(|hook| json!({"name": hook["name"], "clientConfig": {"service": {"port": port}}}))
                .collect();
            home.patch("strategic-merge", &shell, &json!({"webhooks": ports})).ok();
        }
    }

    /// Waits until the server knows the selectors of all six kinds of workload.
    pub fn wait_for_index(server: &Server) {
        wait_until("the index of selectors", || server.metric("workloads_indexed", &[]) == 6);
    }

    pub fn set_references_timeout(self, seconds: u8) {
        let [mutating, _] = Self::shells();
        let patch = json!({"webhooks": [{"name": "references.fieldwarden.io", "timeoutSeconds": seconds}]});
        self.0.admin.patch("strategic-merge", &mutating, &patch).ok();
        self.0.settle_webhooks();
    }

    pub fn wait_for_registration(self, server: &Server) {
        wait_until("fieldwarden to register", || server.metric("registered", &[]) == 1);
        self.0.settle_webhooks();
    }

    pub fn write_policy(self, text: &str) {
        self.0.admin.in_namespace(NAME).force_apply(&objects::config_map(NAME).with("/data/policy.yaml", text)).ok();
    }

    /// Changes the policy, and waits until it is in effect.
    pub fn set_policy(self, server: &Server, body: &str) {
        let loads = server.logged("policy loaded").len();
        self.write_policy(&policy(&format!("{body}\n# {}\n", super::unique("edit"))));
        wait_until("the policy to load", || server.logged("policy loaded").len() > loads);
        self.wait_for_registration(server);
    }

    /// The stored webhook entry `<name>.fieldwarden.io`.
    pub fn entry(self, name: &str) -> Value {
        let hooks = Self::shells()
            .into_iter()
            .flat_map(|shell| self.0.admin.get(&shell)["webhooks"].as_array().unwrap().clone());
        hooks.into_iter().find(|hook| hook["name"] == format!("{name}.fieldwarden.io")).unwrap()
    }
}
