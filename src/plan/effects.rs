//! What follows from a deploy's changes: pods that restart, holds that end and a count that falls.

use std::collections::{BTreeSet, HashSet};

use super::{
    applied::Applied,
    report::{Contested, EndedHold, Pruned, Undone},
};
use crate::{
    change::{Located, is_declared},
    fields::{Literal, Path},
    guards::hold::{self, HeldField},
    json::Json,
    kubernetes::{removal, server_set},
    object::{Object, Stored},
    redact::Shown,
    session::Session,
};

/// The workloads whose controller replaces the pods when their template changes.
const ROLLING: [&str; 3] = ["daemonsets.apps", "deployments.apps", "statefulsets.apps"];

/// `also_pruned` is what the result of the dry run still has.
pub fn restarts_pods(Applied { live, result, .. }: &Applied<'_>, also_pruned: &[Pruned]) -> bool {
    let at = |names: &[&'static str]| result.get(&Path::of(names)).map(Json::raw);
    let is_idle = at(&["spec", "paused"]) == Some("true")
        || at(&["spec", "replicas"]) == Some("0")
        || at(&["spec", "updateStrategy", "type"]) == Some(r#""OnDelete""#);
    let [before, after] = [&live.object, result].map(|object| object.spec("template").map(Literal::of));
    let is_changed = before != after || also_pruned.iter().any(|it| it.field.starts_with(".spec.template."));
    ROLLING.iter().any(|name| live.subject.resource.is(name)) && is_changed && !is_idle
}

/// What the `last` manifest declares and the deploy changes back, but for what it `takes` from an owner. A deploy that `repeats`
/// that manifest has no change of its own.
pub fn undone(
    Applied { live, result, manager, .. }: &Applied<'_>,
    last: &Object<'_>,
    takes: &[Contested],
    repeats: bool,
) -> Vec<Undone> {
    let contested: HashSet<&str> = takes.iter().map(|it| it.field.as_str()).collect();
    let is_own = |path: &Path| live.object.owners_of(path).any(|entry| entry.manager.name == *manager);
    let mut fields = BTreeSet::new();
    for entry in result.entries().iter().filter(|entry| entry.manager.name == *manager) {
        for leaf in entry.set().leaves() {
            let place = live.subject.place_of_value(&leaf);
            let was_declared = is_declared(last, &leaf);
            let is_as_deployed = (is_own(&leaf) || is_own(&place)) && Located::value_at(&live.object, &place).is_some();
            let is_taken = [&leaf, &place].iter().any(|path| contested.contains(&*path.to_string()));
            if was_declared && (repeats || !is_as_deployed) && !is_taken {
                fields.extend(changed_part(&place, [&live.object, result]));
            }
        }
    }
    let undone = |path: Path| Undone {
        field: path.to_string(),
        live: Shown::of(&live.subject.resource, &path, Located::value_at(&live.object, &path)),
    };
    fields.into_iter().map(undone).collect()
}

/// The field, if a deploy stores another value in it. Where it comes back with what is around it, that part.
pub fn changed_part(leaf: &Path, [live, result]: [&Object<'_>; 2]) -> Option<Path> {
    let [before, after] = [live, result].map(|object| Located::value_at(object, leaf));
    // A claim on an empty map or on an item is none on what is in it.
    let is_a_holder = leaf.is_item() || result.entries().iter().any(|entry| entry.set().reaches_under(leaf));
    let is_bookkeeping = server_set::is_never_deployed(leaf);
    if before.map(Literal::of) == after.map(Literal::of) || (before.is_some() && is_a_holder) || is_bookkeeping {
        return None;
    }
    let missing = leaf.and_above().take_while(|path| Located::value_at(live, path).is_none());
    Some(missing.filter(|path| !removal::needs_no_member(path)).last().unwrap_or_else(|| leaf.clone()))
}

pub fn ended_holds(Applied { live, result, target, .. }: &Applied<'_>, session: &Session) -> Vec<EndedHold> {
    let policy = session.installation.running_policy.as_ref().unwrap_or(&session.policy);
    let mut held = hold::held_fields(policy, live);
    held.retain(|field| field.rule.is_enforced());
    if held.is_empty() || session.installation.why_nothing_is_guarded(policy, &live.subject).is_some() {
        return Vec::new();
    }
    let Some(Ok(after)) = result.get(&Path::default()).map(|whole| Object::parse(whole.raw())) else {
        return Vec::new();
    };
    let still: HashSet<Path> =
        hold::held_fields(policy, &Stored::new(target.kind, after)).into_iter().map(|it| it.path).collect();
    let ended = |HeldField { path, rule, setter, .. }: HeldField| {
        let values = [&live.object, result].map(|object| Located::value_at(object, &path));
        let [live, becomes] = values.map(|value| Shown::of(&live.subject.resource, &path, value));
        let is_over = values[0].map(Literal::of) != values[1].map(Literal::of) || !still.contains(&path);
        is_over.then(|| EndedHold {
            field: path.without_values().to_string(),
            rule: rule.name.clone(),
            set_by: setter,
            live,
            becomes,
        })
    };
    held.into_iter().filter_map(ended).collect()
}

/// The count, if it falls because the manifest has dropped it. An autoscaler that takes its place comes too late for the pods.
pub fn reset_count(Applied { live, .. }: &Applied<'_>, session: &Session, prunes: &[Pruned]) -> Option<(Path, Pruned)> {
    let catalog = session.caches.catalog.load();
    let path = catalog.get(&live.subject.resource)?.count_path(&live.subject.version)?;
    let field = path.to_string();
    let dropped = prunes.iter().find(|it| it.field == field)?;
    let count = |shown: &Shown| shown.to_string().parse::<i64>().unwrap_or(1);
    (count(&dropped.becomes) < count(&dropped.live)).then(|| (path.clone(), dropped.clone()))
}
