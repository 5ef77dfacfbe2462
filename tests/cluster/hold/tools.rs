//! An image updater against the real deploy tools.

use serde_json::{Value, json};

use super::{CONTAINERS, ENDED, HELD, RECORD, RECORDED, installed, namespace, set_image, steadily};
use crate::{
    planes::wait_for_events,
    replicas::wait_for_the_next_second,
    support::{
        Client, Object, Tool,
        objects::{deployment, named},
    },
};

/// Deploys `web` with this image, and returns what the tool warned of.
fn deploy(ns: &Client, tool: &str, image: &str) -> String {
    let run = |tool, arguments: &str, input: &str| {
        installed().plane.run(tool, &format!("{arguments} -n {}", ns.namespace), input).ok().stderr
    };
    let (chart, manifest) =
        (format!("upgrade --install web examples/demo/chart --set image={image}"), deployment("web").image(image));
    match tool {
        "helm 3" => run(Tool::Helm3, &chart, ""),
        "helm 4" => run(Tool::Helm4, &chart, ""),
        "forced" => {
            let reply = ns.by("argocd-controller").force_apply(&manifest);
            assert!(reply.status < 300, "{reply:?}");
            reply.warnings.concat()
        }
        _ => run(Tool::Kubectl, &format!("{tool} -f -"), &manifest.to_string()),
    }
}

fn applied_image(image: &str) -> Value {
    named("apps/v1", "Deployment", "web").with(CONTAINERS, json!([{"name": "app", "image": image}]))
}

/// Once the controller has nothing more to write.
fn settled(ns: &Client) -> Value {
    ns.wait_for(&deployment("web"), |stored| {
        let status = &stored["status"];
        status["observedGeneration"] == stored["metadata"]["generation"]
            && status["unavailableReplicas"] == status["replicas"]
    })
}

fn holds_an_updated_image(tool: &str) {
    for updater_applies in [false, true] {
        let ns = namespace("shop");
        let update = |ns: &Client| {
            if updater_applies {
                ns.force_apply(&applied_image("app:v2"))
            } else {
                set_image(ns, &deployment("web"), "app", "app:v2")
            }
        };
        deploy(&ns, tool, "app:v1");
        steadily(&ns.by("image-updater"), update).warned(RECORDED, &[".image"]);
        let before = settled(&ns);

        wait_for_the_next_second(&ns);
        for _ in 0..2 {
            assert!(deploy(&ns, tool, "app:v1").contains(HELD), "{tool}");
            update(&ns.by("image-updater")).ok();
        }
        let after = ns.get(&before);
        assert_eq!(after.stored_image(), "app:v2");
        for same in ["/metadata/generation", "/metadata/annotations"] {
            assert_eq!(after.pointer(same), before.pointer(same), "{tool}");
        }
        let entries = |stored: &Value| -> Vec<Value> {
            stored["metadata"]["managedFields"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["subresource"].is_null())
                .cloned()
                .collect()
        };
        assert_eq!(entries(&after), entries(&before), "{tool}");
        assert_eq!(ns.list("apps/v1", "ReplicaSet").len(), 2);

        assert!(deploy(&ns, tool, "app:v3").contains(ENDED), "{tool}");
        assert_eq!((ns.get(&before).stored_image(), ns.get(&before).annotation_value(RECORD)), ("app:v3", ""));
        assert_eq!(deploy(&ns, tool, "app:v1"), "");
        assert_eq!(ns.get(&before).stored_image(), "app:v1");
    }
}

#[test]
fn helm_3_leaves_an_updated_image_until_the_chart_changes_it() {
    holds_an_updated_image("helm 3");
}

#[test]
fn helm_4_leaves_an_updated_image_until_the_chart_changes_it() {
    holds_an_updated_image("helm 4");
}

#[test]
fn kubectl_apply_leaves_an_updated_image_until_the_manifest_changes_it() {
    holds_an_updated_image("apply");
}

#[test]
fn server_side_apply_leaves_an_updated_image_until_the_manifest_changes_it() {
    holds_an_updated_image("apply --server-side");
}

#[test]
fn a_forced_applier_leaves_an_updated_image_until_the_manifest_changes_it() {
    holds_an_updated_image("forced");
}

#[test]
fn once_the_manifest_has_caught_up_a_rollback_applies() {
    for tool in ["helm 4", "apply", "forced"] {
        let ns = namespace("shop");
        deploy(&ns, tool, "app:v1");
        set_image(&ns.by("image-updater"), &deployment("web"), "app", "app:v2").ok();
        assert!(deploy(&ns, tool, "app:v2").contains(ENDED), "{tool}");
        assert_eq!(deploy(&ns, tool, "app:v1"), "");
        assert_eq!(ns.get(&deployment("web")).stored_image(), "app:v1");
    }
}

#[test]
fn an_undo_is_stored_and_brings_back_no_old_record() {
    let ns = namespace("shop");
    deploy(&ns, "apply --server-side", "app:v1");
    for image in ["app:v2", "app:v3"] {
        settled(&ns);
        set_image(&ns.by("image-updater"), &deployment("web"), "app", image).ok();
    }
    settled(&ns);
    installed().plane.kubectl(&format!("rollout undo deploy/web -n {}", ns.namespace)).ok();
    let stored = ns.get(&deployment("web"));
    assert_eq!((stored.stored_image(), stored.annotation_value(RECORD)), ("app:v2", ""));
}

#[test]
fn a_held_deploy_gets_an_event_and_no_value_is_shown_anywhere() {
    let ns = namespace("shop");
    deploy(&ns, "forced", "app:hidden-1");
    let stored = set_image(&ns.by("image-updater"), &deployment("web"), "app", "app:hidden-2").ok();
    let warning = deploy(&ns, "forced", "app:hidden-1");
    let events = wait_for_events(&ns, &stored, || deploy(&ns, "forced", "app:hidden-1"));
    assert_eq!(events[0]["reason"], "FieldHeld");
    let shown =
        json!([warning, events, installed().server.logged(&ns.namespace), stored.annotation_value(RECORD)]).to_string();
    assert!(shown.contains("image-updater") && !shown.contains("hidden"), "{shown}");
}
