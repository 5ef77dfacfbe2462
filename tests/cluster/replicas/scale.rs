//! Who owns the count after a write to `/scale`.

use serde_json::{Value, json};

use super::{HPA_CONTROLLER, count};
use crate::{
    planes::{exclusive, namespace},
    support::{
        Object,
        objects::{COUNT, deployment, named},
    },
};

fn scale(count: i64) -> Value {
    named("autoscaling/v1", "Scale", "web").replicas(count)
}

fn entries_of(stored: &Value, manager: &str) -> Vec<Value> {
    let entries = stored["metadata"]["managedFields"].as_array().unwrap().iter();
    entries.filter(|entry| entry["manager"] == manager).cloned().collect()
}

#[test]
fn hand_back_leaves_every_appliers_other_fields_alone() {
    let ns = namespace("back");
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web).clean();
    ns.by("pulumi-kubernetes-1").apply(&named("apps/v1", "Deployment", "web").replicas(2)).clean();
    // Listed under handBackTo, but never an owner of the count.
    let before = ns.by("kubectl").apply(&named("apps/v1", "Deployment", "web").label("a", "b")).clean();

    ns.autoscale(&web, 4);

    let stored = ns.get(&web);
    assert_eq!(stored.owners_of(COUNT), ["helm", "pulumi-kubernetes-1"]);
    for manager in ["helm", "pulumi-kubernetes-1", "kubectl"] {
        assert_eq!(entries_of(&stored, manager), entries_of(&before, manager));
    }
}

#[test]
fn an_update_entry_is_never_handed_back() {
    let ns = namespace("back");
    let web = deployment("web").replicas(2);
    ns.by("helm").create(&web).clean();
    ns.autoscale(&web, 4);

    let stored = ns.get(&web);
    assert_eq!((stored.owners_of(COUNT), entries_of(&stored, "helm").len()), (vec![HPA_CONTROLLER.into()], 1));
}

#[test]
fn a_scale_of_a_workload_that_is_not_held_is_left_as_the_api_server_made_it() {
    let ns = namespace("free");
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web).clean();

    ns.by("oncall").scale(&web, 5).clean();

    assert_eq!(ns.get(&web).owners_of(COUNT), ["oncall (scale)"]);
    ns.by("helm").apply(&web).refused(409, &["oncall"]);
}

#[test]
fn with_hand_back_always_the_next_deploy_resets_a_manual_scale() {
    let plane = exclusive();
    let _server = plane.install().complete("replicas: {handBackWhen: always}");
    let ns = plane.namespace("always");
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web).clean();

    ns.by("oncall").scale(&web, 5).warned("replicas/handedBack", &["helm"]);
    assert_eq!((count(&ns.get(&web)), ns.get(&web).owners_of(COUNT)), (5, vec!["helm".into()]));

    ns.by("helm").apply(&web).clean();
    assert_eq!(count(&ns.get(&web)), 2);
}

#[test]
fn a_scaler_that_nobody_would_record_is_recorded() {
    let ns = namespace("record");
    let named_scaler = ns.by("oncall");
    let anonymous = ns.as_account("keda/keda-operator").by_agent("client/v1");
    for (name, scaler, owner) in [("a", named_scaler, "oncall"), ("b", anonymous, "keda")] {
        let web = deployment(name);
        ns.by("helm").apply(&web).clean();

        scaler.scale(&web, 5).warned("replicas/scalerRecorded", &[owner]);

        assert_eq!((count(&ns.get(&web)), ns.get(&web).owners_of(COUNT)), (5, vec![format!("{owner} (scale)")]));
        let rival = ns.by("rival").through("scale").apply_to(&web, &scale(2).with("/metadata/name", name), false);
        rival.refused(409, &[&format!("conflict with \"{owner}\"")]);
    }
}

#[test]
fn the_hpa_is_recorded_unless_hand_back_applies() {
    for (applier, owners) in [("argocd-controller", vec![HPA_CONTROLLER]), ("helm", vec![])] {
        let ns = namespace("record");
        let web = deployment("web");
        ns.by(applier).apply(&web).clean();
        ns.autoscale(&web, 4);
        assert_eq!(ns.get(&web).owners_of(COUNT), owners);
    }
}

#[test]
fn a_real_conflict_on_an_apply_to_scale_surfaces_and_a_forced_one_is_handed_back() {
    let ns = namespace("listed");
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web).clean();
    let scaler = ns.by("scaler").through("scale");

    scaler.apply_to(&web, &scale(5), false).refused(409, &["conflict with \"helm\""]);
    // Sharing the count would give helm a conflict just as taking it would.
    scaler.apply_to(&web, &scale(2), false).warned("replicas/handedBack", &[]);
    scaler.apply_to(&web, &scale(5), true).warned("replicas/handedBack", &[]);

    assert_eq!((count(&ns.get(&web)), ns.get(&web).owners_of(COUNT)), (5, vec!["helm".into()]));
}

#[test]
fn a_scale_that_changes_nothing_is_harmless() {
    let ns = namespace("listed");
    let web = deployment("web").replicas(2);
    ns.by("kubectl-create").create(&web).clean();
    ns.by("oncall").scale(&web, 3).clean();
    ns.by("oncall").scale(&web, 3).clean();

    ns.by("argocd-controller").merge(&web, &json!({}).replicas(2)).warned("replicas/held", &[]);
    assert_eq!((count(&ns.get(&web)), ns.get(&web).owners_of(COUNT)), (3, vec!["oncall (scale)".into()]));
}
