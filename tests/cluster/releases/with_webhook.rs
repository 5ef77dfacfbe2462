//! Moves of objects on which the webhook holds something.

use super::*;
use crate::{
    gitops::replay::{self, Replay},
    hotfixes,
};

const ONCALL: &str = "--as ada --as-group oncall --as-group test:writers";

fn with_a_hotfix_and_an_autoscaler(helm: Tool) -> Shop {
    let shop = Shop::on(&hotfixes::installed().plane, "shop");
    shop.upgrade(helm, "web", &[web()]).ok();
    shop.run(Tool::Kubectl, &format!("set image deploy/web app=app:hotfix {ONCALL}")).ok();
    shop.ns.autoscale(&web(), 4);
    shop
}

fn assert_is_held(shop: &Shop) {
    let stored = shop.ns.get(&web());
    assert_eq!((stored.stored_image(), &stored["spec"]["replicas"]), ("app:hotfix", &json!(4)));
}

#[test]
fn held_values_outlast_the_switch_even_with_overwrite() {
    for flag in ["", "--overwrite"] {
        let shop = with_a_hotfix_and_an_autoscaler(Tool::Helm3);
        let (report, code) = shop.moves(&format!("--helm-release web --to helm {flag}"), &[web()]);
        assert_eq!(code, 0, "{report:#}");
        assert_eq!(shop.json("plan --helm-release web --server-side").0["release"]["verdict"], "ready");
        shop.switch(&[web()]).ok();
        assert_is_held(&shop);
    }
}

#[test]
fn a_hold_goes_on_under_the_new_tool_and_ends_there() {
    for helm in [Tool::Helm3, Tool::Helm4] {
        for words in ["argocd", "argocd ServerSideApply=true", "kustomize-controller"] {
            let (shop, tool) = (with_a_hotfix_and_an_autoscaler(helm), replay::Tool::named(words));
            let (report, code) =
                shop.moves(&format!("--helm-release web --to {} --forget {ONCALL}", tool.manager()), &[web()]);
            assert_eq!(code, 0, "{words}: {report:#}");
            assert!(!shop.managers(&web()).iter().any(|name| name.starts_with("helm/")), "{words}");
            let sync = || Replay::new(tool.clone(), shop.ns.clone()).deploy(&web()).ok();
            sync();
            assert_is_held(&shop);
            assert_eq!(shop.json("holds").0["holds"].as_array().unwrap().len(), 2, "{words}");
            shop.ours("holds end deploy/web").ok();
            assert_eq!(sync().stored_image(), "app:v1", "{words}");
        }
    }
}
