//! Holds that expire, the `holds` command, and holds that a manifest asks for.

mod clocks;
mod commands;
mod expiry;
mod forgery;
mod scales;
mod self_service;
mod undoing;

use std::{sync::LazyLock, time::SystemTime};

use serde_json::{Value, json};

use crate::{
    cli::{chart, fieldwarden, json_of},
    planes::Shared,
    support::{
        Client, ControlPlane, Install, Object, Output, Tool, eventually, in_parallel, objects::deployment, wait_until,
    },
};

const RECORD: &str = "fieldwarden.io/held-fields";
const MEMORY: &str = "/spec/template/spec/containers/0/resources/limits/memory";
const ENV: &str = "/spec/template/spec/containers/0/env";
/// Someone whose holds last an hour, and someone whose holds are over at once.
const ADA: &str = "--as ada --as-group oncall --as-group test:writers";
const NIGHT: &str = "--as nox --as-group night --as-group test:writers";
const MALLORY: &str = "--as mallory --as-group test:writers";
const TOOLS: [&str; 5] = ["helm 4", "helm 3", "apply", "apply --server-side", "replace"];

const POLICY: &str = r#"
hold:
  - &incidents
    name: incidents
    resources: [deployments.apps, configmaps, gauges.hotfixes.example.com, dials.hotfixes.example.com]
    fields: ["*"]
    for: [{groups: [oncall]}, {managers: [argocd-server], serviceAccounts: [argocd/argocd-server]}]
    expiresAfter: 1h
  - {<<: *incidents, name: brief, for: [{groups: [night]}], expiresAfter: 1s}
  - {<<: *incidents, name: secrets, resources: [secrets], onManifestChange: hold}
  - {<<: *incidents, name: by-name, for: [{managers: [pager]}]}
  - {name: tuned, resources: [deployments.apps, configmaps], fields: ["*"], for: [{managers: [tuner]}]}
  - {name: lasting, resources: [statefulsets.apps], fields: ["*"], for: [{groups: [oncall]}]}
  - {<<: *incidents, name: first, resources: [daemonsets.apps], fields: ["spec.template.spec.containers[0].image"], expiresAfter: 1s}
selfService: {resources: [deployments.apps, configmaps], namespaces: ["team-*"]}
migrate:
  - {name: edits, resources: [configmaps], selector: {matchLabels: {migrated: "yes"}}, from: [kubectl-edit], to: helm, fields: ["*"]}
protect:
  - {name: locked, resources: [configmaps], namespaces: ["team-*"], fields: [data.locked], owners: [{managers: [helm, argocd-controller], users: [admin]}]}
"#;

pub fn installed() -> &'static Shared {
    static SHARED: LazyLock<Shared> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        let install = Install(&plane);
        install.apply_manifests();
        install.write_policy(&crate::support::policy(POLICY));
        let server = install.serve(install.server_command().env("FIELDWARDEN_AUDIT_INTERVAL", "2s"));
        Shared { plane, server }
    });
    &SHARED
}

fn namespace(prefix: &str) -> Client {
    installed().plane.namespace(prefix)
}

fn web() -> Value {
    deployment("web").replicas(3).with(MEMORY, "1Gi")
}

fn kubectl(ns: &Client, arguments: &str) -> Output {
    installed().plane.kubectl(&format!("{arguments} -n {}", ns.namespace))
}

/// Deploys with one of [`TOOLS`], and gives its output.
fn try_deploy(ns: &Client, tool: &str, manifest: &Value) -> Output {
    let run = |tool, arguments: &str| {
        installed().plane.run(tool, &format!("{arguments} -n {}", ns.namespace), &manifest.to_string())
    };
    let upgrade = || format!("upgrade --install web {}", chart(&manifest.to_string().replace("{{", "{ {")));
    match tool {
        "helm 3" => run(Tool::Helm3, &upgrade()),
        "helm 4" => run(Tool::Helm4, &upgrade()),
        "replace" if !ns.exists(manifest) => run(Tool::Kubectl, "create -f -"),
        // kubectl reads the object's version first, and the Deployment controller can write in between.
        "replace" => eventually("a replace with no write in between", || {
            Some(run(Tool::Kubectl, "replace -f -")).filter(|output| !output.stderr.contains("has been modified"))
        }),
        _ => run(Tool::Kubectl, &format!("{tool} -f -")),
    }
}

/// Gives what the tool has warned of.
fn deploy(ns: &Client, tool: &str, manifest: &Value) -> String {
    try_deploy(ns, tool, manifest).ok().stderr
}

fn deployed(tool: &str, manifest: &Value) -> Client {
    let ns = namespace("shop");
    deploy(&ns, tool, manifest);
    if tool == "replace" {
        deploy(&ns, tool, &manifest.clone().label("replaced", "yes"));
        deploy(&ns, tool, manifest);
    }
    ns
}

fn holds_command(ns: &Client, arguments: &str) -> Output {
    fieldwarden(&installed().plane, &format!("holds {arguments} -n {}", ns.namespace))
}

fn holds(ns: &Client) -> Vec<Value> {
    json_of(&holds_command(ns, "-o json").ok())["holds"].as_array().unwrap().clone()
}

/// Some members of each hold.
fn listed(ns: &Client, members: &[&str]) -> Value {
    holds(ns).iter().map(|hold| members.iter().map(|member| hold[member].clone()).collect::<Value>()).collect()
}

fn seconds(time: &Value) -> u64 {
    let time = humantime::parse_rfc3339(time.as_str().unwrap()).unwrap();
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs()
}

fn wait_for_expiry(ns: &Client) {
    wait_until("the holds of rule brief to expire", || {
        let brief: Vec<Value> = holds(ns).into_iter().filter(|hold| hold["rule"] == "brief").collect();
        !brief.is_empty() && brief.iter().all(|hold| hold["state"] == "expired")
    });
}

fn variables(stored: &Value) -> Value {
    stored.pointer(ENV).cloned().unwrap_or(json!([]))
}

/// The command that a warning gives between backticks or at its end, and that starts so.
fn command_in(warning: &str, start: &str) -> String {
    let command = &warning[warning.find(start).unwrap_or_else(|| panic!("{warning}"))..];
    command.split(['`', '\n']).next().unwrap().into()
}

fn under_each_tool(story: impl Fn(&str) + Sync) {
    in_parallel(2, TOOLS.len(), |at| story(TOOLS[at]));
}
