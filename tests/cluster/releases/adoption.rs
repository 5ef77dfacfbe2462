//! Objects join a release: from kubectl, or from another release.

use super::*;
use crate::support::{objects::crd, unique};

const KEEP: &str = "helm.sh/resource-policy";

#[test]
fn helm_adopts_what_kubectl_has_made_and_prunes_what_the_chart_drops() {
    let cases = [
        ("apply", Tool::Helm4, true),
        ("apply --server-side", Tool::Helm4, false),
        ("create", Tool::Helm4, false),
        ("apply", Tool::Helm3, false),
    ];
    for (verb, helm, has_a_release) in cases {
        let (shop, label) = (Shop::new(), unique("adopted"));
        let definition = crd(&format!("{label}.example.com"), "Widget");
        let objects: Vec<Value> =
            application().into_iter().chain([definition]).map(|it| it.label("part", &*label)).collect();
        let objects: Vec<Value> =
            objects
                .into_iter()
                .map(|it| {
                    if it["kind"] == "Deployment" {
                        it.with("/spec/template/metadata/labels/part", &*label)
                    } else {
                        it
                    }
                })
                .collect();
        bare().run(Tool::Kubectl, &format!("{verb} -f - -n {}", shop.ns.namespace), &documents(&objects)).ok();
        if has_a_release {
            shop.upgrade(helm, "web", &[config_map("first")]).ok();
        }
        shop.upgrade(helm, "web", &objects).fails_with("invalid ownership metadata");
        crate::support::wait_until("the pods", || !shop.ns.list("v1", "Pod").is_empty());

        let (report, code) = shop.moves(&format!("-l part={label} --to helm --to-release web"), &objects);
        assert_eq!((code, statuses(&report)), (0, vec!["moved"; 6]), "{verb}: {report:#}");
        let (before, mut next) = (shop.contents(&objects), objects.clone());
        next[1] = next[1].clone().with("/data", json!({"a": "2"}));
        shop.upgrade(helm, "web", &next).ok();
        let data = if helm == Tool::Helm4 { json!({"a": "2"}) } else { json!({"a": "2", "b": "1"}) };
        let mut expected = before;
        expected[1]["data"] = data;
        assert_eq!(shop.contents(&objects), expected, "{verb}");
        assert!(objects.iter().all(|object| shop.managers(object).iter().all(|name| name.starts_with("helm/"))));
    }
}

#[test]
fn a_hand_edit_of_what_kubectl_has_applied_is_shown_before_the_adoption() {
    let shop = Shop::new();
    bare().run(Tool::Kubectl, &format!("apply -f - -n {}", shop.ns.namespace), &web().to_string()).ok();
    shop.run(Tool::Kubectl, "scale deploy/web --replicas 3").ok();
    assert_eq!(shop.json("move deploy/web --to helm").0.text("/objects/0/status"), "left");
    assert_eq!(differences(&shop.moves("deploy/web --to-release web", &[web()]).0), ["left .spec.replicas"]);
    assert_eq!(
        differences(&shop.moves("deploy/web --to-release web --overwrite", &[web()]).0),
        ["moved .spec.replicas"]
    );
    shop.upgrade(Tool::Helm4, "web", &[web()]).ok();
}

#[test]
fn the_new_release_takes_an_object_and_the_old_one_does_not_delete_it() {
    for (old, new) in [(Tool::Helm3, Tool::Helm3), (Tool::Helm3, Tool::Helm4), (Tool::Helm4, Tool::Helm4)] {
        let shop = Shop::installed(old, &[web(), settings()]);
        let (report, code) = shop.moves("cm/settings --to helm --to-release config", &[settings()]);
        assert!(code == 0 && report.text("/notes/0").contains("`helm uninstall`"), "{report:#}");
        let before = shop.contents(&[settings()]);
        shop.upgrade(new, "config", &[settings()]).ok();
        assert_eq!(shop.json("move cm/settings --to-release config").0.text("/objects/0/status"), "unchanged");
        shop.upgrade(old, "web", &[web()]).ok();
        assert_eq!(shop.contents(&[settings()]), before);

        // Once the old release has let go, the new one can delete it again.
        assert_eq!(shop.moves("cm/settings --to-release config", &[settings()]).0["notes"], json!([]));
        assert_eq!(shop.ns.get(&settings())["metadata"]["annotations"].as_object().unwrap().len(), 2);
        shop.upgrade(new, "config", &[config_map("other")]).ok();
        assert!(!shop.ns.exists(&settings()));
    }
}

#[test]
fn a_policy_to_keep_that_was_there_before_stays_and_outlasts_the_new_chart() {
    let shop = Shop::installed(Tool::Helm4, &[settings().annotation(KEEP, "keep"), config_map("annotated"), web()]);
    shop.run(Tool::Kubectl, &format!("annotate cm/annotated {KEEP}=keep")).ok();
    let objects = [settings(), config_map("annotated")];
    shop.ours("move cm/settings cm/annotated --to-release config").ok();
    shop.upgrade(Tool::Helm4, "config", &objects).ok();
    shop.upgrade(Tool::Helm4, "web", &[web()]).ok();
    shop.ours("move cm/settings cm/annotated --to-release config").ok();
    assert_eq!(objects.map(|it| shop.ns.get(&it).annotation_value(KEEP).to_owned()), ["", "keep"]);
}

#[test]
fn an_object_that_goes_to_another_tool_survives_the_upgrade_that_drops_it() {
    let shop = Shop::installed(Tool::Helm4, &[web(), settings()]);
    shop.ours("move cm/settings --to ci").ok();
    shop.ns.by("ci").apply(&settings()).ok();
    shop.ours("move --helm-release * --to helm").ok();
    shop.upgrade(Tool::Helm4, "web", &[web()]).ok();
    shop.ours("move cm/settings --to ci").ok();
    assert_eq!(shop.managers(&settings()), ["ci/Apply"]);

    shop.ours("move deploy/web --to argocd-controller").ok();
    shop.ours("move --helm-release web --to-release web").ok();
    assert_eq!(shop.managers(&web()), ["helm/Apply"]);
    assert_eq!(shop.ns.get(&settings())["metadata"].get("annotations"), None);
}

#[test]
fn a_whole_release_gets_another_name() {
    let (objects, shop) = (application(), Shop::installed(Tool::Helm3, &application()));
    assert_eq!(shop.moves("--helm-release web --to-release store --forget", &objects).1, 0);
    let before = shop.contents(&objects);
    shop.upgrade(Tool::Helm4, "store", &objects).ok();
    assert_eq!((shop.run(Tool::Helm4, "list -q").ok().stdout.trim(), shop.contents(&objects)), ("store", before));
    assert!(objects.iter().all(|object| shop.ns.get(object).annotation_value(KEEP).is_empty()));

    let explained = shop.ours("explain cm/settings").ok().stdout;
    assert!(explained.contains(&format!("Helm release {}/store", shop.ns.namespace)), "{explained}");
}
