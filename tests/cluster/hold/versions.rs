//! Custom resources, and writers that use different API versions.

use serde_json::{Value, json};

use super::{ENDED, HELD, RECORDED, installed, namespace, steadily};
use crate::{
    planes::define,
    support::{
        Object,
        objects::{crd, deployment, hpa, named},
    },
};

fn widget(version: &str, spec: Value) -> Value {
    named(&format!("hold.example.com/{version}"), "Widget", "w").with("/spec", spec)
}

#[test]
fn a_custom_resource_is_held_across_its_versions_whatever_the_types() {
    let mut definition = crd("hold.example.com", "Widget");
    let second = definition["spec"]["versions"][0].clone().with("/name", "v2").with("/storage", false);
    definition["spec"]["versions"].as_array_mut().unwrap().push(second);
    define(&installed().plane, &definition);
    let helm = namespace("any").by("helm");
    let manifest =
        widget("v1", json!({"a/b~c": 1, "routes": [{"name": "a"}, {"name": "b"}], "shape": {"a": 1}, "own": 1}));
    helm.apply(&manifest).clean();

    let tuned = json!({"a/b~c": "text", "routes": [{"name": "b"}, {"name": "a"}], "shape": {"a": 2, "added": {}}});
    let patch = widget("v2", tuned.clone());
    steadily(&helm.by("tuner"), |tuner| tuner.merge(&patch, &patch)).ok();
    let stored = steadily(&helm, |helm| helm.apply(&manifest.clone().with("/spec/own", 2))).warned(HELD, &[]);
    assert_eq!(stored["spec"], tuned.with("/own", 2));

    let nulled = widget("v1", json!({"optional": "a"})).with("/metadata/name", "nulled");
    helm.apply(&nulled).clean();
    let to_null = json!([{"op": "replace", "path": "/spec/optional", "value": null}]);
    helm.by("tuner").patch("json", &nulled, &to_null).warned(RECORDED, &["handed back"]);
    assert_eq!(helm.apply(&nulled).warned(HELD, &[])["spec"]["optional"], Value::Null);
    assert_eq!(helm.apply(&nulled.with("/spec/optional", "b")).warned(ENDED, &[]).text("/spec/optional"), "b");
}

#[test]
fn a_built_in_kind_is_held_across_its_versions() {
    let helm = namespace("any").by("helm");
    let manifest = |minimum| hpa(&deployment("absent"), minimum);
    helm.apply(&manifest(2)).clean();
    let older = named("autoscaling/v1", "HorizontalPodAutoscaler", "absent");
    helm.by("tuner").merge(&older, &json!({"spec": {"minReplicas": 5}})).warned(RECORDED, &["handed back"]);
    assert_eq!(steadily(&helm, |helm| helm.apply(&manifest(2))).warned(HELD, &[])["spec"]["minReplicas"], 5);
    assert_eq!(helm.apply(&manifest(3)).warned(ENDED, &[])["spec"]["minReplicas"], 3);
}
