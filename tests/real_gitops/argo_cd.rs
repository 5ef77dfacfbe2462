//! Argo CD on loopback, and one Application. Nothing syncs by itself, so that each pass is a step of the table.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    define,
    replay::{GitOps, Shown, Tool},
    support::{
        Client, ControlPlane, Object, Process, free_port,
        objects::{config_map, named, secret},
        run, scratch_dir, tls_agent, wait_until,
    },
    table::{settled, web},
};

const API_VERSION: &str = "argoproj.io/v1alpha1";
const REFRESH: &str = "argocd.argoproj.io/refresh";

pub struct ArgoCd {
    home: Client,
    /// What its UI talks to.
    api: Client,
    _processes: Vec<Process>,
}

impl ArgoCd {
    pub fn start(plane: &ControlPlane, programs: &Path) -> Self {
        for kind in ["Application", "ApplicationSet", "AppProject"] {
            define(plane, API_VERSION, kind, false);
        }
        let home = plane.namespace_named("argocd");
        let anything = json!({
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        });
        home.create(&named(API_VERSION, "AppProject", "default").with("/spec", anything)).ok();
        for object in [config_map("argocd-cm"), secret("argocd-secret").with("/stringData/server.secretkey", "test")] {
            home.create(&object.label("app.kubernetes.io/part-of", "argocd")).ok();
        }

        let [redis, repo, api] = [(); 3].map(|()| free_port());
        let (folder, kubeconfig) = (scratch_dir(), plane.kubeconfig.to_str().unwrap());
        let mut redis_server = Command::new(programs.join("redis-server"));
        redis_server.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis.to_string()]).current_dir(&folder);
        let start = |name: &str, arguments: &str| {
            // It is every component, by the name that it is called under. That name is also its User-Agent.
            std::os::unix::fs::symlink(programs.join("argocd"), folder.join(name)).unwrap();
            let mut command = plane.command(&folder.join(name));
            command.args(arguments.split(' ')).arg(format!("--redis=127.0.0.1:{redis}"));
            command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
            command.envs([("ARGOCD_FAKE_IN_CLUSTER", "true"), ("ARGOCD_GPG_ENABLED", "false")]);
            Process::start(command.envs(["TMPDIR", "ARGOCD_PLUGINSOCKFILEPATH"].map(|variable| (variable, &folder))))
        };
        let in_cluster = format!("--kubeconfig={kubeconfig} --namespace=argocd --repo-server=127.0.0.1:{repo}");
        let mut processes = vec![
            Process::start(&mut redis_server),
            start("argocd-repo-server", &format!("--address=127.0.0.1 --port={repo} --metrics-port={}", free_port())),
            start("argocd-application-controller", &format!("{in_cluster} --metrics-port={}", free_port())),
            start(
                "argocd-server",
                &format!(
                    "{in_cluster} --insecure --disable-auth --address=127.0.0.1 --port={api} --metrics-port={}",
                    free_port()
                ),
            ),
        ];
        let api = Client::new(tls_agent(""), &format!("http://127.0.0.1:{api}"), "");
        wait_until("Argo CD", || {
            processes.iter_mut().for_each(Process::assert_running);
            api.try_send("GET", "/api/v1/applications", "", "").is_ok_and(|reply| reply.status == 200)
        });
        Self { home, api, _processes: processes }
    }
}

pub struct Application {
    argo_cd: Arc<ArgoCd>,
    ns: Client,
    object: Value,
    repository: PathBuf,
    /// This is no option of an Application, but of each sync.
    forces: bool,
}

impl Application {
    pub fn new(argo_cd: Arc<ArgoCd>, tool: &Tool, ns: Client) -> Self {
        let repository = scratch_dir();
        let options = |names: &[&str]| -> Vec<String> {
            names.iter().filter(|name| tool.has(name)).map(|name| format!("{name}=true")).collect()
        };
        let ignored = tool.setting("managedFieldsManagers");
        let spec = json!({
            "project": "default",
            "source": {"repoURL": format!("file://{}", repository.display()), "path": "."},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": ns.namespace},
            "syncPolicy": {"syncOptions": options(&["ServerSideApply", "Replace", "RespectIgnoreDifferences"])},
            "ignoreDifferences": Vec::from_iter(ignored.map(|it| json!({"group": "*", "kind": "*", "managedFieldsManagers": [it]}))),
        });
        let object = named(API_VERSION, "Application", &ns.namespace)
            .annotation(
                "argocd.argoproj.io/compare-options",
                options(&["ServerSideDiff", "IncludeMutationWebhook"]).join(","),
            )
            .with("/spec", spec);
        let application = Self { argo_cd, ns, object, repository, forces: tool.has("Force") };
        application.git("init");
        application
    }

