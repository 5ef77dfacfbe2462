//! The table of `tests/cluster/gitops` under the real Argo CD and Flux, each beside its replay. CONTRIBUTING.md says how to run it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod argo_cd;
mod compared;
mod flux;
#[path = "../cluster/gitops/replay/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the other tests use more of it")]
mod replay;
#[path = "../support/mod.rs"]
mod support;
#[path = "../cluster/gitops/table.rs"]
mod table;

use std::{path::PathBuf, sync::Arc};

use argo_cd::{Application, ArgoCd};
use compared::Compared;
use flux::{Flux, Release};
use replay::{GitOps, Shown, Tool};
use serde_json::{Value, json};
use support::{ControlPlane, Install, Object, Server, objects, wait_until};

const FOLDER: &str = "FIELDWARDEN_TEST_GITOPS";
const PROGRAMS: [&str; 5] =
    ["argocd", "git-verify-wrapper.sh", "redis-server", "kustomize-controller", "helm-controller"];

#[test]
fn each_case_holds_under_the_real_tool_and_its_replay_does_the_same() {
    let programs = programs();
    assert_only_loopback();
    let plane = Arc::new(ControlPlane::start());
    let _server = Install(&plane).complete(include_str!("../cluster/gitops/policy.yaml"));
    let (argo_cd, flux) = (Arc::new(ArgoCd::start(&plane, &programs)), Arc::new(Flux::start(&plane, &programs)));
    table::run(&plane, |tool, ns| {
        let real: Box<dyn GitOps> = if tool.program() == "argocd" {
            Box::new(Application::new(argo_cd.clone(), &tool, ns.clone()))
        } else {
            Box::new(Release::new(flux.clone(), &tool, ns.clone()))
        };
        Box::new(Compared::new(real, ns, tool, plane.namespace("replayed")))
    });
}

#[test]
fn each_tool_installs_the_manifests_and_sees_no_drift_once_the_server_has_registered() {
    let programs = programs();
    assert_only_loopback();
    for words in [
        "argocd",
        "argocd ServerSideDiff=true",
        "argocd ServerSideApply=true ServerSideDiff=true",
        "kustomize-controller",
        "helm-controller",
    ] {
        let (plane, tool) = (ControlPlane::start(), Tool::named(words));
        let ns = plane.namespace_named("fieldwarden");
        let printed = plane.kubectl("create --dry-run=client -o json -f manifests/install.yaml").ok().stdout;
        let items: Vec<Value> = serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect();
        let manifests = objects::named("v1", "List", "install").with("/items", items);
        let mut real: Box<dyn GitOps> = if tool.program() == "argocd" {
            Box::new(Application::new(Arc::new(ArgoCd::start(&plane, &programs)), &tool, ns))
        } else {
            Box::new(Release::new(Arc::new(Flux::start(&plane, &programs)), &tool, ns))
        };
        assert_eq!(real.pass(&manifests), Shown::Deployed, "{words}");

        // The Service stays as it is shipped, so the API server cannot call the server.
        let server = Server::start(&mut Install(&plane).server_command());
        wait_until("fieldwarden to register", || server.metric("registered", &[]) == 1);
        assert!(Install(&plane).entry("replicas")["rules"].is_array());
        for _ in 0..2 {
            assert_eq!(real.pass(&manifests), Shown::Unchanged, "{words}");
        }
    }
}

#[test]
fn after_a_move_from_helm_each_tools_first_pass_prunes_what_git_lacks() {
    let programs = programs();
    assert_only_loopback();
    let plane = ControlPlane::start();
    let (argo_cd, flux) = (Arc::new(ArgoCd::start(&plane, &programs)), Arc::new(Flux::start(&plane, &programs)));
    let (chart, variables) = (support::scratch_dir(), "/spec/template/spec/containers/0/env");
    let released = table::web().with(variables, json!([{"name": "DROPPED", "value": "1"}]));
    std::fs::create_dir(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: test, version: 1.0.0}").unwrap();
    std::fs::write(chart.join("templates/web.yaml"), released.to_string()).unwrap();
    for words in [
        "argocd",
        "argocd ServerSideApply=true",
        "argocd ServerSideApply=true ServerSideDiff=true",
        "kustomize-controller",
    ] {
        let (tool, ns) = (Tool::named(words), plane.namespace("moved"));
        plane.run(support::Tool::Helm3, &format!("install web {} -n {}", chart.display(), ns.namespace), "").ok();
        let arguments = ["move", "--helm-release", "web", "--forget", "--to", tool.manager(), "-n", &ns.namespace];
        support::run(plane.command(support::binary()).args(arguments), "").ok();
        let mut real: Box<dyn GitOps> = if tool.program() == "argocd" {
            Box::new(Application::new(argo_cd.clone(), &tool, ns.clone()))
        } else {
            Box::new(Release::new(flux.clone(), &tool, ns.clone()))
        };
        assert_eq!(real.pass(&table::web()), Shown::Deployed, "{words}");
        let stored = ns.get(&released);
        assert!(stored.pointer(variables).is_none() && !stored.to_string().contains("helm"), "{words}: {stored}");
        assert_eq!(real.pass(&table::web()), Shown::Unchanged, "{words}");
    }
}

fn programs() -> PathBuf {
    let needed = format!("set {FOLDER} to a folder that has {}", PROGRAMS.join(", "));
    let folder = std::path::absolute(std::env::var_os(FOLDER).unwrap_or_else(|| panic!("{needed}"))).unwrap();
    for program in PROGRAMS {
        assert!(folder.join(program).is_file(), "there is no {program} in {}: {needed}", folder.display());
    }
    folder
}

/// Argo CD's controller serves its metrics on every address, and has no setting against that.
fn assert_only_loopback() {
    let devices = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        devices.lines().skip(1).all(|route| route.starts_with("lo\t")),
        "run this in a network namespace that has only loopback: unshare -rn sh -c 'ip link set lo up && cargo test --offline --test real_gitops'"
    );
}

/// Defines a kind that takes any content, which is all that the controllers need.
fn define(plane: &ControlPlane, api_version: &str, kind: &str, has_status: bool) {
    let (group, version) = api_version.split_once('/').unwrap();
    let mut crd = objects::crd(group, kind).with("/spec/versions/0/name", version);
    if has_status {
        crd = crd.with("/spec/versions/0/subresources", json!({"status": {}}));
    }
    plane.admin.create(&crd).ok();
    let path = format!("/apis/{api_version}/{}", crd.text("/spec/names/plural"));
    wait_until("the CRD to be served", || plane.admin.send("GET", &path, "", "").status == 200);
}
