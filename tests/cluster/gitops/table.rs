//! Runs `cases.yaml`. A case has steps, and the tools that it runs `under`, each in a namespace of its own.
//!
//! One Deployment is deployed. The steps name its fields by the short names in [`PLACES`], and null removes one.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::replay::{GitOps, Shown, Tool};
use crate::support::{
    Client, ControlPlane, Object, binary, in_parallel,
    objects::{deployment, hpa},
    run as run_program, wait_until,
};

/// Runs only the cases whose name or tool has this text.
const FILTER: &str = "FIELDWARDEN_TEST_CASE";
const ENV: &str = "/spec/template/spec/containers/0/env";
const PLACES: [(&str, &str); 13] = [
    ("cpu", "/spec/template/spec/containers/0/resources/requests/cpu"),
    ("hold", "/metadata/annotations/fieldwarden.io~1hold"),
    ("image", "/spec/template/spec/containers/0/image"),
    ("sidecar", "/spec/template/spec/containers/1/image"),
    ("memory", "/spec/template/spec/containers/0/resources/limits/memory"),
    ("variable", ENV),
    ("other", ENV),
    ("restart", "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt"),
    ("pool", "/spec/template/spec/nodeSelector/pool"),
    ("note", "/metadata/annotations/note"),
    ("tier", "/metadata/labels/tier"),
    ("wait", "/spec/minReadySeconds"),
    ("replicas", "/spec/replicas"),
];

type Fields = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct Table {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// Names of tools, and lists of them.
    under: Value,
    steps: Vec<Step>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Step {
    /// A commit, which the next pass sees.
    Git(Fields),
    Set {
        by: String,
        #[serde(rename = "as")]
        user: Option<String>,
        #[serde(flatten)]
        fields: Fields,
    },
    /// An HPA with this minimum.
    Autoscale(i64),
    ScaleInUi(i64),
    EndHolds,
    /// `kubectl scale`, as this user.
    Scale {
        #[serde(rename = "as")]
        user: String,
        replicas: i64,
    },
    /// Waits until the time of every hold is up.
    Expire,
    /// `fieldwarden holds` with these arguments.
    Holds(String),
    /// A pass that succeeds, and then a quiet one.
    Deploy,
    /// A pass that writes and reports nothing.
    Quiet,
    /// A pass after which the tool still shows a difference.
    OutOfSync,
    /// The tool deploys the last commit and goes back by its own means. Git is then reverted too.
    DeployAndRollBack,
    Stored(Fields),
    /// How often pods have been rolled out.
    Revisions(usize),
    /// One Event on the object has all of these texts.
    Event(Vec<String>),
}

pub fn run(plane: &ControlPlane, start: impl Fn(Tool, Client) -> Box<dyn GitOps> + Sync) {
    let table: Value = serde_saphyr::from_str(include_str!("cases.yaml")).unwrap();
    let table: Table = serde_json::from_value(table).unwrap();
    let filter = std::env::var(FILTER).unwrap_or_default();
    let mut runs: Vec<(&Case, &str)> = Vec::new();
    for case in &table.cases {
        let tools = texts_in(&case.under).into_iter();
        runs.extend(tools.filter(|tool| format!("{}, under {tool}", case.name).contains(&filter)).map(|it| (case, it)));
    }
    assert!(!runs.is_empty(), "{FILTER} matches no case");

    let outcomes = in_parallel(4, runs.len(), |at| {
        let ((case, tool), ns) = (runs[at], plane.namespace("gitops"));
        let mut play = Play { plane, tool: start(Tool::named(tool), ns.clone()), ns, git: web(), deployed: web() };
        let steps = [&Step::Deploy].into_iter().chain(&case.steps);
        let failed = steps.enumerate().find(|(_, step)| catch_unwind(AssertUnwindSafe(|| play.take(step))).is_err());
        failed.map(|(number, step)| {
            format!("{}, under {tool}: step {number} in {}, {step:?}", case.name, play.ns.namespace)
        })
    });
    let failures: Vec<String> = outcomes.into_iter().flatten().collect();
    println!("{} of {} runs passed", runs.len() - failures.len(), runs.len());
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        text => vec![text.as_str().unwrap()],
    }
}

pub fn web() -> Value {
    let containers = ["app", "side"].map(|name| json!({"name": name, "image": "v1"}));
    deployment("web").with("/spec/template/spec/containers", containers)
}

struct Play<'p> {
    plane: &'p ControlPlane,
    tool: Box<dyn GitOps>,
    ns: Client,
    git: Value,
    /// The commit of the last pass.
    deployed: Value,
}

