//! The real deploy tools against the real HPA controller.

use serde_json::Value;

use super::{HPA_CONTROLLER, count, settled};
use crate::{
    planes::{namespace, shared},
    support::{
        Client, Object, Output, Tool, eventually,
        objects::{COUNT, deployment},
    },
};

const CHART: &str = "web examples/demo/chart";

fn tool(ns: &Client, tool: Tool, arguments: &str, input: &str) -> Output {
    // `kubectl replace` reads before it writes, and the controller's status can come in between.
    let attempt = || shared().plane.run(tool, &format!("{arguments} -n {}", ns.namespace), input);
    eventually("a write that is not stale", || {
        Some(attempt()).filter(|output| !output.stderr.contains("has been modified"))
    })
    .ok()
}

fn kubectl(ns: &Client, arguments: &str, manifest: &Value) -> Output {
    tool(ns, Tool::Kubectl, &format!("{arguments} -f -"), &manifest.to_string())
}

/// Runs a deploy that must change the image and nothing else. A count that dipped and came back
/// would take more than one generation.
#[track_caller]
fn deploys(ns: &Client, image: &str, deploy: impl FnOnce() -> Output) -> (Output, Value) {
    let before = ns.get(&deployment("web"));
    let output = deploy();
    let stored = ns.get(&before);
    assert_eq!((count(&stored), stored.stored_image()), (count(&before), image), "{output:?}");
    assert_eq!(stored["metadata"]["generation"], before["metadata"]["generation"].as_i64().unwrap() + 1, "{output:?}");
    (output, stored)
}

fn helm_upgrades_and_rolls_back(helm: Tool) {
    let ns = namespace("helm");
    tool(&ns, helm, &format!("install {CHART}"), "");
    ns.autoscale(&deployment("web"), 4);

    let (output, stored) =
        deploys(&ns, "app:v2", || tool(&ns, helm, &format!("upgrade {CHART} --set image=app:v2"), ""));
    assert!(output.stderr.contains("replicas/held") && output.stderr.contains("held at 4"), "{output:?}");
    assert_eq!((count(&stored), stored.owners_of(COUNT)), (4, vec!["helm".into()]));

    ns.autoscale(&stored, 5);
    deploys(&ns, "app:v1", || tool(&ns, helm, "rollback web 1", ""));
    deploys(&ns, "app:v3", || tool(&ns, helm, &format!("upgrade {CHART} --set image=app:v3 --set replicas=null"), ""));

    // The chart declares no count now, and a rollback brings one back.
    ns.autoscale(&stored, 6);
    let (_, stored) = deploys(&ns, "app:v1", || tool(&ns, helm, "rollback web 1", ""));
    assert_eq!(count(&stored), 6);
}

#[test]
fn helm_4_keeps_the_autoscaled_count() {
    helm_upgrades_and_rolls_back(Tool::Helm4);
}

#[test]
fn helm_3_keeps_the_autoscaled_count() {
    helm_upgrades_and_rolls_back(Tool::Helm3);
}

#[test]
fn a_hand_edit_of_a_held_count_is_stored_and_costs_helm_4_no_conflict() {
    let ns = namespace("edited");
    let web = deployment("web");
    tool(&ns, Tool::Helm4, &format!("install {CHART}"), "");
    ns.autoscale(&web, 4);

    let mut edit = shared().plane.command(&Tool::Kubectl.path());
    edit.env("KUBE_EDITOR", "sed -i.bak 's/replicas: 4/replicas: 6/'").env("SHELL", "sh");
    let output = crate::support::run(edit.args(["edit", "deployment/web", "-n", &ns.namespace]), "").ok();
    assert!(output.stderr.contains("replicas/handedBack") && !output.stderr.contains("extraAppliers"), "{output:?}");
    assert_eq!((count(&ns.get(&web)), ns.get(&web).owners_of(COUNT)), (6, vec!["helm".into()]));

    deploys(&ns, "app:v2", || tool(&ns, Tool::Helm4, &format!("upgrade {CHART} --set image=app:v2"), ""));
}

