//! What `plan` and `audit` say of objects that Argo CD, Flux and Fleet deploy.

use serde_json::{Value, json};

use super::{deployed, installed, table::web};
use crate::{
    cli::{fieldwarden, json_of, plan::plan},
    planes::define,
    support::{
        Client, Object,
        objects::{crd, named},
    },
};

const OPTIONS: &str = "argocd.argoproj.io/compare-options";

fn planned(ns: &Client, flags: &str, manifest: &Value) -> Value {
    json_of(&plan(&installed().plane, ns, &format!("{flags} -o json"), &manifest.to_string()))["objects"][0].take()
}

/// The exit status, and the findings about drift.
fn drift_in(ns: &Client) -> (Option<i32>, Vec<Value>) {
    let output = fieldwarden(&installed().plane, &format!("audit -n {} -o json", ns.namespace));
    let mut findings = json_of(&output)["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding.text("/check").ends_with("/drift"));
    (output.code, findings)
}

#[test]
fn an_unchanged_manifest_is_planned_as_unchanged_under_each_tool() {
    for (words, manager) in [
        ("argocd", "argocd-controller"),
        ("argocd ServerSideApply=true", "argocd-controller"),
        ("kustomize-controller", "kustomize-controller"),
        ("helm-controller", "helm-controller"),
    ] {
        let ns = deployed(words, &web());
        let output = plan(&installed().plane, &ns, &format!("--manager {manager}"), &web().to_string()).ok();
        assert_eq!(output.stdout, format!("No conflict, leftover or denial for {manager} in 1 object: 1 unchanged.\n"));
    }
}

#[test]
fn a_client_side_sync_changes_the_strategy_and_prunes_a_custom_resource() {
    let ns = deployed("argocd", &web());
    let recreating = planned(&ns, "--manager argocd-controller", &web().with("/spec/strategy/type", "Recreate"));
    assert_eq!(
        (recreating.text("/action"), recreating.text("/prunes/0/field")),
        ("update", ".spec.strategy.rollingUpdate")
    );

    define(&installed().plane, &crd("gitops.example.com", "Gear"));
    let gear = named("gitops.example.com/v1", "Gear", "gear").with("/spec/size", 1);
    super::Replay::new(super::Tool::named("argocd"), ns.clone()).deploy(&gear.clone().with("/spec/teeth", 2)).ok();
    assert_eq!(planned(&ns, "--manager argocd-controller", &gear).text("/prunes/0/field"), ".spec.teeth");
}

#[test]
fn the_switch_to_a_server_side_sync_is_planned_with_its_migration() {
    let ns = deployed("argocd", &web());
    ns.by("kubectl-edit").merge(&web(), &json!({}).label("edited", "yes")).ok();
    let staying = planned(&ns, "--manager argocd-controller", &web().image("v2"));
    assert_eq!((staying.text("/leftovers/0/field"), &staying["prunes"]), (".metadata.labels.edited", &json!([])));
    let switching = planned(&ns, "--manager argocd-controller --server-side", &web().image("v2"));
    assert_eq!((switching.text("/method"), &switching["takes"]), ("serverSide", &json!([])));
    assert_eq!(switching.text("/findings/0/check"), "migration/legacyEntry");
}

#[test]
fn a_value_stays_text_in_markdown() {
    let ns = deployed("kustomize-controller", &web());
    ns.by("kubectl-annotate").merge(&web(), &json!({}).annotation("note", "`<b>\n# @all")).ok();
    let output = plan(&installed().plane, &ns, "--manager kustomize-controller -o markdown", &web().to_string()).ok();
    let expected = format!(
        "**No conflict, leftover or denial for `kustomize-controller` in 1 object: 1 changed.**\n\n### `Deployment {}/web`\n\n\
         - **prunes** `` .metadata.annotations.note, which is \"`<b>\\n# @all\" ``\n",
        ns.namespace
    );
    assert_eq!(output.stdout, expected);
}

#[test]
fn audit_gives_the_setting_for_an_application_until_that_has_it() {
    let ns = deployed("argocd", &web().replicas(2));
    ns.by("tuner")
        .edit(&web(), |stored| stored.with("/spec/template/spec/containers/0/env", json!([{"name": "A"}])))
        .ok();
    assert_eq!(drift_in(&ns), (Some(0), Vec::new()), "what the manifest lacks is no drift");
    ns.by("tuner").edit(&web(), |stored| stored.image("v2")).ok();
    ns.autoscale(&web(), 4);
    let (code, findings) = drift_in(&ns);
    let checks: Vec<_> = findings.iter().map(|it| (it.text("/check"), &it["confirmed"])).collect();
    assert_eq!((code, checks), (Some(0), vec![("replicas/drift", &json!(false)), ("hold/drift", &json!(false))]));
    assert!(findings[1].text("/message").contains(&format!("the Application {}, which was not found", ns.namespace)));

    define(&installed().plane, &crd("argoproj.io", "Application"));
    let home = installed().plane.namespace("argocd");
    let application = named("argoproj.io/v1", "Application", &ns.namespace).annotation(OPTIONS, "IgnoreExtraneous");
    home.create(&application).ok();
    let (code, findings) = drift_in(&ns);
    let advice =
        format!("Application {}/{} with {OPTIONS}: IgnoreExtraneous,ServerSideDiff=true", home.namespace, ns.namespace);
    assert!(code == Some(1) && findings[1].text("/message").ends_with(&advice), "{findings:?}");
    home.merge(&application, &json!({}).annotation(OPTIONS, "IgnoreExtraneous,ServerSideDiff=true")).ok();
    assert_eq!(drift_in(&ns), (Some(0), Vec::new()));
}

#[test]
fn and_the_patch_for_a_bundle_but_nothing_for_flux() {
    let [flux, fleet] = [deployed("kustomize-controller", &web()), installed().plane.namespace("gitops")];
    fleet.by("fleetagent").apply(&web().annotation("meta.helm.sh/release-name", "shop")).ok();
    for ns in [&flux, &fleet] {
        ns.by("tuner").edit(&web(), |stored| stored.with("/spec/template/spec/containers/1/image", "v2")).ok();
    }
    assert_eq!(drift_in(&flux), (Some(0), Vec::new()));
    let message = drift_in(&fleet).1[0].text("/message").to_owned();
    let (words, patch) = message.split_once("fleet.yaml: ").unwrap();
    assert!(words.contains("the bundle shop"), "{words}");
    let operations = json!([{"op": "remove", "path": "/spec/template/spec/containers/1/image"}]);
    let expected = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": fleet.namespace, "name": "web", "operations": operations});
    assert_eq!(serde_json::from_str::<Value>(patch).unwrap(), expected);
}
