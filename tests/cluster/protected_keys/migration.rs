//! A tool that moves from update to server-side apply.

use serde_json::{Value, json};

use super::{keeper, mallory};
use crate::{
    planes::namespace,
    replicas::wait_for_the_next_second,
    support::{Object, objects::config_map},
};

const MIGRATED: &str = "migration/legacyEntry";

fn fields_of(stored: &Value, manager: &str) -> Option<Value> {
    let mut entries = stored["metadata"]["managedFields"].as_array().unwrap().iter();
    entries.find(|entry| entry["manager"] == manager).map(|entry| entry["fieldsV1"].clone())
}

#[test]
fn exactly_the_declared_and_abandoned_keys_are_handed_over_and_then_prune() {
    let ns = namespace("migrate");
    let declared = config_map("c").label("team", "a").annotation("note", "a");
    let legacy = declared.clone().label("name", "helm").label("dropped", "x").label("legacy.example.com/old", "x");
    ns.by("old-agent").create(&legacy.with("/metadata/finalizers", json!(["example.com/keep"]))).clean();
    let agent = ns.by("new-agent");
    ns.by("bystander").apply(&config_map("c").with("/data/a", "b")).clean();

    agent.apply(&declared).warned(MIGRATED, &["\"team\"", "\"note\"", "legacy.example.com/old"]);

    let kept = json!({"f:metadata": {
        "f:annotations": {},
        "f:finalizers": {".": {}, "v:\"example.com/keep\"": {}},
        "f:labels": {".": {}, "f:dropped": {}, "f:name": {}},
    }});
    assert_eq!(fields_of(&ns.get(&declared), "old-agent"), Some(kept));

    agent.apply(&declared).clean();
    let stored = ns.get(&declared);
    assert_eq!(stored["metadata"]["labels"], json!({"team": "a", "name": "helm", "dropped": "x"}));
    wait_for_the_next_second(&ns);
    agent.apply(&declared).clean();
    assert_eq!(ns.get(&declared).version(), stored.version());

    agent.apply(&config_map("c")).clean();
    let stored = ns.get(&declared);
    assert_eq!(
        (&stored["metadata"]["labels"], stored.annotation_value("note")),
        (&json!({"name": "helm", "dropped": "x"}), "")
    );
}

#[test]
fn an_emptied_entry_is_removed_and_a_fresh_object_gets_no_patch() {
    let ns = namespace("migrate");
    let object = config_map("c").label("first", "x");
    ns.by("new-agent").apply(&object).clean();
    ns.by("old-agent").merge(&object, &json!({}).label("team", "a")).clean();

    ns.by("new-agent").apply(&object.clone().label("team", "a")).warned(MIGRATED, &[]);

    assert_eq!(fields_of(&ns.get(&object), "old-agent"), None);
}

#[test]
fn borrowing_the_appliers_name_migrates_no_protected_key() {
    let ns = namespace("keys");
    let object = config_map("c").label(super::DENY, "x");
    ns.as_user("sam", &["break-glass"]).by("old-agent").create(&object).clean();
    keeper(&ns).apply(&object).clean();

    mallory(&ns).by("new-agent").apply(&object).warned("protectedKeys/claimed", &[]);

    assert_eq!(ns.get(&object).label_owners(super::DENY), ["keeper", "old-agent"]);
}

#[test]
fn an_applier_that_no_longer_declares_anything_still_prunes_what_it_abandoned() {
    let ns = namespace("migrate");
    ns.by("new-agent").apply(&config_map("c").label("team", "a")).clean();
    ns.by("old-agent")
        .merge(&config_map("c"), &json!({}).label("legacy.example.com/old", "x").label("name", "helm"))
        .clean();

    ns.by("new-agent").apply(&config_map("c")).warned(MIGRATED, &[]);
    ns.by("new-agent").apply(&config_map("c")).clean();

    assert_eq!(ns.get(&config_map("c"))["metadata"]["labels"], json!({"name": "helm"}));
}

#[test]
fn a_write_that_is_no_apply_gets_no_apply_entry() {
    let plane = crate::planes::exclusive();
    let rule = "migrate: [{name: m, resources: [configmaps], from: [agent, old], to: agent, abandoned: [gone]}]";
    let _server = plane.install().complete(rule);
    let ns = plane.namespace("migrate");
    ns.by("old").create(&config_map("edited").label("gone", "x").label("other", "x")).clean();

    for stored in [
        ns.by("agent").merge(&config_map("edited"), &json!({})).clean(),
        ns.by("agent").create(&config_map("created").label("gone", "x")).clean(),
        ns.by("agent").merge(&config_map("edited"), &json!({}).label("other", Value::Null)).clean(),
        ns.by("agent").merge(&config_map("edited"), &json!({}).label("new", "x")).clean(),
    ] {
        assert!(!ns.get(&stored)["metadata"]["managedFields"].to_string().contains("Apply"), "{stored}");
    }
}
