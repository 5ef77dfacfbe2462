//! What `plan` and `audit` say of objects that Argo CD, Flux and Fleet deploy.

use serde_json::{Value, json};

use super::{deployed, installed, table::web};
use crate::{
    cli::{fieldwarden, json_of, plan::plan},
    planes::define,
    support::{
        Client, Object, Tool as Program,
        objects::{config_map, crd, deployment, hpa, named, workload},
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
fn a_client_side_plan_is_what_kubectl_then_does() {
    const POD: &str = "/spec/template/spec";
    let ports = ["UDP", "TCP"]
        .map(|protocol| json!({"name": protocol.to_lowercase(), "containerPort": 53, "protocol": protocol}));
    let first = web()
        .with(&format!("{POD}/containers/0/ports"), ports)
        .with(&format!("{POD}/volumes"), json!([{"name": "data"}]))
        .with("/metadata/finalizers", ["example.com/a", "example.com/b"]);
    let (plane, ns) = (&installed().plane, installed().plane.namespace("gitops"));
    let apply = |manifest: &Value| {
        plane.run(Program::Kubectl, &format!("apply -n {} -f -", ns.namespace), &manifest.to_string())
    };
    for (next, action, pruned) in [
        (first.clone(), "unchanged", ""),
        (
            first.clone().with(&format!("{POD}/volumes/0/configMap/name"), "a"),
            "update",
            ".volumes[name=\"data\"].emptyDir",
        ),
        (first.clone().with("/metadata/finalizers", ["example.com/a"]), "update", "example.com/b"),
        (first.clone().with(&format!("{POD}/containers/0/imagePulPolicy"), "Always"), "fail", ""),
        (first.clone().with("/metadata/annotations", "text"), "fail", ""),
    ] {
        apply(&first).ok();
        let plan = planned(&ns, "--manager kubectl-client-side-apply", &next);
        let prunes = plan["prunes"].as_array().unwrap();
        assert_eq!((plan.text("/action"), prunes.len()), (action, usize::from(!pruned.is_empty())), "{plan:#}");
        assert!(plan.text("/prunes/0/field").contains(pruned), "{plan:#}");
        assert_eq!(apply(&next).code == Some(0), action != "fail");
    }
}

#[test]
fn flux_adopts_what_kubectl_made_and_leaves_what_it_is_told_to() {
    let ns = installed().plane.namespace("gitops");
    ns.by("kubectl-create").create(&deployment("web").with("/spec/template/spec/containers/0/name", "old")).ok();
    let adoption = planned(&ns, "--manager kustomize-controller", &web());
    assert_eq!(adoption.text("/prunes/0/field"), r#".spec.template.spec.containers[name="old"]"#, "{adoption:#}");
    let skipped = web().annotation("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent");
    assert_eq!(planned(&ns, "--manager kustomize-controller", &skipped).text("/action"), "skip");
}

#[test]
fn a_job_that_its_tool_creates_again_is_no_denial() {
    let (ns, job) = (installed().plane.namespace("gitops"), workload("Job", "once"));
    ns.create(&job).ok();
    for (manager, key, value, action) in [
        ("argocd-controller", "argocd.argoproj.io/hook", "PreSync", "skip"),
        ("argocd-controller", "argocd.argoproj.io/sync-options", "Force=true,Replace=true", "skip"),
        ("kustomize-controller", "kustomize.toolkit.fluxcd.io/force", "enabled", "skip"),
        ("kustomize-controller", "note", "none", "fail"),
    ] {
        let changed = job.clone().image("v2").annotation(key, value);
        assert_eq!(planned(&ns, &format!("--manager {manager}"), &changed).text("/action"), action, "{key}");
    }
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

#[test]
fn a_count_is_drift_to_fleet_unless_its_hpa_is_in_the_same_bundle() {
    let in_bundle = |object: Value, bundle: &str| object.annotation("meta.helm.sh/release-name", bundle);
    for (autoscaler, is_drift) in
        [(in_bundle(hpa(&web(), 4), "shop"), false), (in_bundle(hpa(&web(), 4), "other"), true), (hpa(&web(), 4), true)]
    {
        let ns = installed().plane.namespace("gitops");
        ns.by("fleetagent").apply(&in_bundle(web().replicas(2), "shop")).ok();
        ns.create(&autoscaler).ok();
        ns.wait_for(&autoscaler, |stored| !stored["status"]["lastScaleTime"].is_null());
        let findings = drift_in(&ns).1;
        let advised: Vec<_> = findings.iter().map(|it| it.text("/message").contains("/spec/replicas")).collect();
        assert_eq!(advised, if is_drift { vec![true] } else { Vec::new() }, "{autoscaler} {findings:?}");
    }
}

#[test]
fn a_new_object_is_planned_in_the_way_that_argo_cd_syncs_the_others() {
    let large = config_map("large").with("/data/text", "x".repeat(300_000));
    let input = format!("{}\n---\n{large}", web());
    for (words, method, action) in
        [("argocd", "clientSide", "fail"), ("argocd ServerSideApply=true", "serverSide", "create")]
    {
        let ns = deployed(words, &web());
        let output = plan(&installed().plane, &ns, "--manager argocd-controller -o json", &input);
        let new = json_of(&output)["objects"][1].take();
        assert_eq!((new.text("/method"), new.text("/action")), (method, action), "{new:#}");
        assert_eq!(new.text("/advice/0/text").contains("ServerSideApply=true"), action == "fail", "{new:#}");
        let sync = super::Replay::new(super::Tool::named(words), ns).deploy(&large);
        assert_eq!(sync.status == 422, action == "fail");
    }

    let ns = installed().plane.namespace("gitops");
    let advised = large.clone().annotation("argocd.argoproj.io/sync-options", "ServerSideApply=true");
    for (flags, manifest, action) in
        [("", &large, "fail"), ("--server-side", &large, "create"), ("", &advised, "create")]
    {
        assert_eq!(planned(&ns, &format!("--manager argocd-controller {flags}"), manifest).text("/action"), action);
    }
}

#[test]
fn an_object_with_its_own_option_or_no_sync_does_not_show_the_applications_way() {
    let asking = |option: &str| config_map("own").annotation("argocd.argoproj.io/sync-options", option);
    let (by_hand, new) = (config_map("by-hand"), config_map("new"));
    for (words, option, others, method) in [
        ("argocd ServerSideApply=true", "ServerSideApply=false", vec![web()], "serverSide"),
        ("argocd", "ServerSideApply=true", Vec::new(), "clientSide"),
    ] {
        let (ns, own) = (installed().plane.namespace("gitops"), asking(option));
        let sync = |words, object| super::Replay::new(super::Tool::named(words), ns.clone()).deploy(object).ok();
        sync(if option.ends_with("true") { "argocd ServerSideApply=true" } else { "argocd" }, &own);
        ns.by("kubectl-create").create(&by_hand).ok();
        for other in &others {
            sync(words, other);
        }
        let objects: Vec<String> = [&new, &by_hand, &own].into_iter().chain(&others).map(Value::to_string).collect();
        let input = objects.join("\n---\n");
        let report = json_of(&plan(&installed().plane, &ns, "--manager argocd-controller -o json", &input));
        assert_eq!([report.text("/objects/0/method"), report.text("/objects/1/method")], [method; 2], "{report:#}");
    }
}
