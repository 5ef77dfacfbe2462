//! Two releases that deploy one object, and one writer that keeps rewriting an object.

use serde_json::json;

use super::watch::Watch;
use crate::{
    cli::{chart, fieldwarden, paste},
    gitops::replay::{self, Replay},
    planes::{events_about, exclusive, namespace, shared},
    replicas::wait_for_the_next_second,
    support::{
        Object, Process, Tool, binary,
        objects::{self, config_map, deployment, named},
        unique, wait_until,
    },
};

#[test]
fn two_releases_of_one_namespace_object_are_named_and_the_advice_saves_it() {
    let plane = exclusive();
    let server = plane.install().complete("");
    wait_until("the watch", || server.probe("/metrics").1.contains("fights_unwatched{resource=\"namespaces\"} 0"));
    let (homes, shared) = ([plane.namespace("a"), plane.namespace("b")], objects::namespace(&unique("production")));
    let watch = Process::start(plane.command(binary()).args(["watch", "namespaces", "-A", "-o", "json"]));
    wait_until("the watch", || watch.log().contains("Watching 1 type"));
    let upgrade = |tool, at: usize, template: &str| {
        plane.run(
            tool,
            &format!("upgrade --install base {} --take-ownership -n {}", chart(template), homes[at].namespace),
            "",
        )
    };
    for at in [0, 1, 0] {
        assert!(!watch.log().contains("in turn"));
        upgrade(Tool::Helm4, at, &shared.to_string()).ok();
    }
    let watch = Watch(watch);
    let found = watch.wait_for(shared.name());
    let names = homes.each_ref().map(|home| format!("{}/base", home.namespace));
    assert_eq!(json!([found["releases"], found["parties"], found["certain"]]), json!([names, ["helm"], true]));
    let logged = server.wait_for_log("ownership fight");
    assert!(
        names.iter().all(|name| logged.text("/message").contains(name)) && logged["suggested_rule"].is_string(),
        "{logged}"
    );
    wait_until("the Event", || !events_about(&plane.admin.in_namespace("default"), &shared).is_empty());

    plane.install().set_policy(&server, found.text("/rule"));
    upgrade(Tool::Helm4, 1, &shared.to_string()).fails_with("meta.helm.sh/release-namespace");
    upgrade(Tool::Helm4, 0, &shared.clone().label("still", "deploys").to_string()).ok();
    paste(&plane, found.text("/message").split('`').nth(1).unwrap()).ok();
    upgrade(Tool::Helm4, 1, &config_map("other").to_string()).ok();
    assert!(plane.admin.get(&shared)["metadata"]["deletionTimestamp"].is_null());
    fieldwarden(&plane, &format!("move ns/{} --to-release {}", shared.name(), names[1])).ok();
}

#[test]
fn two_applications_or_kustomizations_are_a_fight_and_a_move_there_and_back_is_none() {
    let (plane, ns) = (&shared().plane, namespace("releases"));
    let watch = Watch::start(plane, &ns);
    plane
        .run(Tool::Helm3, &format!("install a {} -n {}", chart(&config_map("moved").to_string()), ns.namespace), "")
        .ok();
    for release in ["b", "a", "b", "a"] {
        fieldwarden(plane, &format!("move cm/moved --to-release {release} -n {}", ns.namespace)).ok();
    }
    for name in ["one", "two", "one"] {
        let tracked =
            config_map("synced").annotation("argocd.argoproj.io/tracking-id", format!("{name}:/ConfigMap:x/synced"));
        ns.by("argocd-controller").force_apply(&tracked).ok();
        let labelled = config_map("built").label("kustomize.toolkit.fluxcd.io/name", name);
        ns.by("kustomize-controller")
            .force_apply(&labelled.label("kustomize.toolkit.fluxcd.io/namespace", "flux"))
            .ok();
    }
    assert_eq!(watch.wait_for("built")["releases"], json!(["flux/one", "flux/two"]));
    assert_eq!(watch.wait_for("synced")["releases"], json!(["one", "two"]));
    assert_eq!(watch.found().len(), 2);

    Replay::new(replay::Tool::named("argocd"), ns.clone()).deploy(&config_map("explained")).ok();
    let explained = fieldwarden(plane, &format!("explain cm/explained -n {}", ns.namespace)).ok().stdout;
    assert!(explained.contains(&format!("Application {}", ns.namespace)), "{explained}");
}

#[test]
fn an_operator_that_stamps_a_pod_template_is_reported_and_a_heartbeat_is_not() {
    let (plane, ns) = (&shared().plane, namespace("churn"));
    let watch =
        Process::start(plane.command(binary()).args(["watch", "deploy,cm,leases", "-o", "json", "-n", &ns.namespace]));
    wait_until("the watch", || watch.log().contains("Watching 3 types"));
    let (watch, operator) = (Watch(watch), ns.by("operator"));
    let stamped =
        |name: &str, time: &str| deployment(name).replicas(0).with("/spec/template/metadata/annotations/at", time);
    for round in 0..18 {
        let time = round.to_string();
        operator.apply(&deployment("beating").replicas(0).annotation("seen", &*time)).ok();
        operator.apply(&config_map("status").with("/data/seen", &*time)).ok();
        operator.apply(&named("coordination.k8s.io/v1", "Lease", "lock").with("/spec/leaseTransitions", round)).ok();
        operator.apply(&stamped("stamped", &time)).ok();
        let generation =
            operator.apply(&stamped("hashed", &time).annotation("hash", &*time)).ok()["metadata"]["generation"].take();
        ns.wait_for(&deployment("hashed"), |it| it["status"]["observedGeneration"] == generation);
        if round % 3 == 2 {
            wait_for_the_next_second(&ns);
        }
    }
    for name in ["stamped", "hashed"] {
        let found = watch.wait_for(name);
        assert_eq!(json!([found["parties"], found["certain"], found["rule"]]), json!([["operator"], false, null]));
    }
    assert_eq!(watch.found().len(), 2, "{:?}", watch.found());
}
