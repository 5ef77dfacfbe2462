//! What `plan --helm-release` says, beside what Helm then does.

use super::*;
use crate::{
    cli::{on_a_terminal, paste, plan::plan},
    support::{in_parallel, objects::crd, run, unique, wait_until},
};

#[test]
fn the_forecast_of_each_hand_edit_is_what_helm_then_does() {
    let ways = [(Tool::Helm3, "--server-side"), (Tool::Helm4, ""), (Tool::Helm3, "")];
    in_parallel(2, HAND_EDITS.len() * ways.len(), |at| {
        let ((edit, conflicts, lost_edits), (tool, flag)) = (HAND_EDITS[at / ways.len()], ways[at % ways.len()]);
        let (objects, is_server_side) = (application(), tool == Tool::Helm4 || !flag.is_empty());
        let shop = Shop::installed(tool, &objects);
        shop.run(Tool::Kubectl, edit).ok();
        let (report, code) = shop.json(&format!("plan --helm-release web {flag}"));
        let (said, conflicts) = (&report["release"], if is_server_side { conflicts } else { 0 });
        let verdict = if conflicts > 0 {
            "fails"
        } else if lost_edits > 0 {
            "overwrites"
        } else {
            "ready"
        };
        assert_eq!(
            json!([said["verdict"], said["conflicts"], said["lostEdits"], code]),
            json!([verdict, conflicts, lost_edits, i32::from(verdict != "ready")]),
            "{edit} {flag}: {report:#}"
        );

        let (before, arguments) = (shop.contents(&objects), if flag.is_empty() { "" } else { SWITCH });
        let upgraded = shop.upgrade(Tool::Helm4, &format!("web {arguments}"), &objects);
        assert_eq!(upgraded.stderr.contains("conflict"), conflicts > 0, "{edit}: {upgraded:?}");
        if conflicts > 0 {
            shop.upgrade(Tool::Helm4, &format!("web {arguments} --force-conflicts"), &objects).ok();
        }
        let after = shop.contents(&objects);
        assert_eq!(after != before, lost_edits > 0, "{edit} {flag}");
        assert_eq!(
            after[0]["spec"]["template"] != before[0]["spec"]["template"],
            said["restarts"] == 1,
            "{edit} {flag}"
        );
    });
}

