//! `plan`.

use serde_json::{Value, json};

use super::{commands, fieldwarden, json_of, on_a_terminal, paste, planned, policy_flag};
use crate::{
    planes::{exclusive, namespace, shared},
    support::{
        Client, ControlPlane, Object, Output, Tool, binary,
        objects::{self, config_map, crd, deployment, named, secret},
        run, scratch_dir, unique,
    },
};

pub fn plan(plane: &ControlPlane, ns: &Client, arguments: &str, input: &str) -> Output {
    run(plane.command(binary()).args(format!("plan -f - -n {} {arguments}", ns.namespace).split_whitespace()), input)
}

/// The `field` of each item.
pub fn fields(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.text("/field")).collect()
}

#[test]
fn with_nothing_installed_a_plan_finds_the_409_and_the_leftover_and_its_commands_end_both() {
    let plane = exclusive();
    let ns = plane.namespace("plan");
    let tool = |tool, arguments: &str| plane.run(tool, &format!("{arguments} -n {}", ns.namespace), "");
    let rendered = tool(Tool::Helm4, "template web examples/demo/chart --set image=app:v2").ok().stdout;
    let helm_plan = |flags: &str| plan(&plane, &ns, &format!("--manager helm {flags}"), &rendered);
    assert_eq!(helm_plan("").ok().stdout, "No conflict, leftover or denial for helm in 1 object: 1 new.\n");
    tool(Tool::Helm4, "install web examples/demo/chart").ok();
    assert_eq!(
        helm_plan("").ok().stdout,
        "No conflict, leftover or denial for helm in 1 object: 1 changed. The pods of 1 workload will restart.\n"
    );

    for edit in ["set image deploy/web app=app:hotfix", "set env deploy/web DEBUG=1", "rollout restart deploy/web"] {
        tool(Tool::Kubectl, edit).ok();
    }
    let generation = ns.get(&deployment("web"))["metadata"]["generation"].clone();
    let output = helm_plan("");
    for part in ["owned by kubectl-set since 20", r#"live "app:hotfix", wanted "app:v2""#, "1 conflict and 1 leftover"]
    {
        assert!(output.stdout.contains(part) && output.code == Some(1), "{part}: {output:?}");
    }
    let (planned, forced) =
        (json_of(&helm_plan("-o json"))["objects"][0].clone(), json_of(&helm_plan("-o json --force")));
    let container = r#".spec.template.spec.containers[name="app"]"#;
    assert_eq!(fields(&planned["conflicts"]), [format!("{container}.image")]);
    assert_eq!(fields(&planned["leftovers"]), [format!(r#"{container}.env[name="DEBUG"]"#)]);
    assert_eq!(
        (&forced["objects"][0]["takes"], &forced["objects"][0]["conflicts"]),
        (&planned["conflicts"], &json!([]))
    );
    assert_eq!(ns.get(&deployment("web"))["metadata"]["generation"], generation);

    for command in commands(&planned) {
        paste(&plane, command).ok();
    }
    assert_eq!(fields(&json_of(&helm_plan("-o json").ok())["objects"][0]["prunes"]), fields(&planned["leftovers"]));
    tool(Tool::Helm4, "upgrade web examples/demo/chart --set image=app:v2").ok();
    assert_eq!(helm_plan("").ok().stdout, "No conflict, leftover or denial for helm in 1 object: 1 unchanged.\n");
    fieldwarden(&plane, &format!("audit -n {}", ns.namespace)).ok();
}

#[test]
fn a_release_that_helm_3_installed_has_no_conflict_with_itself() {
    let (plane, ns) = (&shared().plane, namespace("plan"));
    let helm = |arguments: &str| {
        plane.run(Tool::Helm3, &format!("{arguments} web examples/demo/chart -n {}", ns.namespace), "").ok()
    };
    helm("install");
    assert_eq!(
        plan(plane, &ns, "--manager helm", &helm("template --set image=app:v2").stdout).ok().stdout.lines().count(),
        1
    );
}

#[test]
fn defaults_and_controllers_fields_are_no_leftovers_and_a_legacy_entrys_others_are() {
    let (plane, ns) = (&shared().plane, namespace("plan"));
    let service = named("v1", "Service", "web").with("/spec/ports", json!([{"port": 80}]));
    let claim = named("v1", "PersistentVolumeClaim", "c").with("/spec", objects::claim_template("c")["spec"].clone());
    let kinds = ["Deployment", "StatefulSet", "CronJob"].map(|kind| objects::workload(kind, &kind.to_lowercase()));
    for manifest in kinds.into_iter().chain([service, claim, secret("s").with("/stringData/a", "b")]) {
        ns.by("kubectl-create").create(&manifest.clone().label("old", "x")).ok();
        ns.by("operator").merge(&manifest, &json!({}).label("theirs", "x")).ok();
        let planned = json_of(&plan(plane, &ns, "--manager ci -o json", &manifest.to_string()));
        assert_eq!(fields(&planned["objects"][0]["leftovers"]), [".metadata.labels.old"], "{planned}");
    }
}

#[test]
fn it_says_what_the_webhook_would_hold_restore_or_deny() {
    let (plane, ns) = (&shared().plane, namespace("keys"));
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web).ok();
    ns.autoscale(&web, 4);
    let input =
        [web, config_map("a").label("restore.example.com/a", "x"), config_map("b").label("deny.example.com/a", "x")];
    let output = plan(plane, &ns, "--manager helm -o json", &json!(input).to_string());
    let [held, restored, denied] = [0, 1, 2].map(|index| json_of(&output)["objects"][index].clone());
    assert_eq!(
        [&held["findings"][0]["check"], &restored["findings"][0]["check"]],
        ["replicas/held", "protectedKeys/changed"]
    );
    assert!(
        held.text("/findings/0/message").ends_with("fieldwarden.io/replicas=release.") && held["action"] == "unchanged",
        "{held}"
    );
    assert!(denied.text("/denial").contains("protectedKeys/changed") && output.code == Some(1), "{output:?}");
}

#[test]
fn it_takes_what_people_pipe() {
    let (plane, ns, new) = (&shared().plane, namespace("plan"), unique("later"));
    let later = [
        objects::namespace(&new),
        config_map("early").with("/metadata/namespace", new.as_str()),
        crd("plan.example.com", "Later"),
        named("plan.example.com/v1", "Later", "l"),
        objects::workload("Job", "hook").annotation("helm.sh/hook", "pre-upgrade"),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": later});
    let yaml = format!(
        "Pulled: example.com/chart:1\nDigest: sha256:0\n---\n# Source: empty.yaml\n---\n{list}\n---\n---\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {{name: plain}}\r\n"
    );
    let summary = "No conflict, leftover or denial for helm in 6 objects: 3 new, 3 not checked.\n";
    let anywhere = |input: &str| run(plane.command(binary()).args(["plan", "-f", "-", "--manager", "helm"]), input);
    assert_eq!(anywhere(&yaml).ok().stdout, summary);

    let folder = scratch_dir();
    std::fs::create_dir(folder.join("nested")).unwrap();
    let two = format!("{}\n{}", config_map("a"), config_map("b"));
    for (name, text) in
        [("nested/all.yml", &*yaml), ("two.json", &two), ("README.md", "text"), ("kustomization.yaml", "resources: []")]
    {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let output = fieldwarden(plane, &format!("plan -f {} --manager helm", folder.display()));
    assert!(output.ok().stdout.contains("8 objects"));

    for (input, cause) in [("", "no objects"), ("a: [", "<stdin>"), ("kind: Pod", "needs apiVersion")] {
        assert_eq!(plan(plane, &ns, "--manager helm", input).fails_with(cause).code, Some(2));
    }
    for (manifest, cause) in
        [(&later[1], "not found"), (&later[3], "serves no kind"), (&deployment("web").replicas(-1), "is invalid")]
    {
        let output = anywhere(&manifest.to_string());
        assert!(output.stdout.contains(cause) && output.code == Some(1), "{output:?}");
    }
    let limited =
        format!("--manager helm --kubeconfig {}", plane.kubeconfig_of_account("fieldwarden", "fieldwarden").display());
    let output = plan(plane, &ns, &limited, &config_map("a").to_string());
    assert!(output.stdout.contains("cannot patch") && output.code == Some(2), "{output:?}");
}

#[test]
fn a_refusal_is_told_as_the_deploy_would_meet_it() {
    let (plane, ns) = (&shared().plane, namespace("plan"));
    let in_release = |object: Value| object.annotation("meta.helm.sh/release-name", "web");
    let service = |name: &str, port: u16| {
        named("v1", "Service", name).with("/spec/ports", json!([{"name": "http", "port": port}]))
    };
    let planned = |objects: &[Value]| plan(plane, &ns, "--manager helm", &json!(objects).to_string());
    let fails = |objects: &[Value], part: &str| {
        let output = planned(objects);
        assert!(output.stdout.contains(part) && output.code == Some(1), "{part}: {output:?}");
    };

    ns.by("helm").create(&in_release(service("updated", 80))).ok();
    assert!(planned(&[service("updated", 8080)]).ok().stdout.contains("1 not checked"));

    ns.by("helm").apply(&in_release(service("edited", 80))).ok();
    ns.by("kubectl-patch").merge(&service("edited", 80), &service("edited", 90)).ok();
    fails(&[service("edited", 80)], "clashes with .spec.ports[port=90,protocol=\"TCP\"], which kubectl-patch");

    ns.by("other").apply(&config_map("stranger").label("a", "b")).ok();
    fails(&[service("updated", 80), config_map("stranger")], "--take-ownership");

    let anothers = config_map("anothers").with("/data/a", "1");
    ns.by("helm")
        .apply(
            &anothers
                .clone()
                .annotation("meta.helm.sh/release-name", "db")
                .annotation("meta.helm.sh/release-namespace", ns.namespace.as_str()),
        )
        .ok();
    let ours = service("updated", 80).label("app.kubernetes.io/instance", "web");
    fails(&[ours.clone(), anothers.clone()], &format!("It exists and belongs to the release {}/db", ns.namespace));
    planned(&[ours, anothers.label("app.kubernetes.io/instance", "db")]).ok();

    let homeless = [config_map("absent"), deployment("absent")];
    assert!(
        plan(plane, &ns.in_namespace("absent"), "--manager helm", &json!(homeless).to_string())
            .stdout
            .contains("2 denials")
    );
}

#[test]
fn progress_is_shown_on_a_terminal_and_kept_out_of_a_pipe() {
    let (ns, file) = (namespace("plan"), scratch_dir().join("maps.json"));
    let input = ["a", "b", "c"].map(|name| config_map(name).to_string()).join("\n");
    std::fs::write(&file, &input).unwrap();
    let arguments = format!("plan -f '{}' -n {} --manager helm", file.display(), ns.namespace);
    let screen = run(&mut on_a_terminal(&shared().plane, &arguments), "").ok().stdout;
    assert!(screen.contains("2 of 3 objects planned"), "{screen:?}");
    let piped = plan(&shared().plane, &ns, "--manager helm", &input).ok();
    assert!(!(piped.stdout + &piped.stderr).contains("objects planned"));
}

#[test]
fn a_leftover_that_cannot_be_removed_is_to_be_declared_and_no_repair_breaks_the_deploy() {
    let (plane, ns) = (&shared().plane, namespace("plan"));
    let claim = named("v1", "PersistentVolumeClaim", "c").with("/spec", objects::claim_template("c")["spec"].clone());
    let edit = json!({"spec": {"storageClassName": "fast"}}).label("edited", "x");
    ns.by("helm").apply(&claim).ok();
    ns.by("kubectl-patch").merge(&claim, &edit).ok();
    let planned = || json_of(&plan(plane, &ns, "--manager helm -o json", &claim.to_string()))["objects"][0].clone();
    let remedies = planned()["remedies"].clone();
    assert!(
        remedies.text("/0").contains(r#".spec.storageClassName ("fast"), put that into the manifest."#),
        "{remedies}"
    );
    assert!(remedies.text("/2").ends_with("--to helm --field metadata.labels.edited"), "{remedies}");

    fieldwarden(plane, &format!("repair pvc/c -n {} --from kubectl-patch --to helm", ns.namespace)).ok();
    let stored = ns.by("helm").apply(&claim).ok();
    assert_eq!((stored.text("/spec/storageClassName"), stored.label_value("edited")), ("fast", ""));

    let dropped = claim.clone().with("/metadata/name", "dropped");
    ns.by("helm").apply(&dropped.clone().with("/spec/storageClassName", "fast")).ok();
    let output = plan(plane, &ns, "--manager helm", &dropped.to_string());
    assert!(output.stdout.contains("The apply prunes .spec.storageClassName, which may not"), "{output:?}");
}

#[test]
fn a_hand_edit_in_another_api_version_is_a_leftover_that_no_command_is_offered_for() {
    let (plane, ns) = (&shared().plane, namespace("plan"));
    let spec = objects::hpa(&deployment("absent"), 1)["spec"].clone().without("/minReplicas");
    let [older, newer] = ["autoscaling/v1", "autoscaling/v2"].map(|it| named(it, "HorizontalPodAutoscaler", "h"));
    let manifest = older.with("/spec", spec);
    ns.by("helm").apply(&manifest).ok();
    ns.by("kubectl-patch").merge(&newer, &json!({"spec": {"minReplicas": 4}})).ok();
    let planned = json_of(&plan(plane, &ns, "--manager helm -o json", &manifest.to_string()))["objects"][0].clone();
    assert_eq!(fields(&planned["leftovers"]), [".spec.minReplicas"]);
    assert!(
        planned.text("/remedies/0").ends_with("it was written in autoscaling/v2, and the applier uses autoscaling/v1."),
        "{planned}"
    );
    for (command, part) in [
        ("audit hpa -o wide", "written in autoscaling/v2"),
        ("repair hpa/h --from kubectl-patch --to helm", "written in autoscaling/v2"),
    ] {
        let output = fieldwarden(plane, &format!("{command} -n {}", ns.namespace));
        assert!(output.stdout.contains(part), "{output:?}");
    }
}

#[test]
fn a_hold_rule_is_offered_as_the_cure_only_where_the_clusters_policy_then_holds() {
    let plane = exclusive();
    let (ns, manifest) = (plane.namespace("plan"), config_map("tuned").label("tier", "gold").with("/data/a", "1"));
    ns.by("helm").apply(&manifest).ok();
    ns.by("tuner").merge(&manifest, &json!({"data": {"a": "2"}})).ok();
    let server = plane.install().complete("");
    let rule = |mode: &str, tier: &str| {
        let rule = json!({
            "name": "tuning", "mode": mode, "resources": ["configmaps"], "selector": {"matchLabels": {"tier": tier}},
            "fields": ["data.a"], "for": [{"managers": ["tuner"]}],
        });
        format!("hold: [{rule}]")
    };
    for (policy, flags, advice) in [
        (rule("enforce", "gold"), String::new(), "as it is, run:"),
        (rule("audit", "gold"), String::new(), "because the mode of rule \"tuning\" is not enforce."),
        (rule("enforce", "tin"), String::new(), "Once that is loaded, run:"),
        ("mode: warn".into(), String::new(), "is not enforce."),
        (String::new(), policy_flag(&rule("enforce", "gold")), "Once that is loaded, run:"),
    ] {
        plane.install().set_policy(&server, &policy);
        let (plan, _) = planned(&plane, &ns, &format!("--manager helm {flags}"), &manifest);
        assert!(plan.text("/advice/0/text").ends_with(advice), "{plan:#}");
    }
}
