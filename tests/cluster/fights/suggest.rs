//! `fieldwarden suggest`.

use serde_json::{Value, json};

use super::flip_image;
use crate::{
    cli::{fieldwarden, json_of},
    planes::exclusive,
    support::{
        Object, binary,
        objects::{self, config_map, deployment, named},
        run, unique,
    },
};

const POLICY: &str = "# Mine.
protect:
  - {name: mine, resources: [secrets], labels: [a], owners: []}
fights:
  resources: [secrets]
";

#[test]
fn the_suggested_policy_keeps_the_installed_one_passes_check_and_changes_no_write() {
    let plane = exclusive();
    let ns = plane.namespace("suggest");
    let suggest = |more: &str| fieldwarden(&plane, &format!("suggest {more}")).ok();
    let in_namespace = format!("-n {}", ns.namespace);
    assert!(suggest(&in_namespace).stdout.contains("0 suggestions"));

    flip_image(&ns, 1);
    let scaled = deployment("scaled").replicas(2);
    ns.by("ci").apply(&scaled).ok();
    ns.autoscale(&scaled, 3);
    let map = config_map("old").with("/data", json!({"a": "1", "dropped": "1"}));
    ns.by("kubectl-client-side-apply").create(&map).ok();
    ns.by("helm").apply(&map.clone().without("/data/dropped")).ok();
    ns.by("noter").merge(&map, &json!({}).annotation("example.com/note", "1")).ok();
    let own = objects::namespace(&ns.namespace);
    for (manager, key) in
        [("billing", "billing.example.com/a"), ("a", "shared.example.com/a"), ("b", "shared.example.com/b")]
    {
        ns.by(manager).merge(&own, &json!({}).label(key, "1")).ok();
    }
    let node = ns.by("pool").create(&named("v1", "Node", &unique("node")).label("pool.example.com/a", "1")).ok();
    let server = plane.install().complete(POLICY);

    let report = json_of(&suggest(&format!("{in_namespace} -o json")));
    let sections: Vec<&str> = report["suggestions"].as_array().unwrap().iter().map(|it| it.text("/section")).collect();
    assert_eq!(sections, ["replicas", "hold", "migrate", "protect"], "{report:#}");
    let text = suggest(&in_namespace).stdout;
    let parts = [
        "# Mine.",
        "extraAppliers: [ci]",
        "# updater has set these fields on Deployment suggest-",
        "from: [kubectl-client-side-apply]",
        "labels: [\"billing.example.com/*\"]",
        "Fill in its users, groups or serviceAccounts",
        "#   - shared.example.com/* on namespaces: a, b",
        r#"#   - {apiGroups: [""], resources: ["secrets"], verbs: [list, watch]}"#,
    ];
    for part in parts {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert_eq!(text.matches("    mode: audit\n").count(), 3, "{text}");
    run(plane.command(binary()).arg("check"), &text).ok();
    assert!(suggest("-A").stdout.contains("pool.example.com/*"));
    ns.delete(&node).ok();

    plane.install().set_policy(&server, text.split_once("kind: Policy\n").unwrap().1);
    assert!(suggest(&in_namespace).stdout.contains("0 suggestions"));
    let reset = ns.by("argocd-controller").force_apply(&deployment("web").with("/spec/paused", true));
    assert_eq!(reset.clean().stored_image(), "app:v1");
    ns.by("mallory").merge(&own, &json!({}).label("billing.example.com/a", Value::Null)).clean();
    let rule = |name: &str, action: &str| server.metric("rule_findings_total", &[&format!("rule=\"{name}"), action]);
    assert!(rule("updater-image", "audited") > 0 && rule("billing", "audited") > 0 && rule("billing", "denied") == 0);
    plane.install().set_policy(&server, "");
    assert!(!server.probe("/metrics").1.contains("billing"));
}