    fn git(&self, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments.split(' '));
        run(git.current_dir(&self.repository), "").ok().stdout.trim().into()
    }

    fn commit(&mut self, manifest: &Value) {
        fs::write(self.repository.join("web.json"), manifest.to_string()).unwrap();
        self.git("add .");
        if !self.git("status --porcelain").is_empty() {
            self.git("commit --message=change");
            self.object["spec"]["source"]["targetRevision"] = self.git("rev-parse HEAD").into();
            self.argo_cd.home.force_apply(&self.object).ok();
        }
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let path = format!("/api/v1/applications/{}/{path}", self.object.name());
        self.argo_cd.api.send(method, &path, "application/json", &body.to_string()).ok()
    }

    fn refresh(&self) -> Value {
        let home = &self.argo_cd.home;
        home.merge(&self.object, &json!({}).annotation(REFRESH, "normal")).ok();
        home.wait_for(&self.object, |application| application.annotation_value(REFRESH).is_empty())
    }

    /// The Application, once it has compared the last commit with the object as that is stored now.
    fn compared(&self) -> Value {
        wait_until("Argo CD to see the last write", || {
            let status = self.refresh()["status"].take();
            if status["sync"]["revision"] != self.object["spec"]["source"]["targetRevision"] {
                return false;
            }
            if !self.ns.exists(&web()) {
                return true;
            }
            settled(&self.ns);
            let (tree, stored) = (self.call("GET", "resource-tree", &json!({})), self.ns.get(&web()));
            let mut nodes = tree["nodes"].as_array().into_iter().flatten();
            nodes.any(|node| node["kind"] == "Deployment" && node["resourceVersion"] == stored.version())
        });
        self.refresh()
    }

    /// Waits for the operation that has just been asked for.
    fn finished(&self) -> Result<(), String> {
        let application = self.argo_cd.home.wait_for(&self.object, |application| application["operation"].is_null());
        let state = &application["status"]["operationState"];
        if state["phase"] == "Succeeded" { Ok(()) } else { Err(state.text("/message").into()) }
    }
}

impl GitOps for Application {
    fn pass(&mut self, manifest: &Value) -> Shown {
        self.commit(manifest);
        let application = self.compared();
        match application.text("/status/sync/status") {
            "Synced" => return Shown::Unchanged,
            "OutOfSync" => self.call("POST", "sync", &json!({"strategy": {"hook": {"force": self.forces}}})),
            _ => return Shown::Failed(application["status"]["conditions"].to_string()),
        };
        match self.finished() {
            Err(message) => Shown::Failed(message),
            Ok(()) if self.compared().text("/status/sync/status") == "Synced" => Shown::Deployed,
            Ok(()) => Shown::OutOfSync,
        }
    }

    fn deploy_and_roll_back(&mut self, manifest: &Value) {
        let history = self.argo_cd.home.get(&self.object)["status"]["history"].take();
        self.pass(manifest);
        self.call("POST", "rollback", &json!({"id": history.as_array().unwrap().last().unwrap()["id"]}));
        self.finished().unwrap();
    }

    fn scale_in_ui(&mut self, object: &Value, count: i64) {
        self.compared();
        let action = json!({
            "namespace": self.ns.namespace, "resourceName": object.name(), "group": "apps", "version": "v1", "kind": "Deployment",
            "action": "scale", "resourceActionParameters": [{"name": "replicas", "value": count.to_string()}],
        });
        self.call("POST", "resource/actions/v2", &action);
    }

    fn on_each_copy(&self, write: &dyn Fn(&Client)) {
        write(&self.ns);
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.argo_cd.home.delete(&self.object);
    }
}
