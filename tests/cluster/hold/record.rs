//! The annotation that holds the record.

use serde_json::{Value, json};

use super::{ENDED, HELD, RECORD, RECORDED, installed, namespace, set_image, steadily};
use crate::support::{
    Object, Tool,
    objects::{config_map, deployment, secret},
};

const KEPT: &str = "hold/recordKept";

#[test]
fn a_record_that_a_client_sends_never_counts() {
    let ns = namespace("shop");
    let (helm, web) = (ns.by("helm"), deployment("web"));
    helm.apply(&web).ok();
    let record = set_image(&ns.by("image-updater"), &web, "app", "app:v2").ok().annotation_value(RECORD).to_owned();

    let copy = deployment("copy").annotation(RECORD, record.as_str());
    assert_eq!(helm.apply(&copy).warned(KEPT, &[]).annotation_value(RECORD), "");
    for sent in ["{}", record.as_str()] {
        let stored = steadily(&helm, |helm| helm.apply(&web.clone().annotation(RECORD, sent))).warned(HELD, &[]);
        assert_eq!(
            (stored.annotation_value(RECORD), stored.owners_of(&["metadata", "annotations", RECORD])),
            (&*record, vec![])
        );
    }
    for value in [json!("{}"), Value::Null] {
        let stored = ns.through("status").merge(&web, &json!({}).annotation(RECORD, value)).warned(KEPT, &[]);
        assert_eq!(stored.annotation_value(RECORD), record);
    }
    assert_eq!(helm.apply(&web).warned(HELD, &[]).stored_image(), "app:v2");
}

#[test]
fn removing_the_record_lets_the_next_deploy_set_the_field() {
    for (manager, force) in [("helm", false), ("argocd-controller", true)] {
        let (ns, web) = (namespace("shop"), deployment("web"));
        ns.by(manager).apply(&web).ok();
        set_image(&ns.by("image-updater"), &web, "app", "app:v2").ok();
        let removal = installed().plane.kubectl(&format!("annotate deploy/web {RECORD}- -n {}", ns.namespace)).ok();
        assert!(removal.stderr.contains(ENDED), "{removal:?}");
        assert_eq!(ns.by(manager).apply_to(&web, &web, force).clean().stored_image(), "app:v1");
    }
}

#[test]
fn a_secret_is_held_with_no_digest() {
    let helm = namespace("any").by("helm");
    let password = |value: &str| secret("s").with("/data/password", value);
    helm.apply(&password("MQ==")).ok();
    let stored = helm.by("tuner").merge(&password(""), &password("Mg==")).warned(RECORDED, &[]);
    let mut record: Value = serde_json::from_str(stored.annotation_value(RECORD)).unwrap();
    record["fields"][0].as_object_mut().unwrap().remove("since").unwrap();
    assert_eq!(
        record["fields"],
        json!([{"path": ["data", "password"], "apiVersion": "v1", "by": "tuner", "rule": "rotated", "user": "admin", "handedBack": true}])
    );
    for value in ["MQ==", "Mg==", "Mw=="] {
        assert_eq!(steadily(&helm, |helm| helm.apply(&password(value))).ok().text("/data/password"), "Mg==");
    }
}

#[test]
fn what_does_not_fit_the_record_keeps_its_409() {
    let helm = namespace("any").by("helm");
    let keys = |value: &str| -> Value { (0..300).map(|index| (format!("key-{index:03}"), value)).collect() };
    let many = config_map("many").with("/data", keys("1"));
    let padded = config_map("padded").with("/data/key-299", "1").annotation("a", "x".repeat((256 << 10) - 50));
    for map in [many, padded] {
        helm.apply(&map).ok();
        let reply = helm.by("tuner").merge(&map, &json!({"data": keys("2")}));
        assert!(reply.findings().contains(&"hold/recordFull"), "{:?}", reply.warnings);
        assert!(reply.ok().annotation_value(RECORD).len() <= 16 << 10);
        helm.apply(&map).refused(409, &["tuner", ".data.key-299"]);
    }
}

#[test]
fn applying_an_export_of_the_object_ends_no_hold() {
    for apply in ["apply", "apply --server-side --field-manager helm --force-conflicts", "replace"] {
        let (ns, web) = (namespace("shop"), deployment("web"));
        ns.by("helm").apply(&web).ok();
        set_image(&ns.by("image-updater"), &web, "app", "app:v2").ok();
        let export = ns.get(&web).without("/metadata/managedFields").without("/metadata/resourceVersion");
        let export = if apply == "replace" { export.without("/metadata/annotations") } else { export };
        installed().plane.run(Tool::Kubectl, &format!("{apply} -n {} -f -", ns.namespace), &export.to_string()).ok();
        assert_eq!(ns.by("helm").force_apply(&web).ok().stored_image(), "app:v2", "{apply}");
    }
}