#[test]
fn every_release_has_a_row_and_each_advised_command_runs() {
    let [edited, clean] = [(); 2].map(|()| Shop::installed(Tool::Helm3, &application()));
    edited.upgrade(Tool::Helm3, "small", &[config_map("small")]).ok();
    edited.run(Tool::Kubectl, "set image deploy/web app=app:hotfix").ok();
    let output = edited.ours("plan --helm-release * --server-side");
    let rows: Vec<String> =
        output.stdout.lines().map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[1..3], ["small 1 deployed ready 0 0 0", "web 1 deployed fails 1 1 1"], "{output:?}");
    assert_eq!(output.code, Some(1));

    let details = paste(bare(), output.stdout.lines().last().unwrap());
    assert!(details.stdout.contains("owned by kubectl-set"), "{details:?}");
    let compared = paste(bare(), details.stdout.lines().find(|line| line.contains("fieldwarden move")).unwrap());
    assert!(compared.stdout.contains(r#"live "app:hotfix", manifest "app:v1""#), "{compared:?}");
    assert_eq!(edited.managers(&web()), ["helm/Update", "kubectl-set/Update"]);

    assert!(
        edited.ours("plan --helm-release * -o markdown").stdout.contains("| `web` | `1` | `deployed` | `overwrites` |")
    );
    let terminal = run(&mut on_a_terminal(bare(), &format!("plan --helm-release '*' -n {}", clean.ns.namespace)), "");
    assert!(terminal.ok().stdout.contains("1 of 1 releases planned"));
}

#[test]
fn releases_of_all_namespaces_are_each_planned_in_their_own() {
    let shops = [(); 2].map(|()| Shop::new());
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "{{ .Release.Namespace }}")
        .with("/metadata/namespace", "any");
    for shop in &shops {
        shop.upgrade(Tool::Helm3, "everywhere", &[settings(), role.clone()]).ok();
    }
    shops[1].run(Tool::Kubectl, r#"patch cm/settings -p {"data":{"a":"2"}}"#).ok();
    let report = json_of(&fieldwarden(bare(), "plan --helm-release everywhere -A --server-side -o json"));
    for (shop, verdict) in shops.iter().zip(["ready", "fails"]) {
        let is_its = |it: &&Value| it["release"]["namespace"] == shop.ns.namespace.as_str();
        let own = report["releases"].as_array().unwrap().iter().find(is_its).unwrap();
        assert_eq!((own.text("/release/verdict"), own["objects"].as_array().unwrap().len()), (verdict, 2));
    }
}

#[test]
fn with_an_input_it_lists_just_what_helm_deletes() {
    for tool in [Tool::Helm3, Tool::Helm4] {
        let [kept, taken, hooked] = ["kept", "taken", "hooked"].map(config_map);
        let shop = Shop::installed(
            tool,
            &[settings(), kept.clone(), taken.clone(), hooked.clone(), config_map("gone"), web()],
        );
        shop.run(Tool::Kubectl, "annotate cm/kept helm.sh/resource-policy=keep").ok();
        shop.run(Tool::Kubectl, "delete cm/gone").ok();
        shop.upgrade(Tool::Helm3, "other --take-ownership", std::slice::from_ref(&taken)).ok();
        let next = [web().image("app:v2"), hooked.clone().annotation("helm.sh/hook", "pre-delete")];
        let planned = || plan(bare(), &shop.ns, "--helm-release web -o json", &documents(&next));

        let (output, place) = (planned(), &shop.ns.namespace);
        let said = json_of(&output)["release"].take();
        let deleted = |name: &str, by: Value| json!({"object": format!("ConfigMap {place}/{name}"), "deployedBy": by});
        let other = json!(format!("the Helm release {place}/other"));
        assert_eq!(
            said["deletes"],
            json!([deleted("hooked", Value::Null), deleted("settings", Value::Null), deleted("taken", other)])
        );
        assert_eq!((output.code, &said["restarts"], &said["lostEdits"]), (Some(1), &json!(1), &json!(0)));

        paste(bare(), said.text("/advice/0/command")).ok();
        assert_eq!(json_of(&planned().ok())["release"]["deletes"].as_array().unwrap().len(), 2);
        shop.upgrade(tool, "web", &next).ok();
        assert_eq!([settings(), hooked, kept, taken].map(|it| shop.ns.exists(&it)), [false, false, true, true]);
    }
}

#[test]
fn helm_checks_whose_an_object_is_only_if_it_is_new_to_the_release() {
    let shop = Shop::installed(Tool::Helm4, &[settings()]);
    shop.upgrade(Tool::Helm4, "other --take-ownership", &[settings(), config_map("theirs")]).ok();
    for (next, passes) in [(vec![settings(), config_map("theirs")], false), (vec![settings()], true)] {
        let output = plan(bare(), &shop.ns, "--helm-release web", &documents(&next));
        assert_eq!(output.stdout.contains("invalid ownership metadata"), !passes, "{output:?}");
        assert!(output.stdout.contains("/other too"), "{output:?}");
        assert_eq!(shop.upgrade(Tool::Helm4, "web", &next).code == Some(0), passes);
    }
}

#[test]
fn a_manifest_that_only_a_client_side_upgrade_accepts_fails_the_forecast() {
    let twice = json!([{"name": "LEVEL", "value": "a"}, {"name": "LEVEL", "value": "b"}]);
    let objects = [web().with(&format!("{CONTAINER}/env"), twice)];
    let shop = Shop::installed(Tool::Helm3, &objects);
    let output = shop.ours("plan --helm-release web --server-side");
    assert!(output.code == Some(1) && output.stdout.contains("duplicate entries"), "{output:?}");
    let (report, code) = shop.moves("--helm-release web --to helm", &objects);
    assert!(code == 1 && report.text("/objects/0/problem").contains("duplicate entries"), "{report:#}");
    shop.switch(&objects).fails_with("duplicate entries");
}

#[test]
fn a_crd_in_the_chart_excuses_neither_an_unknown_field_nor_an_unknown_kind() {
    let (shop, group) = (Shop::new(), format!("{}.example.com", unique("strict")));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"known": {"type": "integer"}}}}});
    let definition = crd(&group, "Widget").with("/spec/versions/0/schema/openAPIV3Schema", schema);
    let objects = [definition.clone(), named(&format!("{group}/v1"), "Widget", "w").with("/spec/unknown", 1)];
    shop.upgrade(Tool::Helm3, "web", &[settings()]).ok();
    let output = plan(bare(), &shop.ns, "--helm-release web", &documents(&objects));
    assert!(output.code == Some(1) && output.stdout.contains("serves no kind Widget"), "{output:?}");
    shop.upgrade(Tool::Helm3, "web", &objects).fails_with("no matches for kind");

    shop.upgrade(Tool::Helm3, "web", &objects[..1]).ok();
    wait_until("the kind", || shop.upgrade(Tool::Helm3, "web --disable-openapi-validation", &objects).code == Some(0));
    let (report, _) = shop.json("plan --helm-release web --server-side");
    shop.switch(&objects).fails_with("unknown");
    assert_eq!(report["release"]["verdict"], "fails", "{report:#}");
}
