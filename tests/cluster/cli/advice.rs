//! Advice is only given where it works, and what it says can be pasted.

use serde_json::{Value, json};

use super::{chart, commands, fieldwarden, gist, json_of, paste, planned, policy_flag, ways};
use crate::{
    planes::{exclusive, namespace, shared},
    support::{
        Client, ControlPlane, Object, Tool,
        objects::{self, COUNT, config_map, deployment, named, secret},
        unique, wait_until,
    },
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn audit(plane: &ControlPlane, ns: &Client, arguments: &str) -> Vec<Value> {
    let report = json_of(&fieldwarden(plane, &format!("audit {arguments} -n {} -o json", ns.namespace)));
    report["findings"].as_array().unwrap().clone()
}

#[test]
fn where_no_rule_can_hold_a_field_it_is_to_be_dropped_and_nothing_is_handed_back() {
    let plane = exclusive();
    let _server = plane.install().complete(
        "hold:
  - {name: ca, resources: [validatingwebhookconfigurations.admissionregistration.k8s.io], fields: ['webhooks[*].clientConfig.caBundle'], for: [{managers: [job]}]}
  - {name: roles, resources: [clusterroles.rbac.authorization.k8s.io], fields: [rules], for: [{managers: [clusterrole-aggregation-controller]}]}
  - {name: maps, resources: [configmaps], fields: [data], for: [{managers: [job]}]}
protect: [{name: guarded, resources: [configmaps], fields: [data.guarded], owners: [{managers: [helm, job]}]}]",
    );
    let (ns, system) = (plane.namespace("unheld"), plane.admin.in_namespace("kube-system"));
    let client_config = json!({"url": "https://127.0.0.1:1", "caBundle": ""});
    let hook =
        objects::webhook_configuration("ValidatingWebhookConfiguration", &unique("ca"), &client_config, &json!([]));
    let selectors = json!([{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]);
    let role = named(RBAC, "ClusterRole", &unique("all"))
        .with("/rules", json!([]))
        .with("/aggregationRule/clusterRoleSelectors", selectors);
    let map = |key: &str| config_map(&unique("map")).with(&format!("/data/{key}"), "chart");
    for (ns, manifest, pointer, cause) in [
        (&ns, hook, "/webhooks/0/clientConfig/caBundle", "no webhook can guard this kind"),
        (&ns, role, "/rules", "is a part of Kubernetes"),
        (&system, map("a"), "/data/a", "this namespace is not guarded"),
        (&ns, map("guarded"), "/data/guarded", "rule \"guarded\" protects who owns it"),
    ] {
        let manifest = manifest.label("a", "b");
        ns.by("helm").apply(&manifest).ok();
        if pointer != "/rules" {
            ns.by("job").edit(&manifest, |it| it.with(pointer, "Q0E=")).ok();
        }
        let filled =
            ns.wait_for(&manifest, |it| it.pointer(pointer).is_some_and(|it| *it == "Q0E=" || it[0].is_object()));
        if pointer == "/data/guarded" {
            // The webhook has handed that back, so it is put as it would be from before the rule.
            fieldwarden(&plane, &format!("repair cm/{} --release -n {}", manifest.name(), ns.namespace)).ok();
        }
        let (plan, code) = planned(&plane, ns, "--manager helm", &manifest);
        assert_eq!((ways(&plan), code), (vec!["drop", "force"], 1), "{plan:#}");
        assert!(plan.text("/advice/0/text").contains(cause), "{plan:#}");

        let repair =
            fieldwarden(&plane, &format!("repair {}/{} -n {}", manifest.text("/kind"), manifest.name(), ns.namespace));
        assert!(repair.stdout.contains(cause) && repair.stdout.contains("0 repairs made"), "{repair:?}");
        ns.by("helm").apply(&manifest).refused(409, &[]);
        assert_eq!(ns.by("helm").apply(&manifest.without(pointer)).ok().pointer(pointer), filled.pointer(pointer));
    }
}

#[test]
fn with_nothing_installed_no_rule_is_advised_and_a_placeholder_is_never_handed_over() {
    let plane = exclusive();
    let ns = plane.namespace("unheld");
    for (value, setter, cause) in
        [("chart", "operator", "fieldwarden is not installed"), ("", "kubectl-patch", "drop .data.a")]
    {
        let manifest = config_map(setter).label("a", "b").with("/data/a", value);
        ns.by("helm").apply(&manifest).ok();
        ns.by(setter).merge(&manifest, &json!({"data": {"a": "filled"}})).ok();
        let (plan, _) = planned(&plane, &ns, "--manager helm", &manifest);
        assert!(ways(&plan) == ["drop", "force"] && plan.text("/advice/0/text").contains(cause), "{plan:#}");
    }
}

#[test]
fn an_applications_own_data_and_what_keeps_an_object_alive_are_no_leftovers() {
    let (plane, ns) = (&shared().plane, namespace("own"));
    let key = json!({"data": {"server.secretkey": "a2V5"}});
    let keep =
        json!({}).annotation("helm.sh/resource-policy", "keep").label("kustomize.toolkit.fluxcd.io/prune", "disabled");
    for (manifest, writer, patch) in [
        (secret("argocd-secret"), "argocd-server", &key),
        (secret("beside-others").with("/data/admin", "eA=="), "argocd-server", &key),
        (config_map("argocd-cm").with("/data/url", "x"), "argocd-server", &key),
        (secret("by-a-job"), "kubectl-patch", &key),
        (config_map("by-an-updater"), "argocd-image-updater", &key),
        (config_map("kept"), "kubectl-annotate", &keep),
    ] {
        let manifest = manifest.label("a", "b");
        ns.by("helm").apply(&manifest).ok();
        ns.by(writer).merge(&manifest, patch).ok();
        assert_eq!(planned(plane, &ns, "--manager helm", &manifest).1, 0, "{manifest}");
    }
    assert_eq!(audit(plane, &ns, "secrets,configmaps"), [Value::Null; 0]);

    let kept = config_map("kept").label("a", "b");
    ns.by("kubectl-annotate").merge(&kept, &json!({}).annotation("note", "x")).ok();
    let repair =
        fieldwarden(plane, &format!("repair cm/kept -n {} --from kubectl-annotate --to helm", ns.namespace)).ok();
    assert!(repair.stdout.contains("not to delete or change the object"), "{repair:?}");
    assert_eq!(ns.by("helm").apply(&kept).ok()["metadata"]["annotations"], keep["metadata"]["annotations"]);
}

#[test]
fn audit_advises_a_repair_for_just_the_fields_that_it_moves_and_says_their_values() {
    let (plane, ns) = (&shared().plane, namespace("own"));
    let claim = named("v1", "PersistentVolumeClaim", "c").with("/spec", objects::claim_template("c")["spec"].clone());
    let role = named(RBAC, "Role", "r").label("a", "b").with("/rules", json!([]));
    let lasting = json!({"spec": {"storageClassName": "fast"}});
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]);
    for (manifest, patch) in [
        (claim.clone().with("/metadata/name", "lasting"), lasting.clone()),
        (claim, lasting.label("edited", "by-hand").annotation("fieldwarden.io/replicas", "hold")),
        (role, json!({"rules": rules})),
    ] {
        ns.by("helm").apply(&manifest).ok();
        ns.by("kubectl-patch").merge(&manifest, &patch).ok();
    }
    let [claim, lasting, role] = <[Value; 3]>::try_from(audit(plane, &ns, "--context loopback pvc,roles")).unwrap();
    assert!(
        commands(&lasting).is_empty() && lasting.text("/message").ends_with("refuses to have it removed."),
        "{lasting}"
    );
    assert_eq!(claim["advice"][1]["loses"], json!([{"field": ".metadata.labels.edited", "live": "by-hand"}]));
    assert!(claim.text("/message").ends_with("--field metadata.labels.edited --context loopback"), "{claim}");
    assert_eq!((ways(&role), &role["advice"][1]["loses"][0]["live"]), (vec!["declare", "run"], &rules));

    let table = fieldwarden(plane, &format!("audit -n {}", ns.namespace)).stdout;
    let row = format!("{} roles/r leftovers/handEdit kubectl-patch .rules", ns.namespace);
    assert!(
        table.lines().any(|line| line.split_whitespace().eq(row.split(' '))) && !table.contains("--from"),
        "{table}"
    );
    for command in [claim, role].iter().flat_map(commands) {
        paste(plane, command).ok();
    }
    assert_eq!(audit(plane, &ns, "roles"), [Value::Null; 0]);
}

