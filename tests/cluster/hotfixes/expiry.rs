//! A hotfix under the real deploy tools, from the edit to the deploy that undoes it.

use serde_json::{Value, json};

use super::*;
use crate::{cli::paste, planes::events_about, support::objects::is_sealed};

fn make_hotfix(ns: &Client, who: &str) -> String {
    kubectl(ns, &format!("set env deploy/web DEBUG=1 {who}")).ok();
    kubectl(ns, &format!("annotate deploy/web incident=17 {who}")).ok();
    kubectl(ns, &format!("set resources deploy/web --limits memory=2Gi {who}")).ok().stderr
}

#[track_caller]
fn assert_undone(ns: &Client, tool: &str) {
    let stored = ns.get(&web());
    assert_eq!((stored.text(MEMORY), variables(&stored)), ("1Gi", json!([])), "{tool}");
    assert_eq!([stored.annotation_value("incident"), stored.annotation_value(RECORD)], ["", ""], "{tool}");
    let entries = stored["metadata"]["managedFields"].to_string();
    assert!(
        !is_sealed(&stored) && !entries.contains("kubectl-set") && !entries.contains("fieldwarden"),
        "{tool}: {entries}"
    );
}

#[test]
fn a_hotfix_is_held_until_it_is_ended_and_the_next_deploy_then_undoes_it() {
    under_each_tool(|tool| {
        let ns = deployed(tool, &web());
        let warning = make_hotfix(&ns, ADA);
        let until = holds(&ns).last().unwrap().text("/until").to_owned();
        assert!(warning.contains(&format!("held until {until}")), "{warning}");

        assert!(deploy(&ns, tool, &web().image("app:v2")).contains("hold/held"), "{tool}");
        let stored = ns.get(&web());
        assert_eq!((stored.text(MEMORY), stored.stored_image()), ("2Gi", "app:v2"), "{tool}");
        assert_eq!(
            (variables(&stored)[0].text("/name"), stored.annotation_value("incident")),
            ("DEBUG", "17"),
            "{tool}"
        );

        holds_command(&ns, "end deploy/web").ok();
        assert_eq!(ns.get(&web())["spec"], stored["spec"]);
        assert!(deploy(&ns, tool, &web().image("app:v2")).contains("hold/expired"), "{tool}");
        assert_undone(&ns, tool);
    });
}

#[test]
fn the_first_deploy_after_its_time_undoes_it() {
    under_each_tool(|tool| {
        let ns = deployed(tool, &web());
        make_hotfix(&ns, NIGHT);
        wait_for_expiry(&ns);
        deploy(&ns, tool, &web());
        assert_undone(&ns, tool);
        wait_until("the Event", || events_about(&ns, &web()).iter().any(|event| event["reason"] == "HoldExpired"));
    });
}

/// Helm 3 sends no request for an object that has all that its chart does, so there the chart has to change too.
#[test]
fn a_hotfix_that_only_adds_is_removed_by_a_deploy_that_changes_nothing() {
    under_each_tool(|tool| {
        let ns = deployed(tool, &deployment("web"));
        kubectl(&ns, &format!("set env deploy/web DEBUG=1 TRACE=1 {NIGHT}")).ok();
        kubectl(&ns, &format!("set resources deploy/web --limits memory=2Gi {NIGHT}")).ok();
        let patch =
            json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 99, "nodeSelector": {"a": "b"}}}}});
        ns.as_user("nox", &["night"]).by("k9s").merge(&web(), &patch).ok();
        wait_for_expiry(&ns);
        deploy(&ns, tool, &if tool == "helm 3" { deployment("web").label("a", "b") } else { deployment("web") });
        let pod = ns.get(&web())["spec"]["template"]["spec"].clone();
        assert_eq!((&pod["containers"][0]["resources"], pod["containers"][0].get("env")), (&json!({}), None), "{tool}");
        assert_eq!(pod.get("nodeSelector"), None, "{tool}");
        // Helm 3 owns the defaults too, and does not show that its chart lacks this one.
        assert_eq!(pod["terminationGracePeriodSeconds"], if tool == "helm 3" { 99 } else { 30 }, "{tool}");
        assert_eq!(holds(&ns), [Value::Null; 0]);
    });
}

#[test]
fn a_change_in_the_manifest_wins_at_once_also_over_what_the_hotfix_added() {
    under_each_tool(|tool| {
        let ns = deployed(tool, &web());
        make_hotfix(&ns, ADA);
        let debug = json!([{"name": "DEBUG", "value": "0"}]);
        deploy(&ns, tool, &web().with(MEMORY, "3Gi").with(ENV, debug.clone()));
        let stored = ns.get(&web());
        assert_eq!((stored.text(MEMORY), variables(&stored)), ("3Gi", debug), "{tool}");
        assert_eq!(listed(&ns, &["field"]), json!([[".metadata.annotations.incident"]]), "{tool}");
    });
}

#[test]
fn following_the_warning_keeps_a_hotfix_for_good() {
    under_each_tool(|tool| {
        let ns = deployed(tool, &web());
        let warning = make_hotfix(&ns, NIGHT).replace("\nWarning: ", " ");
        let patch =
            paste(&installed().plane, &command_in(&warning[warning.find("To keep").unwrap()..], "fieldwarden holds"))
                .ok();
        let file = crate::support::scratch_dir().join("patch.yaml");
        std::fs::write(&file, patch.stdout).unwrap();
        let commit = format!("patch --local -f - --patch-file {} -o json", file.display());
        let manifest = json_of(&installed().plane.run(Tool::Kubectl, &commit, &web().to_string()).ok());
        assert_eq!(warning.contains("kubectl annotate"), tool == "helm 3", "{warning}");
        if tool == "helm 3" {
            paste(&installed().plane, &command_in(&warning, "kubectl annotate")).ok();
        } else {
            wait_for_expiry(&ns);
        }

        for image in ["app:v2", "app:v3"] {
            deploy(&ns, tool, &manifest.clone().image(image));
            let stored = ns.get(&web());
            let kept = (stored.text(MEMORY), stored.annotation_value("incident"), variables(&stored));
            assert_eq!(kept, ("2Gi", "17", json!([{"name": "DEBUG", "value": "1"}])), "{tool}");
        }
        assert_eq!(holds(&ns), [Value::Null; 0]);
    });
}
