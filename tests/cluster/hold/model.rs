//! Random deploys and changes by a setter, against a model of "the last real change wins".

use std::collections::{BTreeMap, BTreeSet};

use proptest::{collection, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use super::{CONTAINERS, namespace};
use crate::support::{Object, objects::deployment};

/// The variables of one container.
type Variables = BTreeMap<&'static str, &'static str>;

const NAMES: [&str; 3] = ["A", "B", "C"];
const VALUES: [&str; 3] = ["1", "2", "3"];

#[derive(Clone, Debug)]
enum Step {
    Repeat,
    Deploy(Vec<&'static str>),
    Set(&'static str, Option<&'static str>),
}

fn step() -> impl Strategy<Value = Step> {
    let value = || select(&VALUES[..]);
    prop_oneof![
        Just(Step::Repeat),
        collection::vec(value(), NAMES.len()).prop_map(Step::Deploy),
        (select(&NAMES[..]), value()).prop_map(|(name, value)| Step::Set(name, Some(value))),
        select(&NAMES[..]).prop_map(|name| Step::Set(name, None)),
    ]
}

fn with_variables(workload: Value, variables: &Variables) -> Value {
    let list: Value = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    workload.with(&format!("{CONTAINERS}/0/env"), list)
}

fn variables_of(stored: &Value) -> BTreeSet<String> {
    let list = stored.pointer(&format!("{CONTAINERS}/0/env")).and_then(Value::as_array);
    list.into_iter().flatten().map(Value::to_string).collect()
}

#[test]
fn each_variable_has_the_value_of_its_last_real_change() {
    let steps: usize = std::env::var("FIELDWARDEN_TEST_STEPS").map_or(120, |steps| steps.parse().unwrap());
    let mut runner = TestRunner::deterministic();
    for deployer in ["helm", "argocd-controller", "kubectl-replace"] {
        let (ns, web) = (namespace("any"), deployment("web").with("/spec/paused", true));
        let mut manifest: Variables = NAMES.map(|name| (name, "1")).into();
        let (mut live, mut history, mut seen) = (manifest.clone(), Vec::new(), BTreeSet::new());
        let deploy = |manifest: &Variables| match (deployer, with_variables(web.clone(), manifest)) {
            ("kubectl-replace", sent) if ns.exists(&sent) => ns.by(deployer).update(&sent),
            ("kubectl-replace", sent) => ns.by(deployer).create(&sent),
            (_, sent) => ns.by(deployer).apply_to(&sent, &sent, deployer != "helm"),
        };
        deploy(&manifest).ok();

        for _ in 0..steps {
            let step = step().new_tree(&mut runner).unwrap().current();
            let reply = match &step {
                Step::Repeat => deploy(&manifest),
                Step::Deploy(values) => {
                    let changed =
                        NAMES.into_iter().zip(values.iter().copied()).filter(|(name, value)| manifest[name] != *value);
                    let changed: Vec<_> = changed.collect();
                    manifest.extend(changed.clone());
                    live.extend(changed);
                    deploy(&manifest)
                }
                Step::Set(name, value) => {
                    live.remove(name);
                    live.extend(value.map(|value| (*name, value)));
                    ns.by("tuner").edit(&web, |stored| with_variables(stored, &live))
                }
            };
            history.push(format!("{step:?}: {} {:?} {}", reply.status, reply.warnings, reply.message()));
            let history = history[history.len().saturating_sub(8)..].join("\n");
            assert_eq!(reply.status, 200, "{deployer}\n{history}");
            assert_eq!(
                variables_of(&ns.get(&web)),
                variables_of(&with_variables(web.clone(), &live)),
                "{deployer}\n{history}"
            );
            seen.extend(reply.findings().into_iter().map(String::from));
        }
        assert!(["hold/held", "hold/recorded", "hold/ended"].iter().all(|code| seen.contains(*code)), "{seen:?}");
    }
}