#[test]
fn a_former_tools_entry_is_found_by_plan_and_audit_and_can_be_handed_over() {
    const PROBE: &str = "/spec/template/spec/containers/0/livenessProbe";
    let (plane, web) = (&shared().plane, deployment("web").with("/spec/paused", true));
    // Only the first changes a value, and so gets a date.
    for next in [web.clone().label("by", "helm"), web.clone()] {
        let ns = namespace("former");
        ns.by("argocd-controller").apply(&web.clone().with(PROBE, json!({"exec": {"command": ["true"]}}))).ok();
        let backdate =
            |stored: Value| stored.with("/metadata/managedFields/0/time", "2020-01-01T00:00:00Z").label("a", "b");
        ns.edit(&web, backdate).ok();
        assert!(ns.by("helm").apply(&next).ok().pointer(PROBE).is_some());

        let (plan, code) = planned(plane, &ns, "--manager helm", &next);
        assert!(code == 1 && plan.text("/leftovers/0/field").contains("livenessProbe"), "{plan:#}");
        let [found] = <[Value; 1]>::try_from(audit(plane, &ns, "")).unwrap();
        assert_eq!([found.text("/check"), found.text("/manager")], ["leftovers/legacyEntry", "argocd-controller"]);
        assert!(found.text("/message").contains("If argocd-controller no longer deploys"), "{found}");
        paste(plane, commands(&found)[0]).ok();
        assert_eq!(ns.by("helm").apply(&next).ok().pointer(PROBE), None);
        assert_eq!(audit(plane, &ns, ""), [Value::Null; 0]);
    }
}

