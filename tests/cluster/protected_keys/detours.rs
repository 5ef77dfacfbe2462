//! Ways to change a protected field without writing at its path.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{CHANGED, keeper, mallory};
use crate::{
    planes::{Shared, define},
    support::{
        Client, ControlPlane, Install, Object, Tool, mock_webhook,
        objects::{crd, deployment, hpa, named},
        wait_until,
    },
};

const POLICY: &str = r#"
protect:
  - name: image
    resources: [deployments.apps]
    namespaces: ["rollback-*"]
    fields: ["spec.template.spec.containers[*].image"]
    verbs: [change]
    owners: &keeper [{serviceAccounts: [platform/keeper]}]
  - {name: pod-label, resources: [pods], namespaces: ["labelled-*"], labels: [tier], owners: *keeper}
  - {name: metrics, resources: [&hpa horizontalpodautoscalers.autoscaling], namespaces: ["v2-*"], fields: [spec.metrics, spec.behavior], owners: *keeper}
  - {name: target, resources: [*hpa], namespaces: ["v1-*"], fields: [spec.targetCPUUtilizationPercentage], owners: *keeper}
  - {name: open, resources: [*hpa], namespaces: ["open-*"], fields: [spec.metrics], owners: *keeper, failOpen: true, onViolation: restore}
  - {name: size, resources: [tanks.detours.example.com, vats.detours.example.com, jugs.detours.example.com], namespaces: ["size-*"], fields: [spec.size], owners: *keeper}
  - {name: auth, resources: &lossy [gates.detours.example.com, doors.detours.example.com], namespaces: ["auth-*"], fields: [spec.rules], owners: *keeper}
  - {name: host, resources: *lossy, namespaces: ["host-*"], fields: ["spec.rules[*].host"], owners: *keeper}
  - {name: lasting, resources: *lossy, namespaces: ["lasting-*"], fields: [spec.size], verbs: [change, remove], owners: *keeper}
  - {name: shapes, resources: [pots.detours.example.com, pans.detours.example.com], namespaces: ["shapes-*"], fields: ["spec.*.x"], owners: *keeper}
  - {name: sibling, resources: [pots.detours.example.com], namespaces: ["shapes-*"], fields: [spec.sibling.y.cpu], owners: *keeper}
  - {name: addable, resources: [pots.detours.example.com], namespaces: ["shapes-*"], fields: [spec.sibling.z.cpu], verbs: [change, remove], owners: *keeper}
  - {name: third, resources: [urns.detours.example.com, jars.detours.example.com, mugs.detours.example.com], fields: [spec.size], owners: *keeper}
  - {name: option, resources: [deployments.apps], namespaces: ["option-*"], fields: ["spec.template.spec.dnsConfig.options[name=ndots]"], verbs: [change], owners: *keeper}
  - {name: source, resources: [deployments.apps], namespaces: ["source-*"], fields: ["spec.template.spec.containers[*].env[*].valueFrom"], owners: *keeper}
  - {name: tuned, resources: [*hpa], namespaces: ["tuned-*"], fields: [spec.metrics], verbs: [change, remove], owners: [{managers: [tuner]}]}
  - {name: capacity, resources: [tanks.detours.example.com], namespaces: ["capacity-*"], fields: [spec.capacity], owners: *keeper}
  - &mode {name: mode, resources: [deployments.apps], namespaces: ["item-*"], fields: ["spec.template.spec.containers[*].env[name=MODE]"], owners: *keeper}
  - {<<: *mode, name: changed, namespaces: ["changed-*"], verbs: [change, remove]}
  - {<<: *mode, name: value, namespaces: ["value-*"], fields: ["spec.template.spec.containers[*].env[name=MODE].value"]}
  - {<<: *mode, name: restored, namespaces: ["restored-*"], onViolation: restore}
"#;
const ROLLBACK: &str = "deprecated.deployment.rollback.to";

fn installed() -> &'static Shared {
    static INSTALLED: LazyLock<Shared> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        let server = Install(&plane).complete(POLICY);
        Shared { plane, server }
    });
    &INSTALLED
}

pub(super) fn namespace(prefix: &str) -> Client {
    installed().plane.namespace(prefix)
}

