//! Nobody can give a hold another user or another end.

use serde_json::json;

use super::*;
use crate::support::{
    objects::{config_map, workload},
    restore_from_backup,
};

const NOTE: &str = "fieldwarden-hold|3d|1798859045|999999999|incidents|ada|kubectl-scale";
const FAR: &str = "2999-01-01T00:00:00Z";

#[test]
fn a_manager_that_is_named_like_a_held_scale_holds_nothing() {
    let entry = json!({
        "manager": NOTE, "operation": "Update", "subresource": "scale", "apiVersion": "apps/v1",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:replicas": {}}},
    });
    let as_path = NOTE.replace('|', "%7C");
    let forgeries: [&dyn Fn(&Client) -> Value; 4] = [
        &|mallory| mallory.by(&as_path).scale(&web(), 9).ok(),
        &|mallory| mallory.by_agent(NOTE).scale(&web(), 9).ok(),
        &|mallory| {
            mallory
                .patch("json", &web(), &json!([{"op": "add", "path": "/metadata/managedFields/-", "value": entry}]))
                .ok()
        },
        // The very name that a real scale has left, for another count.
        &|mallory| {
            let stored = mallory.as_user("ada", &["oncall"]).by("k9s").scale(&web(), 7).ok();
            mallory.by_agent(stored.text("/metadata/managedFields/0/manager")).scale(&web(), 9).ok()
        },
    ];
    for forge in forgeries {
        let ns = deployed("apply", &web());
        forge(&ns.as_user("mallory", &[]));
        assert_eq!(holds(&ns), [Value::Null; 0]);
        deploy(&ns, "apply", &web());
        assert_eq!(ns.get(&web())["spec"]["replicas"], 3);
    }
}

#[test]
fn an_edit_of_the_record_or_the_seal_changes_no_user_and_no_time() {
    let (ns, map) = (namespace("shop"), config_map("c").with("/data/a", "1"));
    ns.by("helm").apply(&map).ok();
    let ada = ns.as_user("ada", &["oncall"]).by("kubectl-edit");
    ada.merge(&map, &json!({"data": {"a": "2"}})).ok();
    let before = holds(&ns);
    let forged = |stored: Value| {
        let text = stored.to_string().replace(before[0].text("/until"), FAR).replace(r#"\"ada\""#, r#"\"bob\""#);
        serde_json::from_str(&text).unwrap()
    };
    for writer in [&ada, &ns.by("helm"), &ns.by("helm-controller"), &ns.by("fieldwarden-repair")] {
        writer.edit(&map, forged).ok();
        assert_eq!(holds(&ns), before);
    }
}

#[test]
fn a_restore_keeps_the_end_and_a_doctored_backup_gets_no_more_time_than_an_edit() {
    let (ns, map) = (namespace("shop"), config_map("c").with("/data/a", "1"));
    ns.by("helm").apply(&map).ok();
    ns.by("pager").merge(&map, &json!({"data": {"a": "2"}})).ok();
    let until = holds(&ns)[0]["until"].clone();
    restore_from_backup(&ns, &map).ok();
    assert_eq!(listed(&ns, &["until", "user"]), json!([[until, null]]));

    let saved =
        ns.get(&map).without("/metadata/uid").without("/metadata/resourceVersion").with("/metadata/name", "copy");
    let copy: Value = serde_json::from_str(&saved.to_string().replace(until.text(""), FAR)).unwrap();
    ns.by("velero").create(&copy).ok();
    let hold = holds(&ns).pop().unwrap();
    assert!(hold["name"] == "copy" && seconds(&hold["until"]) < seconds(&until) + 600, "{hold}");
}

#[test]
fn such_a_name_counts_for_nothing_under_a_rule_whose_scales_are_not_watched() {
    let (ns, set) = (namespace("shop"), workload("StatefulSet", "db").replicas(3));
    ns.by("argocd-controller").apply(&set).ok();
    ns.as_user("mallory", &[]).by_agent(&NOTE.replace("incidents", "lasting")).scale(&set, 9).ok();
    assert_eq!(holds(&ns), [Value::Null; 0]);
    assert_eq!(ns.by("argocd-controller").force_apply(&set).ok()["spec"]["replicas"], 3);
}