#[test]
fn nothing_is_handed_to_a_chart_that_does_not_declare_it() {
    let plane = exclusive();
    let (ns, web) = (plane.namespace("undeclared"), |name| deployment(name).with("/spec/paused", true));
    let helm = |verb: &str, manifest: &Value| {
        let arguments = format!("{verb} {} {} -n {}", manifest.name(), chart(&manifest.to_string()), ns.namespace);
        plane.run(Tool::Helm4, &arguments, "").ok();
    };
    for manifest in [web("without"), web("with").replicas(2).with("/spec/minReadySeconds", 1)] {
        helm("install", &manifest);
        ns.by("tuner").merge(&manifest, &json!({"spec": {"replicas": 3, "minReadySeconds": 9}})).ok();
        ns.autoscale(&manifest, 4);
    }
    let server = plane.install().complete("hold: [{name: tuned, resources: [deployments.apps], fields: [spec.minReadySeconds], for: [{managers: [tuner]}]}]");
    assert_eq!(gist(&audit(&plane, &ns, "").into()), ["hold/conflict with", "replicas/conflict with"]);
    fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).ok();
    let owners = ["with", "without"].map(|name| ns.get(&web(name)).owners_of(COUNT));
    assert_eq!(owners, [["helm"], ["kube-controller-manager (scale)"]]);

    drop(server);
    helm("upgrade", &web("without").image("app:v2"));
    assert_eq!(ns.get(&web("without"))["spec"]["replicas"], 4);
}

#[test]
fn a_tenant_who_may_not_read_the_policy_gets_no_guess_until_the_chart_lets_their_group() {
    let plane = exclusive();
    let rule = "hold: [{name: tuned, resources: [configmaps], fields: [data], for: [{managers: [tuner]}]}]";
    let _server = plane.install().complete(rule);
    let (ns, map) = (plane.namespace("tenant"), config_map("c").label("a", "b").with("/data/a", "1"));
    ns.by("helm").apply(&map).ok();
    ns.by("tuner").merge(&map, &json!({"data": {"a": "2"}})).warned("hold/recorded", &["handed back"]);
    ns.by("kubectl-label").merge(&map, &json!({}).label("by", "hand")).ok();
    let group = unique("team: a");
    let binding = objects::cluster_role_binding("edit", "edit", &group).with("/kind", "RoleBinding");
    ns.create(&binding).ok();
    let as_tenant = |command: &str| {
        paste(&plane, &format!("fieldwarden {command} -n {} --as ada --as-group '{group}'", ns.namespace))
    };
    wait_until("the binding", || as_tenant("audit cm").stdout.contains("leftovers"));

    let output = as_tenant("audit cm -o wide");
    assert!(
        output.code == Some(2) && output.stdout.contains("is not known") && output.stdout.contains("policyReaders"),
        "{output:?}"
    );
    assert!(!output.stdout.contains("hold/exposed") && !output.stdout.contains("repair"), "{output:?}");
    assert_eq!(
        json_of(&as_tenant(&format!("audit cm -o json {}", policy_flag(rule))))["findings"][0]["confirmed"],
        true
    );

    let values = json!({"policyReaders": [group]}).to_string();
    let rendered = plane.run(
        Tool::Helm4,
        "template manifests/chart -n fieldwarden --kube-version 1.30.0 -s templates/rbac.yaml -f -",
        &values,
    );
    plane.run(Tool::Kubectl, "apply --server-side --force-conflicts -f -", &rendered.ok().stdout).ok();
    wait_until("the grant", || json_of(&as_tenant("audit cm -o json"))["unread"] == json!([]));
    let found = json_of(&as_tenant("audit cm -o json"))["findings"].take();
    assert_eq!(gist(&found), ["leftovers/handEdit c"]);
    paste(&plane, commands(&found[0])[0]).ok();
}
