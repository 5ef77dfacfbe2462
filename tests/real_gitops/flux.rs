//! Flux's two controllers on loopback, and one Kustomization or HelmRelease. The test stands in for source-controller.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use axum::{Router, extract, routing::get};
use serde_json::{Value, json};

use crate::{
    define,
    replay::{GitOps, Shown, Tool},
    support::{
        Client, ControlPlane, Object, Process, eventually, free_port,
        objects::{config_map, named},
        run, scratch_dir, unique,
    },
};

const SOURCES: &str = "source.toolkit.fluxcd.io/v1";
const KUSTOMIZATIONS: &str = "kustomize.toolkit.fluxcd.io/v1";
const RELEASES: &str = "helm.toolkit.fluxcd.io/v2";

pub struct Flux {
    /// Served at `port`.
    archives: PathBuf,
    port: u16,
    kustomize: Process,
    helm: Process,
}

impl Flux {
    pub fn start(plane: &ControlPlane, programs: &Path) -> Self {
        for kind in ["GitRepository", "OCIRepository", "Bucket", "ExternalArtifact", "HelmChart"] {
            define(plane, SOURCES, kind, true);
        }
        define(plane, KUSTOMIZATIONS, "Kustomization", true);
        define(plane, RELEASES, "HelmRelease", true);
        let (archives, port) = (scratch_dir(), free_port());
        serve(archives.clone(), port);
        let [kustomize, helm] = ["kustomize-controller", "helm-controller"].map(|name| {
            let mut command = plane.command(&programs.join(name));
            let addresses = ["metrics", "health"].map(|it| format!("--{it}-addr=127.0.0.1:{}", free_port()));
            Process::start(command.args(addresses).env("TMPDIR", scratch_dir()))
        });
        Self { archives, port, kustomize, helm }
    }
}

fn serve(folder: PathBuf, port: u16) {
    let file = async move |extract::Path(name): extract::Path<String>| fs::read(folder.join(name)).unwrap();
    let serving = async move {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        axum::serve(listener, Router::new().route("/{name}", get(file))).await.unwrap();
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serving)
    });
}

/// It is suspended between passes, so that each pass is a step of the table.
pub struct Release {
    flux: Arc<Flux>,
    ns: Client,
    is_helm: bool,
    object: Value,
    source: Value,
    /// The objects of the last commit, and its number.
    published: (Vec<Value>, usize),
}

impl Release {
    pub fn new(flux: Arc<Flux>, tool: &Tool, ns: Client) -> Self {
        let (name, is_helm) = (ns.namespace.as_str(), tool.program() == "helm-controller");
        let source = named(SOURCES, if is_helm { "HelmChart" } else { "GitRepository" }, name);
        let reference = json!({"kind": source["kind"], "name": name});
        // No kubelet makes a pod ready.
        let no_wait = json!({"disableWait": true});
        let object = if is_helm {
            let upgrade = no_wait.clone().with("/remediation", json!({"remediateLastFailure": true}));
            let spec = json!({
                "chartRef": reference, "driftDetection": {"mode": "enabled"}, "install": no_wait, "upgrade": upgrade, "rollback": no_wait,
            });
            named(RELEASES, "HelmRelease", name).with("/spec", spec)
        } else {
            let spec = json!({"sourceRef": reference, "targetNamespace": name, "prune": true});
            named(KUSTOMIZATIONS, "Kustomization", name).with("/spec", spec)
        };
        ns.create(&source.clone().with("/spec/interval", "1h")).ok();
        ns.create(&object.clone().with("/spec/interval", "1h").with("/spec/suspend", true)).ok();
        Self { flux, ns, is_helm, object, source, published: (Vec::new(), 0) }
    }

    fn revision(&self) -> String {
        format!("0.{}.0", self.published.1)
    }