#[test]
fn only_an_owner_may_have_the_deployment_controller_bring_an_old_template_back() {
    for prefix in ["rollback", "labelled"] {
        let (ns, web) = (namespace(prefix), deployment("web").replicas(0));
        for (revision, image) in [("1", "app:v1"), ("2", "app:v2")] {
            keeper(&ns).apply(&web.clone().image(image).with("/spec/template/metadata/labels/tier", revision)).clean();
            ns.wait_for(&web, |it| it.annotation_value("deployment.kubernetes.io/revision") == revision);
        }
        let old = ns.list("apps/v1", "ReplicaSet").into_iter().find(|it| it.stored_image() == "app:v1").unwrap();
        mallory(&ns).edit(&old, |it| it.image("app:evil")).clean();

        let request = json!({}).annotation(ROLLBACK, "1");
        mallory(&ns).merge(&web, &request).denied(CHANGED, &[ROLLBACK]);
        assert_eq!(mallory(&ns).through("status").merge(&web, &request).clean().annotation_value(ROLLBACK), "");
        assert_eq!(ns.get(&web).stored_image(), "app:v2");
        keeper(&ns).merge(&web, &request).clean();
        ns.wait_for(&web, |it| it.stored_image() == "app:evil");
    }
}

fn cpu(percent: u8) -> Value {
    json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}}])
}

#[test]
fn an_autoscalers_field_is_protected_in_both_of_its_versions() {
    let newer = hpa(&deployment("absent"), 1).with("/spec/metrics", cpu(50));
    let older = named("autoscaling/v1", "HorizontalPodAutoscaler", "absent");
    let by_older = older.clone().with("/spec/targetCPUUtilizationPercentage", 99);
    let behavior = r#"{"ScaleDown":{"Policies":[{"Type":"Pods","Value":9,"PeriodSeconds":1}]}}"#;
    let by_annotation = older.clone().annotation("autoscaling.alpha.kubernetes.io/behavior", behavior);
    for (prefix, detour, field) in [
        ("v2", &by_older, ".spec.metrics"),
        ("v2", &by_annotation, ".spec.behavior"),
        ("open", &by_older, ".spec.metrics"),
        ("v1", &newer.clone().with("/spec/metrics", cpu(99)), ".spec.targetCPUUtilizationPercentage"),
    ] {
        let ns = namespace(prefix);
        keeper(&ns).apply(&newer).clean();
        mallory(&ns).merge(detour, detour).denied(CHANGED, &[field, "by a write in version"]);
        for version in [&older, &newer] {
            mallory(&ns)
                .merge(version, &json!({"spec": {"maxReplicas": 30 + version.text("/apiVersion").len()}}))
                .clean();
        }
        assert_eq!(ns.get(&newer)["spec"]["metrics"], cpu(50));
        keeper(&ns).merge(detour, detour).clean();
    }
}

/// `v1` is stored, and `v2` and so on follow. Each `spec` has these properties, and a count. Returns once `entry` is registered for it.
pub(super) fn define_versions(kind: &str, specs: impl IntoIterator<Item = Value>, conversion: Value, entry: &str) {
    let version = |name: &str, properties: Value| {
        let spec = json!({"type": "object", "properties": properties.with("/free", json!({"type": "integer"}))});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        let scale = json!({"specReplicasPath": ".spec.free", "statusReplicasPath": ".status.free"});
        json!({"name": name, "served": true, "storage": name == "v1", "schema": schema, "subresources": {"scale": scale}})
    };
    let versions: Value =
        specs.into_iter().zip(1..).map(|(spec, number)| version(&format!("v{number}"), spec)).collect();
    let definition =
        crd("detours.example.com", kind).with("/spec/versions", versions).with("/spec/conversion", conversion);
    let Shared { plane, server } = installed();
    define(plane, &definition);
    let plural = definition.text("/spec/names/plural");
    wait_until("its registration", || {
        Install(plane).entry(entry)["rules"].to_string().contains(&entry_has(plural, entry))
    });
    Install(plane).wait_for_registration(server);
}

/// An entry that does not convert has the resource before its CRD exists.
fn entry_has(plural: &str, entry: &str) -> String {
    if entry == "enforced-keys" { format!("{plural}/scale") } else { plural.into() }
}

pub(super) fn number(field: &str) -> Value {
    json!({field: {"type": "integer"}})
}

pub(super) fn let_the_server_read(plural: &str) {
    let Shared { plane, .. } = installed();
    let rules = json!([{"apiGroups": ["detours.example.com"], "resources": [plural], "verbs": ["get"]}]);
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", plural).with("/rules", rules);
    plane.admin.create(&role.label("fieldwarden.io/aggregate-to-reader", "true")).ok();
    let question =
        format!("auth can-i get {plural}.detours.example.com --as system:serviceaccount:fieldwarden:fieldwarden");
    wait_until("the permission", || plane.run(Tool::Kubectl, &question, "").code == Some(0));
}

