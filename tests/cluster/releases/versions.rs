//! Entries in an older API version.

use super::*;
use crate::{
    planes::define,
    support::{
        objects::{crd, hpa},
        unique, wait_until,
    },
};

#[test]
fn an_apply_passes_after_a_crd_has_dropped_the_version_of_some_entries() {
    let (shop, group) = (Shop::new(), format!("{}.example.com", unique("versions")));
    let mut definition = crd(&group, "Widget");
    let new = definition["spec"]["versions"][0].clone();
    definition["spec"]["versions"] = json!([new, new.clone().with("/name", "v1alpha1").with("/storage", false)]);
    define(bare(), &definition);
    let widget =
        |version: &str| named(&format!("{group}/{version}"), "Widget", "w").with("/spec", json!({"a": 1, "b": 1}));
    shop.ns.by("ci").apply(&widget("v1alpha1")).ok();
    shop.ns.by("operator").merge(&widget("v1alpha1"), &json!({"spec": {"theirs": 1}})).ok();
    shop.ns.by("operator").merge(&widget("v1"), &json!({"spec": {"later": 1}})).ok();
    define(bare(), &crd(&group, "Widget"));
    let next = widget("v1").with("/spec", json!({"a": 2}));
    wait_until("the apply to fail", || shop.ns.by("ci").dry_run().apply(&next).message().contains("v1alpha1"));

    let (report, code) = shop.moves(&format!("widgets.{group}/w --to ci"), &[widget("v1")]);
    assert!(code == 0 && report.text("/objects/0/notes/0").contains("v1alpha1"), "{report:#}");
    let stored = shop.ns.by("ci").apply(&next).ok();
    assert_eq!(stored["spec"], json!({"a": 2, "theirs": 1, "later": 1}));
    assert_eq!(stored.owners_of(&["spec", "theirs"]), ["operator"]);
}

#[test]
fn an_apply_in_the_new_version_passes_over_what_was_written_in_the_old_one() {
    let old = hpa(&web(), 1).with("/apiVersion", "autoscaling/v1").with("/spec/targetCPUUtilizationPercentage", 50);
    let metric = json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}}]);
    let new = hpa(&web(), 2).with("/spec/metrics", metric.clone());
    for is_edited in [false, true] {
        let shop = Shop::new();
        bare().run(Tool::Kubectl, &format!("apply -f - -n {}", shop.ns.namespace), &old.to_string()).ok();
        if is_edited {
            shop.ns.by("kubectl-edit").merge(&old, &json!({"spec": {"targetCPUUtilizationPercentage": 60}})).ok();
        }
        shop.ns.by("ci").apply(&new).refused(409, &["autoscaling/v1"]);
        let (report, code) = shop.moves("hpa/web --to ci", std::slice::from_ref(&new));
        assert_eq!((code, differences(&report).len()), (is_edited.into(), is_edited.into()), "{report:#}");
        shop.ours("move hpa/web --to ci --overwrite").ok();
        assert_eq!(shop.ns.by("ci").apply(&new).ok()["spec"]["metrics"], metric);
    }
}

#[test]
fn a_hand_edit_in_an_older_version_than_the_charts_is_a_difference() {
    let metric = json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}}]);
    let objects = [hpa(&web(), 1).with("/spec/metrics", metric)];
    let (shop, old) = (Shop::installed(Tool::Helm3, &objects), hpa(&web(), 1).with("/apiVersion", "autoscaling/v1"));
    shop.ns.by("kubectl-edit").merge(&old, &json!({"spec": {"targetCPUUtilizationPercentage": 60}})).ok();
    assert_eq!(differences(&shop.moves("--helm-release web --to helm", &objects).0), ["left .spec.metrics"]);
    shop.ours("move --helm-release web --to helm --overwrite").ok();
    shop.switch(&objects).ok();
}