    fn publish(&mut self, objects: Vec<Value>) {
        if objects == self.published.0 {
            return;
        }
        self.published = (objects, self.published.1 + 1);
        let (folder, name) = (scratch_dir(), unique("archive"));
        let templates = folder.join("chart/templates");
        fs::create_dir_all(&templates).unwrap();
        for object in &self.published.0 {
            fs::write(templates.join(format!("{}.yaml", object.name())), format!("{object:#}")).unwrap();
        }
        if self.is_helm {
            let chart = json!({"apiVersion": "v2", "name": "chart", "version": self.revision()});
            fs::write(folder.join("chart/Chart.yaml"), chart.to_string()).unwrap();
        }
        let archive = self.flux.archives.join(&name);
        run(Command::new("tar").arg("-czf").arg(&archive).arg("chart").current_dir(folder), "").ok();
        let sum = run(Command::new("sha256sum").arg(archive), "").ok().stdout;

        let now = "2026-01-01T00:00:00Z";
        let status = json!({
            "observedGeneration": 1,
            "conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1, "reason": "Succeeded", "message": "", "lastTransitionTime": now}],
            "artifact": {
                "url": format!("http://127.0.0.1:{}/{name}", self.flux.port), "path": name, "revision": self.revision(),
                "digest": format!("sha256:{}", &sum[..64]), "lastUpdateTime": now,
            },
        });
        self.ns.through("status").merge(&self.source, &json!({"status": status})).ok();
    }

    fn log(&self) -> Vec<String> {
        let process = if self.is_helm { &self.flux.helm } else { &self.flux.kustomize };
        let own = format!("\"namespace\":\"{}\"", self.ns.namespace);
        process.log().lines().filter(|line| line.contains(&own)).map(String::from).collect()
    }

    /// The status afterwards, and what was logged meanwhile.
    fn reconcile(&self) -> (Value, String) {
        let logged = self.log().len();
        let status = eventually("Flux to see the last commit", || {
            let token = unique("request");
            let request =
                json!({"spec": {"suspend": false}}).annotation("reconcile.fluxcd.io/requestedAt", token.as_str());
            self.ns.merge(&self.object, &request).ok();
            let mut stored = self.ns.wait_for(&self.object, |stored| {
                stored["status"]["lastHandledReconcileAt"] == token.as_str()
                    && ready(&stored["status"])["status"] != "Unknown"
            });
            let status = stored["status"].take();
            (status["lastAttemptedRevision"] == self.revision() || ready(&status)["status"] == "False")
                .then_some(status)
        });
        self.ns.merge(&self.object, &json!({"spec": {"suspend": true}})).ok();
        (status, self.log()[logged..].join("\n"))
    }
}

fn ready(status: &Value) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == "Ready").cloned().unwrap_or(json!({"status": "Unknown"}))
}

impl GitOps for Release {
    fn pass(&mut self, manifest: &Value) -> Shown {
        self.publish(vec![manifest.clone()]);
        let (status, log) = self.reconcile();
        if ready(&status)["status"] != "True" {
            return Shown::Failed(ready(&status).text("/message").into());
        }
        let signs = [
            "\"created\"",
            "\"configured\"",
            "running 'install'",
            "running 'upgrade'",
            "running 'correct cluster drift'",
        ];
        if signs.iter().any(|sign| log.contains(sign)) { Shown::Deployed } else { Shown::Unchanged }
    }

    /// A hook that cannot be created fails the upgrade after all else is deployed.
    fn deploy_and_roll_back(&mut self, manifest: &Value) {
        let hook = config_map("hook").annotation("helm.sh/hook", "post-upgrade").with("/data/no key", "");
        self.publish(vec![manifest.clone(), hook]);
        self.ns.merge(&self.object, &json!({"spec": {"suspend": false}})).ok();
        self.ns.wait_for(&self.object, |stored| ready(&stored["status"])["reason"] == "RollbackSucceeded");
        self.ns.merge(&self.object, &json!({"spec": {"suspend": true}})).ok();
    }

    fn scale_in_ui(&mut self, _: &Value, _: i64) {
        panic!("Flux has no UI");
    }

    fn on_each_copy(&self, write: &dyn Fn(&Client)) {
        write(&self.ns);
    }
}
