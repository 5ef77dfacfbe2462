//! The stories, and how each must come out.

use serde_json::{Value, json};

use crate::support::{
    Client, ControlPlane, Object, Output, Reply, Tool, binary,
    objects::{self, COUNT, controller, deployment},
    run,
};

pub const POLICY: &str = "
hold:
  - name: incidents
    resources: [deployments.apps]
    fields: ['*']
    for: [{groups: [oncall]}]
    expiresAfter: 2h
  - name: release-tool
    resources: [deployments.apps]
    fields: ['spec.template.spec.containers[*].image']
    for: [{managers: [release-tool]}]
protect:
  - name: project
    resources: [namespaces]
    labels: [example.com/project]
    owners:
      - managers: [provisioner]
        serviceAccounts: [platform/provisioner]
";

#[derive(Clone, Copy)]
pub struct Story {
    pub title: &'static str,
    pub script: fn(&mut Scene<'_>),
    pub without: &'static [&'static str],
    pub with: &'static [&'static str],
}

pub const STORIES: [Story; 5] = [
    Story {
        title: "An incident: self-heal meets a hotfix",
        script: raise_a_limit_at_night,
        without: &["200", "200", "memory=1Gi", "200", "memory=1Gi"],
        with: &["200 hold/recorded", "200 hold/held", "memory=2Gi", "200 hold/expired", "memory=1Gi"],
    },
    Story {
        title: "Replicas: a deploy meets the autoscaler",
        script: deploy_under_an_autoscaler,
        without: &[
            "conflict",
            "replicas=4 image=app:v1",
            "200",
            "replicas=2 image=app:v2, count owned by argocd-controller",
        ],
        with: &[
            "replicas/held",
            "replicas=4 image=app:v2",
            "200 replicas/held",
            "replicas=4 image=app:v2, count owned by kube-controller-manager (scale)",
        ],
    },
    Story {
        title: "controllerRefs: a second controller takes a Secret",
        script: steal_a_secret,
        without: &["200", "controller=api"],
        with: &["403 controllerRefs/takeover", "controller=web"],
    },
    Story {
        title: "Protected keys: someone moves a namespace to another project",
        script: relabel_a_namespace,
        without: &["200", "200", "200", "project=billing"],
        with: &["200", "403 protectedKeys/changed", "403 protectedKeys/changed", "project=shop"],
    },
    Story {
        title: "Held fields: a deploy meets a release tool's image",
        script: deploy_after_an_image_update,
        without: &["200", "conflict", "replicas=2 image=app:v2", "conflict", "replicas=2 image=app:v2"],
        with: &["200 hold/recorded", "hold/held", "replicas=3 image=app:v2", "hold/ended", "replicas=3 image=app:v3"],
    },
];

fn raise_a_limit_at_night(scene: &mut Scene<'_>) {
    const MEMORY: &str = "/spec/template/spec/containers/0/resources/limits/memory";
    let (ns, git) = (scene.ns.clone(), deployment("web").with(MEMORY, "1Gi"));
    let sync = |scene: &mut Scene<'_>| {
        let reply = ns.by("argocd-controller").force_apply(&git);
        scene.reply("argocd-controller syncs", &reply);
        scene.stored(format!("memory={}", reply.body.text(MEMORY)));
    };
    ns.by("argocd-controller").apply(&git).ok();
    scene.say("Git gives web a memory limit of 1Gi, and its pods run out of memory.");
    let ada = ns.as_user("ada", &["oncall"]).by("kubectl-edit");
    scene.reply("ada, who is on call, raises it to 2Gi", &ada.edit(&git, |live| live.with(MEMORY, "2Gi")));
    sync(scene);
    scene.fieldwarden("holds");
    scene.say("A hold would end by itself after two hours. This does not wait:");
    scene.fieldwarden("holds end deploy/web");
    sync(scene);
}

fn deploy_under_an_autoscaler(scene: &mut Scene<'_>) {
    let ns = scene.ns.clone();
    scene.helm("install web").ok();
    ns.autoscale(&deployment("web"), 4);
    scene.say("Helm 4 installs web with replicas: 2, and the HPA controller takes it to 4.");
    scene.upgrade("--set image=app:v2", "replicas/held");

    let api = deployment("api").replicas(2);
    ns.by("argocd-controller").apply(&api).ok();
    ns.autoscale(&api, 4);
    scene.say("argocd-controller applies api with replicas: 2, and the HPA controller takes it to 4.");
    let reply = ns.by("argocd-controller").force_apply(&api.image("app:v2"));
    scene.reply("argocd-controller force-applies image app:v2", &reply);
    // The reply is what was stored; without fieldwarden, the HPA is about to scale it up again.
    scene.stored(format!("{}, count owned by {}", state(&reply.body), reply.body.owners_of(COUNT).join(" and ")));
}

