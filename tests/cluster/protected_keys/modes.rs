//! A rule below `enforce` changes nothing, ever.

use serde_json::json;

use super::{CHANGED, mallory};
use crate::{
    cli::fieldwarden,
    planes::exclusive,
    support::{Object, objects::config_map},
};

const POLICY: &str = r#"
protect:
  - &restore {name: restore, resources: [configmaps], labels: ["r-*"], owners: [{groups: [ops]}], onViolation: restore}
  - {<<: *restore, name: twin}
  - {<<: *restore, name: audited, mode: audit}
  - {name: wide, mode: audit, resources: [configmaps], labels: ["a-*", r-owned], owners: [{managers: [nobody], users: [nobody]}], onViolation: restore}
migrate:
  - {name: warned, mode: warn, resources: [configmaps], from: [old], to: new, abandoned: ["*"]}
"#;

#[test]
fn it_neither_uses_up_an_enforced_rules_share_nor_excuses_a_forgery_nor_is_repaired() {
    let plane = exclusive();
    let _server = plane.install().complete(POLICY);
    let ns = plane.namespace("modes");

    let keys = (0..200).map(|index| format!("a-{index}")).chain((0..128).map(|index| format!("r-{index}")));
    let reply = mallory(&ns).create(&keys.fold(config_map("many"), |object, key| object.label(&key, "x")));
    assert_eq!(reply.findings(), [CHANGED; 2]);
    assert_eq!(reply.ok()["metadata"]["labels"].as_object().unwrap().len(), 200);

    let owned = ns.as_user("ada", &["ops"]).by("old").create(&config_map("owned").label("r-owned", "x")).ok();
    let mut forged = owned["metadata"]["managedFields"][0].clone().with("/manager", "new").with("/operation", "Apply");
    forged["fieldsV1"] = json!({"f:metadata": {"f:labels": {"f:r-owned": {}}}});
    mallory(&ns).update(&owned.clone().with("/metadata/managedFields", json!([forged]))).ok();
    assert_eq!(ns.get(&owned).label_owners("r-owned"), ["old"]);

    ns.by("old").create(&config_map("legacy").label("free", "x")).ok();
    ns.by("new").apply(&config_map("legacy").label("free", "x")).ok();
    let before = ns.list("v1", "ConfigMap");
    let output = fieldwarden(&plane, &format!("repair -n {}", ns.namespace));
    for part in [
        "Left alone",
        "protectedKeys/wrongOwner",
        "migration/legacyEntry",
        "once the mode is enforce",
        "0 repairs made",
    ] {
        assert!(output.stdout.contains(part), "{part}: {output:?}");
    }
    assert_eq!(ns.list("v1", "ConfigMap"), before);
}
