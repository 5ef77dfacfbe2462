//! The usual reviews, and the policies to judge them by.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{
    recorder::Recorder,
    support::{ControlPlane, Install, Object, objects::deployment},
};

/// A Deployment as a chart makes it, with `bulk` times the usual labels, annotations and variables.
pub fn workload(name: &str, bulk: usize) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": "http"}, "periodSeconds": 5});
    let variables: Vec<Value> = (0..18 * bulk)
        .map(|index| json!({"name": format!("SHOP_SETTING_{index}"), "value": "https://example.com/setting"}))
        .collect();
    let container = json!({
        "name": "app",
        "image": "registry.example.com/shop/web:1.0.0",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": variables,
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe,
        "livenessProbe": probe,
    });
    let with_keys = |object: Value, index| {
        object
            .label(&format!("app.kubernetes.io/part-{index}"), "shop")
            .annotation(&format!("meta.helm.sh/note-{index}"), "shop")
    };
    (0..4 * bulk).fold(deployment(name).replicas(2).with("/spec/template/spec/containers/0", container), with_keys)
}

/// `count` rules on Deployments. The first covers labels that [`workload`] has.
pub fn rules(count: usize) -> String {
    let rule = |index| {
        let domain = if index == 0 { "app.kubernetes.io".into() } else { format!("team-{index}.example.com") };
        let keys = format!("labels: [\"{domain}/*\"], annotations: [\"{domain}/*\", example.com/key-{index}]");
        format!("  - {{name: r{index}, resources: [deployments.apps], {keys}, owners: [{{groups: [team-{index}]}}]}}\n")
    };
    format!("protect:\n{}", (0..count).map(rule).collect::<Vec<_>>().concat())
}

/// A field of Deployments. The first lies beside the image that a harmless review changes.
fn field(index: usize) -> String {
    let parent = ["spec.template.spec.containers[*]", "spec.template.spec", "spec"][index % 3];
    format!("{parent}.{}", if index == 0 { "resources".into() } else { format!("field{index}") })
}

pub fn field_rules(count: usize) -> String {
    let rule = |index| {
        let field = field(index);
        format!(
            "  - {{name: r{index}, resources: [deployments.apps], fields: [\"{field}\"], owners: [{{groups: [team-{index}]}}]}}\n"
        )
    };
    format!("protect:\n{}", (0..count).map(rule).collect::<Vec<_>>().concat())
}

/// The last holds the image.
pub fn hold_rules(count: usize) -> String {
    let rule = |index| {
        let (field, setter) = match index {
            _ if index + 1 == count => ("spec.template.spec.containers[*].image".into(), "image-updater".into()),
            _ => (field(index), format!("setter-{index}")),
        };
        format!(
            "  - {{name: r{index}, resources: [deployments.apps], fields: [\"{field}\"], for: [{{managers: [{setter}]}}]}}\n"
        )
    };
    format!("hold:\n{}", (0..count).map(rule).collect::<Vec<_>>().concat())
}

pub struct Reviews {
    /// A new image.
    pub harmless: String,
    /// A forced apply that would reset a held count, so that a value and its owner are put back.
    pub patched: String,
    /// A change to a protected label.
    pub denied: String,
    pub ten_times_harmless: String,
    /// A forced apply that would reset a recorded image, so that it and its owner are put back.
    pub held: String,
}

pub static REVIEWS: LazyLock<Reviews> = LazyLock::new(|| {
    let plane = ControlPlane::start();
    let recorder = Recorder::register(&plane);
    let _server = Install(&plane).complete(&format!("replicas: {{mode: off}}\n{}", hold_rules(1)));
    let argo = plane.namespace("shop").by("argocd-controller");
    let record = |name: &str, bulk: usize, change: &dyn Fn(Value) -> Value| {
        let manifest = workload(name, bulk).annotation("fieldwarden.io/replicas", "hold");
        argo.apply(&manifest).ok();
        argo.by("scaler").scale(&manifest, 4).ok();
        if name == "held" {
            argo.by("image-updater").edit(&manifest, |stored| stored.image("registry.example.com/shop/web:1.0.2")).ok();
        }
        let stored = argo.wait_for(&manifest, |stored| stored["status"]["unavailableReplicas"].as_i64() >= Some(4));
        // A later apply gets a later date in its entry.
        crate::support::wait_until("a review", || {
            argo.dry_run().force_apply(&change(manifest.clone().without("/spec/replicas"))).ok();
            recorder.object()["metadata"]["managedFields"][0] != stored["metadata"]["managedFields"][0]
        });
        recorder.take_review()
    };
    let upgrade = |manifest: Value| manifest.image("registry.example.com/shop/web:1.0.1");
    Reviews {
        harmless: record("a", 1, &upgrade),
        patched: record("b", 1, &|manifest| upgrade(manifest).replicas(2)),
        denied: record("c", 1, &|manifest| manifest.label("app.kubernetes.io/part-0", "other")),
        ten_times_harmless: record("d", 21, &upgrade),
        held: record("held", 1, &|manifest| manifest),
    }
});
