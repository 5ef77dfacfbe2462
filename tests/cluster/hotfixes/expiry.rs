//! A hotfix under the real deploy tools, from the edit to the deploy that undoes it.

use serde_json::{Value, json};

use super::*;
use crate::{
    cli::paste,
    planes::{define, events_about},
    support::{
        in_parallel,
        objects::{config_map, crd, is_sealed, named, secret},
    },
};

fn under_each_tool(story: impl Fn(&str) + Sync) {
    in_parallel(2, TOOLS.len(), |at| story(TOOLS[at]));
}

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

#[test]
fn what_is_left_of_an_added_map_still_expires_once_the_manifest_has_a_part_of_it() {
    for tool in ["helm 4", "apply"] {
        let ns = deployed(tool, &deployment("web"));
        kubectl(&ns, &format!("set resources deploy/web --limits memory=2Gi,cpu=2 {ADA}")).ok();
        deploy(&ns, tool, &web().replicas(1));
        assert_eq!(listed(&ns, &["value", "isAdded"]), json!([["2", true]]), "{tool}");
        holds_command(&ns, "end deploy/web").ok();
        deploy(&ns, tool, &web().replicas(1));
        let limits = ns.get(&web())["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"].clone();
        assert_eq!(limits, json!({"memory": "1Gi"}), "{tool}");
    }
}

#[test]
fn an_expired_volume_waits_for_the_mount_that_needs_it() {
    let ns = deployed("helm 4", &web());
    let add = |who: Client, pod: Value| {
        who.by("kubectl-patch").patch("strategic-merge", &web(), &json!({}).with("/spec/template/spec", pod)).ok();
    };
    add(ns.as_user("nox", &["night"]), json!({"volumes": [{"name": "dumps", "emptyDir": {}}]}));
    let mount = json!({"containers": [{"name": "app", "volumeMounts": [{"name": "dumps", "mountPath": "/dumps"}]}]});
    add(ns.as_user("ada", &["oncall"]), mount);
    wait_for_expiry(&ns);
    deploy(&ns, "helm 4", &web());
    assert_eq!(listed(&ns, &["state"]), json!([["held"], ["expired"]]));
    holds_command(&ns, "end deploy/web").ok();
    deploy(&ns, "helm 4", &web());
    assert!(!ns.get(&web())["spec"].to_string().contains("dumps"));
}

#[test]
fn a_value_that_was_another_managers_comes_back_and_a_removal_is_undone() {
    let (ns, map) = (namespace("shop"), config_map("c").with("/data", json!({"a": "1", "b": "1"})));
    ns.by("helm").apply(&map).ok();
    ns.by("injector").merge(&map, &json!({"data": {"ca": "theirs"}})).ok();
    ns.as_user("nox", &["night"]).by("kubectl-edit").merge(&map, &json!({"data": {"ca": "mine", "b": null}})).ok();
    wait_for_expiry(&ns);
    let stored = ns.by("helm").apply(&map).warned("hold/expired", &[".data.b", ".data.ca", "nox"]);
    assert_eq!(stored["data"], json!({"a": "1", "b": "1", "ca": "theirs"}));
}

#[test]
fn each_change_starts_the_time_anew_and_keeps_the_first_earlier_value() {
    let ns = deployed("helm 4", &web());
    kubectl(&ns, &format!("set resources deploy/web --limits memory=2Gi {NIGHT}")).ok();
    wait_for_expiry(&ns);
    holds_command(&ns, "end --expired").ok();
    kubectl(&ns, &format!("set resources deploy/web --limits memory=4Gi {ADA}")).ok();
    deploy(&ns, "helm 4", &web());
    assert_eq!(listed(&ns, &["user", "state", "value", "was"]), json!([["ada", "held", "4Gi", "1Gi"]]));
}

