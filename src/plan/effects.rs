//! What follows from a deploy's changes: pods that restart, holds that end and a count that falls.

use std::collections::HashSet;

use super::{
    applied::Applied,
    report::{EndedHold, Pruned},
};
use crate::{
    change::Located,
    fields::{Literal, Path},
    guards::hold::{self, HeldField},
    json::Json,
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
