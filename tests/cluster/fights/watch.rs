//! `fieldwarden watch`.

use serde_json::{Value, json};

use super::flip_image;
use crate::{
    cli::{fieldwarden, on_a_terminal},
    planes::{exclusive, namespace, shared},
    replicas::wait_for_the_next_second,
    support::{
        Client, ControlPlane, Object, Process, Tool, binary, eventually,
        objects::{config_map, controller, deployment, named},
        wait_until,
    },
};

pub struct Watch(pub Process);

impl Watch {
    pub fn start(plane: &ControlPlane, ns: &Client) -> Self {
        let process = Process::start(plane.command(binary()).args(["watch", "-o", "json", "-n", &ns.namespace]));
        wait_until("the watch", || process.log().contains("Watching 10 types"));
        Self(process)
    }

    pub fn found(&self) -> Vec<Value> {
        self.0.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn wait_for(&self, name: &str) -> Value {
        eventually("a fight", || self.found().into_iter().find(|fight| fight["name"] == name))
    }

    fn interrupt(mut self) -> Option<i32> {
        self.0.signal("INT");
        eventually("the watch to end", || self.0.exit_status()).code()
    }
}

#[test]
fn each_kind_of_fight_is_found_and_its_rule_stops_the_writes() {
    type Round = fn(&Client);
    let fights: [(&str, Value, Round); 7] = [
        (r#".spec.template.spec.containers[name="app"].image"#, deployment("web"), |ns| flip_image(ns, 1)),
        (".data.added", config_map("replaced"), |ns| {
            ns.by_agent("operator/v1")
                .edit(&config_map("replaced"), |it| it.with("/data", json!({"a": "1", "b": "1", "c": "1"})))
                .ok();
            ns.by("adder").merge(&config_map("replaced"), &json!({"data": {"added": "1"}})).ok();
        }),
        (".metadata.labels.mine", config_map("stripped"), |ns| {
            ns.by("stripper").merge(&config_map("stripped"), &json!({}).label("mine", Value::Null)).ok();
            ns.by("helm").apply(&config_map("stripped").with("/data/a", "1").label("mine", "1")).ok();
        }),
        (".spec.replicas", deployment("scaled"), |ns| {
            ns.by("ci").force_apply(&deployment("scaled").replicas(1).with("/spec/paused", true)).ok();
            ns.by("night").scale(&deployment("scaled"), 2).ok();
        }),
        (".metadata.ownerReferences", named("v1", "ServiceAccount", "torn"), |ns| {
            for owner in ["replaced", "stripped"] {
                ns.by(owner).merge(
                    &named("v1", "ServiceAccount", "torn"),
                    &json!({}).owned_by(&[controller(&ns.get(&config_map(owner)))]),
                );
            }
        }),
        (".data.a", config_map("three"), |ns| {
            ns.by("argocd-controller").force_apply(&config_map("three").with("/data/a", "git")).ok();
            for manager in ["one", "two"] {
                ns.by(manager).merge(&config_map("three"), &json!({"data": {"a": manager}})).ok();
            }
        }),
        (".data.ca.crt", config_map("kube-root-ca.crt"), |ns| {
            let published = config_map("kube-root-ca.crt");
            ns.by("adder").merge(&published, &json!({"data": {"ca.crt": "other"}})).ok();
            ns.wait_for(&published, |stored| stored.text("/data/ca.crt") != "other");
        }),
    ];
    let plane = exclusive();
    let ns = plane.namespace("fights");
    let watch = Watch::start(&plane, &ns);
    ns.by_agent("operator/v1").create(&config_map("replaced").with("/data/a", "1")).ok();
    ns.by("helm").apply(&config_map("stripped").with("/data/a", "1")).ok();
    ns.create(&fights[4].1.clone().label("a", "b")).ok();

    let mut rules = Vec::new();
    for (field, object, round) in &fights {
        (0..5).for_each(|_| round(&ns));
        let found = watch.wait_for(object.name());
        assert!(
            found["field"] == *field && found["certain"] == true && found["perMinute"].as_f64() > Some(1.0),
            "{found}"
        );
        rules.push(found.text("/rule").to_owned());
    }
    assert_eq!((watch.found().len(), &watch.found()[0]["parties"]), (7, &json!(["argocd-controller", "updater"])));
    assert_eq!(watch.interrupt(), Some(1));

    let server = plane.install().complete("");
    for ((field, object, round), rule) in fights.iter().zip(rules) {
        plane.install().set_policy(&server, &rule);
        (0..2).for_each(|_| round(&ns));
        // A controller's own write can come in between, but not each time.
        let is_calm = |_| {
            let before = ns.get(object);
            round(&ns);
            ns.get(object).version() == before.version()
        };
        assert!((0..10).any(is_calm), "{field}: {rule}");
    }
}

#[test]
fn on_a_terminal_the_table_of_fights_is_drawn_again_and_again() {
    let ns = namespace("table");
    let watch = Process::start(&mut on_a_terminal(&shared().plane, &format!("watch --for 90s -n {}", ns.namespace)));
    wait_until("the watch", || watch.log().contains("Watching 10 types"));
    flip_image(&ns, 5);
    wait_until("two tables", || watch.log().matches("MOVES/MIN").count() >= 2);
    let is_row = |line: &str| line.contains("/web  argocd-controller, updater") && line.contains(".image");
    assert!(watch.log().lines().any(is_row), "{:?}", watch.log());
}

#[test]
fn two_managers_that_keep_rewriting_an_object_are_a_less_certain_fight() {
    let ns = namespace("busy");
    let watch = Watch::start(&shared().plane, &ns);
    ns.create(&config_map("busy").label("a", "b")).ok();
    for round in 0..6 {
        for manager in ["a", "b"] {
            ns.by(manager).merge(&config_map("busy"), &json!({"data": {manager: round.to_string()}})).ok();
        }
        wait_for_the_next_second(&ns);
    }
    let found = watch.wait_for("busy");
    assert_eq!(
        json!([found["certain"], found["field"], found["rule"], found["parties"]]),
        json!([false, null, null, ["a", "b"]])
    );
}

#[test]
fn rollouts_autoscaling_deploys_heartbeats_status_and_held_fields_are_no_fight() {
    let plane = exclusive();
    let policy = r#"hold: [{name: h, resources: [deployments.apps], fields: ["spec.template.spec.containers[*].image"], for: [{managers: [updater]}]}]"#;
    let server = plane.install().complete(policy);
    let (ns, held) = (plane.namespace("calm"), plane.namespace("held"));
    let (watch, web) = (Watch::start(&plane, &ns), deployment("web"));
    let tool = |tool, arguments: &str| plane.run(tool, &format!("{arguments} -n {}", ns.namespace), "").ok();
    let (lock, service) =
        (config_map("lock"), named("v1", "Service", "web").with("/spec/ports", json!([{"port": 80}])));
    ns.by("helm").apply(&service).ok();
    ns.by("helm").apply(&lock.clone().label("a", "b")).ok();
    for round in 0..6 {
        // The chart declares a count only every other time.
        let count = if round % 2 == 0 { "2" } else { "null" };
        tool(
            Tool::Helm4,
            &format!("upgrade --install web examples/demo/chart --set image=app:v{round} --set replicas={count}"),
        );
        ns.autoscale(&web, 3 + round);
        if round % 2 == 0 {
            tool(Tool::Kubectl, "rollout restart deploy/web");
        }
        ns.by("leader")
            .merge(&lock, &json!({}).annotation("control-plane.alpha.kubernetes.io/leader", round.to_string()))
            .ok();
        for writer in ["a", "b"] {
            let conditions = json!([{"type": "Up", "status": "True", "reason": writer, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
            ns.by(writer).through("status").merge(&service, &json!({"status": {"conditions": conditions}})).ok();
        }
        let replaced = deployment("replaced").image(&format!("app:v{round}"));
        if round == 0 { ns.create(&replaced) } else { ns.by("kubectl-replace").update(&replaced) }.ok();
        ns.wait_for(&replaced, |it| !it.annotation_value("deployment.kubernetes.io/revision").is_empty());
        flip_image(&held, 1);
        held.by("argocd-controller")
            .force_apply(&web.clone().with("/spec/paused", true).image(&format!("app:m{round}")))
            .ok();
        wait_for_the_next_second(&ns);
    }

    // Each resource's writes come in order, so a fight on the last shows that all have been seen.
    ns.by("marker").apply(&deployment("marker")).ok();
    for manager in ["a", "b"].repeat(4) {
        for (object, pointer) in
            [(&lock, "/data/a"), (&service, "/metadata/labels/a"), (&deployment("marker"), "/metadata/labels/a")]
        {
            ns.by(manager).merge(object, &json!({}).with(pointer, manager)).ok();
        }
    }
    let is_marker = |found: &Value| [".data.a", ".metadata.labels.a"].contains(&found.text("/field"));
    let logged = || -> Vec<Value> {
        server
            .logged("ownership fight")
            .into_iter()
            .filter(|it| [&ns.namespace, &held.namespace].contains(&&it.text("/namespace").to_owned()))
            .collect()
    };
    wait_until("the markers", || {
        [watch.found(), logged()].iter().all(|all| all.iter().filter(|it| is_marker(it)).count() == 3)
    });
    assert!(watch.found().iter().chain(&logged()).all(is_marker), "{:#?} {:#?}", watch.found(), logged());
}

#[test]
fn it_ends_by_itself_and_does_not_call_calm_what_it_may_not_watch() {
    let (plane, ns) = (&shared().plane, namespace("calm"));
    let watch = |arguments: &str| fieldwarden(plane, &format!("watch {arguments} -n {}", ns.namespace));
    let calm = watch("cm --for 2s").ok();
    assert!(calm.stdout.is_empty() && calm.stderr.ends_with("0 fights found.\n"), "{calm:?}");
    let limited = plane.kubeconfig_of_account("fieldwarden", "fieldwarden");
    for arguments in ["secrets", "secrets,cm --for 2s"] {
        let output = watch(&format!("{arguments} --kubeconfig {}", limited.display()));
        assert_eq!(output.fails_with("forbidden to list and watch secrets").code, Some(2));
    }
    assert_eq!(watch("gizmos").fails_with("no resource type").code, Some(2));
}