#[test]
fn a_custom_resources_hotfix_expires_and_stays_listed_where_helm_3_cannot_show_its_chart() {
    define(&installed().plane, &crd("hotfixes.example.com", "Gauge"));
    let gauge = named("hotfixes.example.com/v1", "Gauge", "g").with("/spec/size", 1);
    for tool in ["helm 4", "apply", "helm 3"] {
        let ns = deployed(tool, &gauge);
        ns.as_user("nox", &["night"]).by("k9s").merge(&gauge, &json!({"spec": {"size": 2, "extra": {"a": 1}}})).ok();
        wait_until("the expiry", || listed(&ns, &["state"]) == json!([["expired"], ["expired"]]));
        deploy(&ns, tool, &gauge.clone().label("a", "b"));
        if tool == "helm 3" {
            assert_eq!(listed(&ns, &["state", "was"]), json!([["expired", null], ["expired", 1]]));
        } else {
            assert_eq!(ns.get(&gauge)["spec"], gauge["spec"], "{tool}");
        }
    }
}

#[test]
fn the_earlier_value_is_kept_only_under_an_expiry_if_short_and_never_for_a_secret_or_a_log() {
    let ns = namespace("shop");
    let (longest, too_long) = (format!("earlier-{}", "x".repeat(248)), format!("earlier-{}", "y".repeat(249)));
    let map = config_map("c").with("/data", json!({"a": longest, "b": too_long, "c": "earlier-tuned"}));
    let password = secret("s").with("/data/a", "ZWFybGllcg==");
    let ada = ns.as_user("ada", &["oncall"]).by("kubectl-edit");
    for object in [&map, &password] {
        ns.by("helm").apply(object).ok();
    }
    ada.merge(&map, &json!({"data": {"a": "2", "b": "2"}})).ok();
    ns.by("tuner").merge(&map, &json!({"data": {"c": "2"}})).ok();
    ada.merge(&password, &json!({"data": {"a": "bmV3", "added": "bmV3"}})).ok();
    assert_eq!(listed(&ns, &["was"]), json!([[longest], [null], [null], [null], [null]]));
    assert_eq!(ns.get(&map)["metadata"].to_string().matches("earlier").count(), 1);
    assert!(!ns.get(&password)["metadata"].to_string().contains("was"));
    let shown = ["", "-o json", "-o patch"].map(|format| holds_command(&ns, format).ok().stdout).concat();
    assert!(!shown.contains("bmV3") && !shown.contains("ZWFy"), "{shown}");

    for (object, name) in [(&map, "cm/c"), (&password, "secret/s")] {
        ns.by("helm").apply(object).ok();
        holds_command(&ns, &format!("end {name}")).ok();
        let reply = ns.by("helm").apply(object);
        assert!(!reply.warnings.concat().contains("earlier"));
        assert_eq!(reply.ok()["data"], object["data"]);
    }
    wait_until("the Events", || ns.list("v1", "Event").iter().any(|event| event["reason"] == "HoldExpired"));
    assert!(!Value::from(ns.list("v1", "Event")).to_string().contains("earlier-"));
    assert_eq!(installed().server.logged("earlier-"), [Value::Null; 0]);
}

#[test]
fn a_hotfix_in_what_another_setter_has_added_takes_none_of_that_along() {
    let ns = deployed("helm 4", &deployment("web"));
    let set = |who: &Client, containers: Value| {
        who.patch("strategic-merge", &web(), &json!({}).with("/spec/template/spec/containers", containers)).ok();
    };
    let limits = |limits: Value| json!({"name": "app", "resources": {"limits": limits}});
    set(&ns.by("tuner"), json!([limits(json!({"cpu": "1"})), {"name": "side", "image": "v1"}]));
    set(
        &ns.as_user("nox", &["night"]).by("k9s"),
        json!([limits(json!({"memory": "2Gi"})), {"name": "side", "image": "v2"}]),
    );
    wait_for_expiry(&ns);
    deploy(&ns, "helm 4", &deployment("web"));
    let containers = ns.get(&web())["spec"]["template"]["spec"]["containers"].clone();
    assert_eq!((&containers[0]["resources"]["limits"], containers[1].text("/name")), (&json!({"cpu": "1"}), "side"));
    assert_eq!(listed(&ns, &["rule"]), json!([["tuned"], ["tuned"]]));
}
