//! A count of zero, which is only held if something will wake the workload.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use serde_json::{Value, json};

use super::{count, wait_until_held};
use crate::{
    planes::{define, exclusive, namespace, shared},
    support::{
        ControlPlane, Object, mock_server,
        objects::{crd, deployment, hpa, named},
    },
};

fn queue_hpa(target: &Value) -> Value {
    let external = json!({"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "1"}});
    hpa(target, 0)
        .with("/spec/metrics", json!([{"type": "External", "external": external}]))
        .with("/spec/behavior/scaleDown/stabilizationWindowSeconds", 0)
}

/// Serves the external metric `queue`, and returns the APIService.
fn serve_queue_length(plane: &ControlPlane, length: Arc<AtomicU32>) -> Value {
    const VERSION: &str = "external.metrics.k8s.io/v1beta1";
    let reply = |body: Value| std::future::ready(([(CONTENT_TYPE, "application/json")], body.to_string()));
    let metric = move || {
        let item = json!({"metricName": "queue", "timestamp": "2026-01-01T00:00:00Z", "value": length.load(Ordering::Relaxed).to_string()});
        reply(json!({"apiVersion": VERSION, "kind": "ExternalMetricValueList", "items": [item]}))
    };
    let resources =
        move || reply(json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": VERSION, "resources": []}));
    let router = Router::new()
        .route(&format!("/apis/{VERSION}"), get(resources))
        .route(&format!("/apis/{VERSION}/namespaces/{{namespace}}/queue"), get(metric));
    let (address, _) = mock_server(router);

    let service =
        named("v1", "Service", "metrics").with("/spec", json!({"type": "ExternalName", "externalName": "localhost"}));
    plane.admin.force_apply(&service).ok();
    let spec = json!({
        "group": "external.metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "metrics", "port": address.port()},
    });
    plane
        .admin
        .create(
            &named("apiregistration.k8s.io/v1", "APIService", "v1beta1.external.metrics.k8s.io").with("/spec", spec),
        )
        .ok()
}

#[test]
fn zero_is_held_under_an_hpa_that_has_metrics_and_that_hpa_does_wake_it() {
    let plane = exclusive();
    let _server = plane.install().complete("");
    let queue = Arc::new(AtomicU32::new(0));
    let api = serve_queue_length(&plane, queue.clone());
    let ns = plane.namespace("wake");
    let web = deployment("web").replicas(2);
    ns.by("helm").apply(&web.clone().replicas(1)).ok();
    // Put to sleep by hand, before there is an HPA.
    ns.by("helm").apply(&web.clone().replicas(0)).clean();
    ns.create(&queue_hpa(&web)).ok();
    wait_until_held(&ns, &web, true);

    ns.by("helm").apply(&web).warned("replicas/held", &["held at 0"]);

    queue.store(3, Ordering::Relaxed);
    ns.wait_for(&web, |stored| count(stored) == 3);
    ns.delete(&queue_hpa(&web)).ok();
    plane.admin.delete(&api).ok();
}

#[test]
fn zero_is_not_held_under_an_hpa_that_would_leave_it_there() {
    let web = deployment("web").replicas(2);
    // Kubernetes 1.36 added this condition. Older controllers leave it as it is written here.
    for (scaled_to_zero, is_held) in [(None, false), (Some("False"), false), (Some("True"), true)] {
        let ns = namespace("sleep");
        ns.by("helm").apply(&web).clean();
        let autoscaler = ns.create(&queue_hpa(&web)).ok();
        // No metrics API is served here.
        ns.wait_for(&autoscaler, |stored| stored["status"].to_string().contains("FailedGetExternalMetric"));
        if let Some(status) = scaled_to_zero {
            let condition = json!({"type": "ScaledToZero", "status": status});
            ns.through("status")
                .patch("strategic-merge", &autoscaler, &json!({"status": {"conditions": [condition]}}))
                .ok();
        }
        ns.by("helm").apply(&web.clone().replicas(0)).warned("replicas/held", &["held at 2"]);
        ns.by("oncall").scale(&web, 0).ok();

        assert_eq!(count(&ns.by("helm").apply(&web).ok()), if is_held { 0 } else { 2 }, "{scaled_to_zero:?}");
    }
}

#[test]
fn zero_switches_a_plain_hpa_off_and_on() {
    let ns = namespace("zero");
    let (helm, web) = (ns.by("helm"), deployment("web"));
    helm.apply(&web.clone().replicas(2)).clean();
    ns.autoscale(&web, 3);

    for wanted in [0, 5] {
        helm.apply(&web.clone().replicas(wanted)).clean();
        assert_eq!(count(&ns.get(&web)), wanted);
    }
}

#[test]
fn a_workload_that_keda_or_an_explicit_hold_keeps_asleep_is_not_woken() {
    define(&shared().plane, &crd("keda.sh", "ScaledObject").with("/spec/versions/0/name", "v1alpha1"));
    let web = deployment("web");
    // Paused, so without an HPA, and relying on KEDA's default kind.
    let scaled_object = named("keda.sh/v1alpha1", "ScaledObject", "queue").with("/spec/scaleTargetRef/name", "web");
    let holders = [
        (Some(scaled_object.clone()), web.clone(), "ScaledObject \"queue\""),
        (Some(scaled_object.with("/spec/scaleTargetRef/kind", "deployment")), web.clone(), "ScaledObject \"queue\""),
        (None, web.clone().annotation("fieldwarden.io/replicas", "hold"), "is annotated"),
    ];
    for (autoscaler, web, reason) in holders {
        let ns = namespace("sleep");
        let manifest = web.clone().replicas(2);
        ns.by("helm").apply(&manifest).clean();
        if let Some(autoscaler) = &autoscaler {
            ns.create(autoscaler).ok();
        }
        crate::support::wait_until("the hold to be noticed", || !ns.dry_run().scale(&web, 0).findings().is_empty());
        ns.by("keda").scale(&web, 0).warned("replicas/handedBack", &[]);

        ns.by("helm").apply(&manifest.clone().image("app:v2")).warned("replicas/held", &[reason, "held at 0"]);
        assert_eq!((count(&ns.get(&web)), ns.get(&web).stored_image()), (0, "app:v2"));

        if let Some(autoscaler) = autoscaler {
            ns.delete(&autoscaler).ok();
            wait_until_held(&ns, &manifest, false);
        }
    }
}