pub(super) fn custom(kind: &str, version: &str, spec: Value) -> Value {
    named(&format!("detours.example.com/{version}"), kind, "a").with("/spec", spec)
}

#[test]
fn a_custom_field_is_protected_under_the_name_that_it_has_in_another_version() {
    let rename = mock_webhook(|request| {
        let wanted = request.text("/desiredAPIVersion");
        let (from, to) = if wanted.ends_with("v2") { ("size", "capacity") } else { ("capacity", "size") };
        let convert = |object: &Value| match object["spec"].get(from) {
            Some(value) => object.clone().without(&format!("/spec/{from}")).with(&format!("/spec/{to}"), value.clone()),
            None => object.clone(),
        };
        let converted = request["objects"].as_array().unwrap().iter().map(|it| convert(it).with("/apiVersion", wanted));
        json!({"result": {"status": "Success"}, "convertedObjects": converted.collect::<Value>()})
    });
    let webhook = json!({"clientConfig": rename, "conversionReviewVersions": ["v1"]});
    define_versions(
        "Tank",
        ["size", "capacity"].map(number),
        json!({"strategy": "Webhook", "webhook": webhook}),
        "version-2",
    );
    let tank = |version, spec| custom("Tank", version, spec);
    for (prefix, version, other_name) in [("size", "v2", "capacity"), ("capacity", "v1", "size")] {
        let (ns, detour) = (namespace(prefix), tank(version, json!({other_name: 9})));
        mallory(&ns).create(&detour).denied(CHANGED, &["adds the field .spec"]);
        keeper(&ns).apply(&tank("v1", json!({"size": 1}))).clean();
        mallory(&ns).merge(&detour, &detour).denied(CHANGED, &[&format!("changes the field .spec.{prefix}")]);
        mallory(&ns).merge(&detour, &tank(version, json!({"free": 1}))).clean();
        assert_eq!(ns.get(&tank("v1", json!({})))["spec"], json!({"size": 1, "free": 1}));
    }
}

#[test]
fn a_write_in_a_version_that_lacks_the_field_may_not_drop_it() {
    define_versions("Vat", ["size", "other"].map(number), json!({"strategy": "None"}), "enforced-keys");
    let [sized, in_v1, in_v2] = [("v1", "size"), ("v1", "free"), ("v2", "free")]
        .map(|(version, field)| custom("Vat", version, json!({field: 1})));
    let (guarded, unguarded) = (namespace("size"), namespace("other"));
    for ns in [&guarded, &unguarded] {
        keeper(ns).apply(&sized).clean();
    }
    mallory(&unguarded).merge(&in_v2, &in_v2).clean();
    assert_eq!(unguarded.get(&sized)["spec"], json!({"free": 1}), "Kubernetes alone drops it");

    mallory(&guarded)
        .merge(&in_v2, &in_v2)
        .denied(CHANGED, &["may drop the field .spec.size", "Write in detours.example.com/v1"]);
    assert_eq!(mallory(&guarded).merge(&in_v1, &in_v1).clean()["spec"], json!({"size": 1, "free": 1}));
}

