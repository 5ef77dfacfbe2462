//! What fails while the webhook is dead, and the conditions that decide it.

use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Map, Value, json};

use super::mallory;
use crate::{
    planes::{define, exclusive},
    support::{
        Client, Object, Reply,
        objects::{self, claim_template, config_map, crd, deployment, named, workload},
        unique, wait_until,
    },
};

pub fn is_blocked(reply: &Reply) -> bool {
    let blocked = reply.message().contains("failed calling webhook \"enforced-keys.fieldwarden.io\"");
    assert!(blocked || reply.status < 300, "{reply:?}");
    blocked
}

const POLICY: &str = r#"
exempt: {namespaces: ["exempt-*"], identities: [{groups: [break-glass]}]}
protect:
  - name: closed
    resources: [namespaces, pods, nodes, configmaps, persistentvolumeclaims]
    labels: [closed, "kubernetes.io/*"]
    taints: [closed, "node.kubernetes.io/*"]
    owners: [{groups: [proven]}, {managers: [keeper], users: [keeper]}]
  - {name: open, resources: [configmaps], labels: [open], owners: [], failOpen: true}
  - {name: warned, resources: [configmaps], labels: [warned], owners: [], mode: warn}
  - {name: local, resources: [configmaps], namespaces: ["local-*"], labels: [local], owners: []}
"#;

#[test]
fn with_the_webhook_dead_only_changes_to_enforced_keys_fail() {
    let plane = exclusive();
    drop(plane.install().complete(POLICY));
    let ns = plane.namespace("dead");
    let writes = |writer: &Client, key: &str| !is_blocked(&writer.create(&config_map(&unique("c")).label(key, "x")));

    assert!(!writes(&mallory(&ns), "closed"));
    assert!(!writes(&ns.as_user("keeper", &[]).by("keeper"), "closed"));
    assert!(!writes(&mallory(&plane.namespace("local")), "local"));
    assert!(["free", "open", "warned", "local"].iter().all(|key| writes(&mallory(&ns), key)));
    for writer in [
        ns.as_user("ada", &["proven"]),
        ns.as_user("sam", &["break-glass"]),
        mallory(&plane.namespace("exempt")),
        mallory(&ns).in_namespace("kube-system"),
    ] {
        assert!(writes(&writer, "closed"));
    }

    let web = deployment("web").with("/spec/template/metadata/labels/closed", "x");
    assert!(is_blocked(&mallory(&ns).create(&web)));
    ns.as_user("ada", &["proven"]).create(&web).ok();
    wait_until("its pod", || ns.list("v1", "Pod").iter().any(|pod| pod.label_value("closed") == "x"));
    mallory(&ns).edit(&web, |stored| stored.image("app:v2").label("free", "x")).ok();
    let set = workload("StatefulSet", "db").with("/spec/volumeClaimTemplates", json!([claim_template("data")]));
    assert!(is_blocked(
        &mallory(&ns).create(&set.clone().with("/spec/volumeClaimTemplates/0/metadata/labels/closed", "x"))
    ));
    mallory(&ns).create(&set).ok();

    let node = named("v1", "Node", &unique("node"));
    mallory(&ns).dry_run().create(&node).ok();
    let kubelet = ns.as_user(&format!("system:node:{}", node.name()), &["system:nodes"]);
    kubelet
        .create(
            &node.clone().label("closed", "x").with("/spec/taints", json!([{"key": "closed", "effect": "NoSchedule"}])),
        )
        .ok();
    kubelet.through("status").merge(&node, &json!({"status": {"phase": "Running"}})).ok();
    assert!(is_blocked(&mallory(&ns).merge(&node, &json!({"spec": {"taints": null}}))));
    assert!(is_blocked(&mallory(&ns).through("status").merge(&node, &json!({}).label("closed", Value::Null))));
    mallory(&ns).delete(&node).ok();

    let doomed =
        ns.as_user("ada", &["proven"]).create(&objects::namespace(&unique("doomed")).label("closed", "x")).ok();
    mallory(&ns).delete(&doomed).ok();
    wait_until("the namespace to go", || !ns.exists(&doomed));
}