#[test]
fn without_an_hpa_the_charts_count_applies() {
    let ns = namespace("helm");
    tool(&ns, Tool::Helm4, &format!("install {CHART}"), "");
    let output = tool(&ns, Tool::Helm4, &format!("upgrade {CHART} --set replicas=3"), "");
    assert_eq!((count(&ns.get(&deployment("web"))), output.stderr.as_str()), (3, ""));
}

#[test]
fn kubectl_apply_keeps_the_count_and_its_owner() {
    let ns = namespace("kubectl");
    let web = deployment("web");
    kubectl(&ns, "apply", &web.clone().replicas(2));
    ns.autoscale(&web, 4);

    for manifest in [web.clone().replicas(2).image("app:v2"), web.clone().image("app:v3")] {
        let (output, stored) = deploys(&ns, manifest.stored_image(), || kubectl(&ns, "apply", &manifest));
        assert!(output.stderr.contains("replicas/held"), "{output:?}");
        assert_eq!(stored.owners_of(COUNT), [HPA_CONTROLLER]);
    }
}

#[test]
fn kubectl_replace_keeps_the_count_and_its_owner() {
    let ns = namespace("kubectl");
    let web = deployment("web");
    kubectl(&ns, "create", &web.clone().replicas(2));
    ns.autoscale(&web, 4);

    for manifest in [web.clone().replicas(2).image("app:v2"), web.clone().image("app:v3")] {
        let (_, stored) = deploys(&ns, manifest.stored_image(), || kubectl(&ns, "replace", &manifest));
        assert_eq!(stored.owners_of(COUNT), [HPA_CONTROLLER]);
    }
}

#[test]
fn kubectl_apply_server_side_needs_no_force_and_shows_no_diff() {
    let ns = namespace("kubectl");
    let web = deployment("web").replicas(2);
    kubectl(&ns, "apply --server-side", &web);
    ns.autoscale(&web, 4);
    settled(&ns, &web);
    assert_eq!(kubectl(&ns, "diff --server-side", &web).stdout, "");

    let (_, stored) = deploys(&ns, "app:v2", || kubectl(&ns, "apply --server-side", &web.clone().image("app:v2")));
    assert_eq!(stored.owners_of(COUNT), ["kubectl"]);

    deploys(&ns, "app:v3", || kubectl(&ns, "apply --server-side --force-conflicts", &web.clone().image("app:v3")));
    deploys(&ns, "app:v4", || kubectl(&ns, "apply --server-side", &deployment("web").image("app:v4")));
}

#[test]
fn a_manifest_that_drops_the_count_before_any_hpa_keeps_it() {
    for apply in ["apply", "apply --server-side"] {
        let ns = namespace("drop");
        let web = deployment("web");
        kubectl(&ns, apply, &web.clone().replicas(3));

        let (output, stored) = deploys(&ns, "app:v2", || kubectl(&ns, apply, &web.clone().image("app:v2")));
        assert!(output.stderr.contains("replicas/kept"), "{output:?}");
        assert_eq!(count(&stored), 3);

        assert_eq!(kubectl(&ns, apply, &web.clone().image("app:v2")).stderr, "");
        assert_eq!(kubectl(&ns, apply, &web.clone().replicas(1)).stderr, "");
        assert_eq!(count(&ns.get(&web)), 1, "{apply}");
    }

    let ns = namespace("drop");
    tool(&ns, Tool::Helm4, &format!("install {CHART}"), "");
    deploys(&ns, "app:v2", || {
        tool(&ns, Tool::Helm4, &format!("upgrade {CHART} --set image=app:v2 --set replicas=null"), "")
    });
}

#[test]
fn helm_3_and_replace_dropping_the_count_cannot_be_told_from_an_explicit_1() {
    let ns = namespace("drop");
    tool(&ns, Tool::Helm3, &format!("install {CHART}"), "");
    tool(&ns, Tool::Helm3, &format!("upgrade {CHART} --set replicas=null"), "");
    kubectl(&ns, "create", &deployment("api").replicas(3));
    kubectl(&ns, "replace", &deployment("api"));
    assert_eq!(["web", "api"].map(|name| count(&ns.get(&deployment(name)))), [1, 1]);
}
