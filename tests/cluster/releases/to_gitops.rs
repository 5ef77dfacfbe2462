//! A release goes to Argo CD, Flux or any applier, and back.

use super::*;
use crate::{
    gitops::replay::{self, Replay},
    support::in_parallel,
};

const TOOLS: [&str; 4] = ["argocd", "argocd ServerSideApply=true", "kustomize-controller", "ci"];

impl Shop {
    fn sync(&self, words: &str, manifest: &Value) {
        match words {
            "ci" => self.ns.by("ci").apply(manifest).ok(),
            _ => Replay::new(replay::Tool::named(words), self.ns.clone()).deploy(manifest).ok(),
        };
    }
}

fn manager(words: &str) -> String {
    replay::Tool::named(words).manager().into()
}

/// The application without one variable, one key and one label.
fn slimmer() -> [Value; 2] {
    let variables = json!([{"name": "LEVEL", "value": "info"}]);
    [web().with(&format!("{CONTAINER}/env"), variables).without("/metadata/labels"), settings().without("/data/b")]
}

#[test]
fn the_new_tool_prunes_what_it_drops_whether_or_not_it_has_deployed_before() {
    in_parallel(2, TOOLS.len() * 4, |at| {
        let (words, helm, is_first) = (TOOLS[at / 4], [Tool::Helm3, Tool::Helm4][at % 2], at % 4 < 2);
        let (objects, shop) = (application(), Shop::installed(helm, &application()));
        if !is_first {
            // Without force, a manifest's `1000m` conflicts with Helm's stored `1`.
            let cpu = format!("{CONTAINER}/resources/limits/cpu");
            for manifest in &[slimmer()[0].clone().with(&cpu, "1"), slimmer()[1].clone()] {
                shop.sync(words, manifest);
            }
        }
        let (report, code) = shop.moves(&format!("--helm-release web --to {}", manager(words)), &objects);
        assert!(code == 0 && report.text("/notes/0").contains("`helm uninstall`"), "{words}: {report:#}");
        assert_eq!(report.to_string().contains(r#"[".data.b"]"#), !is_first, "{words}: {report:#}");
        for object in &objects {
            assert!(shop.managers(object).iter().all(|name| name.starts_with(&manager(words))), "{words}");
        }
        assert!(
            !shop.ns.get(&objects[3])["metadata"].to_string().contains("czNjcjN0"),
            "a Secret's value is in its metadata"
        );

        let before = shop.contents(&objects[2..]);
        slimmer().iter().chain(&objects[2..]).for_each(|manifest| shop.sync(words, manifest));
        let [deployment, map] = slimmer().map(|manifest| shop.ns.get(&manifest));
        assert_eq!(map["data"], json!({"a": "1"}), "{words}");
        assert_eq!(deployment.pointer(&format!("{CONTAINER}/env/1")), None, "{words}");
        assert_eq!(
            [deployment.label_value("tier"), map.annotation_value("meta.helm.sh/release-name")],
            ["", ""],
            "{words}"
        );
        assert_eq!(shop.contents(&objects[2..]), before, "{words}");
    });
}

#[test]
fn a_release_comes_back_with_or_without_its_record() {
    in_parallel(2, TOOLS.len() * 2, |at| {
        let (words, is_forgotten, objects) = (TOOLS[at / 2], at % 2 == 0, [web(), settings()]);
        let shop = Shop::installed(Tool::Helm4, &objects);
        shop.ours(&format!(
            "move --helm-release web --to {} {}",
            manager(words),
            if is_forgotten { "--forget" } else { "" }
        ))
        .ok();
        assert_eq!(shop.run(Tool::Helm4, "list -q").ok().stdout.is_empty(), is_forgotten);
        let newer = settings().with("/data", json!({"a": "1", "b": "1", "c": "1"}));
        for manifest in &[web().replicas(3), newer.clone()] {
            shop.sync(words, manifest);
        }

        let source =
            if is_forgotten { "deploy/web cm/settings --to-release web" } else { "--helm-release web --to helm" };
        let back = format!("{source} {}", if words == "ci" { "--from ci" } else { "" });
        let (report, code) = shop.moves(&back, &objects);
        let expected = if is_forgotten { vec![] } else { vec!["left .data.c", "left .spec.replicas"] };
        assert_eq!(
            (differences(&report), code),
            (expected.iter().map(ToString::to_string).collect(), i32::from(!is_forgotten)),
            "{words}"
        );
        assert_eq!(report["notes"].to_string().contains("turn its pruning off"), words != "ci", "{report:#}");
        assert_eq!(shop.moves(&format!("{back} --overwrite"), &objects).1, 0);

        let template = shop.ns.get(&web())["spec"]["template"].take();
        shop.upgrade(Tool::Helm4, "web", &[web(), settings().without("/data/b")]).ok();
        assert_eq!(shop.ns.get(&newer)["data"], json!({"a": "1"}), "{words}");
        assert_eq!(shop.ns.get(&web())["spec"]["template"], template);
        for object in &objects {
            let metadata = shop.ns.get(object)["metadata"].to_string();
            assert!(!metadata.contains("argocd") && !metadata.contains("kustomize"), "{metadata}");
            assert_eq!(shop.managers(object), ["helm/Apply"], "{words}");
        }
    });
}

#[test]
fn the_record_stays_until_all_has_moved() {
    let (objects, shop) = (application(), Shop::installed(Tool::Helm3, &application()));
    shop.upgrade(Tool::Helm3, "web", &objects).ok();
    shop.run(Tool::Kubectl, "set image deploy/web app=app:hotfix").ok();
    let is_stored = || !shop.run(Tool::Kubectl, "get secrets -l owner=helm -o name").ok().stdout.is_empty();
    let (report, code) = shop.moves("--helm-release web --to kustomize-controller --forget", &objects);
    assert!(code == 1 && is_stored() && report["notes"].to_string().contains("stops at no conflict"), "{report:#}");
    shop.ours("move --helm-release web --to kustomize-controller --forget --overwrite --dry-run").ok();
    assert!(is_stored());
    assert_eq!(shop.moves("--helm-release web --to kustomize-controller --forget --overwrite", &objects).1, 0);
    assert!(!is_stored());
}

#[test]
fn a_move_that_is_stopped_halfway_ends_the_same_when_it_is_run_again() {
    let (objects, shop) = (application(), Shop::installed(Tool::Helm3, &application()));
    // Someone who may not patch everything stops where a kill could.
    shop.run(Tool::Kubectl, "create role some --verb get,list,patch,delete --resource secrets,configmaps").ok();
    shop.run(Tool::Kubectl, "create rolebinding some --role some --user half").ok();
    let arguments = "--helm-release web --to argocd-controller --forget";
    crate::support::wait_until("the role", || {
        statuses(&shop.json(&format!("move {arguments} --dry-run")).0).len() == 5
            && shop.ours("plan --helm-release web --as half").stderr.is_empty()
    });
    let (report, code) = shop.moves(&format!("{arguments} --as half"), &objects);
    assert_eq!((code, statuses(&report)), (2, vec!["moved", "moved", "failed", "failed", "failed"]));
    // And this is one between the two patches of an object.
    let annotated = json!({}).annotation("kubectl.kubernetes.io/last-applied-configuration", "{}");
    shop.ns.by("fieldwarden-move").merge(&settings(), &annotated).ok();
    assert_eq!(shop.moves(arguments, &objects).1, 0);
    assert!(objects.iter().all(|object| shop.managers(object) == ["argocd-controller/Apply"]));
}

#[test]
fn of_two_tools_on_one_object_the_user_has_to_name_one() {
    let shop = Shop::new();
    shop.sync("kustomize-controller", &settings());
    shop.ns.by("kubectl").apply(&config_map("settings").with("/data/own", "1")).ok();
    shop.ns.by("operator").create(&config_map("made")).ok();
    let (report, code) = shop.moves("cm/settings cm/made --to ci", &[settings()]);
    assert_eq!((code, statuses(&report)), (1, vec!["left", "left"]));
    assert!(report["objects"].as_array().unwrap().iter().all(|it| it.text("/problem").contains("--from")));
    shop.ours("move cm/settings --from kustomize-controller --to ci").ok();
    assert_eq!(shop.ns.by("ci").apply(&settings().without("/data/b")).ok()["data"], json!({"a": "1", "own": "1"}));
}

#[test]
fn the_first_client_side_sync_leaves_the_keys_that_others_have_added() {
    let objects = [settings(), application()[3].clone()];
    let shop = Shop::installed(Tool::Helm3, &objects);
    for object in &objects {
        shop.ns.by("operator").merge(object, &json!({"data": {"theirs": "MQ=="}}).label("theirs", "1")).ok();
    }
    shop.ours("move --helm-release web --to argocd-controller").ok();
    for object in &objects {
        shop.sync("argocd", object);
        let stored = shop.ns.get(object);
        assert_eq!([stored.text("/data/theirs"), stored.label_value("theirs")], ["MQ==", "1"]);
    }
}

#[test]
fn the_record_stays_if_a_manager_is_misspelt_or_an_object_cannot_be_compared() {
    let twice = json!([{"name": "LEVEL", "value": "a"}, {"name": "LEVEL", "value": "b"}]);
    for (object, flags, cause) in [
        (web(), "--from hlem", "--from does not name"),
        (web().with(&format!("{CONTAINER}/env"), twice), "", "compared"),
    ] {
        let shop = Shop::installed(Tool::Helm3, &[object]);
        let (report, code) = shop.json(&format!("move --helm-release web --to argocd-controller --forget {flags}"));
        assert!(
            code == 1 && report.text("/objects/0/problem").contains(cause) && report["forgotten"] == json!([]),
            "{report:#}"
        );
    }
}
