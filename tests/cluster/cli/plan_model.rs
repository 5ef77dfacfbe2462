//! After random histories of applies, edits and scales, what `plan` says is what the real deploy does.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{collection, option, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use super::{
    json_of,
    plan::{fields, plan},
};
use crate::{
    gitops::{
        self,
        replay::{Replay, Tool},
    },
    planes::{namespace, shared},
    support::{Client, Object, objects::deployment},
};

pub const APP: &str = "/spec/template/spec/containers/0";
pub const STRAYS: [&str; 3] = ["kubectl-edit", "kubectl-set", "kubectl-client-side-apply"];

/// A Deployment with some of a count, labels and variables.
pub fn manifest() -> impl Strategy<Value = Value> {
    let pairs = || collection::btree_map(select(&["a", "b", "c"][..]), select(&["1", "2"][..]), 0..3);
    (option::of(2..5i64), pairs(), pairs(), select(&["app:v1", "app:v2"][..])).prop_map(
        |(count, labels, variables, image)| {
            let mut web = labels
                .into_iter()
                .fold(deployment("web").with("/spec/paused", true).image(image), |web, (key, value)| {
                    web.label(key, value)
                });
            if !variables.is_empty() {
                let list: Value =
                    variables.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
                web = web.with(&format!("{APP}/env"), list);
            }
            count.into_iter().fold(web, Object::replicas)
        },
    )
}

/// The varying fields as a 409 spells them, with their values.
pub fn flat(web: &Value) -> BTreeMap<String, Value> {
    let app = r#".spec.template.spec.containers[name="app"]"#;
    let labels = web["metadata"]["labels"].as_object().into_iter().flatten();
    let variables = web.pointer(&format!("{APP}/env")).and_then(Value::as_array).into_iter().flatten();
    let labels = labels.map(|(key, value)| (format!(".metadata.labels.{key}"), value.clone()));
    let variables = variables.map(|it| (format!("{app}.env[name={}].value", it["name"]), it["value"].clone()));
    let count = web["spec"].get("replicas").map(|count| (".spec.replicas".into(), count.clone()));
    labels.chain(variables).chain(count).chain([(format!("{app}.image"), web.stored_image().into())]).collect()
}