impl Play<'_> {
    fn take(&mut self, step: &Step) {
        let ns = self.ns.clone();
        match step {
            Step::Git(fields) => self.git = with(self.git.clone(), fields),
            Step::Set { by, user, fields } => self.tool.on_each_copy(&|ns| {
                let writer = user.as_ref().map_or_else(|| ns.clone(), |user| ns.as_user(user, &[]));
                writer.by(by).edit(&web(), |stored| with(stored, fields)).ok();
            }),
            Step::Autoscale(count) => self.tool.on_each_copy(&|ns| {
                ns.autoscale(&web(), *count);
                ns.wait_for(&hpa(&web(), *count), |stored| stored["status"]["conditions"].is_array());
            }),
            Step::ScaleInUi(count) => self.tool.scale_in_ui(&web(), *count),
            Step::EndHolds => self.tool.on_each_copy(&|ns| {
                let removal = json!({}).annotation("fieldwarden.io/held-fields", Value::Null);
                ns.by("kubectl-annotate").merge(&web(), &removal).ok();
            }),
            Step::Scale { user, replicas } => self.tool.on_each_copy(&|ns| {
                ns.as_user(user, &[]).by_agent("kubectl/v1").scale(&web(), *replicas).ok();
            }),
            Step::Expire => self.tool.on_each_copy(&|ns| {
                wait_until("the holds to expire", || !self.holds(ns, "").contains(" held "));
            }),
            Step::Holds(arguments) => self.tool.on_each_copy(&|ns| _ = self.holds(ns, arguments)),
            Step::Deploy => {
                let shown = self.pass();
                assert!(matches!(shown, Shown::Deployed | Shown::Unchanged), "{}: {shown:?}", ns.namespace);
                self.take(&Step::Quiet);
            }
            Step::Quiet => {
                let before = settled(&ns);
                assert_eq!(self.pass(), Shown::Unchanged, "{}: {before}", ns.namespace);
                assert_eq!(settled(&ns), before);
            }
            Step::OutOfSync => assert_eq!(self.pass(), Shown::OutOfSync),
            Step::DeployAndRollBack => {
                self.tool.deploy_and_roll_back(&self.git);
                self.git = self.deployed.clone();
            }
            Step::Stored(expected) => {
                let stored = ns.get(&web());
                let found: Fields = expected.keys().map(|name| (name.clone(), read(&stored, name))).collect();
                assert_eq!(&found, expected, "{}", stored["metadata"]);
            }
            Step::Revisions(count) => assert_eq!(ns.list("apps/v1", "ReplicaSet").len(), *count),
            Step::Event(parts) => wait_until("the Event", || {
                let events = ns.list("v1", "Event");
                events.iter().any(|event| parts.iter().all(|part| event.text("/message").contains(part)))
            }),
        }
        settled(&ns);
    }

    fn holds(&self, ns: &Client, arguments: &str) -> String {
        let arguments = format!("holds {arguments} -n {}", ns.namespace);
        run_program(self.plane.command(binary()).args(arguments.split_whitespace()), "").ok().stdout
    }

    fn pass(&mut self) -> Shown {
        self.deployed = self.git.clone();
        self.tool.pass(&self.git)
    }
}

/// The stored Deployment once its controller has seen it, without what that controller goes on writing.
pub fn settled(ns: &Client) -> Value {
    let stored = ns.wait_for(&web(), |stored| {
        stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
            && !stored.annotation_value("deployment.kubernetes.io/revision").is_empty()
    });
    let mut stored = stored.without("/status").without("/metadata/resourceVersion");
    stored["metadata"]["managedFields"].as_array_mut().unwrap().retain(|entry| entry["subresource"] != "status");
    stored
}

fn place_of(name: &str) -> &'static str {
    PLACES.iter().find(|(short, _)| *short == name).unwrap_or_else(|| panic!("no field is called {name}")).1
}

fn variables(object: &Value) -> Vec<Value> {
    object.pointer(ENV).and_then(Value::as_array).cloned().unwrap_or_default()
}

fn read(object: &Value, name: &str) -> Value {
    if place_of(name) == ENV {
        return variables(object).iter().find(|it| it["name"] == name).map_or(Value::Null, |it| it["value"].clone());
    }
    object.pointer(place_of(name)).cloned().unwrap_or_default()
}

fn with(mut object: Value, fields: &Fields) -> Value {
    for (name, value) in fields {
        let (place, mut value) = (place_of(name), value.clone());
        if place == ENV {
            let mut list = variables(&object);
            list.retain(|variable| variable["name"] != **name);
            if !value.is_null() {
                list.push(json!({"name": name, "value": value}));
            }
            value = if list.is_empty() { Value::Null } else { list.into() };
        }
        object = if value.is_null() { object.without(place) } else { object.with(place, value) };
    }
    object
}