fn deploy_after_an_image_update(scene: &mut Scene<'_>) {
    let (ns, web) = (scene.ns.clone(), deployment("web"));
    scene.helm("install web").ok();
    scene.say("Helm 4 installs web with image app:v1.");
    let update = json!({}).with("/spec/template/spec/containers", json!([{"name": "app", "image": "app:v2"}]));
    scene.reply("release-tool sets it to app:v2", &ns.by("release-tool").patch("strategic-merge", &web, &update));
    scene.upgrade("--set replicas=3", "hold/held");
    scene.upgrade("--set replicas=3 --set image=app:v3", "hold/ended");
}

fn state(stored: &Value) -> String {
    format!("replicas={} image={}", stored["spec"]["replicas"], stored.stored_image())
}

fn steal_a_secret(scene: &mut Scene<'_>) {
    let ns = scene.ns.clone();
    let [web, api] = ["web", "api"].map(|name| ns.create(&deployment(name).replicas(0)).ok());
    let tls = ns.create(&objects::secret("tls").owned_by(&[controller(&web)])).ok();
    scene.say("Deployment web controls Secret tls.");
    scene.reply(
        "an operator makes Deployment api its controller",
        &ns.merge(&tls, &json!({}).owned_by(&[controller(&api)])),
    );
    scene.stored(format!("controller={}", ns.get(&tls).text("/metadata/ownerReferences/0/name")));
}

fn relabel_a_namespace(scene: &mut Scene<'_>) {
    const KEY: &str = "example.com/project";
    let ns = scene.ns.clone();
    let project = |name: &str| objects::namespace(&ns.namespace).label(KEY, name);
    let mallory = ns.as_user("mallory", &[]);

    let reply = ns.as_account("platform/provisioner").by("provisioner").apply(&project("shop"));
    scene.reply(&format!("the provisioner sets {KEY}=shop"), &reply);
    scene.reply("mallory sets it to payroll", &mallory.by("kubectl-label").merge(&project(""), &project("payroll")));
    scene.reply(
        "mallory, as manager \"provisioner\", sets it to billing",
        &mallory.by("provisioner").force_apply(&project("billing")),
    );
    scene.stored(format!("project={}", ns.get(&project("")).label_value(KEY)));
}

/// One telling of a story, in a namespace of its own.
pub struct Scene<'p> {
    plane: &'p ControlPlane,
    ns: Client,
    pub transcript: Vec<String>,
    /// The gist of each reply, and each stored result.
    pub outcomes: Vec<String>,
}

impl<'p> Scene<'p> {
    pub fn play(plane: &'p ControlPlane, prefix: &str, script: fn(&mut Scene<'_>)) -> Self {
        let mut scene = Self { plane, ns: plane.namespace(prefix), transcript: Vec::new(), outcomes: Vec::new() };
        script(&mut scene);
        scene
    }

    fn helm(&self, arguments: &str) -> Output {
        self.plane.run(Tool::Helm4, &format!("{arguments} examples/demo/chart -n {}", self.ns.namespace), "")
    }

    fn fieldwarden(&mut self, arguments: &str) {
        self.say(&format!("$ fieldwarden {arguments}"));
        let output = run(self.plane.command(binary()).args(arguments.split(' ')).args(["-n", &self.ns.namespace]), "");
        output.stdout.lines().filter(|line| !line.is_empty()).for_each(|line| self.say(&format!("  {line}")));
    }

    /// One that succeeds has to warn of `finding`.
    fn upgrade(&mut self, flags: &str, finding: &str) {
        self.say(&format!("$ helm upgrade web {flags}"));
        let upgrade = self.helm(&format!("upgrade {flags} web"));
        let printed = upgrade.stdout.lines().filter(|line| line.starts_with("Release ")).chain(upgrade.stderr.lines());
        printed.filter(|line| !line.contains("upgrade failed")).for_each(|line| self.say(&format!("  {line}")));
        let sign = if upgrade.code == Some(0) { finding } else { "conflict" };
        self.outcomes.push(if upgrade.stderr.contains(sign) { sign.into() } else { upgrade.stderr });
        self.stored(state(&self.ns.get(&deployment("web"))));
    }

    fn say(&mut self, line: &str) {
        self.transcript.push(line.into());
    }

    fn reply(&mut self, action: &str, reply: &Reply) {
        self.say(&format!("> {action}"));
        self.say(format!("  {} {}", reply.status, reply.message()).trim_end());
        reply.warnings.iter().for_each(|warning| self.say(&format!("  Warning: {warning}")));
        let denial =
            reply.message().split_once("denied the request: ").and_then(|(_, reason)| reason.split(':').next());
        let status = reply.status.to_string();
        self.outcomes
            .push([status.as_str()].into_iter().chain(denial).chain(reply.findings()).collect::<Vec<_>>().join(" "));
    }

    fn stored(&mut self, state: String) {
        self.say(&format!("Stored: {state}"));
        self.outcomes.push(state);
    }
}
