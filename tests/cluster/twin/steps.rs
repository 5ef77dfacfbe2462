//! The writes and faults of a history.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    kinds::{APP, Knob},
    pair::{By, HAND_EDIT, Pair},
    world::{Fault, World},
};
use crate::{
    cli::{fieldwarden, json_of},
    gitops::replay::{self, Replay},
    support::{Client, Object, Reply, restore_from_backup, wait_until},
};

const RECORD: &str = "fieldwarden.io/held-fields";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Helm,
    ServerSideKubectl,
    ClientSideKubectl,
    Replace,
    /// Argo CD or Flux, with its settings.
    Replayed(&'static str),
}

const REPLAYED: [&str; 6] = [
    "argocd ServerSideDiff=true",
    "argocd ServerSideDiff=true ServerSideApply=true",
    "argocd ServerSideDiff=true Replace=true",
    "kustomize-controller",
    "kustomize-controller",
    "helm-controller",
];

impl Tool {
    /// Often Helm, to which fields are handed back and migrated.
    pub fn any(rng: &mut Rng) -> Self {
        let mut others = vec![Self::ServerSideKubectl, Self::ClientSideKubectl, Self::Replace];
        others.extend(REPLAYED.map(Self::Replayed));
        others.get(rng.usize(..16)).copied().unwrap_or(Self::Helm)
    }

    fn manager(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::ServerSideKubectl => "kubectl",
            Self::Replayed(words) if words.starts_with("argocd") => "argocd-controller",
            Self::Replayed(words) => words,
            Self::ClientSideKubectl => "kubectl-client-side-apply",
            Self::Replace => "kubectl-replace",
        }
    }

    pub fn install(self, side: &Client, manifest: &Value) -> Reply {
        let side = side.by(self.manager());
        match self {
            Self::ClientSideKubectl => side.create(&manifest.clone().annotation(LAST_APPLIED, manifest.to_string())),
            Self::Replace => side.create(manifest),
            Self::Replayed(words) => replay(words, &side).deploy(manifest),
            _ => side.apply(manifest),
        }
    }
}

fn replay(words: &str, side: &Client) -> Replay {
    Replay::new(replay::Tool::named(words), side.clone())
}

pub fn take_one(world: &World, pair: &mut Pair<'_>, rng: &mut Rng) -> Result<(), String> {
    let base = pair.base.clone();
    let patch = |manager: &'static str, patch: Value| move |side: &Client, _| side.by(manager).merge(&base, &patch);
    match rng.usize(..100) {
        0..38 => deploy(world, pair, rng),
        38..81 => set(world, pair, rng),
        81..84 => change_holds(world, pair, rng),
        84..87 => pair.write_twice(
            world,
            "an operator drops the annotations",
            By::Manager("operator"),
            &patch("operator", json!({"metadata": {"annotations": null}})),
        ),
        87..89 => {
            pair.write_twice(world, "an empty patch", By::Manager("helm"), &patch(pair.tool.manager(), json!({})))
        }
        89..91 => {
            let label = if rng.bool() { json!("yes") } else { Value::Null };
            pair.write_twice(
                world,
                &format!("unheld={label}"),
                By::Manager("labeller"),
                &patch("labeller", json!({}).label("unheld", label.clone())),
            )
        }
        91..93 => {
            let record = pair.sides[0].get(&pair.base).annotation_value(RECORD).to_owned();
            if world.fault != Fault::Down {
                pair.end_holds(&record);
            }
            let removal = patch("kubectl-annotate", json!({}).annotation(RECORD, Value::Null));
            pair.write(world, "kubectl annotate ends the holds", By::Manager("kubectl-annotate"), &removal).map(drop)
        }
        93..95 => restore(world, pair),
        95..98 => {
            let flag = if rng.usize(..3) == 0 { "--release" } else { "" };
            let output = fieldwarden(
                &world.plane,
                &format!("repair {}/{} -n guarded {flag}", pair.kind.resource, pair.base.name()),
            );
            pair.tell(format!("repair {flag}: {:?} {}", output.code, output.stdout.replace('\n', " ")));
            Ok(())
        }
        _ => special_edit(world, pair, rng),
    }
}

fn any_value(knob: &Knob, rng: &mut Rng) -> Value {
    knob.values.get(rng.usize(..knob.values.len() + usize::from(!knob.is_required))).cloned().unwrap_or_default()
}

