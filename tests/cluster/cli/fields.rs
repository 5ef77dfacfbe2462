//! What `explain`, `audit` and `repair` do about any field.

use serde_json::{Value, json};

use super::{fieldwarden, gist, json_of};
use crate::{
    planes::{define, namespace, shared},
    support::{
        Client, Object, Output, Tool,
        objects::{config_map, crd, deployment, named},
    },
};

const IMAGE: &str = r#".spec.template.spec.containers[name="app"].image"#;

fn command(ns: &Client, arguments: &str) -> Output {
    fieldwarden(&shared().plane, &format!("{arguments} -n {}", ns.namespace))
}

fn tool(ns: &Client, tool: Tool, arguments: &str) -> Output {
    shared().plane.run(tool, &format!("{arguments} -n {}", ns.namespace), "")
}

fn hotfixed(prefix: &str) -> Client {
    let ns = namespace(prefix);
    tool(&ns, Tool::Helm4, "install web examples/demo/chart").ok();
    tool(&ns, Tool::Kubectl, "rollout restart deploy/web").ok();
    command(&ns, "audit").ok();
    tool(&ns, Tool::Kubectl, "set image deploy/web app=app:hotfix").ok();
    ns
}

#[test]
fn the_blamed_yaml_is_the_object_with_each_lines_owners() {
    let ns = hotfixed("blame");
    let odd = json!({"a.b": "yes", "n": "1", "text": "two\nlines # \"q\" \u{9b}\u{202e}"});
    let spec = json!({"nested": [[1, {"a": {}}], [], "x: y"], "map": odd, "": true});
    define(&shared().plane, &crd("blame.example.com", "Odd"));
    ns.by("maker").create(&named("blame.example.com/v1", "Odd", "o").with("/spec", spec)).ok();
    let yaml = command(&ns, "explain odd/o --fields").ok().stdout;
    let stored = ns.get(&named("blame.example.com/v1", "Odd", "o")).without("/metadata/managedFields");
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), stored, "{yaml}");
    assert!(
        yaml.lines().skip_while(|it| *it != "spec:").all(|it| it.ends_with(':') || it.contains(" # maker 20")),
        "{yaml}"
    );

    let yaml = command(&ns, "explain deploy/web --fields").ok().stdout;
    let line = |part: &str| yaml.lines().find(|line| line.contains(part)).unwrap();
    assert!(
        line("image: app:hotfix").contains("# kubectl-set 20") && line("  replicas: 2").contains("# helm 20"),
        "{yaml}"
    );
    assert!(!line("dnsPolicy").contains('#'));
}

#[test]
fn one_field_is_shown_by_the_path_in_a_409_with_its_rules() {
    let ns = namespace("undone").as_user("sam", &["break-glass"]);
    ns.by("helm").apply(&deployment("web")).ok();
    ns.by("kubectl-set").edit(&deployment("web"), |it| it.image("app:hotfix")).ok();
    let text = command(&ns, &format!("explain deploy/web --field {IMAGE}")).ok().stdout;
    for part in
        [IMAGE, "value  \"app:hotfix\"", "owner  kubectl-set since 20", "rule   protect \"put-back\" (enforce) allows"]
    {
        assert!(text.contains(part), "{part}: {text}");
    }
    let all = json_of(&command(&ns, "explain deploy/web -o json"))["fields"].clone();
    let field = |name: &str| all.as_array().unwrap().iter().find(|it| it["field"] == name).unwrap();
    assert_eq!(field(IMAGE).text("/owners/0/manager"), "kubectl-set");
    assert_eq!(field(".spec.selector.matchLabels.app").text("/owners/0/manager"), "helm");
    assert_eq!(
        (&field(".spec.template.spec.dnsPolicy")["owners"], &field(".kind")["value"]),
        (&json!([]), &json!("Deployment"))
    );
    assert_eq!(command(&ns, "explain deploy/web --field spec.absent").fails_with("has no field").code, Some(2));
}

