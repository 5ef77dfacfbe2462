//! What Helm does beyond an apply: it checks who an object belongs to, and Helm 3 compares with its last release.

use serde_json::{Value, json};

use super::{chart, commands, documents, json_of, paste, plan::plan, planned, ways};
use crate::{
    planes::{exclusive, namespace, shared},
    support::{
        Object, Tool,
        objects::{self, config_map, deployment, hpa, named},
        unique,
    },
};

#[test]
fn an_input_that_was_rendered_for_another_namespace_is_refused() {
    let (plane, ns) = (&shared().plane, namespace("plan"));
    let chart = chart(&config_map("c").with("/metadata/namespace", "{{ .Release.Namespace }}").to_string());
    let rendered = |flags: &str| plane.run(Tool::Helm4, &format!("template web {chart} {flags}"), "").ok().stdout;
    let refused =
        plan(plane, &ns, "--manager helm", &rendered("")).fails_with("is in namespace \"default\", and -n says");
    assert_eq!(refused.code, Some(2));
    plan(plane, &ns, "--manager helm", &rendered(&format!("-n {}", ns.namespace))).ok();
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "r").with("/metadata/namespace", "default");
    plan(plane, &ns, "--manager helm", &role.to_string()).ok();
}

#[test]
fn a_plan_fails_just_where_helm_refuses_to_adopt_an_object() {
    let plane = &shared().plane;
    let labelled = |object: Value| object.label("app.kubernetes.io/instance", "{{ .Release.Name }}");
    let own = labelled(config_map("{{ .Release.Name }}-own"));
    let fixed = config_map("fixed");
    let constant = |object: Value| object.label("app.kubernetes.io/instance", "constant");
    for (objects, before, flags, is_refused) in [
        (vec![fixed.clone()], None, "", true),
        (vec![labelled(fixed.clone())], Some("old"), "", true),
        (vec![own.clone(), fixed.clone()], Some("old"), "", true),
        (vec![fixed.clone()], Some("old"), "--helm-release new", true),
        (vec![config_map("{{ .Release.Name }}-own"), fixed.clone()], Some("new"), "", false),
        (vec![own, fixed.clone()], Some("new"), "", false),
        (vec![constant(fixed.clone()), constant(config_map("r{{ .Release.Revision }}"))], Some("new"), "", false),
    ] {
        let (ns, chart) = (namespace("adopt"), chart(&documents(&objects)));
        let helm = |arguments: &str| plane.run(Tool::Helm4, &format!("{arguments} {chart} -n {}", ns.namespace), "");
        match before {
            Some(release) => drop(helm(&format!("install {release}")).ok()),
            None => drop(ns.by("operator").create(&fixed).ok()),
        }
        let output = plan(plane, &ns, &format!("--manager helm {flags}"), &helm("template new").ok().stdout);
        assert_eq!(
            (output.code, output.stdout.contains("--take-ownership")),
            (Some(is_refused.into()), is_refused),
            "{output:?}"
        );
        assert_eq!(helm("upgrade --install new").stderr.contains("invalid ownership metadata"), is_refused);
        helm("upgrade --install --take-ownership --force-conflicts new").ok();
    }

    // With no label, a renamed release looks like a chart that renames an object.
    for own in ["{{ .Release.Name }}-own", "folder-{{ .Release.Name }}", "{{ .Release.Name }}-a-{{ .Release.Name }}"] {
        let (ns, unlabelled) = (namespace("adopt"), chart(&documents(&[config_map(own), fixed.clone()])));
        let helm =
            |arguments: &str| plane.run(Tool::Helm4, &format!("{arguments} {unlabelled} -n {}", ns.namespace), "").ok();
        helm("install old");
        for name in ["new", "old-2"] {
            let output = plan(plane, &ns, "--manager helm", &helm(&format!("template {name}")).stdout);
            assert!(output.code == Some(2) && output.stdout.contains("--helm-release"), "{output:?}");
        }
    }

    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", &unique("shared"));
    let [first, second] = [0; 2].map(|_| namespace("adopt"));
    plane.run(Tool::Helm4, &format!("install web {} -n {}", chart(&role.to_string()), first.namespace), "").ok();
    assert_eq!([first, second].map(|ns| planned(plane, &ns, "--manager helm", &role).1), [0, 1]);
}

#[test]
fn a_client_side_upgrade_is_planned_from_the_stored_release_and_a_count_that_falls_fails_it() {
    let plane = exclusive();
    let mut server = None;
    let web = deployment("web").with("/spec/paused", true);
    let (before, after) = (web.clone().replicas(5).label("old", "x"), documents(&[web.clone(), hpa(&web, 1)]));
    for (tool, is_installed) in [(Tool::Helm3, false), (Tool::Helm4, false), (Tool::Helm3, true)] {
        if is_installed {
            server = Some(plane.install().complete(""));
        }
        let ns = plane.namespace("swap");
        let helm = |verb: &str, text: &str| {
            plane.run(tool, &format!("{verb} web {} -n {}", chart(text), ns.namespace), "").ok()
        };
        helm("install", &before.to_string());
        let (plan, code) = planned(&plane, &ns, "--manager helm", &after);
        assert_eq!(
            (&plan["resets"], code),
            (&json!({"field": ".spec.replicas", "live": 5, "becomes": 1}), 1),
            "{plan:#}"
        );
        assert!(
            plan.text("/prunes/0/field").starts_with(".metadata.labels") && plan["notKnown"] == json!([]),
            "{plan:#}"
        );
        assert_eq!(ways(&plan), if is_installed { vec!["run", "declare"] } else { vec!["declare"] });
        for command in commands(&plan) {
            paste(&plane, command).ok();
            assert_eq!(planned(&plane, &ns, "--manager helm", &after).1, 0);
        }
        helm("upgrade", &after);
        assert_eq!(ns.get(&web)["spec"]["replicas"], if is_installed { 5 } else { 1 });
    }
    drop(server);
}

#[test]
fn without_its_release_a_client_side_upgrade_says_what_is_not_known() {
    let (plane, ns, web) = (&shared().plane, namespace("swap"), deployment("web").with("/spec/paused", true));
    plane
        .run(
            Tool::Helm3,
            &format!("install web {} -n {}", chart(&web.clone().replicas(5).to_string()), ns.namespace),
            "",
        )
        .ok();
    ns.merge(&objects::secret("sh.helm.release.v1.web.v1"), &json!({"data": {"release": "eA=="}})).ok();
    let output = plan(plane, &ns, "--manager helm -o json", &web.to_string());
    let plan = &json_of(&output)["objects"][0];
    assert!(plan.text("/notKnown/0").contains("stored release") && plan["resets"]["live"] == 5, "{plan:#}");
}
