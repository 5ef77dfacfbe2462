//! Which rule and which writer count, where several could.

use serde_json::{Value, json};

use super::{HELD, RECORD, RECORDED, is_sealed};
use crate::{
    planes::exclusive,
    support::{Client, Object, objects::config_map, restore_from_backup},
};

const ONCALL: &str = "  - {name: incidents, resources: [configmaps], fields: [data], for: [{groups: [oncall]}]}\n";
const UPDATER: &str = "  - {name: updates, resources: [configmaps], fields: [data], for: [{managers: [updater]}]}\n";

fn deployed(ns: &Client, manager: &str, name: &str) -> Value {
    let manifest = config_map(name).with("/data/a", "v1");
    ns.by(manager).apply(&manifest).ok();
    manifest
}

fn change() -> Value {
    json!({"data": {"a": "v2"}})
}

#[test]
fn a_change_belongs_to_the_rule_that_lists_its_writer() {
    let plane = exclusive();
    let server = plane.install().complete(&format!("hold:\n{ONCALL}{UPDATER}"));
    let ns = plane.namespace("writers");
    let argo = ns.by("argocd-controller");
    let [updated, paged] = ["updated", "paged"].map(|name| deployed(&ns, "argocd-controller", name));
    ns.by("updater").merge(&updated, &change()).warned(RECORDED, &["\"updates\""]);
    ns.by("kubectl-patch").as_user("ana", &["oncall"]).merge(&paged, &change()).warned(RECORDED, &["\"incidents\""]);
    argo.force_apply(&updated).warned(HELD, &["\"updates\""]);
    argo.force_apply(&paged).warned(HELD, &["\"incidents\""]);

    plane.install().set_policy(&server, &format!("hold:\n{ONCALL}"));
    assert_eq!(argo.force_apply(&updated).ok().text("/data/a"), "v1");
    assert_eq!(argo.force_apply(&paged).ok().text("/data/a"), "v2");
}

#[test]
fn a_tenant_cannot_pass_for_a_setter_that_needs_an_identity() {
    let plane = exclusive();
    let rule = "hold: [{name: bots, resources: [configmaps], fields: [data], for: [{managers: [bot], users: [bot]}]}]";
    let _server = plane.install().complete(rule);
    let ns = plane.namespace("writers");
    let (tenant, argo) = (ns.as_user("tenant", &[]), ns.by("argocd-controller"));
    let [renamed, released, real] = ["renamed", "released", "real"].map(|it| deployed(&ns, "argocd-controller", it));

    tenant.by("mine").merge(&renamed, &change()).ok();
    let rename = |stored: Value| serde_json::from_str(&stored.to_string().replace("\"mine\"", "\"bot\"")).unwrap();
    assert_eq!(tenant.by("mine").edit(&renamed, rename).ok().owners_of(&["data", "a"]), ["bot"]);
    tenant.by("bot").merge(&released, &change()).ok();
    tenant.by("fieldwarden-repair").merge(&released, &json!({}).annotation(RECORD, Value::Null)).ok();
    for manifest in [renamed, released] {
        assert_eq!(argo.force_apply(&manifest).ok().text("/data/a"), "v1", "{}", manifest.name());
    }

    ns.as_user("bot", &[]).by("bot").merge(&real, &change()).ok();
    assert_eq!(argo.force_apply(&real).warned(HELD, &[]).text("/data/a"), "v2");
}

#[test]
fn a_migrate_rule_that_only_warns_has_nothing_stored() {
    let plane = exclusive();
    let migrate =
        r#"migrate: [{name: m, mode: warn, resources: [configmaps], from: [kubectl-edit], to: helm, fields: ["*"]}]"#;
    let _server = plane.install().complete(&format!("hold:\n{UPDATER}{migrate}"));
    let ns = plane.namespace("writers");
    let manifest = deployed(&ns, "helm", "c");
    let stored = ns.by("kubectl-edit").merge(&manifest, &change()).warned("migration/legacyEntry", &[]);
    assert_eq!((stored.annotation_value(RECORD), is_sealed(&stored)), ("", false));
    assert_eq!(stored.owners_of(&["data", "a"]), ["kubectl-edit"]);
}

#[test]
fn a_restored_field_returns_to_a_setter_that_needs_an_identity() {
    let plane = exclusive();
    let _server = plane.install().complete(&format!("hold:\n{ONCALL}"));
    let ns = plane.namespace("writers");
    let manifest = deployed(&ns, "helm", "c");
    assert!(is_sealed(&ns.by("kubectl-patch").as_user("ana", &["oncall"]).merge(&manifest, &change()).ok()));
    assert_eq!(restore_from_backup(&ns, &manifest).ok().owners_of(&["data", "a"]), ["kubectl-patch"]);
    ns.by("helm").apply(&manifest).refused(409, &["kubectl-patch"]);
}
