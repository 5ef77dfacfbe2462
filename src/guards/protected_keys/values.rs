//! Writes that add, change or remove a protected key.

use std::cell::LazyCell;

use super::{
    is_own_kubelet, rules_at,
    tally::{Response, Tally},
    wording::{Act, KeyChange},
};
use crate::{
    change::{Change, Verb, Write},
    fields::Step,
    guards::Case,
    json::{Json, text_of},
    kubernetes::{KeyKind, KeyPlace},
    policy::{OnViolation, ProtectRule, Site},
};

pub(super) fn judge(case: Case<'_, '_>, site: &Site, changes: &[Change<'_>], tally: &mut Tally) {
    let (write, place) = (case.write, &site.place);
    let written = || changes.iter().find(|change| change.verb() != Verb::Remove).map(|change| change.path.owned());
    let manager = LazyCell::new(|| write.manager(written().as_ref()));
    for change in changes {
        for (position, rule) in rules_at(case, site, &change.path) {
            if rule.permits(*manager, &write.user) || drops_its_template(write, place, change) {
                continue;
            }
            let Some(response) = response(case, place, rule, change, tally) else { continue };
            let undo = if response == Response::Restore { change.undo(write) } else { Vec::new() };
            tally.add(
                position,
                response,
                *manager,
                KeyChange::new(place, &change.path, Act::Value(change.verb())),
                undo,
            );
        }
    }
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
fn drops_its_template(write: &Write<'_>, place: &KeyPlace, change: &Change<'_>) -> bool {
    // Up from the key, its map and `metadata`.
    let template = change.pointer.up(3);
    let is_in_list = template.steps().iter().any(|step| matches!(step, Step::Index(_)));
    !place.is_own && is_in_list && !write.new.get(&template).is_some_and(Json::is_object)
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
