//! What the end of a hold undoes, what it has to leave, and what is kept of the earlier value.

use serde_json::{Value, json};

use super::*;
use crate::{
    planes::define,
    support::objects::{config_map, crd, named, secret},
};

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

#[test]
fn an_addition_that_is_mended_with_another_verb_expires_and_a_restart_does_not() {
    under_each_tool(|tool| {
        let ns = deployed(tool, &web());
        kubectl(&ns, &format!("set env deploy/web DEBUG=1 {NIGHT}")).ok();
        ns.as_user("nox", &["night"])
            .by("kubectl-edit")
            .edit(&web(), |it| it.with(&format!("{ENV}/0/value"), "2"))
            .ok();
        kubectl(&ns, &format!("rollout restart deploy/web {NIGHT}")).ok();
        wait_until("the expiry", || listed(&ns, &["state"]) == json!([["held"], ["expired"]]));
        deploy(&ns, tool, &web().label("a", "b"));
        let template = ns.get(&web())["spec"]["template"].to_string();
        assert!(template.contains("restartedAt") && !template.contains("DEBUG"), "{tool}: {template}");
    });
}

#[test]
fn a_rollback_by_hand_is_a_hotfix() {
    for tool in ["helm 4", "helm 3", "apply"] {
        let ns = deployed(tool, &web());
        let revision =
            |number| ns.wait_for(&web(), |it| it.annotation_value("deployment.kubernetes.io/revision") == number);
        revision("1");
        deploy(&ns, tool, &web().image("app:bad"));
        revision("2");
        assert!(kubectl(&ns, &format!("rollout undo deploy/web {ADA}")).ok().stderr.contains("held until"), "{tool}");
        deploy(&ns, tool, &web().image("app:bad"));
        assert_eq!(ns.get(&web()).stored_image(), "app:v1", "{tool}");
        deploy(&ns, tool, &web().image("app:mended"));
        assert_eq!(ns.get(&web()).stored_image(), "app:mended", "{tool}");
    }
}

#[test]
fn an_expired_limit_waits_for_the_request_that_needs_it() {
    let manifest = web().with("/spec/template/spec/containers/0/resources/requests/memory", "512Mi");
    for tool in ["helm 4", "apply"] {
        let ns = deployed(tool, &manifest);
        kubectl(&ns, &format!("set resources deploy/web --limits memory=4Gi {NIGHT}")).ok();
        kubectl(&ns, &format!("set resources deploy/web --requests memory=2Gi {ADA}")).ok();
        wait_for_expiry(&ns);
        for _ in 0..2 {
            deploy(&ns, tool, &manifest);
            assert_eq!(listed(&ns, &["state", "value"]), json!([["expired", "4Gi"], ["held", "2Gi"]]), "{tool}");
        }
        holds_command(&ns, "end deploy/web").ok();
        deploy(&ns, tool, &manifest);
        assert_eq!((ns.get(&web()).text(MEMORY), holds(&ns).len()), ("1Gi", 0), "{tool}");
    }
}

#[test]
fn an_expiry_removes_no_key_that_was_there_before_or_that_the_manifest_has_as_text() {
    let (ns, map) = (namespace("shop"), config_map("c").with("/data/a", "1"));
    let (nox, long) = (ns.as_user("nox", &["night"]).by("k9s"), "x".repeat(300));
    ns.by("helm").apply(&map).ok();
    ns.by("injector").merge(&map, &json!({"data": {"long": long}})).ok();
    ns.by("tuner").merge(&map, &json!({"data": {"tuned": "theirs", "tuned-long": long}})).ok();
    let hotfix =
        json!({"data": {"long": "2", "tuned": "2", "tuned-long": "2"}}).annotation("helm.sh/resource-policy", "keep");
    nox.merge(&map, &hotfix).ok();
    wait_for_expiry(&ns);
    let stored = ns.by("helm").apply(&map).ok();
    assert_eq!(stored["data"], json!({"a": "1", "long": "2", "tuned": "theirs", "tuned-long": "2"}));
    assert_eq!(stored.annotation_value("helm.sh/resource-policy"), "keep");

    for tool in ["helm 4", "apply"] {
        let ns = deployed(tool, &secret("s").with("/stringData/user", "a"));
        let ada = ns.as_user("ada", &["oncall"]).by("kubectl-edit");
        ada.merge(&secret("s"), &json!({"data": {"password": "bmV3"}})).ok();
        holds_command(&ns, "end secret/s").ok();
        deploy(&ns, tool, &secret("s").with("/stringData", json!({"user": "a", "password": "new"})));
        assert_eq!(ns.get(&secret("s")).text("/data/password"), "bmV3", "{tool}");
    }
}

