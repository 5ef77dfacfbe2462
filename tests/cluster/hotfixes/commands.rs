//! `fieldwarden holds`, and what shows the same elsewhere.

use serde_json::json;

use super::*;
use crate::{
    cli::paste,
    planes::exclusive,
    support::{
        binary,
        objects::{config_map, workload},
        run,
    },
};

#[test]
fn the_morning_after_shows_what_is_live_whose_it_is_and_what_was_there() {
    let ns = deployed("helm 4", &web());
    kubectl(&ns, &format!("set resources deploy/web --limits memory=2Gi {ADA}")).ok();
    kubectl(&ns, &format!("set image deploy/web app=app:fix {NIGHT}")).ok();
    let ui = ns.as_account("argocd/argocd-server").by_agent("argocd-server/v3");
    ui.merge(&web(), &json!({"spec": {"minReadySeconds": 5}})).ok();
    wait_for_expiry(&ns);

    let (account, app) =
        ("system:serviceaccount:argocd:argocd-server", r#".spec.template.spec.containers[name="app"]"#);
    let expected = json!([
        [".spec.minReadySeconds", "incidents", account, "argocd-server", "held", 5, null],
        [format!("{app}.image"), "brief", "nox", "kubectl-set", "expired", "app:fix", web().stored_image()],
        [format!("{app}.resources.limits.memory"), "incidents", "ada", "kubectl-set", "held", "2Gi", "1Gi"],
    ]);
    assert_eq!(listed(&ns, &["field", "rule", "user", "manager", "state", "value", "was"]), expected);
    let memory = holds(&ns).pop().unwrap();
    assert_eq!(seconds(&memory["until"]) - seconds(&memory["since"]), 3600);
    let table = holds_command(&ns, "deploy/web").ok().stdout;
    let rows: Vec<&str> = table.lines().skip(1).collect();
    assert!(rows[0].contains("the person is not known") && rows[0].ends_with("(absent)"), "{table}");
    assert!(rows[1].contains("EXPIRED") && !rows[2].contains("EXPIRED"), "{table}");

    let command = |words: &str| fieldwarden(&installed().plane, &format!("{words} -n {}", ns.namespace));
    let beside = format!("for ada since {} until {}, was \"1Gi\"", memory.text("/since"), memory.text("/until"));
    for flags in ["", "--fields", "--field spec.template.spec.containers[*].resources"] {
        let shown = command(&format!("explain deploy/web {flags}")).stdout;
        assert!(shown.contains(&beside), "{shown}");
    }
    let findings = json_of(&command("audit deploy -o json"))["findings"].clone();
    assert_eq!((findings.as_array().unwrap().len(), findings[0].text("/check")), (1, "hold/expired"), "{findings}");
    wait_until("the gauge", || {
        let gauge = |labels: &[&str]| installed().server.metric("holds", labels);
        gauge(&["brief", "expired"]) > 0 && gauge(&["incidents", "held"]) > 1
    });
}

#[test]
fn only_someone_in_the_rules_for_can_extend_and_an_ended_hold_can_be_taken_up_again() {
    let ns = deployed("helm 4", &web());
    let warning = kubectl(&ns, &format!("set resources deploy/web --limits memory=2Gi {ADA}")).ok().stderr;
    let (extend, before) = (command_in(&warning, "fieldwarden holds extend"), holds(&ns).remove(0));
    for stranger in [MALLORY, NIGHT] {
        let refused = paste(&installed().plane, &format!("{extend} {stranger}"));
        assert!(refused.code == Some(1) && refused.stdout.contains("is only for group oncall"), "{refused:?}");
    }
    assert_eq!(holds(&ns)[0], before);
    paste(&installed().plane, &format!("{extend} {}", ADA.replace("ada", "bob"))).ok();
    let after = holds(&ns).remove(0);
    assert_eq!((seconds(&after["until"]) - seconds(&before["until"]), after.text("/user")), (3600, "ada"));

    holds_command(&ns, &format!("end deploy/web {MALLORY}")).ok();
    assert_eq!(listed(&ns, &["state"]), json!([["expired"]]));
    holds_command(&ns, &format!("extend deploy/web --for 10m {ADA}")).ok();
    assert!(deploy(&ns, "helm 4", &web()).contains("hold/held"));
}

#[test]
fn one_fields_hold_ends_alone_also_under_a_rule_with_no_expiry() {
    let (ns, map) = (namespace("shop"), config_map("c").with("/data", json!({"a": "1", "b": "1"})));
    ns.by("helm").apply(&map).ok();
    ns.by("tuner").merge(&map, &json!({"data": {"a": "2", "b": "2", "c.d": "2"}})).ok();
    assert_eq!(holds_command(&ns, "extend cm/c --for 1h").code, Some(1));
    assert_eq!(holds_command(&ns, "end cm/c --field data.none").code, Some(1));
    holds_command(&ns, "end").fails_with("name one object");
    holds_command(&ns, "extend cm/c --for 0s").fails_with("not a positive duration");
    for field in ["data.a", ".data.c.d"] {
        let ended = json_of(&holds_command(&ns, &format!("end cm/c --field {field} -o json")).ok());
        assert_eq!((ended["holds"].as_array().unwrap().len(), ended.text("/holds/0/result")), (1, "ended"));
    }
    assert_eq!(ns.by("helm").apply(&map).ok()["data"], json!({"a": "1", "b": "2"}));
}

#[test]
fn the_patch_makes_the_manifest_say_what_is_live() {
    let ports = json!([{"containerPort": 80}, {"containerPort": 81}]);
    let manifest = web()
        .with(ENV, json!([{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]))
        .with("/spec/template/spec/containers/0/ports", ports)
        .with("/spec/template/spec/containers/0/args", ["a"])
        .label("gone", "x");
    let ns = deployed("helm 4", &manifest);
    let hotfix = |stored: Value| {
        stored
            .with(ENV, json!([{"name": "B", "value": "on"}]))
            .with("/spec/template/spec/containers/0/ports/1/name", "no")
            .with("/spec/template/spec/containers/0/args", ["a", "1e3", "two\nlines: \"x\"\n", "0o17", "y"])
            .without("/metadata/labels/gone")
    };
    ns.as_user("ada", &["oncall"]).by("kubectl-edit").edit(&manifest, hotfix).ok();

    let folder = crate::support::scratch_dir();
    let files = [
        ("web.yaml", manifest.clone().with("/metadata/namespace", ns.namespace.as_str()).to_string()),
        ("hotfix.yaml", holds_command(&ns, "-o patch").ok().stdout),
        ("kustomization.yaml", "{resources: [web.yaml], patches: [{path: hotfix.yaml}]}".into()),
    ];
    for (name, text) in files {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let built = installed().plane.kubectl(&format!("kustomize {}", folder.display())).ok().stdout;
    let fresh = namespace("shop");
    installed().plane.run(Tool::Kubectl, "create -f -", &built.replace(&ns.namespace, &fresh.namespace)).ok();
    let sorted = |stored: Value| {
        let mut container = stored["spec"]["template"]["spec"]["containers"][0].clone();
        container["ports"].as_array_mut().unwrap().sort_by_key(Value::to_string);
        (container, stored.label_value("gone").to_owned())
    };
    assert_eq!(sorted(fresh.get(&web())), sorted(ns.get(&web())));
}

#[test]
fn the_charts_job_ends_what_has_expired_with_its_own_account_and_says_when_the_webhook_is_down() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let template = "template fieldwarden manifests/chart -n fieldwarden --kube-version 1.30.0 \
                    -s templates/end-expired-holds.yaml --set endExpiredHolds.resources={configmaps,deployments.apps}";
    let manifests = plane.run(Tool::Helm4, template, "").ok().stdout;
    plane.run(Tool::Kubectl, "apply --server-side -f -", &manifests).ok();
    let pod = plane.home().list("batch/v1", "CronJob")[0]["spec"]["jobTemplate"]["spec"]["template"].clone();
    assert_ne!(pod.label_value("app.kubernetes.io/name"), "fieldwarden");
    let account = plane.kubeconfig_of_account("fieldwarden", pod.text("/spec/serviceAccountName"));
    let arguments: Vec<String> = serde_json::from_value(pod["spec"]["containers"][0]["args"].clone()).unwrap();
    let job = || run(plane.command(binary()).env("KUBECONFIG", &account).args(&arguments), "");
    let may = |what: &str| {
        let question = format!("auth can-i {what} -A --kubeconfig {}", account.display());
        plane.kubectl(&question).stdout.trim() == "yes"
    };
    wait_until("its permissions", || may("patch configmaps"));
    assert!(!may("patch statefulsets") && !may("list secrets") && !may("update configmaps"));

    let (ns, map) = (plane.namespace("shop"), config_map("c"));
    ns.by("argocd-controller").apply(&map.clone().with("/data", json!({"a": "1", "b": "1", "c": "1"}))).ok();
    let set =
        |user, group, key: &str| ns.as_user(user, &[group]).by("k9s").merge(&map, &json!({"data": {key: "2"}})).ok();
    set("ada", "oncall", "a");
    set("nox", "night", "b");
    wait_until("the job to end a hold", || job().ok().stdout.contains(".data.b of configmaps/c"));
    let stored = ns.get(&map);
    assert_eq!((stored.annotation_value(RECORD).matches("ended").count(), stored.text("/data/b")), (1, "2"));
    job().ok();
    assert_eq!(ns.get(&map), stored);

    let stored = set("nox", "night", "c");
    drop(server);
    wait_until("the job to fail", || job().stdout.contains("the webhook has not acted"));
    assert_eq!((job().code, ns.get(&map)), (Some(2), stored));
    plane.run(Tool::Kubectl, "delete -f -", &manifests).ok();
}

#[test]
fn what_has_expired_is_found_under_a_rule_that_goes_by_position() {
    let (ns, agent) = (namespace("shop"), workload("DaemonSet", "agent"));
    ns.by("argocd-controller").apply(&agent).ok();
    ns.as_user("ada", &["oncall"]).by("k9s").edit(&agent, |live| live.image("app:fix")).ok();
    wait_until("the hold to be ended", || {
        holds_command(&ns, "end --expired").ok().stdout.contains(".image of daemonsets/agent")
    });
}

#[test]
fn each_user_extends_their_own_holds_and_a_path_ends_no_more_than_it_names() {
    let ns = deployed("helm 4", &deployment("web"));
    kubectl(&ns, &format!("set resources deploy/web --limits memory=2Gi,cpu=2 {ADA}")).ok();
    kubectl(&ns, &format!("label deploy/web a=b {NIGHT}")).ok();
    let extended = json_of(&holds_command(&ns, &format!("extend deploy/web --for 1h -o json {ADA}")));
    assert_eq!([extended.text("/holds/0/result"), extended.text("/holds/1/result")], ["refused", "extended"]);
    let limits = "--field spec.template.spec.containers[0].resources.limits";
    assert_eq!(holds_command(&ns, &format!("end deploy/web {limits}.cpu")).code, Some(1));
    assert!(!holds_command(&ns, &format!("{limits} -o patch")).ok().stdout.contains("labels"));
    holds_command(&ns, &format!("end deploy/web {limits}")).ok();
}
