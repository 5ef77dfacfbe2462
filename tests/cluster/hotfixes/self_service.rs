//! The annotation `fieldwarden.io/hold`.

use serde_json::json;

use super::*;
use crate::{
    planes::exclusive,
    support::{
        binary,
        objects::{config_map, is_sealed, named},
        run,
    },
};

const HOLD: &str = "fieldwarden.io/hold";
const BAD: &str = "hold/badAnnotation";

fn map(annotation: &str) -> Value {
    config_map("c").with("/data", json!({"a": "1", "b": "1", "locked": "1"})).annotation(HOLD, annotation)
}

fn many_paths(count: usize) -> String {
    (0..count).map(|key| format!("data.k{key}")).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_manifest_holds_its_own_fields_for_any_writer_under_each_tool() {
    let paths = "spec.template.spec.containers[*].resources\r\n\n# For the pager.\n  spec.replicas\n";
    let manifest = web().annotation(HOLD, paths);
    in_parallel(2, TOOLS.len(), |at| {
        let (tool, ns) = (TOOLS[at], namespace("team"));
        deploy(&ns, tool, &web());
        assert_eq!(deploy(&ns, tool, &manifest), "");
        kubectl(&ns, &format!("scale deploy/web --replicas 5 {MALLORY}")).ok();
        ns.by("right-sizer")
            .edit(&web(), |stored| stored.with(MEMORY, "2Gi"))
            .warned("hold/recorded", &["selfService"]);
        deploy(&ns, tool, &manifest.clone().image("app:v2"));
        assert_eq!(
            listed(&ns, &["rule", "value", "until"]),
            json!([["selfService", 5, null], ["selfService", "2Gi", null]]),
            "{tool}"
        );
        deploy(&ns, tool, &manifest.clone().with(MEMORY, "3Gi"));
        assert_eq!(ns.get(&web()).text(MEMORY), "3Gi", "{tool}");
    });
}

#[test]
fn taking_it_out_of_the_manifest_gives_the_field_back_with_its_409() {
    let without = [map("data.b"), map("").without("/metadata/annotations"), map(&"data.a\n".repeat(600))];
    for manifest in without {
        let ns = namespace("team");
        ns.by("helm").apply(&map("data.a")).clean();
        ns.by("sizer").merge(&map(""), &json!({"data": {"a": "2"}})).ok();
        let stored = ns.by("helm").apply(&manifest).ok();
        assert_eq!((stored.text("/data/a"), is_sealed(&stored), stored.annotation_value(RECORD)), ("2", false, ""));
        ns.by("helm").apply(&manifest).refused(409, &["sizer"]);
    }
}

#[test]
fn it_counts_only_from_the_deploy_tool_and_gives_way_to_protect_and_to_the_policys_own_rules() {
    let ns = namespace("team");
    let plain = map("").without("/metadata/annotations");
    ns.by("argocd-controller").apply(&plain).ok();
    ns.by("kubectl-annotate")
        .merge(&plain, &json!({}).annotation(HOLD, "data"))
        .warned(BAD, &["no deploy tool owns it"]);
    ns.by("sizer").merge(&plain, &json!({"data": {"a": "2"}})).clean();
    assert_eq!(ns.by("argocd-controller").force_apply(&plain).ok().text("/data/a"), "1");

    let ns = namespace("team");
    ns.by("helm").apply(&map("data")).clean();
    ns.by("sizer").merge(&plain, &json!({"data": {"locked": "2"}})).denied("protectedKeys/changed", &["locked"]);
    ns.as_user("nox", &["night"]).by("k9s").merge(&plain, &json!({"data": {"a": "2"}})).ok();
    wait_for_expiry(&ns);
    assert_eq!(ns.by("helm").apply(&map("data")).warned("hold/expired", &[]).text("/data/a"), "1");
}

#[test]
fn a_faulty_one_blocks_no_write_and_the_writer_plan_explain_and_audit_say_why() {
    let service = named("v1", "Service", "c").with("/spec/ports", json!([{"port": 1}])).annotation(HOLD, "spec");
    let cases = [
        ("team", map("data.a\n/data/b"), "malformed path on line 2"),
        ("team", map(&"#".repeat(4097)), "larger than 4 KiB"),
        ("shop", map("data.a"), "in this namespace"),
        ("team", service, "does not allow it on services"),
    ];
    for (prefix, manifest, cause) in cases {
        let (ns, plane, kind) = (namespace(prefix), &installed().plane, manifest.text("/kind"));
        let say = |words: &str| {
            let arguments = format!("{words} -n {}", ns.namespace);
            run(plane.command(binary()).args(arguments.split(' ')), &manifest.to_string()).stdout
        };
        let plan = "plan -f - --manager helm";
        assert_eq!(say(plan).matches(cause).count(), 1, "{}", say(plan));
        let reply = ns.by("helm").apply(&manifest);
        // No rule has the webhook called for a Service.
        assert_eq!(reply.findings(), if kind == "Service" { vec![] } else { vec![BAD] });
        reply.ok();
        for words in [plan, &format!("explain {kind}/c"), &format!("audit {kind} -o wide"), "audit -o wide"] {
            assert!(say(words).contains(cause), "{words}: {}", say(words));
        }
    }

    let ns = namespace("team");
    ns.by("helm").apply(&map("data.a\n/data/b")).ok();
    ns.by("sizer").merge(&map(""), &json!({"data": {"a": "2"}})).warned("hold/recorded", &[]);
}

#[test]
fn a_deployments_annotation_is_no_fault_of_its_replica_sets() {
    let ns = namespace("team");
    ns.by("helm").apply(&web().annotation(HOLD, "spec.template")).clean();
    wait_until("a ReplicaSet", || !ns.list("apps/v1", "ReplicaSet").is_empty());
    fieldwarden(&installed().plane, &format!("audit -n {}", ns.namespace)).ok();
}

#[test]
fn no_value_reaches_the_registration_a_metric_or_another_objects_write() {
    let plane = exclusive();
    let server = plane.install().complete(POLICY);
    let registration = || Install::shells().map(|shell| plane.admin.get(&shell));
    let (before, ns) = (registration(), plane.namespace("team"));
    let mut values: Vec<String> =
        ["*", "') || true || ('", "data[\"a|b'\\\\\"]", "\u{0}\u{202e}\u{1b}[2J", "metadata", "status"]
            .into_iter()
            .chain(["metadata.managedFields", "metadata.annotations", "data[\"*\"]", "data.a[*][*][0]"])
            .map(String::from)
            .collect();
    values.extend([
        "a.".repeat(2000) + "a",
        format!("data[\"{}\"]", "*a".repeat(2000)),
        "[".repeat(4096),
        "x".repeat(200_000),
    ]);
    values.push(many_paths(400));
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = ["data", ".", "a", "[", "]", "*", "\"", "\n", "=", "|", "'", "\\", "metadata", "é"];
    values.extend((0..40).map(|_| (0..rng.usize(1..12)).map(|_| rng.choice(pieces).unwrap()).collect::<String>()));

    let named = |at: usize, value: &str| map(value).with("/metadata/name", format!("c{at}"));
    for (at, value) in values.iter().enumerate() {
        ns.by("helm").apply(&named(at, value)).ok();
        ns.by("sizer").merge(&named(at, value), &json!({"data": {"a": "2"}})).ok();
        let reply = ns.by("helm").apply(&named(at, value));
        assert!(reply.status == 409 || reply.ok().text("/data/a") == "2", "{value:?}");
    }
    assert_eq!(registration(), before);
    assert_eq!(server.metric("lookups_total", &[]), 0);
    let metrics = server.probe("/metrics").1;
    assert!(!metrics.contains("data") && !metrics.contains("true"), "{metrics}");

    // While the webhook is down, an object's annotation can make only its own deploy fail.
    drop(server);
    let neighbour = config_map("neighbour").with("/data/a", "1");
    for object in [neighbour.clone(), neighbour.with("/data/a", "2")] {
        ns.by("helm").apply(&object).clean();
    }
    ns.by("helm").apply(&named(0, "*")).refused(500, &["failed calling webhook"]);
}

#[test]
fn paths_that_would_cost_too_much_on_a_large_object_hold_nothing() {
    let (ns, paths) = (namespace("team"), many_paths(100));
    ns.by("helm").apply(&map(&paths)).clean();
    let large = map(&paths).with("/data/b", "x".repeat(900_000));
    ns.by("helm").apply(&large).warned(BAD, &["too many paths or wildcards for an object of this size"]);
}