fn many(prefix: &str, count: usize) -> Value {
    (0..count)
        .map(|index| (format!("{}.example.com/{prefix}-{index}", "x".repeat(40)), json!("v")))
        .collect::<Map<_, _>>()
        .into()
}

#[test]
fn conditions_stay_within_the_cost_limits_with_200_rules_and_3000_keys() {
    let plane = exclusive();
    let rule = |index| {
        let keys = format!("[\"team-{index}.platform.example.com/*\", \"*/owner-{index}\"]");
        let owners = format!("[{{groups: [team-{index}-admins]}}, {{serviceAccounts: [\"team-{index}/*\"]}}]");
        format!(
            "  - {{name: r{index}, resources: [configmaps, pods], labels: {keys}, annotations: {keys}, owners: {owners}}}\n"
        )
    };
    let mut server =
        plane.install().complete(&format!("protect:\n{}", (0..200).map(rule).collect::<Vec<_>>().concat()));
    let groups: Vec<String> = (0..300).map(|index| format!("directory:some-long-group-name-{index}")).collect();
    let ns = plane.namespace("cost");
    let longest = |index| (format!("{}/{index:063}", vec!["x".repeat(62); 4].join(".")), json!("v"));

    for writer in [mallory(&ns), ns.as_user("ada", &groups.iter().map(String::as_str).collect::<Vec<_>>())] {
        for count in [1, 10, 32, 100, 999, 1500] {
            let object = config_map(&unique("c"))
                .with("/metadata/labels", many("l", count))
                .with("/metadata/annotations", many("a", count));
            writer.create(&object).clean();
            writer.merge(&object, &json!({}).label("free", "x").annotation("free", "x")).clean();
            writer
                .merge(&object, &json!({}).label("team-199.platform.example.com/a", "x"))
                .denied("protectedKeys/changed", &["r199"]);
        }
        for count in [1, 2, 3, 5, 8, 64, 3000] {
            writer
                .create(
                    &config_map(&unique("c")).with("/metadata/labels", (0..count).map(longest).collect::<Map<_, _>>()),
                )
                .clean();
        }
        let all_protected: Map<_, _> = (0..20).map(|index| (format!("a/owner-{index}"), json!("v"))).collect();
        writer.create(&config_map("all").with("/metadata/labels", all_protected)).denied("protectedKeys/changed", &[]);
    }
    let large = ns.create(&config_map("large").with("/metadata/labels", many("l", 3000))).clean();

    server.process.kill();
    let labelled = |key: &str| config_map(&unique("c")).label(key, "x");
    assert!(!is_blocked(&ns.merge(&large, &json!({"data": {"a": "b"}}))));
    assert!(!is_blocked(&ns.create(&labelled("free"))));
    assert!(!is_blocked(&ns.as_account("team-7/any").create(&labelled("a/owner-7"))));
    assert!(is_blocked(&ns.as_account("team-7/any").create(&labelled("a/owner-8"))));
    assert!(is_blocked(&ns.create(&config_map("many").with("/metadata/labels", many("l", 65)))));
}

/// Text that means something to CEL or to a regular expression.
const AWKWARD: &str = r#"[ab.'"\\+(|$^é{ ]"#;

