//! `repair`.

use serde_json::json;

use super::{POLICY, fieldwarden, gist, json_of, make_ownership_faults, policy_file, versions};
use crate::{
    planes::{exclusive, namespace, shared},
    support::{
        Object, Tool, mock_webhook,
        objects::{self, COUNT, config_map, deployment, named},
        wait_until,
    },
};

#[test]
fn repair_mends_only_managed_fields_with_the_webhook_and_without() {
    let plane = exclusive();
    let namespaces = [plane.namespace("repair"), plane.namespace("repair")];
    namespaces.iter().for_each(make_ownership_faults);
    let mut server = None;

    for (ns, policy) in namespaces.iter().zip([policy_file(), String::new()]) {
        let repair = |more: &str| fieldwarden(&plane, &format!("repair -n {} -o json {policy} {more}", ns.namespace));
        let values = || {
            ["claimed", "legacy"].map(|name| {
                ns.get(&config_map(name)).without("/metadata/managedFields").without("/metadata/resourceVersion")
            })
        };
        let (values_before, versions_before) = (values(), versions(ns));
        // Without the webhook, a count that was handed back would be reset by the next deploy.
        let (unheld, handed_back) =
            if server.is_some() { (None, Some("replicas/conflict lost")) } else { (Some("lost"), None) };
        let left = ["edited"].into_iter().chain(unheld).chain(["manual", "shared"]);
        let left: Vec<String> = left.map(|name| format!("left replicas/conflict {name}")).collect();
        let mended = |status: &str| -> Vec<String> {
            let keys =
                ["migration/legacyEntry legacy", "protectedKeys/wrongOwner claimed", "protectedKeys/wrongOwner repair"];
            keys.into_iter().chain(handed_back).map(|item| format!("{status} {item}")).collect()
        };

        assert_eq!(gist(&json_of(&repair("--dry-run"))["items"]), [&left[..], &mended("planned")].concat());
        assert_eq!(versions(ns), versions_before);
        assert_eq!(gist(&json_of(&repair(""))["items"]), [&left[..], &mended("repaired")].concat());

        assert_eq!(values(), values_before);
        assert_eq!(
            ["tier", "team"].map(|key| ns.get(&config_map("claimed")).label_owners(key).join(" ")),
            ["keeper", "keeper stray"]
        );
        assert_eq!(ns.get(&config_map("legacy")).label_owners("a"), ["new-agent"]);
        let lost = ns.get(&deployment("lost"));
        assert_eq!(
            (&lost["spec"]["replicas"], lost.owners_of(COUNT)),
            (&json!(3), vec![if server.is_some() { "helm" } else { "scaler (scale)" }.into()])
        );
        assert_eq!(ns.get(&deployment("shared")).owners_of(COUNT), ["scaler (scale)"]);

        let repaired = versions(ns);
        assert_eq!((gist(&json_of(&repair(""))["items"]), versions(ns)), (left, repaired));
        server.get_or_insert_with(|| plane.install().complete(POLICY));
    }
}

