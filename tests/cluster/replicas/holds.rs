//! What is held, from whom, and what still goes through.

use serde_json::json;

use super::{HPA_CONTROLLER, count, settled, wait_for_the_next_second, wait_until_held};
use crate::{
    planes::{namespace, shared, wait_for_events},
    support::{
        Object, eventually,
        objects::{COUNT, deployment, hpa, named, workload},
    },
};

const ANNOTATION: &str = "fieldwarden.io/replicas";

#[test]
fn a_forced_apply_keeps_the_count_and_leaves_the_hpa_its_only_owner() {
    for kind in ["Deployment", "ReplicaSet", "StatefulSet", "ReplicationController"] {
        let ns = namespace("forced");
        let argo = ns.by("argocd-controller");
        let web = workload(kind, "web").replicas(2);
        argo.apply(&web).clean();
        ns.autoscale(&web, 4);

        let parts = ["HorizontalPodAutoscaler \"web\"", "argocd-controller", "from 4 to 2", "held at 4"];
        argo.force_apply(&web.clone().image("app:v2")).warned("replicas/held", &parts);

        let stored = ns.get(&web);
        assert_eq!((count(&stored), stored.stored_image()), (4, "app:v2"), "{kind}");
        assert_eq!(stored.owners_of(COUNT), [HPA_CONTROLLER]);
    }
}

#[test]
fn a_repeat_changes_nothing_and_a_dry_run_answers_alike_without_an_event() {
    for manager in ["argocd-controller", "helm"] {
        let ns = namespace("repeat");
        let web = workload("ReplicaSet", "web").replicas(2);
        ns.by(manager).apply(&web).clean();
        // A later applier, whose entry a refreshed time would change places with.
        ns.by("zz-labeller").apply(&named("apps/v1", "ReplicaSet", "web").label("a", "b")).clean();
        ns.autoscale(&web, 4);
        let before = settled(&ns, &web);
        wait_for_the_next_second(&ns);

        let dry =
            ns.by(manager).dry_run().force_apply(&web.clone().replicas(3)).warned("replicas/held", &["from 4 to 3"]);
        assert_eq!(count(&dry), 4);
        for _ in 0..2 {
            ns.by(manager).force_apply(&web).warned("replicas/held", &["from 4 to 2"]);
            let stored = ns.get(&web);
            assert_eq!(
                (stored.version(), &stored["metadata"]["generation"]),
                (before.version(), &before["metadata"]["generation"]),
                "{manager}"
            );
        }

        // Events are written in order, so the dry run's would be there by now.
        let events = wait_for_events(&ns, &web, || ns.by(manager).force_apply(&web));
        assert!(
            events
                .iter()
                .all(|event| event["reason"] == "ReplicasHeld" && event.text("/message").contains("from 4 to 2")),
            "{events:?}"
        );
        assert_eq!(events[0]["involvedObject"]["uid"], before["metadata"]["uid"]);
    }
}

#[test]
fn an_applier_is_recognised_without_a_field_manager_option() {
    let ns = namespace("inferred");
    let web = deployment("web").replicas(2);
    ns.create(&web).clean();
    ns.autoscale(&web, 4);

    ns.by_agent("argocd-application-controller/v3").merge(&web, &web).warned("replicas/held", &["argocd-application"]);
    assert_eq!((count(&ns.get(&web)), ns.get(&web).owners_of(COUNT)), (4, vec![HPA_CONTROLLER.into()]));
}

#[test]
fn any_other_manager_goes_through_and_only_a_deploy_tool_is_told_to_list_itself() {
    let ns = namespace("listed");
    let web = deployment("web").replicas(2);
    ns.by("ansible").create(&web).clean();

    for (replicas, manager) in [(5, "kubectl-edit"), (0, "kube-downscaler"), (3, "ansible")] {
        let reply = ns.by(manager).merge(&web, &json!({}).replicas(replicas));
        let is_advised = reply.warnings.join(" ").contains(&format!("`extraAppliers: [\"{manager}\"]`"));
        assert_eq!(is_advised, manager == "ansible", "{reply:?}");
        assert_eq!(count(&reply.warned("replicas/unlistedManager", &[manager])), replicas);
    }
    ns.by("kubectl-edit").merge(&web, &json!({}).label("a", "b")).clean();
}

#[test]
fn fleet_terraform_and_pulumi_are_appliers_by_default() {
    for manager in ["fleetagent", "terraform-provider-helm_v3.1.1", "pulumi-resource-kubernetes"] {
        let ns = namespace("tools");
        let web = deployment("web").replicas(2);
        let deploy =
            || if manager == "fleetagent" { ns.by(manager).apply(&web) } else { ns.by(manager).merge(&web, &web) };
        ns.by(manager).apply(&web).clean();
        ns.autoscale(&web, 4);
        assert_eq!(count(&deploy().warned("replicas/held", &[manager])), 4);
    }
}

#[test]
fn a_targets_kind_is_matched_as_the_hpa_controller_matches_it() {
    for (kind, works) in [("deployment", true), ("DEPLOYMENT", false), ("deployments", false)] {
        let ns = namespace("spelling");
        let web = deployment("web").replicas(2);
        ns.by("helm").apply(&web).clean();
        let autoscaler = ns.create(&hpa(&web, 4).with("/spec/scaleTargetRef/kind", kind)).ok();
        let outcome = if works { "SucceededRescale" } else { "FailedGetScale" };
        ns.wait_for(&autoscaler, |stored| stored["status"].to_string().contains(outcome) || count(&ns.get(&web)) == 4);

        assert_eq!(count(&ns.by("helm").apply(&web.replicas(3)).ok()), if works { 4 } else { 3 }, "{kind}");
    }
}