#[test]
fn the_next_deploy_is_promised_no_success_where_it_can_get_a_409() {
    let (undone, twice, unlisted) = (hotfixed("next"), namespace("next"), namespace("next"));
    undone.wait_for(&deployment("web"), |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
    tool(&undone, Tool::Kubectl, "rollout undo deploy/web").ok();
    let web = deployment("web").replicas(2);
    twice.by("helm").apply(&web).ok();
    twice.by("helm").edit(&web, |it| it.image("app:v2")).ok();
    unlisted.by("Terraform").apply(&web).ok();
    unlisted.autoscale(&web, 3);
    let cases = [
        (hotfixed("next"), "image (kubectl-set)"),
        (undone, "image (kubectl)"),
        (twice, "image (its own Update entry)"),
        (unlisted, ".spec.replicas (kube-controller-manager (scale))"),
    ];
    for (ns, part) in cases {
        let said = json_of(&command(&ns, "explain deploy/web -o json"))["nextDeploy"].to_string();
        assert!(said.contains("fails with a 409") && said.contains(part) && !said.contains("succeeds"), "{said}");
    }
}

#[test]
fn explain_says_that_it_does_not_know_what_it_could_not_read() {
    let ns = namespace("next");
    ns.by("helm").apply(&deployment("web")).ok();
    ns.create(&named("v1", "ServiceAccount", "reader")).ok();
    tool(&ns, Tool::Kubectl, "create role reader --verb=get --resource=deployments").ok();
    tool(
        &ns,
        Tool::Kubectl,
        &format!("create rolebinding reader --role=reader --serviceaccount={}:reader", ns.namespace),
    )
    .ok();
    let kubeconfig = shared().plane.kubeconfig_of_account(&ns.namespace, "reader");
    let output = command(&ns, &format!("explain deploy/web --kubeconfig {}", kubeconfig.display()));
    let says = |part| output.stdout.contains(part);
    assert!(
        says("the autoscalers and the policy could not be read")
            && !says("succeeds")
            && !says("Not held")
            && output.code == Some(2),
        "{output:?}"
    );
}

#[test]
fn audit_finds_hand_edits_and_legacy_entries_also_in_a_named_kind() {
    let ns = hotfixed("strays");
    let limits = named("v1", "LimitRange", "r").label("a", "b");
    ns.by("kubectl-create").create(&limits).ok();
    ns.by("helm").apply(&limits).ok();
    let found = json_of(&command(&ns, "audit -o json"))["findings"].clone();
    assert_eq!((gist(&found), found[0].text("/field")), (vec!["leftovers/handEdit web".into()], IMAGE));
    assert!(found[0].text("/since").starts_with("20") && found[0].text("/message").contains(" ago."), "{found}");
    assert_eq!(gist(&json_of(&command(&ns, "audit limits,cm -o json"))["findings"]), ["leftovers/legacyEntry r"]);
}

#[test]
fn a_one_off_migration_moves_what_is_named_and_keeps_the_exceptions() {
    let (ns, web) = (namespace("once"), deployment("web"));
    ns.by("helm").apply(&web).ok();
    let edit = json!({"metadata": {"finalizers": ["example.com/a"], "labels": {"a": "b"}}, "spec": {"replicas": 5, "minReadySeconds": 9}});
    ns.by("kubectl-edit").merge(&web, &edit).ok();
    let repair = |more: &str| command(&ns, &format!("repair {more} --from kubectl-edit --to helm"));

    let planned = repair("deploy/web --dry-run").stdout;
    assert!(
        planned.contains(
            "may overwrite or prune, in deployments.apps/web\n  .metadata.labels.a (\"b\")\n  .spec.minReadySeconds (9)\n"
        ),
        "{planned}"
    );
    repair("deploy web --field .spec.minReadySeconds").ok();
    let stored = ns.by("helm").apply(&web).ok();
    assert_eq!((&stored["spec"]["minReadySeconds"], stored.label_value("a")), (&Value::Null, "b"));
    repair("").ok();
    let stored = ns.by("helm").apply(&web).ok();
    assert_eq!((stored.label_value("a"), &stored["spec"]["replicas"]), ("", &json!(5)));
    assert_eq!(stored["metadata"]["finalizers"], edit["metadata"]["finalizers"]);

    let left = repair("deploy/web");
    assert!(
        left.stdout.contains("keeps .spec.replicas")
            && left.stdout.contains("leave one pod.")
            && !left.stdout.contains("restart")
            && left.code == Some(1),
        "{left:?}"
    );
    ns.by("kubectl-edit").create(&config_map("c").with("/data/a", "b")).ok();
    assert!(repair("cm/c").stdout.contains("helm has no Apply entry"));
}

#[test]
fn text_from_objects_reaches_no_output_or_log_raw() {
    let (ns, odd) = (namespace("keys"), "a\u{9b}b\u{202e}c");
    let map = config_map("c").with("/data/a", odd);
    ns.by("helm").apply(&map.clone().with("/data/a", "")).ok();
    ns.by("kubectl-edit").merge(&map, &map).ok();
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", odd)
        .owned_by(&[json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1"})]);
    ns.dry_run().create(&role).warned("controllerRefs/scope", &[]);
    shared().server.wait_for_log("202e");
    ns.create(&config_map("e").owned_by(&[json!({"apiVersion": "v1", "kind": odd, "name": odd, "uid": "1"})])).ok();
    let mut shown = shared().server.process.log();
    for format in ["text", "json"] {
        let planned = super::plan::plan(
            &shared().plane,
            &ns,
            &format!("--manager helm -o {format}"),
            &map.clone().with("/data/a", "").to_string(),
        );
        let others = ["explain cm/c --fields", "explain cm/c --field data", "explain cm/e", "audit"].map(|it| {
            command(&ns, &format!("{it} -o {}", if it == "audit" && format == "text" { "wide" } else { format }))
        });
        for output in others.into_iter().chain([planned]) {
            assert!(output.stdout.contains("202e"), "{output:?}");
            shown.push_str(&output.stdout);
        }
    }
    assert!(!shown.contains(['\u{9b}', '\u{202e}']));
}
