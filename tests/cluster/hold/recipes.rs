//! The recipes in the manual, but for the image, which `tools` has.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{HELD, RECORDED, installed, namespace, steadily};
use crate::support::{
    Client, Object,
    objects::{crd, deployment, named},
    unique,
};

const DEPLOYERS: [(&str, bool); 2] = [("helm", false), ("argocd-controller", true)];

#[test]
fn a_failed_over_selector_key_stays_and_the_manifests_other_keys_apply() {
    for (manager, force) in DEPLOYERS {
        let ns = namespace("db");
        let service = |tier: &str| {
            named("v1", "Service", "db")
                .with("/spec", json!({"ports": [{"port": 5432}], "selector": {"role": "a", "tier": tier}}))
        };
        let deploy = |manifest: Value| steadily(&ns.by(manager), |ns| ns.apply_to(&manifest, &manifest, force));
        ns.by(manager).apply(&service("old")).clean();
        let failover = json!({"spec": {"selector": {"role": "b"}}});
        steadily(&ns.by("failover-agent"), |ns| ns.merge(&service(""), &failover))
            .warned(RECORDED, &[".spec.selector.role"]);
        for tier in ["old", "new"] {
            let stored = deploy(service(tier)).warned(HELD, &["failover-agent"]);
            assert_eq!(stored["spec"]["selector"], json!({"role": "b", "tier": tier}));
        }
    }
}

#[test]
fn a_selector_with_other_changes_by_the_setter_keeps_its_409() {
    let ns = namespace("db");
    let service = named("v1", "Service", "db")
        .with("/spec", json!({"ports": [{"port": 1}], "selector": {"role": "a", "tier": "a"}}));
    ns.by("helm").apply(&service).ok();
    ns.by("failover-agent").merge(&service, &json!({"spec": {"selector": {"role": "b", "tier": "b"}}})).ok();
    ns.by("helm").apply(&service).refused(409, &["failover-agent", ".spec.selector"]);
}

#[test]
fn a_grown_claim_is_not_rejected_as_a_shrink() {
    let class = named("storage.k8s.io/v1", "StorageClass", "growing")
        .with("/provisioner", "example.com/none")
        .with("/allowVolumeExpansion", true);
    installed().plane.admin.apply(&class).ok();
    for (grower, is_held) in [("someone", false), ("volume-autoscaler", true)] {
        for (manager, force) in DEPLOYERS {
            let (ns, volume) = (namespace("db"), unique("volume"));
            let shape = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "growing"});
            let backing = shape.clone().with("/capacity/storage", "2Gi").with("/hostPath/path", "/none");
            ns.create(&named("v1", "PersistentVolume", &volume).with("/spec", backing)).ok();
            let size = "/spec/resources/requests/storage";
            let claim = named("v1", "PersistentVolumeClaim", "data")
                .with("/spec", shape.with("/volumeName", volume))
                .with(size, "2Gi");
            ns.by(manager).apply(&claim).ok();
            ns.wait_for(&claim, |stored| stored["status"]["phase"] == "Bound");
            ns.by(grower).merge(&claim, &json!({}).with(size, "3Gi")).ok();

            let reply = steadily(&ns.by(manager), |ns| ns.apply_to(&claim, &claim, force));
            if is_held {
                assert_eq!(reply.warned(HELD, &["storage"]).text(size), "3Gi");
            } else {
                reply.refused(if force { 422 } else { 409 }, &["storage"]);
            }
        }
    }
}

#[test]
fn an_injected_ca_outlasts_a_chart_that_ships_it_empty() {
    let admin = &installed().plane.admin;
    let certificate = rcgen::generate_simple_self_signed(["converter".into()]).unwrap().cert.pem();
    let (pointer, ca) = ("/spec/conversion/webhook/clientConfig/caBundle", STANDARD.encode(certificate));
    for (kind, injector) in [("Plain", "someone"), ("Converted", "cert-manager-cainjector")] {
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/", "caBundle": ""}});
        let definition =
            crd("ca.example.com", kind).with("/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook}));
        admin.by("helm").apply(&definition).ok();
        admin.by(injector).merge(&definition, &json!({}).with(pointer, ca.as_str())).ok();
        let reply = steadily(&admin.by("helm"), |helm| helm.apply(&definition));
        if injector == "someone" {
            reply.refused(409, &["caBundle"]);
        } else {
            assert_eq!(reply.warned(HELD, &["caBundle"]).text(pointer), ca);
        }
    }
}

#[test]
fn a_restart_outlasts_an_operators_update_and_the_pods_roll_once() {
    for names_itself in [true, false] {
        let ns = namespace("operated");
        let operator = if names_itself { ns.by("my-operator") } else { ns.by_agent("my-operator/v1") };
        let web = deployment("web");
        operator.create(&web).clean();
        installed().plane.kubectl(&format!("rollout restart deploy/web -n {}", ns.namespace)).ok();
        let restarted = ns.wait_for(&web, |stored| stored.annotation_value("deployment.kubernetes.io/revision") == "2");

        let keeps_metadata =
            |ns: &Client| ns.edit(&web, |stored| stored.with("/spec/template", web["spec"]["template"].clone()));
        let stored = steadily(&operator, keeps_metadata).warned(HELD, &["restartedAt"]);
        assert_eq!(stored["metadata"]["generation"], restarted["metadata"]["generation"]);
        let stored = operator.update(&web).warned(HELD, &["restartedAt"]);
        assert_eq!(stored["spec"]["template"], restarted["spec"]["template"]);
        assert_eq!(
            operator.update(&web.image("app:v2")).ok()["spec"]["template"]["metadata"],
            restarted["spec"]["template"]["metadata"]
        );
    }
}
