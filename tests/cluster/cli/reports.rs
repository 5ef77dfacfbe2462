//! `audit -o report`.

use serde_json::{Value, json};

use super::{fieldwarden, json_of};
use crate::{
    planes::{define, namespace, shared},
    support::{
        Object, Tool,
        objects::{self, config_map, crd, named},
        policy, scratch_dir,
    },
};

#[test]
fn reports_can_be_applied_and_a_mended_namespace_gets_an_empty_one() {
    let (plane, ns) = (&shared().plane, namespace("reported"));
    define(plane, &crd("openreports.io", "Report").with("/spec/versions/0/name", "v1alpha1"));
    let edited = ns.by("helm").apply(&config_map("edited").with("/data/a", "1")).ok();
    ns.by("kubectl-edit").merge(&edited, &json!({"data": {"b": "2"}})).ok();
    let publish = |status: i32| -> Value {
        let audit = fieldwarden(plane, &format!("audit -n {} -o report", ns.namespace));
        assert_eq!((audit.code, json_of(&audit)["items"].as_array().unwrap().len()), (Some(status), 1));
        plane.run(Tool::Kubectl, "apply --server-side -f -", &audit.stdout).ok();
        ns.get(&named("openreports.io/v1alpha1", "Report", "fieldwarden"))
    };

    let report = publish(1);
    let result = &report["results"][0];
    assert_eq!(report["summary"][result.text("/result")], 1);
    assert_eq!(
        ["/policy", "/source", "/properties/field", "/properties/manager", "/resources/0/kind", "/resources/0/uid"]
            .map(|at| result.text(at)),
        ["leftovers/handEdit", "fieldwarden", ".data.b", "kubectl-edit", "ConfigMap", edited.text("/metadata/uid")]
    );
    ns.delete(&edited).ok();
    assert_eq!(publish(0)["results"], json!([]));

    fieldwarden(plane, "audit configmaps -A -o report").fails_with("takes neither types nor -l");
    let everywhere = json_of(&fieldwarden(plane, "audit -A -o report --as ada"));
    let cluster = &everywhere["items"][0];
    assert_eq!((cluster.text("/kind"), cluster.text("/results/0/result")), ("ClusterReport", "error"));
}

#[test]
fn one_namespaces_report_leaves_the_clusters_alone_and_one_that_is_being_deleted_gets_none() {
    let (plane, ns) = (&shared().plane, namespace("reported"));
    let (itself, file) = (objects::namespace(&ns.namespace), scratch_dir().join("policy.yaml"));
    let rule = "protect: [{name: team, resources: [namespaces], labels: [team], owners: [{managers: [keeper]}]}]";
    std::fs::write(&file, policy(rule)).unwrap();
    ns.merge(&itself, &json!({}).label("team", "a")).ok();
    let reports = || {
        let arguments = format!("audit -n {} -o report --policy-file {}", ns.namespace, file.display());
        json_of(&fieldwarden(plane, &arguments))["items"].as_array().unwrap().clone()
    };
    let [report] = reports().try_into().unwrap();
    assert_eq!([report.text("/kind"), report.text("/results/0/resources/0/kind")], ["Report", "Namespace"]);

    ns.merge(&itself, &json!({"metadata": {"finalizers": ["example.com/keep"]}})).ok();
    ns.delete(&itself).ok();
    assert_eq!(reports(), [Value::Null; 0]);
}