#[test]
fn repair_retries_a_conflict_and_checks_what_was_stored() {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use base64::{Engine, engine::general_purpose::STANDARD};

    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let plane = exclusive();
    let ns = plane.namespace("repair");
    for (name, manager) in ["raced", "undone"].into_iter().flat_map(|name| [(name, "keeper"), (name, "stray")]) {
        ns.by(manager).apply(&config_map(name).label("tier", "gold").label("meddle", "me")).ok();
    }
    let rival = ns.clone();
    let meddler = mock_webhook(move |request| match (request.text("/options/fieldManager"), request.text("/name")) {
        ("fieldwarden-repair", "undone") => {
            let patch = json!([{"op": "replace", "path": "/metadata/managedFields", "value": request["oldObject"]["metadata"]["managedFields"]}]);
            json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
        }
        ("fieldwarden-repair", _) if CALLS.fetch_add(1, Ordering::Relaxed) == 0 => {
            rival.by("rival").merge(&config_map("raced"), &json!({}).label("late", "x")).ok();
            json!({"allowed": true})
        }
        _ => json!({"allowed": true}),
    });
    let rules =
        json!([{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]);
    let meddler = objects::webhook_configuration("MutatingWebhookConfiguration", "meddler", &meddler, &rules)
        .with("/webhooks/0/objectSelector", json!({"matchLabels": {"meddle": "me"}}));
    plane.admin.create(&meddler).ok();
    plane.settle_webhooks();

    let output = fieldwarden(&plane, &format!("repair -n {} -o json {}", ns.namespace, policy_file()));

    assert_eq!(
        gist(&json_of(&output)["items"]),
        ["failed protectedKeys/wrongOwner undone", "repaired protectedKeys/wrongOwner raced"]
    );
    assert!(output.code == Some(2) && output.stdout.contains("may have undone it"));
    let raced = ns.get(&config_map("raced"));
    assert_eq!((raced.label_owners("tier"), raced.label_owners("late")), (vec!["keeper".into()], vec!["rival".into()]));

    let sent = CALLS.load(Ordering::Relaxed);
    fieldwarden(&plane, &format!("repair -n {} {}", ns.namespace, policy_file()));
    assert_eq!(CALLS.load(Ordering::Relaxed), sent, "nothing is sent for an object that needs nothing");
    plane.admin.delete(&meddler).ok();
}

#[test]
fn repair_rescues_a_helm_release_and_release_prepares_an_uninstall() {
    let plane = exclusive();
    let ns = plane.namespace("rescue");
    let helm = |arguments: &str| {
        plane.run(Tool::Helm4, &format!("{arguments} web examples/demo/chart -n {}", ns.namespace), "")
    };
    let explain = || fieldwarden(&plane, &format!("explain deploy/web -n {}", ns.namespace)).stdout;
    let web = deployment("web");
    helm("install").ok();
    ns.autoscale(&web, 4);
    let server = plane.install().complete("mode: warn");
    assert!(fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).stdout.contains("mode is not enforce"));
    plane.install().set_policy(&server, "");
    helm("upgrade --set image=app:v2").fails_with("conflict");
    assert!(explain().contains("helm fails with a 409"));

    fieldwarden(&plane, &format!("repair -n {}", ns.namespace)).ok();

    assert!(explain().contains("helm succeeds, and the count stays at 4."));
    helm("upgrade --set image=app:v2").ok();
    assert_eq!((&ns.get(&web)["spec"]["replicas"], ns.get(&web).stored_image()), (&json!(4), "app:v2"));

    fieldwarden(&plane, "repair -A --release").ok();
    drop(server);
    plane.install().remove();

    assert_eq!(ns.get(&web).owners_of(COUNT), ["kube-controller-manager (scale)"]);
    helm("upgrade --set image=app:v3").fails_with("conflict");
    assert_eq!(ns.get(&web)["spec"]["replicas"], 4);
}

#[test]
fn repair_hands_back_a_custom_resources_nested_count() {
    let (plane, ns) = (&shared().plane, namespace("custom"));
    let scale = json!({"scale": {"specReplicasPath": ".spec.deep.size", "statusReplicasPath": ".status.size"}});
    crate::planes::define(
        plane,
        &objects::crd("repair.example.com", "Herd").with("/spec/versions/0/subresources", scale),
    );
    wait_until("the registration", || {
        crate::support::Install(plane).entry("handed-back")["rules"].to_string().contains("herds")
    });
    let herd = named("repair.example.com/v1", "Herd", "h")
        .annotation("fieldwarden.io/replicas", "hold")
        .with("/spec", json!({"deep": {"size": 2}, "a": 1}));
    ns.by("helm").apply(&herd).ok();
    ns.as_user("sam", &["break-glass"]).by("scaler").scale(&herd, 5).clean();

    fieldwarden(plane, &format!("repair -n {}", ns.namespace)).ok();

    let stored = ns.get(&herd);
    assert_eq!(
        (&stored["spec"]["deep"]["size"], stored.owners_of(&["spec", "deep", "size"])),
        (&json!(5), vec!["helm".into()])
    );
}