fn deploy(world: &World, pair: &mut Pair<'_>, rng: &mut Rng) -> Result<(), String> {
    let (knobs, live) = (&pair.kind.knobs, pair.sides[0].get(&pair.base));
    // An earlier change that could not be deployed is given up, or the history would be stuck.
    if rng.bool() {
        pair.manifest.clone_from(&pair.deployed);
    }
    for _ in 0..rng.choice([0, 0, 0, 1, 1, 2]).unwrap() {
        let at = rng.usize(..knobs.len());
        let catches_up =
            knobs[at].values.iter().find(|it| knobs[at].get(&knobs[at].set(live.clone(), it)) == knobs[at].get(&live));
        pair.manifest[at] = if rng.usize(..3) == 0 && !knobs[at].is_required {
            catches_up.cloned().unwrap_or_default()
        } else {
            any_value(&knobs[at], rng)
        };
    }
    pair.is_in_other_version ^= rng.usize(..8) == 0;
    let convert = if pair.is_in_other_version { pair.kind.convert } else { None };
    let (base, manifest, tool) = (pair.base.clone(), pair.rendered(), pair.tool);
    let sent = convert.map_or_else(|| manifest.clone(), |convert| convert(manifest.clone()));
    let what = |how: &str| format!("deploy {how} {} {}", sent["apiVersion"], Value::from(pair.manifest.clone()));

    if let Tool::Replayed(words) = tool {
        let is_a_mere_pass = !words.starts_with("argocd") && pair.manifest == pair.deployed && rng.bool();
        let (what, sent) = (what(if is_a_mere_pass { "if it has drifted" } else { "at once" }), &sent);
        // As a step of its own, it is stored on both sides even if the apply is then refused.
        if words == "kustomize-controller" {
            pair.write(world, "Flux takes over", By::Manager(words), &|side, _| replay(words, side).take_over(sent))?;
        }
        pair.write_twice(world, &what, By::Deploy, &|side, _| {
            if is_a_mere_pass { replay(words, side).correct(sent) } else { replay(words, side).deploy(sent) }
        })?;
        // helm-controller corrects what an upgrade has left before it rests.
        if words == "helm-controller" && pair.manifest == pair.deployed {
            pair.write(world, "  corrected", By::Deploy, &|side, _| replay(words, side).correct(sent))?;
        }
        let [guarded, plain] = pair.sides.each_ref().map(|side| replay(words, side).sees_a_difference(sent));
        let never_rests = guarded && !plain && pair.manifest == pair.deployed;
        return if never_rests {
            Err("the tool still sees a difference, and alone it does not".into())
        } else {
            Ok(())
        };
    }
    if tool == Tool::ClientSideKubectl || (tool == Tool::Helm && rng.usize(..6) == 0) {
        // What a three-way merge comes to.
        let (now, before) = (pair.declared(&pair.manifest), pair.declared(&pair.deployed));
        let merge = |side: &Client, _| {
            let mut object = side.get(&base);
            for (at, knob) in knobs.iter().enumerate().filter(|(at, _)| !now[*at].is_null() || !before[*at].is_null()) {
                let mut value = knob.whole(&object);
                if now[at] == before[at] && knob.atomic.is_none() {
                    json_patch::merge(&mut value, &now[at]);
                } else {
                    value = now[at].clone();
                }
                object = knob.set(object, &value);
            }
            let object =
                if tool == Tool::Helm { object } else { object.annotation(LAST_APPLIED, manifest.to_string()) };
            side.by(tool.manager()).update(&object)
        };
        return pair.write_twice(world, &what("client-side"), By::Deploy, &merge);
    }
    if tool == Tool::Replace {
        let replace = |side: &Client, _| {
            side.by(tool.manager()).update(&sent.clone().with("/metadata/resourceVersion", side.get(&base).version()))
        };
        return pair.write_twice(world, &what("replacing"), By::Deploy, &replace);
    }
    let forces = rng.usize(..5) == 0;
    let what = what(if forces { "forced" } else { "unforced" });
    if tool == Tool::Helm && folded(&pair.sides[0].get(&base)).is_some() {
        let fold = |side: &Client, _| side.by("helm").merge(&base, &folded(&side.get(&base)).unwrap_or(json!({})));
        pair.write(world, "helm folds its Update entry", By::Manager("helm"), &fold)?;
    }
    pair.write_twice(world, &what, By::Deploy, &|side, force| {
        side.by(tool.manager()).apply_to(&sent, &sent, force || forces)
    })
}

/// The patch with which Helm goes over to server-side apply.
fn folded(stored: &Value) -> Option<Value> {
    let is_own = |entry: &Value| entry["manager"] == "helm" && entry["operation"] == "Update";
    let mut entries = stored["metadata"]["managedFields"].as_array()?.clone();
    let update = entries.iter().find(|entry| is_own(entry))?.clone();
    let is_in_other_version = |entry: &Value| {
        entry["manager"] == "helm" && entry["operation"] == "Apply" && entry["apiVersion"] != update["apiVersion"]
    };
    // Such an entry is only dropped.
    if entries.iter().any(is_in_other_version) {
        entries.retain(|entry| *entry != update);
    } else {
        entries = replay::folded(stored, "helm", |entry| *entry == update)?;
    }
    Some(json!({"metadata": {"managedFields": entries}}))
}