/// Who owns one of those fields.
pub fn owners(web: &Value, field: &str) -> BTreeSet<String> {
    let steps = field.split(['.', '[']).skip(1).map(|step| match step.strip_prefix("name=") {
        Some(name) => format!(r#"k:{{"name":{}}}"#, name.trim_end_matches(']')),
        None => format!("f:{step}"),
    });
    let owns = |entry: &&Value| steps.clone().fold(&entry["fieldsV1"], |set, step| &set[step]).is_object();
    // A no-op scale can leave two entries with one identity, of which the API server reads the last.
    let entries = web["metadata"]["managedFields"].as_array().unwrap().iter();
    let read: BTreeMap<_, _> =
        entries.map(|it| (["manager", "operation", "subresource"].map(|key| it[key].as_str()), it)).collect();
    read.into_values().filter(owns).map(|it| it.text("/manager").into()).collect()
}

pub fn disturb(ns: &Client, manager: &str, sent: &Value) {
    match manager {
        "scaler" => ns.by(manager).scale(sent, sent["spec"]["replicas"].as_i64().unwrap_or(6)),
        "operator" | "argocd-controller" => ns.by(manager).force_apply(sent),
        _ => ns.by(manager).patch("strategic-merge", sent, sent),
    }
    .ok();
}

#[test]
fn whatever_a_plan_says_is_what_the_apply_then_does() {
    let rounds: usize = std::env::var("FIELDWARDEN_TEST_STEPS").map_or(60, |steps| steps.parse().unwrap());
    let writers = select([&STRAYS[..], &["scaler", "operator"]].concat());
    let round = (collection::vec((writers, manifest()), 0..3), manifest(), any::<bool>());
    let (mut runner, mut seen, mut ns) = (TestRunner::deterministic(), BTreeSet::new(), namespace("plan"));
    for index in 0..rounds {
        let (history, sent, force) = round.new_tree(&mut runner).unwrap().current();
        if index % 6 == 0 {
            ns = namespace("plan");
            ns.by(if index % 12 == 0 { "kubectl-create" } else { "kubectl-client-side-apply" })
                .create(&deployment("web").with("/spec/paused", true).annotation("meta.helm.sh/release-name", "web"))
                .ok();
        }
        for (manager, manifest) in &history {
            disturb(&ns, manager, manifest);
        }
        let output = plan(
            &shared().plane,
            &ns,
            &format!("--manager helm -o json {}", if force { "--force" } else { "" }),
            &sent.to_string(),
        );
        let (planned, before) = (json_of(&output)["objects"][0].clone(), ns.get(&sent));
        let said = |list: &str| -> BTreeSet<String> { fields(&planned[list]).into_iter().map(String::from).collect() };
        seen.extend(["conflicts", "takes", "prunes", "leftovers"].into_iter().filter(|list| !said(list).is_empty()));
        let context = format!("round {index}: {planned:#}\n{before}");

        let mut reply = ns.by("helm").apply_to(&sent, &sent, force);
        let causes = reply.body["details"]["causes"].as_array().cloned().unwrap_or_default();
        assert_eq!(said("conflicts"), fields(&causes.into()).into_iter().map(String::from).collect(), "{context}");
        assert_eq!(output.code, Some((reply.status == 409 || !said("leftovers").is_empty()).into()), "{context}");
        if reply.status == 409 {
            reply = ns.by("helm").force_apply(&sent);
        }
        let checks: Vec<&str> = planned["findings"].as_array().unwrap().iter().map(|it| it.text("/check")).collect();
        assert_eq!(checks, reply.findings(), "{context}");
        let after = reply.ok();

        let (old, new, wanted) = (flat(&before), flat(&after), flat(&sent));
        // A manager can go on owning a map that is gone, and so be in the way of the manifest's members.
        let is_gone_map = |map: &str| {
            let has_members = |object: &BTreeMap<String, Value>| object.keys().any(|field| field.starts_with(map));
            !has_members(&old) && !wanted.contains_key(map) && has_members(&wanted)
        };
        for conflict in planned["conflicts"].as_array().unwrap() {
            let field = conflict.text("/field");
            if is_gone_map(field) {
                assert!(conflict["live"].is_null() && !conflict["wanted"].is_null(), "{context}");
            } else {
                assert_eq!((&conflict["live"], &conflict["wanted"]), (&old[field], &wanted[field]));
            }
        }
        // A plan names an item or a map once, for all that is in it.
        let meant = |list: &str| -> BTreeSet<&String> {
            let is_known =
                |it: &String| old.keys().any(|field| field.starts_with(it)) || (list == "takes" && is_gone_map(it));
            assert!(said(list).iter().all(is_known), "{list} in {context}");
            old.keys().filter(|field| said(list).iter().any(|it| field.starts_with(it))).collect()
        };
        let those =
            |test: &dyn Fn(&String) -> bool| -> BTreeSet<&String> { old.keys().filter(|it| test(it)).collect() };
        let is_taken = |it: &String| {
            wanted.contains_key(it) && owners(&before, it).difference(&owners(&after, it)).any(|name| name != "helm")
        };
        assert_eq!(meant("takes"), those(&is_taken), "{context}");
        assert_eq!(meant("prunes"), those(&|it| !wanted.contains_key(it) && new.get(it) != old.get(it)), "{context}");
        let is_strays = |it: &String| {
            let owners = owners(&after, it);
            let is_default = it == ".spec.replicas" && new[it] == 1;
            !owners.is_empty() && owners.iter().all(|name| STRAYS.contains(&&**name)) && !is_default
        };
        // A variable can stay as a name alone, its value pruned.
        let staying = meant("leftovers").into_iter().filter(|it| new.get(*it).is_some_and(|value| !value.is_null()));
        assert_eq!(staying.collect::<BTreeSet<_>>(), those(&is_strays), "{context}");
        for leftover in said("leftovers") {
            assert!(new.keys().any(|field| field.starts_with(&leftover)), "{context}");
        }
    }
    assert_eq!(seen.len(), 4, "{seen:?}");
}

#[test]
fn the_same_goes_for_each_way_of_argo_cd_and_flux() {
    let rounds: usize = std::env::var("FIELDWARDEN_TEST_STEPS").map_or(24, |steps| steps.parse().unwrap());
    let ways = [
        ("argocd", "clientSide"),
        ("argocd ServerSideApply=true", "serverSide"),
        ("argocd Replace=true", "replace"),
        ("kustomize-controller", "serverSide"),
        ("helm-controller", "serverSide"),
    ];
    let writers = select([&STRAYS[..], &["scaler", "operator"]].concat());
    let round = (collection::vec((writers, manifest()), 0..3), manifest());
    let mut runner = TestRunner::deterministic();
    // The second has rules that hold and migrate some of these edits.
    for (plane, has_rules) in [(&shared().plane, false), (&gitops::installed().plane, true)] {
        for (words, method) in ways {
            let (tool, mut seen, mut ns) = (Tool::named(words), BTreeSet::new(), namespace("plan"));
            for index in 0..rounds {
                let (history, sent) = round.new_tree(&mut runner).unwrap().current();
                if index % 4 == 0 {
                    ns = plane.namespace("plan");
                    Replay::new(tool.clone(), ns.clone()).deploy(&sent.clone().label("a", "0")).ok();
                }
                for (manager, manifest) in &history {
                    disturb(&ns, manager, manifest);
                }
                let output = plan(plane, &ns, &format!("--manager {} -o json", tool.manager()), &sent.to_string());
                let (planned, before) = (json_of(&output)["objects"][0].clone(), ns.get(&sent));
                Replay::new(tool.clone(), ns.clone()).deploy(&sent).ok();
                let context = format!("{words}, round {index}: {planned:#}\n{before}\n{sent}");
                assert_eq!((planned.text("/method"), &planned["conflicts"]), (method, &json!([])), "{context}");
                assert_eq!(
                    output.code,
                    Some((planned["leftovers"] != json!([]) || !planned["resets"].is_null()).into()),
                    "{context}"
                );
                assert_foretold(&planned, [&before, &sent, &ns.get(&sent)], has_rules, &context);
                seen.extend(["takes", "prunes"].into_iter().filter(|list| planned[list] != json!([])));
            }
            assert_eq!(seen.len(), 2, "{words}: {seen:?}");
        }
    }
}

/// Anything that is named outside the varying fields, such as a tool's own label, fails this.
fn assert_foretold(planned: &Value, [before, sent, after]: [&Value; 3], has_rules: bool, context: &str) {
    let (old, wanted, new) = (flat(before), flat(sent), flat(after));
    let is_in =
        |field: &str, said: &str| field.strip_prefix(said).is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    let meant = |list: &str| -> BTreeSet<&String> {
        let said = fields(&planned[list]);
        // A manager can go on owning a map that is gone.
        let is_known = |it: &&str| old.keys().any(|field| is_in(field, it)) || it.ends_with("].env");
        assert!(said.iter().all(is_known), "{list} in {context}");
        old.keys().filter(|field| said.iter().any(|it| is_in(field, it))).collect()
    };
    let those = |test: &dyn Fn(&String) -> bool| -> BTreeSet<&String> { old.keys().filter(|it| test(it)).collect() };
    assert_eq!(
        meant("prunes"),
        those(&|it| !wanted.contains_key(it) && new.get(it) != old.get(it)),
        "prunes in {context}"
    );
    let is_anothers = |name: &String| !name.contains("argocd") && !name.ends_with("-controller");
    let is_taken = |it: &String| {
        wanted.contains_key(it) && new.get(it) != old.get(it) && owners(before, it).iter().any(is_anothers)
    };
    assert_eq!(meant("takes"), those(&is_taken), "takes in {context}");
    let is_left = |it: &String| {
        let (owners, is_default) = (owners(after, it), it == ".spec.replicas" && new.get(it) == Some(&json!(1)));
        let is_by_hand = |name: &String| STRAYS.contains(&name.trim_start_matches("fieldwarden-for-"));
        !wanted.contains_key(it) && !owners.is_empty() && owners.iter().all(is_by_hand) && !is_default
    };
    let staying: BTreeSet<_> =
        meant("leftovers").into_iter().filter(|it| new.get(*it).is_none_or(|value| !value.is_null())).collect();
    // What a rule holds is no leftover.
    assert!(staying == those(&is_left) || (has_rules && staying.is_subset(&those(&is_left))), "leftovers in {context}");
}