#[test]
fn no_hotfix_gets_another_controllers_value_removed_however_often_and_however_long() {
    for (tool, theirs) in [("apply", "theirs".into()), ("helm 4", "theirs".into()), ("helm 4", "x".repeat(300))] {
        let map = config_map("c").with("/data", json!({"a": "1"}));
        let ns = deployed(tool, &map);
        ns.by("injector").merge(&map, &json!({"data": {"ca": theirs}})).ok();
        for attempt in ["mine", "mine again"] {
            let before = ns.get(&map)["data"]["ca"].clone();
            ns.as_user("ada", &["oncall"]).by("kubectl-edit").merge(&map, &json!({"data": {"ca": attempt}})).ok();
            holds_command(&ns, "end cm/c").ok();
            deploy(&ns, tool, &map);
            let expected = if before.as_str().unwrap().len() > 256 { json!(attempt) } else { before };
            assert_eq!(ns.get(&map)["data"]["ca"], expected, "{tool}");
        }
    }
}

#[test]
fn git_wins_at_once_over_a_hotfix_of_what_another_setter_has_added() {
    for added in ["tuned".into(), "x".repeat(300)] {
        let map = config_map("c").with("/data", json!({"a": "1"}));
        let ns = deployed("helm 4", &map);
        ns.by("tuner").merge(&map, &json!({"data": {"x": added}})).ok();
        ns.as_user("ada", &["oncall"]).by("kubectl-edit").merge(&map, &json!({"data": {"x": "mine"}})).ok();
        deploy(&ns, "helm 4", &map.clone().with("/data/x", "git"));
        assert_eq!(ns.get(&map)["data"]["x"], "git");
    }
}

#[test]
fn a_count_that_git_drops_during_its_hold_goes_back_to_the_earlier_one() {
    let ns = deployed("helm 4", &web());
    ns.as_user("ada", &["oncall"]).by("kubectl-edit").merge(&web(), &json!({"spec": {"replicas": 7}})).ok();
    let mut without = web();
    without["spec"].as_object_mut().unwrap().remove("replicas");
    deploy(&ns, "helm 4", &without);
    assert_eq!(ns.get(&web())["spec"]["replicas"], 7);
    holds_command(&ns, "end deploy/web").ok();
    deploy(&ns, "helm 4", &without);
    assert_eq!(ns.get(&web())["spec"]["replicas"], 3);
}

#[test]
fn an_expired_volume_waits_for_a_held_mount_that_the_manifest_points_elsewhere() {
    let (mounts, volumes) = ("/spec/template/spec/containers/0/volumeMounts", "/spec/template/spec/volumes");
    let mount = |name: &str| json!([{"name": name, "mountPath": "/data"}]);
    let manifest = web().with(mounts, mount("data")).with(volumes, json!([{"name": "data", "emptyDir": {}}]));
    let ns = deployed("helm 4", &manifest);
    let add = json!({}).with(volumes, json!([{"name": "dumps", "emptyDir": {}}]));
    ns.as_user("nox", &["night"]).by("kubectl-patch").patch("strategic-merge", &web(), &add).ok();
    let point =
        json!({}).with("/spec/template/spec/containers", json!([{"name": "app", "volumeMounts": mount("dumps")}]));
    ns.as_user("ada", &["oncall"]).by("kubectl-patch").patch("strategic-merge", &web(), &point).ok();
    wait_for_expiry(&ns);
    deploy(&ns, "helm 4", &manifest);
    assert_eq!(ns.get(&web()).pointer(mounts), Some(&mount("dumps")));
}