#[test]
fn the_deployment_controller_scales_its_replica_sets_unremarked() {
    let ns = namespace("rollout");
    // The controller copies the annotation to each ReplicaSet.
    let web = deployment("web").replicas(2).annotation(ANNOTATION, "hold").with("/spec/strategy/type", "Recreate");
    ns.by("helm").apply(&web).clean();
    settled(&ns, &web);
    ns.by("helm").apply(&web.image("app:v2")).clean();

    eventually("the rollout", || {
        let mut sets: Vec<_> =
            ns.list("apps/v1", "ReplicaSet").iter().map(|set| (set.stored_image().to_owned(), count(set))).collect();
        sets.sort();
        (sets == [("app:v1".into(), 0), ("app:v2".into(), 2)]).then_some(())
    });
    assert_eq!(shared().findings_in(&ns), [""; 0]);
}

#[test]
fn an_hpa_holds_only_its_own_target_and_only_while_it_exists() {
    let ns = namespace("target");
    let (web, namesake) = (deployment("web").replicas(2), workload("StatefulSet", "web").replicas(2));
    for manifest in [&web, &namesake, &deployment("api").replicas(2)] {
        ns.create(manifest).ok();
    }
    ns.create(&hpa(&named("other.example.com/v1", "Deployment", "api"), 1)).ok();
    ns.create(&hpa(&web, 1)).ok();
    wait_until_held(&ns, &web.clone().replicas(3), true);

    for other in [namesake, deployment("api")] {
        assert_eq!(count(&ns.by("helm").force_apply(&other.replicas(3)).clean()), 3);
    }
    ns.delete(&hpa(&web, 1)).ok();
    wait_until_held(&ns, &web.clone().replicas(3), false);
    ns.by("helm").force_apply(&web.clone().replicas(3)).clean();
    assert_eq!(count(&ns.get(&web)), 3);
}

#[test]
fn a_terminating_hpa_still_scales_and_so_still_holds() {
    let ns = namespace("terminating");
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web).clean();
    let autoscaler = ns.create(&hpa(&web, 1).with("/metadata/finalizers", json!(["example.com/keep"]))).ok();
    ns.delete(&autoscaler).ok();
    ns.autoscale(&web, 4);

    assert_eq!(count(&ns.by("helm").apply(&web).warned("replicas/held", &[])), 4);
}

#[test]
fn a_create_is_never_changed() {
    let ns = namespace("listed");
    let web = deployment("web").replicas(7).annotation(ANNOTATION, "hold");
    ns.create(&hpa(&web, 1)).ok();
    ns.by("helm").apply(&web).clean();
    assert_eq!(count(&ns.get(&web)), 7);
}

#[test]
fn the_annotation_and_the_policy_hold_and_release_wins_over_all() {
    for (prefix, web, reason) in [
        ("plain", deployment("web").annotation(ANNOTATION, "hold"), "is annotated"),
        ("listed", deployment("web"), "replicas.hold"),
    ] {
        let ns = namespace(prefix);
        let helm = ns.by("helm");
        helm.apply(&web.clone().replicas(2)).clean();
        ns.by("kubectl-scale").scale(&web, 5).warned("replicas/handedBack", &["helm"]);
        helm.apply(&web.clone().replicas(2)).warned("replicas/held", &[reason]);
        assert_eq!(count(&ns.get(&web)), 5);

        ns.autoscale(&web, 6);
        helm.apply(&web.clone().replicas(8).annotation(ANNOTATION, "release")).clean();
        assert_eq!(count(&ns.get(&web)), 8);
        ns.by("kubectl-scale").scale(&web, 9).clean();
        assert_eq!(ns.get(&web).owners_of(COUNT), ["kubectl-scale (scale)"]);
    }
}

#[test]
fn an_unknown_annotation_value_is_warned_of_where_it_matters() {
    let ns = namespace("typo");
    let web = deployment("web").replicas(2).annotation(ANNOTATION, "Hold\n");
    ns.by("helm").apply(&web).warned("replicas/unknownAnnotation", &[r#""Hold\n""#, "\"hold\" or \"release\""]);
    ns.by("helm").apply(&web.clone().image("app:v2")).clean();
    ns.by("helm").apply(&web.clone().replicas(3)).warned("replicas/unknownAnnotation", &[]);
    assert_eq!(count(&ns.get(&web)), 3);
}

#[test]
fn wiping_someone_elses_hold_resets_nothing_but_dropping_ones_own_does() {
    let ns = namespace("wipe");
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web.clone().annotation(ANNOTATION, "hold")).clean();
    assert_eq!(count(&ns.by("helm").apply(&web.clone().replicas(3)).clean()), 3);

    ns.by("kubectl-annotate").merge(&web, &json!({}).annotation(ANNOTATION, "hold")).clean();
    ns.by("kubectl-replace").update(&web).warned("replicas/held", &["held at 3"]);
    assert_eq!(count(&ns.get(&web)), 3);
}