fn set(world: &World, pair: &mut Pair<'_>, rng: &mut Rng) -> Result<(), String> {
    let (base, knob) = (pair.base.clone(), &pair.kind.knobs[rng.usize(..pair.kind.knobs.len())]);
    let value = any_value(knob, rng);
    let convert = if pair.kind.convert.is_some() && rng.usize(..4) == 0 { pair.kind.convert } else { None };
    let way = rng
        .choice([
            "tuner",
            "tuner",
            "tuner",
            "kubectl-set",
            "kubectl-set",
            "unnamed",
            "applying",
            "oncall",
            "oncall",
            "night",
            "operator",
            HAND_EDIT,
            HAND_EDIT,
        ])
        .unwrap();
    // One applier for each field, since an apply prunes what the last one had.
    let applier = format!("tuner-{}", knob.path.replace('/', "-"));
    let manager = match way {
        "applying" if knob.path.starts_with("data/") => &applier,
        "applying" | "unnamed" => "tuner",
        _ => way,
    };
    // A scale that changes nothing can damage managedFields, with no webhook too. So it is never repeated.
    let is_a_scale = matches!(way, "oncall" | "night")
        && knob.path == "spec/replicas"
        && !value.is_null()
        && pair.sides.iter().all(|side| knob.get(&side.get(&base)) != value);
    let write = |side: &Client, _| {
        let edited = knob.set(side.get(&base), &value);
        let edited = convert.map_or_else(|| edited.clone(), |convert| convert(edited.clone()));
        match way {
            "unnamed" => side.by_agent("tuner/v1").update(&edited),
            _ if is_a_scale => side.as_user("ada", &[way]).by(way).scale(&base, value.as_i64().unwrap()),
            "oncall" | "night" => side.as_user("ada", &[way]).by(way).update(&edited),
            "applying" if knob.path.starts_with("data/") && !value.is_null() => {
                side.by(manager).force_apply(&knob.set(base.clone().without("/metadata/labels"), &value))
            }
            _ => side.by(manager).update(&edited),
        }
    };
    let version = if convert.is_some() { " in the other version" } else { "" };
    let what = format!("{way} sets {} = {value}{version}", knob.path);
    if is_a_scale {
        pair.write(world, &what, By::Manager(manager), &write)?;
    } else {
        pair.write_twice(world, &what, By::Manager(manager), &write)?;
    }
    if knob.path.ends_with("image") {
        pair.note_owner_of_a_mirrored_image();
    }
    if way == "night" {
        let is_held = |hold: &Value| hold["rule"] == "brief" && hold["state"] == "held";
        wait_until("the hold to expire", || !holds(world, pair, "").iter().any(is_held));
        pair.let_go(&knob.path);
    }
    Ok(())
}

fn holds(world: &World, pair: &Pair<'_>, command: &str) -> Vec<Value> {
    let object = format!("{}/{} -n guarded -o json", pair.kind.resource, pair.base.name());
    json_of(&fieldwarden(&world.plane, &format!("holds {command} {object}")))["holds"].as_array().unwrap().clone()
}

fn change_holds(world: &World, pair: &mut Pair<'_>, rng: &mut Rng) -> Result<(), String> {
    let extend = "extend --for 1h --as ada --as-group oncall --as-group night --as-group test:writers";
    let command = rng.choice(["end", "end", "end --expired", extend]).unwrap();
    let before = pair.sides[0].get(&pair.base).without("/metadata");
    let changed = holds(world, pair, command);
    pair.tell(format!("holds {command}: {}", Value::from(changed.clone())));
    for hold in changed.iter().filter(|hold| hold["result"] == "ended") {
        pair.let_go(&hold.text("/field")[1..].replace(['.', '['], "/").replace([']', '"'], ""));
    }
    if pair.sides[0].get(&pair.base).without("/metadata") == before { Ok(()) } else { Err("it changed a value".into()) }
}

fn restore(world: &World, pair: &mut Pair<'_>) -> Result<(), String> {
    let base = pair.base.clone();
    // The create would fail closed on a protected key. And without a rule, nothing keeps the resource registered for an object that is gone.
    if (world.fault == Fault::Down && matches!(pair.kind.resource, "cm" | "deploy")) || !world.holds_anything() {
        return Ok(());
    }
    pair.write(world, "restored from a backup", By::Manager("velero"), &|side, _| restore_from_backup(side, &base))
        .map(drop)
}

/// A second variable of one name, or a ConfigMap that becomes immutable.
fn special_edit(world: &World, pair: &mut Pair<'_>, rng: &mut Rng) -> Result<(), String> {
    let base = pair.base.clone();
    if pair.kind.resource == "cm" && rng.usize(..4) == 0 {
        let freeze = |side: &Client, _| side.by("operator").merge(&base, &json!({"immutable": true}));
        return pair.write_twice(world, "an operator sets immutable", By::Manager("operator"), &freeze);
    }
    let Some(knob) = pair.kind.knobs.iter().find(|knob| knob.path == format!("{APP}/env/name=A")) else {
        return Ok(());
    };
    let second = rng.choice(&knob.values).unwrap();
    let append = |side: &Client, _| {
        let mut object = side.get(&base);
        let mut containers = object["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().iter_mut();
        if let Some(variables) = containers.find(|it| it["name"] == "app").and_then(|it| it.get_mut("env")) {
            variables.as_array_mut().unwrap().push(second.clone());
        }
        side.by("tuner").update(&object)
    };
    pair.write(world, &format!("tuner appends {second}"), By::Manager("tuner"), &append).map(drop)
}
