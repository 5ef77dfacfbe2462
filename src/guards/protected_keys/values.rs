//! Writes that add, change or remove a protected key.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

use super::{
    RulesAt, is_own_kubelet,
    tally::{Response, Tally},
    wording::{Act, KeyChange},
};
use crate::{
    change::{Change, Verb, Write, for_each_change},
    fields::Step,
    guards::Case,
    json::{Json, text_of},
    kubernetes::{KeyKind, KeyPlace},
    policy::{OnViolation, ProtectRule},
};

/// Returns the protected keys that change.
pub(super) fn judge(rules: &RulesAt<'_, '_>, tally: &mut Tally) -> HashSet<String> {
    let (case, write, place) = (rules.case, rules.case.write, &rules.site.place);
    if place.is_own_metadata() && write.old.get(place.kind.container()) == write.new.get(place.kind.container()) {
        return HashSet::new();
    }
    let (mut changed, mut written) = (HashSet::new(), None);
    let (mut judged, mut counts) = (Vec::new(), HashMap::<usize, usize>::new());
    for_each_change(write, &place.pattern, |change| {
        if written.is_none() && change.verb() != Verb::Remove {
            written = Some(change.path.up(usize::from(place.kind.is_listed())));
        }
        let mut covering = rules.key(&change.path);
        if covering.is_empty() || drops_its_template(place, &change) {
            return;
        }
        changed.insert(place.kind.key_in(&change.path).to_owned());
        covering.retain(|(position, rule)| {
            rule.verbs.contains(&change.verb()) && Tally::is_worth_keeping(counts.entry(*position).or_default())
        });
        judged.extend((!covering.is_empty()).then_some((change, covering)));
    });

    let manager = LazyCell::new(|| write.manager(written.as_ref()));
    for (change, covering) in &judged {
        for &(position, rule) in covering.iter().filter(|(_, rule)| !rule.permits(*manager, &write.user)) {
            let Some(response) = response(case, place, rule, change, tally) else { continue };
            let undo = if response == Response::Restore { change.undo(write) } else { Vec::new() };
            let act = Act::Value(change.verb());
            tally.add(position, response, *manager, KeyChange::new(place, &change.path, act), undo);
        }
    }
    changed
}

fn response(
    case: Case<'_, '_>,
    place: &KeyPlace,
    rule: &ProtectRule,
    change: &Change<'_>,
    tally: &mut Tally,
) -> Option<Response> {
    let Case { write, route, .. } = case;
    if rule.on_violation == OnViolation::Deny && !is_own_kubelet(write) {
        return Some(Response::Deny);
    }
    // If a Node joined without its taint, pods that should avoid it would land on it. The mutating
    // side says so, and the validating side must then let it pass.
    if place.kind == KeyKind::Taint && write.subject.resource.is("nodes") && write.is_create() {
        return route.mutates().then_some(Response::Tolerate);
    }
    let can_restore = route.mutates() && tally.has_budget(rule, &change.path) && !is_in_selector(write, place, change);
    Some(if can_restore { Response::Restore } else { Response::Deny })
}

/// Whether the key goes because a list's item, such as a volume, no longer has the template that held
/// it. Like dropping the whole item, that changes no copy.
fn drops_its_template(place: &KeyPlace, change: &Change<'_>) -> bool {
    // Up from the key, its map and `metadata`.
    let template = &change.pointer.steps()[..change.pointer.steps().len().saturating_sub(3)];
    let is_in_list = template.iter().any(|step| matches!(step, Step::Index(_)));
    !place.is_own && is_in_list && change.depths[1] < template.len()
}

/// Whether the workload's selector names this label of its pods, so that undoing it would make the workload invalid.
fn is_in_selector(write: &Write<'_>, place: &KeyPlace, change: &Change<'_>) -> bool {
    let is_in_list = change.pointer.steps().iter().any(|step| matches!(step, Step::Index(_)));
    let is_pod_label = place.kind == KeyKind::Label && !place.is_own && !is_in_list;
    let Some(selector) = write.new.spec("selector").filter(|_| is_pod_label) else { return false };
    let key = place.kind.key_in(&change.path);
    let expressions = selector.get("matchExpressions").map(Json::items).unwrap_or_default();
    selector.get("matchLabels").unwrap_or(selector).get(key).is_some()
        || expressions.iter().any(|expression| text_of(expression.get("key")) == key)
}