#[test]
fn a_second_variable_of_one_name_is_a_change_of_the_first() {
    const ENV: &str = "/spec/template/spec/containers/0/env";
    let safe = json!([{"name": "MODE", "value": "safe"}]);
    let web = deployment("web").with("/spec/paused", true).with(ENV, safe.clone());
    let append = |item: &Value| json!([{"op": "add", "path": format!("{ENV}/-"), "value": item}]);
    for prefix in ["item", "changed", "value", "restored"] {
        let ns = namespace(prefix);
        keeper(&ns).apply(&web).clean();
        let from_label = json!({"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        for second in [json!({"name": "MODE", "value": "unsafe"}), json!({"name": "MODE"}), from_label] {
            let reply = mallory(&ns).patch("json", &web, &append(&second));
            if prefix == "restored" {
                reply.warned(CHANGED, &["MODE", "undone"]);
            } else {
                reply.denied(CHANGED, &["MODE"]);
            }
            assert_eq!(ns.get(&web).pointer(ENV), Some(&safe));
        }
        mallory(&ns).patch("json", &web, &append(&json!({"name": "OTHER"}))).clean();
    }
}

#[test]
fn a_rule_on_the_stored_version_needs_no_conversion_webhook_for_a_write_in_that() {
    let broken = mock_webhook(|_| json!({"result": {"status": "Failure"}}));
    let webhook = json!({"clientConfig": broken, "conversionReviewVersions": ["v1"]});
    define_versions(
        "Jug",
        ["size", "capacity"].map(number),
        json!({"strategy": "Webhook", "webhook": webhook}),
        "version-1",
    );
    let (ns, jug) = (namespace("size"), custom("Jug", "v1", json!({"size": 1})));
    keeper(&ns).create(&jug).clean();
    mallory(&ns).merge(&jug, &json!({"spec": {"free": 1}})).clean();
    mallory(&ns).merge(&jug, &json!({"spec": {"size": 2}})).denied(CHANGED, &[".spec.size"]);
}

#[test]
fn a_drop_is_seen_in_an_atomic_list_through_a_scale_and_with_no_entries() {
    let rules = |fields: &[&str]| {
        let item: Value = fields.iter().map(|name| (*name, json!({"type": "string"}))).collect();
        json!({"rules": {"type": "array", "items": {"type": "object", "properties": item}}})
    };
    for (kind, is_readable, verb) in [("Gate", true, "drops"), ("Door", false, "may drop")] {
        let schemas = [rules(&["host", "auth"]).with("/size", json!({"type": "integer"})), rules(&["host"])];
        define_versions(kind, schemas, json!({"strategy": "None"}), "enforced-keys");
        if is_readable {
            let_the_server_read("gates");
        }
        let whole = custom(kind, "v1", json!({"size": 1, "free": 1, "rules": [{"host": "a", "auth": "required"}]}));
        let (older, label) = (custom(kind, "v2", json!({})), json!({}).label("a", "b"));
        let [auth, host, lasting] = ["auth", "host", "lasting"].map(namespace);
        for ns in [&auth, &host, &lasting] {
            keeper(ns).apply(&whole).clean();
        }
        mallory(&auth).merge(&older, &label).denied(CHANGED, &[verb, "the field .spec.rules[0].auth"]);
        mallory(&host).merge(&older, &label).clean();
        mallory(&lasting).merge(&whole, &json!({"metadata": {"managedFields": [{}]}})).clean();
        mallory(&lasting).merge(&older, &label).denied(CHANGED, &[verb, "the field .spec.size"]);
        for count in [1, 2] {
            mallory(&lasting).scale(&older, count).denied(CHANGED, &[verb, "the field .spec.size"]);
        }
        assert_eq!(lasting.get(&whole)["spec"], whole["spec"]);
        mallory(&lasting).scale(&whole, 2).ok();

        // Once its owner has dropped it, only a read shows that nothing is left to lose.
        keeper(&auth).merge(&older, &json!({}).label("by", "keeper")).clean();
        assert_eq!(mallory(&auth).merge(&older, &label).status == 200, is_readable);
    }
}

#[test]
fn a_repeated_item_counts_in_any_list_of_names_and_only_under_a_path_that_selects_something_in_it() {
    const SPEC: &str = "/spec/template/spec";
    let append = |list: &str, item: Value| json!([{"op": "add", "path": format!("{SPEC}/{list}/-"), "value": item}]);
    let from_name = json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let web = deployment("web")
        .with("/spec/paused", true)
        .with(&format!("{SPEC}/dnsConfig/options"), json!([{"name": "ndots", "value": "2"}]))
        .with(&format!("{SPEC}/containers/0/env"), json!([{"name": "LOG", "value": "a"}, from_name]));
    let [option, source] = ["option", "source"].map(namespace);
    for ns in [&option, &source] {
        keeper(ns).apply(&web).clean();
    }
    let second = append("dnsConfig/options", json!({"name": "ndots", "value": "5"}));
    mallory(&option).patch("json", &web, &second).denied(CHANGED, &["ndots"]);
    let variable = |name: &str| append("containers/0/env", json!({"name": name, "value": "b"}));
    mallory(&source).patch("json", &web, &variable("LOG")).ok();
    mallory(&source).patch("json", &web, &variable("POD")).denied(CHANGED, &["POD"]);
}

#[test]
fn an_owner_that_names_no_manager_is_known_in_the_other_version_too() {
    let (ns, older) = (namespace("tuned"), named("autoscaling/v1", "HorizontalPodAutoscaler", "absent"));
    ns.by("helm").apply(&hpa(&deployment("absent"), 1).with("/spec/metrics", cpu(50))).clean();
    let target = |percent: Value| json!({"spec": {"targetCPUUtilizationPercentage": percent}});
    for percent in 51..56 {
        ns.by_agent("tuner").merge(&older, &target(percent.into())).clean();
    }
    ns.by_agent("other").merge(&older, &target(Value::Null)).denied(CHANGED, &[".spec.metrics"]);
}
