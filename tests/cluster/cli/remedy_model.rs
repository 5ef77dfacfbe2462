//! After the same random histories, each remedy of a plan lets the deploy pass, and loses only what it has said.

use std::collections::BTreeSet;

use proptest::{collection, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use super::{
    paste,
    plan::fields,
    plan_model::{APP, STRAYS, disturb, flat, manifest, owners},
    planned, ways,
};
use crate::{
    planes::{Exclusive, exclusive},
    support::{Client, Object, Server},
};

/// The manifest with one field as `source` has it, or without it.
fn with_field(manifest: Value, field: &str, source: Option<&Value>) -> Value {
    let env = format!("{APP}/env");
    let Some((_, variable)) = field.split_once(".env") else {
        let pointer = if field.ends_with("].image") { format!("{APP}/image") } else { field.replace('.', "/") };
        return match source.and_then(|it| it.pointer(&pointer)) {
            Some(value) => manifest.with(&pointer, value.clone()),
            None => manifest.without(&pointer),
        };
    };
    let items = |object: &Value| object.pointer(&env).and_then(Value::as_array).cloned().unwrap_or_default();
    let is_meant = |item: &Value| variable.is_empty() || variable.contains(&item["name"].to_string());
    let mut list = items(&manifest);
    list.retain(|item| !is_meant(item));
    list.extend(source.map(items).unwrap_or_default().into_iter().filter(is_meant));
    if list.is_empty() { manifest.without(&env) } else { manifest.with(&env, list) }
}

struct Trial<'t> {
    plane: &'t Exclusive,
    server: &'t Server,
    ns: Client,
    manifest: Value,
    force: bool,
}

impl Trial<'_> {
    fn plan(&self) -> (Value, i32) {
        planned(
            self.plane,
            &self.ns,
            if self.force { "--manager helm --force" } else { "--manager helm" },
            &self.manifest,
        )
    }

    fn follow(&mut self, remedy: &Value) {
        let live = self.ns.get(&self.manifest);
        if let Some(rule) = remedy["rule"].as_str() {
            self.plane.install().set_policy(self.server, rule);
        }
        match remedy.text("/way") {
            "run" => drop(paste(self.plane, remedy.text("/command"))),
            "force" => self.force = true,
            way => {
                for field in remedy["fields"].as_array().unwrap() {
                    self.manifest =
                        with_field(self.manifest.take(), field.text(""), (way == "declare").then_some(&live));
                }
            }
        }
    }
}

fn problems(plan: &Value) -> BTreeSet<&str> {
    fields(&plan["conflicts"]).into_iter().chain(fields(&plan["leftovers"])).collect()
}

#[test]
fn every_remedy_works_and_loses_only_what_it_says() {
    let rounds: usize = std::env::var("FIELDWARDEN_TEST_STEPS").map_or(24, |steps| steps.parse().unwrap());
    let plane = exclusive();
    let server = plane.install().complete("");
    let writers = select([&STRAYS[..], &["scaler", "operator", "operator", "operator", "argocd-controller"]].concat());
    let round = (manifest(), collection::vec((writers, manifest()), 1..3), manifest());
    let (mut runner, mut seen) = (TestRunner::deterministic(), BTreeSet::new());
    for index in 0..rounds {
        let (first, history, next) = round.new_tree(&mut runner).unwrap().current();
        // Each remedy starts from the same history.
        for chosen in 0.. {
            let mut trial = Trial {
                plane: &plane,
                server: &server,
                ns: plane.namespace("remedy"),
                manifest: next.clone(),
                force: false,
            };
            trial.ns.by("helm").apply(&first).ok();
            for (manager, manifest) in &history {
                disturb(&trial.ns, manager, manifest);
            }
            let (before, (plan, code)) = (trial.ns.get(&next), trial.plan());
            assert_eq!(code != 0, !ways(&plan).is_empty(), "round {index}: {plan:#}");
            let Some(remedy) = plan["advice"].get(chosen) else { break };
            let context = format!("round {index}, remedy {chosen}: {plan:#}\n{before}");
            seen.insert((remedy.text("/way").to_owned(), remedy["rule"].is_string(), remedy["loses"] != json!([])));
            trial.follow(remedy);

            // It ends its own problems, and those that are left get the first remedy, which loses nothing.
            let (mut rest, mut code) = trial.plan();
            let is_left = |field: &Value| problems(&rest).contains(field.text(""));
            assert!(!remedy["fields"].as_array().unwrap().iter().any(is_left), "{context}\n{rest:#}");
            for _ in 0..8 {
                if code != 0 {
                    assert_eq!(rest["advice"][0]["loses"], json!([]), "{context}\n{rest:#}");
                    trial.follow(&rest["advice"][0]);
                    (rest, code) = trial.plan();
                }
            }
            assert_eq!(code, 0, "{context}\n{rest:#}");
            let reply = trial.ns.by("helm").apply_to(&next, &trial.manifest, trial.force);
            assert_eq!(reply.status, 200, "{context}\n{}", reply.message());

            let (old, new) = (flat(&before), flat(&reply.body));
            for (field, value) in &old {
                let loss = remedy["loses"].as_array().unwrap().iter().find(|it| field.starts_with(it.text("/field")));
                if let Some(loss) = loss.filter(|it| it["field"] == field.as_str()) {
                    assert_eq!(
                        (&loss["live"], &loss["becomes"]),
                        (value, new.get(field).unwrap_or(&Value::Null)),
                        "{context}"
                    );
                }
                let is_helms_alone = owners(&before, field).iter().all(|owner| owner == "helm");
                let is_dropped = fields(&plan["prunes"]).iter().any(|pruned| field.starts_with(pruned));
                assert!(
                    new.get(field) == Some(value) || loss.is_some() || is_helms_alone || is_dropped,
                    "{field} is lost in {context}"
                );
            }
        }
    }
    let all = [
        ("declare", false, false),
        ("drop", false, false),
        ("force", false, true),
        ("run", false, true),
        ("run", true, false),
    ];
    assert!(all.iter().all(|(way, rule, loses)| seen.contains(&(way.to_string(), *rule, *loses))), "{seen:?}");
}
