//! `plan --helm-release` and `move`, with real Helm 3 and 4 and with nothing installed.

mod adoption;
mod forecast;
mod records;
mod to_gitops;
mod to_helm;
mod versions;
mod with_webhook;

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{
    cli::{chart, documents, fieldwarden, json_of},
    support::{
        Client, ControlPlane, Object, Output, Tool,
        objects::{config_map, deployment, named, secret},
    },
};

const CONTAINER: &str = "/spec/template/spec/containers/0";
const PASSWORD: &str = "s3cr3t-Passw0rd";
const SWITCH: &str = "--server-side=true";

fn bare() -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::start);
    &PLANE
}

/// One namespace, and the commands in it.
struct Shop {
    plane: &'static ControlPlane,
    ns: Client,
}

impl Shop {
    fn new() -> Self {
        Self::on(bare(), "shop")
    }

    fn on(plane: &'static ControlPlane, prefix: &str) -> Self {
        Self { plane, ns: plane.namespace(prefix) }
    }

    /// With the release `web`.
    fn installed(tool: Tool, objects: &[Value]) -> Self {
        let shop = Self::new();
        shop.upgrade(tool, "web", objects).ok();
        shop
    }

    fn run(&self, tool: Tool, arguments: &str) -> Output {
        self.plane.run(tool, &format!("{arguments} -n {}", self.ns.namespace), "")
    }

    /// `arguments` start with the release's name.
    fn upgrade(&self, tool: Tool, arguments: &str, objects: &[Value]) -> Output {
        self.run(tool, &format!("upgrade --install {arguments} {}", chart(&documents(objects))))
    }

    fn switch(&self, objects: &[Value]) -> Output {
        self.upgrade(Tool::Helm4, &format!("web {SWITCH}"), objects)
    }

    fn ours(&self, arguments: &str) -> Output {
        fieldwarden(self.plane, &format!("{arguments} -n {}", self.ns.namespace))
    }

    fn json(&self, arguments: &str) -> (Value, i32) {
        let output = self.ours(&format!("{arguments} -o json"));
        (json_of(&output), output.code.unwrap())
    }

    /// Runs a move, and checks that it has changed no value outside the metadata.
    fn moves(&self, arguments: &str, objects: &[Value]) -> (Value, i32) {
        let before = self.contents(objects);
        let outcome = self.json(&format!("move {arguments}"));
        assert_eq!(self.contents(objects), before, "{arguments}");
        outcome
    }

    /// With the UID, which shows a deletion.
    fn contents(&self, objects: &[Value]) -> Vec<Value> {
        let content = |object: &Value| {
            let stored = self.ns.get(object);
            stored
                .clone()
                .without("/status")
                .with("/metadata", json!({"uid": stored["metadata"]["uid"], "tier": stored.label_value("tier")}))
        };
        objects.iter().filter(|object| self.ns.exists(object)).map(content).collect()
    }

    /// Such as `helm/Apply`, without the control plane.
    fn managers(&self, object: &Value) -> Vec<String> {
        let stored = self.ns.get(object);
        let entries = stored["metadata"]["managedFields"].as_array().unwrap().iter();
        let mut names: Vec<String> = entries
            .filter(|entry| !entry.text("/manager").starts_with("kube-"))
            .map(|entry| format!("{}/{}", entry.text("/manager"), entry.text("/operation")))
            .collect();
        names.sort();
        names
    }
}

fn web() -> Value {
    deployment("web")
        .replicas(2)
        .label("tier", "front")
        .with(&format!("{CONTAINER}/env"), json!([{"name": "LEVEL", "value": "info"}, {"name": "ZONE", "value": "a"}]))
        .with(&format!("{CONTAINER}/ports"), json!([{"containerPort": 80}]))
        .with(&format!("{CONTAINER}/resources/limits"), json!({"cpu": "1000m", "memory": "1Gi"}))
        .with(&format!("{CONTAINER}/livenessProbe/httpGet"), json!({"port": 80}))
}

fn settings() -> Value {
    config_map("settings").with("/data", json!({"a": "1", "b": "1"}))
}

fn application() -> Vec<Value> {
    let service = named("v1", "Service", "web").with("/spec/ports", json!([{"port": 80}]));
    let login = secret("login").with("/stringData/password", PASSWORD);
    vec![web(), settings(), service, login, named("v1", "ServiceAccount", "web")]
}

/// What someone does with kubectl, and how many conflicts and lost edits that makes.
const HAND_EDITS: [(&str, usize, usize); 13] = [
    ("get deploy/web", 0, 0),
    ("set image deploy/web app=app:hotfix", 1, 1),
    ("set resources deploy/web --limits memory=2Gi", 1, 1),
    ("scale deploy/web --replicas 5", 1, 1),
    ("set env deploy/web LEVEL=debug", 1, 1),
    ("set env deploy/web EXTRA=1", 0, 0),
    ("set env deploy/web ZONE-", 0, 1),
    ("rollout restart deploy/web", 0, 0),
    ("label deploy/web tier-", 0, 1),
    (r#"patch cm/settings -p {"data":{"a":"2"}}"#, 1, 1),
    (r#"patch secret/login -p {"stringData":{"password":"An0ther-one!"}}"#, 0, 1),
    (r#"patch svc/web -p {"spec":{"ports":[{"port":80,"targetPort":81}]}}"#, 0, 0),
    ("delete cm/settings", 0, 1),
];

/// Each field that a move lists as different, with its fate.
fn differences(report: &Value) -> Vec<String> {
    let all = report["objects"].as_array().unwrap().iter().flat_map(|object| object["differences"].as_array().unwrap());
    all.map(|it| format!("{} {}", it.text("/fate"), it.text("/field"))).collect()
}

fn statuses(report: &Value) -> Vec<&str> {
    report["objects"].as_array().unwrap().iter().map(|object| object.text("/status")).collect()
}