#[test]
fn a_path_into_an_added_map_names_its_hold_only_if_it_leads_to_the_one_value() {
    let ns = deployed("helm 4", &deployment("web"));
    kubectl(&ns, &format!("set resources deploy/web --limits memory=2Gi {ADA}")).ok();
    let end = |name| {
        holds_command(&ns, &format!("end deploy/web --field spec.template.spec.containers[*].resources.limits.{name}"))
    };
    assert_eq!(end("cpu").code, Some(1));
    end("memory").ok();
}

#[test]
fn another_setters_value_comes_back_though_the_hotfix_has_removed_it_in_between() {
    let map = config_map("c").with("/data", json!({"a": "1"}));
    let ns = deployed("helm 4", &map);
    ns.by("tuner").merge(&map, &json!({"data": {"x": "tuned"}})).ok();
    for value in [Value::Null, json!("mine")] {
        ns.as_user("ada", &["oncall"]).by("kubectl-edit").merge(&map, &json!({"data": {"x": value}})).ok();
    }
    holds_command(&ns, "end cm/c").ok();
    deploy(&ns, "helm 4", &map);
    assert_eq!(ns.get(&map)["data"]["x"], "tuned");
}

#[test]
fn a_hold_that_only_its_seal_remembers_removes_no_other_setters_key() {
    let map = config_map("c").with("/data", json!({"a": "1"}));
    let ns = deployed("helm 4", &map);
    ns.by("tuner").merge(&map, &json!({"data": {"x": "tuned"}})).ok();
    let saved = ns.by("pager").merge(&map, &json!({"data": {"x": "mine"}})).ok();
    ns.delete(&map).ok();
    ns.by("velero").create(&saved.clone().without("/metadata/resourceVersion").without("/metadata/uid")).ok();
    assert_eq!(listed(&ns, &["value"]), json!([["mine"]]));
    holds_command(&ns, "end cm/c").ok();
    deploy(&ns, "helm 4", &map);
    assert!(ns.get(&map)["data"]["x"].is_string());
}

#[test]
fn a_committed_hotfix_in_a_port_without_a_protocol_outlasts_its_end() {
    let ports = "/spec/template/spec/containers/0/ports";
    let committed = web().with(ports, json!([{"containerPort": 80, "name": "http"}]));
    let ns = deployed("apply", &web().with(ports, json!([{"containerPort": 80}])));
    let named =
        json!({}).with("/spec/template/spec/containers", json!([{"name": "app", "ports": committed.pointer(ports)}]));
    ns.as_user("ada", &["oncall"]).by("kubectl-edit").patch("strategic-merge", &web(), &named).ok();
    holds_command(&ns, "end deploy/web").ok();
    deploy(&ns, "apply", &committed);
    assert_eq!(ns.get(&web()).text(&format!("{ports}/0/name")), "http");
}

#[test]
fn a_migration_passes_over_a_hotfix_and_takes_anyone_elses_edit() {
    let map = config_map("c").label("migrated", "yes").with("/data", json!({"a": "1", "b": "1"}));
    let ns = deployed("helm 4", &map);
    let edit = |who: &Client, data: Value| who.by("kubectl-edit").merge(&map, &json!({"data": data})).ok();
    edit(&ns.as_user("ada", &["oncall"]), json!({"a": "ada", "b": "ada", "added": "ada"}));
    edit(&ns, json!({"b": "bob", "other": "bob"}));
    let as_oncall = format!(
        "upgrade web {} --kube-as-user ada --kube-as-group oncall --kube-as-group test:writers",
        chart(&map.to_string())
    );
    installed().plane.run(Tool::Helm4, &format!("{as_oncall} -n {}", ns.namespace), "").ok();
    assert_eq!(ns.get(&map)["data"], json!({"a": "ada", "b": "1", "added": "ada"}));
}
