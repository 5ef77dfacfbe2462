//! The requests that Argo CD 3.5.1, kustomize-controller 1.9.4 and helm-controller 1.6.2 make for one object.
//!
//! `tests/real_gitops` checks that each leaves the same object as its program. Where they differ, the replay is wrong.

mod argo_cd;
mod flux;
mod merging;

pub use merging::folded;
use serde_json::Value;

use crate::support::{Client, Object, Reply};

/// A program and its settings, as words: `argocd ServerSideApply=true managedFieldsManagers=tuner`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool(Vec<String>);

impl Tool {
    pub fn named(words: &str) -> Self {
        Self(words.split(' ').map(String::from).collect())
    }

    pub fn program(&self) -> &str {
        &self.0[0]
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.0.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    /// The name that it deploys under.
    pub fn manager(&self) -> &str {
        if self.program() == "argocd" { "argocd-controller" } else { self.program() }
    }

    pub fn has(&self, setting: &str) -> bool {
        self.setting(setting) == Some("true")
    }
}

/// What a tool shows its user after a pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Shown {
    /// It found nothing to do.
    Unchanged,
    Deployed,
    /// It has synced, and still sees a difference.
    OutOfSync,
    Failed(String),
}

/// A tool that deploys one object into one namespace, as the release that has the namespace's name.
pub trait GitOps {
    /// Compares `manifest` with the cluster, and deploys it if it sees a reason to.
    fn pass(&mut self, manifest: &Value) -> Shown;
    fn deploy_and_roll_back(&mut self, manifest: &Value);
    fn scale_in_ui(&mut self, object: &Value, count: i64);
    /// Makes someone else's write, in each namespace that this keeps a copy of the object in.
    fn on_each_copy(&self, write: &dyn Fn(&Client));
}

pub struct Replay {
    tool: Tool,
    ns: Client,
    /// The manifest that it last deployed.
    deployed: Option<Value>,
    /// The answers to its writes, without those to its dry runs.
    replies: Vec<Reply>,
}

/// An answer that ends a pass.
type Outcome<T> = Result<T, String>;

impl Replay {
    pub fn new(tool: Tool, ns: Client) -> Self {
        Self { tool, ns, deployed: None, replies: Vec::new() }
    }

    /// Deploys whether or not the tool sees a difference, as when a person asks for it. The answer is that of its last write,
    /// with the warnings of all.
    pub fn deploy(self, manifest: &Value) -> Reply {
        self.answer(|replay| match replay.tool.program() {
            "argocd" => replay.sync(manifest),
            "kustomize-controller" => replay.apply_kustomization(manifest),
            _ => replay.upgrade(manifest),
        })
    }

    /// The same for what Flux does with a manifest that it has deployed before.
    pub fn correct(mut self, manifest: &Value) -> Reply {
        self.deployed = Some(manifest.clone());
        self.answer(|replay| replay.reconcile(manifest).map(drop))
    }

    /// Whether a pass would find something to do. It writes nothing.
    pub fn sees_a_difference(mut self, manifest: &Value) -> bool {
        self.ns = self.ns.dry_run();
        self.deployed = Some(manifest.clone());
        self.reconcile(manifest).is_ok_and(|shown| shown != Shown::Unchanged)
    }

    fn answer(mut self, write: impl FnOnce(&mut Self) -> Outcome<()>) -> Reply {
        // A refusal is among the replies too.
        let _ = write(&mut self);
        let warnings = self.replies.iter().flat_map(|reply| reply.warnings.clone()).collect();
        let last = self.replies.pop().unwrap_or(Reply { status: 200, body: Value::Null, warnings: Vec::new() });
        Reply { warnings, ..last }
    }

    fn reconcile(&mut self, manifest: &Value) -> Outcome<Shown> {
        match self.tool.program() {
            "argocd" => self.reconcile_application(manifest),
            "kustomize-controller" => self.reconcile_kustomization(manifest),
            _ => self.reconcile_release(manifest),
        }
    }

    fn live(&self, object: &Value) -> Option<Value> {
        let reply = self.ns.send("GET", &self.ns.path(object), "", "");
        (reply.status == 200).then_some(reply.body)
    }

    fn written(&mut self, reply: Reply) -> Outcome<Value> {
        let outcome = if reply.status < 300 { Ok(reply.body.clone()) } else { Err(reply.message().to_owned()) };
        self.replies.push(reply);
        outcome
    }

    /// The stored object, and what an apply would make of it, with no write by a controller in between.
    fn dry_run(&mut self, manager: &str, manifest: &Value) -> Outcome<(Option<Value>, Value)> {
        loop {
            let (live, reply) = (self.live(manifest), self.ns.by(manager).dry_run().force_apply(manifest));
            let result = if reply.status < 300 { reply.body } else { self.written(reply)? };
            if live.as_ref().is_none_or(|live| live.version() == result.version()) {
                return Ok((live, result));
            }
        }
    }
}

impl GitOps for Replay {
    fn pass(&mut self, manifest: &Value) -> Shown {
        self.reconcile(manifest).unwrap_or_else(Shown::Failed)
    }

    fn deploy_and_roll_back(&mut self, manifest: &Value) {
        let before = self.deployed.clone().unwrap();
        if self.tool.program() == "argocd" {
            self.pass(manifest);
            self.sync(&before).unwrap();
        } else {
            self.upgrade(manifest).unwrap();
            self.roll_back(&before).unwrap();
            // The revert in Git is a new version of the chart.
            self.deployed = None;
        }
    }

    fn scale_in_ui(&mut self, object: &Value, count: i64) {
        self.ns.by_agent("argocd-server/v3").merge(object, &serde_json::json!({"spec": {"replicas": count}})).ok();
    }

    fn on_each_copy(&self, write: &dyn Fn(&Client)) {
        write(&self.ns);
    }
}