fn generated_policy() -> impl Strategy<Value = Value> {
    let patterns = |regex: String| prop::collection::vec(prop::string::string_regex(&regex).unwrap(), 0..3);
    let rule = (
        patterns("[ab.*?]{1,3}".into()),
        patterns(format!("({AWKWARD}|[*?]){{1,2}}")),
        patterns(format!("({AWKWARD}|[*?])x")),
        0..3usize,
    );
    prop::collection::vec(rule, 2..5).prop_map(|rules| {
        let rules = rules.into_iter().enumerate().map(|(index, (keys, taints, names, place))| {
            let owners: Vec<Value> = names.iter().zip(["users", "groups"]).map(|(name, field)| json!({field: [name]})).collect();
            let mut rule = json!({"name": format!("r{index}"), "resources": ["things.cel.example.com"], "taints": taints, "owners": owners});
            rule[["labels", "annotations", "labels"][place]] = json!(keys);
            rule.with("/namespaces", vec![if place == 2 { "?ne-*" } else { "*" }])
        });
        rules.collect()
    })
}

fn generated_object() -> impl Strategy<Value = Value> {
    let map = || prop::collection::btree_map("[ab](\\.?[ab])?", "[xy]", 0..2);
    let odd = || {
        prop::sample::select(vec![
            json!(7),
            json!("text"),
            json!([1]),
            json!({"key": 7}),
            json!({"key": "a", "value": {"a": 1}}),
        ])
    };
    let key = prop::string::string_regex(&format!("({AWKWARD}|\n){{1,2}}")).unwrap();
    let taint = prop_oneof![6 => (key, "[xy]").prop_map(|(key, value)| json!({"key": key, "effect": "E", "value": value})), 1 => odd()];
    let spec = prop_oneof![6 => prop::option::of(taint).prop_map(|taint| json!({"taints": Vec::from_iter(taint)})), 1 => odd(), 1 => odd().prop_map(|odd| json!({"taints": odd}))];
    (map(), map(), spec).prop_map(|(labels, annotations, spec)| {
        named("cel.example.com/v1", "Thing", "")
            .with("/metadata/labels", json!(labels))
            .with("/metadata/annotations", json!(annotations))
            .with("/spec", spec)
    })
}

#[test]
fn the_conditions_and_the_guard_agree_on_generated_cases() {
    let plane = exclusive();
    let install = plane.install();
    install.apply_manifests();
    define(&plane, &crd("cel.example.com", "Thing"));
    let namespaces = [plane.namespace("one"), plane.namespace("two")];
    let mut runner = TestRunner::deterministic();
    let name = || prop::string::string_regex(r#"[ab.'"\\+(|$^{]x"#).unwrap();
    let case = (generated_object(), generated_object(), any::<[bool; 3]>(), name(), name(), 0..2usize);
    let mut tally = [0, 0];

    for _ in 0..6 {
        let rules = generated_policy().new_tree(&mut runner).unwrap().current();
        install.write_policy(&crate::support::policy(&format!(
            "exempt: {{identities: [{{users: [admin]}}]}}\nprotect: {rules}"
        )));
        let server = install.serve(&mut install.server_command());
        let writes: Vec<(Client, Value)> = (0..60)
            .map(|_| {
                let (old, other, changes, user, group, namespace) = case.new_tree(&mut runner).unwrap().current();
                let ns = &namespaces[namespace];
                let stored = ns.create(&old.with("/metadata/name", unique("thing"))).ok();
                let parts = ["/metadata/labels", "/metadata/annotations", "/spec"]
                    .into_iter()
                    .zip(changes)
                    .filter(|(_, changes)| *changes);
                (
                    ns.as_user(&user, &[&group]).dry_run(),
                    parts.fold(stored, |new, (part, _)| new.with(part, other.pointer(part).cloned())),
                )
            })
            .collect();

        let denied: Vec<bool> =
            writes.iter().map(|(writer, new)| writer.update(new).message().contains("protectedKeys/changed")).collect();
        drop(server);
        for ((writer, new), denied) in writes.iter().zip(denied) {
            assert_eq!(is_blocked(&writer.update(new)), denied, "rules {rules}\nold {}\nnew {new}", writer.get(new));
            tally[usize::from(denied)] += 1;
        }
    }
    assert!(tally.iter().all(|&cases| cases > 40), "{tally:?}");
}
