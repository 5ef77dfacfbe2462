//! Properties of the writes in a history, in which each patched write is the stored object of the next. That reaches
//! the records, seals and marks that no generator of single objects would.
//!
//! Entries are kept here only well enough to make plausible input. What the API server does with them is tested on a real one.

use proptest::{collection, option, prelude::*, sample::select};
use serde_json::{Value, json};

use super::{patched_under, verdict_under};
use crate::{
    guards::{Route, hold},
    policy::Policy,
    testing::seeded,
};

const KEYS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
struct Step {
    manager: &'static str,
    applies: bool,
    /// An update need not name its manager.
    is_named: bool,
    /// For each key, nothing to leave it out, or else its value. An update removes a key with the empty value.
    values: Vec<Option<&'static str>>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let writers = [
        ("helm", true),
        ("helm", true),
        ("helm", false),
        ("argocd-controller", true),
        ("tuner", false),
        ("tuner", false),
        ("tuner", true),
        ("kubectl-edit", false),
        ("operator", false),
    ];
    let values = collection::vec(option::weighted(0.6, select(&["1", "2", ""][..])), KEYS.len());
    let step = (select(writers.to_vec()), values, prop::bool::weighted(0.7)).prop_map(
        |((manager, applies), values, is_named)| Step {
            manager,
            applies,
            is_named: is_named || manager != "tuner" || applies,
            values,
        },
    );
    collection::vec(step, 1..8)
}

/// Rules of each section, on the same keys, each with the place for a mode.
fn rule() -> impl Strategy<Value = (&'static str, Value)> {
    let fields = || select(vec![json!(["data.a"]), json!(["data.b", "data.c"]), json!(["*"])]);
    let setters = select(vec![
        json!({"managers": ["tuner"]}),
        json!({"users": ["operator"]}),
        json!({"managers": ["kubectl-edit"]}),
    ]);
    let owners = select(vec![json!(["tuner"]), json!(["tuner", "helm", "kubectl-edit"])]);
    prop_oneof![
        3 => (fields(), setters).prop_map(|(fields, setter)| ("hold", json!({"fields": fields, "for": [setter]}))),
        2 => fields().prop_map(|fields| ("migrate", json!({"fields": fields, "from": ["kubectl-edit", "operator"], "to": "helm"}))),
        1 => (fields(), owners, select(&["deny", "restore"][..])).prop_map(|(fields, owners, response)| {
            ("protect", json!({"fields": fields, "owners": [{"managers": owners}], "onViolation": response}))
        }),
    ]
}

fn policy_of<'r>(rules: impl Iterator<Item = (&'r (&'static str, Value), &'static str)>) -> Policy {
    let mut document =
        json!({"apiVersion": "fieldwarden.io/v1", "kind": "Policy", "hold": [], "protect": [], "migrate": []});
    for (index, ((section, rule), mode)) in rules.enumerate() {
        let mut rule = rule.clone();
        json_patch::merge(&mut rule, &json!({"name": format!("r{index}"), "mode": mode, "resources": ["configmaps"]}));
        document[section].as_array_mut().unwrap().insert(0, rule);
    }
    Policy::parse(&document.to_string()).unwrap()
}

/// The review of `step`, which forces if it applies.
fn review_of(old: &Value, step: &Step, second: usize) -> Value {
    let (mut new, operation) = (old.clone(), if step.applies { "Apply" } else { "Update" });
    let mut entries = new["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    let own = entries.iter().position(|it| it["manager"] == step.manager && it["operation"] == operation);
    let blank = json!({"manager": step.manager, "operation": operation, "apiVersion": "v1", "fieldsV1": {}});
    let mut own = own.map_or(blank, |at| entries.remove(at));
    let before = if step.applies { std::mem::replace(&mut own["fieldsV1"], json!({})) } else { Value::Null };
    for (key, value) in KEYS.into_iter().zip(&step.values) {
        let (claim, sent) = (format!("f:{key}"), value.filter(|it| !it.is_empty()));
        let is_shared = entries.iter().any(|entry| entry["fieldsV1"]["f:data"][&claim].is_object());
        let is_removed =
            if step.applies { before["f:data"][&claim].is_object() && !is_shared } else { value.is_some() };
        let next = sent.map_or_else(|| if is_removed { Value::Null } else { old["data"][key].clone() }, Value::from);
        if next != old["data"][key] {
            own["time"] = format!("2026-01-01T00:00:{second:02}Z").into();
            json_patch::merge(&mut new, &json!({"data": {key: next}}));
            for entry in entries.iter_mut().chain([&mut own]) {
                json_patch::merge(&mut entry["fieldsV1"], &json!({"f:data": {&claim: null}}));
            }
        }
        if sent.is_some() && (step.applies || next != old["data"][key]) {
            own["fieldsV1"]["f:data"][&claim] = json!({});
        }
    }
    entries.push(own);
    for entry in &mut entries {
        entry["fieldsV1"].as_object_mut().unwrap().retain(|name, set| name != "f:data" || *set != json!({}));
    }
    entries.retain(|entry| entry["fieldsV1"] != json!({}));
    new["metadata"]["managedFields"] = entries.into();
    let request = json!({
        "uid": "1", "operation": "UPDATE", "kind": {"kind": "ConfigMap"}, "resource": {"version": "v1", "resource": "configmaps"},
        "namespace": "shop", "userInfo": {"username": step.manager}, "options": {"fieldManager": step.is_named.then_some(step.manager)},
        "object": new, "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn first_object() -> Value {
    let entry = json!({"manager": "creator", "operation": "Update", "apiVersion": "v1", "fieldsV1": {"f:data": {"f:other": {}}}});
    json!({"metadata": {"name": "c", "uid": "u", "managedFields": [entry]}, "data": {"other": "1"}})
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_patch_is_final_and_no_rule_below_enforce_affects_it(
        enforced in collection::vec(rule(), 0..4),
        lower in collection::vec((rule(), select(&["warn", "audit"][..])), 1..3),
        steps in steps(),
    ) {
        let enforced = || enforced.iter().map(|rule| (rule, "enforce"));
        let (policy, wider) = (policy_of(enforced()), policy_of(enforced().chain(lower.iter().map(|(rule, mode)| (rule, *mode)))));
        let mut stored = first_object();
        for (second, step) in steps.iter().enumerate() {
            let review = review_of(&stored, step, second);
            for route in [Route::MUTATE, Route::VALIDATE] {
                let [plain, with_lower] = [&policy, &wider].map(|it| verdict_under(it, review.to_string().as_bytes(), route).unwrap().response);
                prop_assert_eq!((plain.patch, plain.denial), (with_lower.patch, with_lower.denial));
            }
            let (verdict, result) = patched_under(&policy, &review).unwrap();
            if verdict.response.denial.is_none() {
                // With only our own output to go by, a second call has to recognise a setter that names no manager.
                let mut again = review.clone();
                again["request"]["object"] = result.clone();
                let second = verdict_under(&policy, again.to_string().as_bytes(), Route::of(&hold::REWRITTEN)).unwrap();
                prop_assert!(second.response.patch.is_empty(), "{:?} and then {second:?}", verdict.response.patch);
                stored = result;
            }
        }
    }
}
