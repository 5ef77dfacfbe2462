//! The conditions of the two entries of the hold guard.
//!
//! One fails closed, and gets the deploys that could undo a hand-back. The other fails open, and
//! gets every other write that the guard can act on. No write goes to both.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{HANDED_BACK_MARK, MAX_BYTES};
use crate::{
    cel::{self, MANAGER, RESOURCE, SUBRESOURCE, paths, with},
    fields::{Lead, PathPattern},
    glob::{Pattern, Patterns},
    kubernetes::managers::HELD_FIELDS,
    policy::{HoldRule, Policy},
};

/// The open condition has two tables, and has to fit one expression.
const MAX_TABLE_LENGTH: usize = 30_000;
/// A longer list of namespaces or managers could cost too much, so it gives way to one that matches all.
const MAX_REGEX_LENGTH: usize = 1000;

pub(super) fn fails_closed(rule: &HoldRule) -> bool {
    rule.is_enforced() && rule.fails_closed
}

/// An update by a `handBackTo` manager near a rule's path, of an object that has a field handed back.
pub(super) fn undoing(policy: &Policy) -> String {
    let rules = policy.holds.iter().filter(|rule| fails_closed(rule));
    let is_handed_back = format!("size(r) <= {MAX_BYTES} && r.contains({})", cel::string(HANDED_BACK_MARK));
    format!(
        "request.operation == 'UPDATE' && {SUBRESOURCE} == '' && {} && {} && {}",
        cel::is_handed_back_to(&policy.replicas),
        with("r", &record_of("oldObject"), &is_handed_back),
        paths::with_old(&any_row(rules, Some(|rule| &rule.against), "false")),
    )
}

pub(super) fn any_other(policy: &Policy) -> String {
    let [new, old] = ["object", "old"].map(record_of);
    // Only an apply can claim a value that it leaves as it is, and it always names its manager.
    let may_claim = format!("{MANAGER} != '' && ({old} != '' || {})", paths::claims_differ());
    let is_update = format!("request.operation == 'UPDATE' && {SUBRESOURCE} == ''");
    let at_a_path = with("claims", &may_claim, &any_row(policy.holds.iter(), None, "claims"));
    let is_relevant = paths::with_old(&format!("[{new}] != [{old}] || ({is_update} && {at_a_path})"));
    if policy.holds.iter().any(fails_closed) { format!("{is_relevant} && !({})", undoing(policy)) } else { is_relevant }
}

fn record_of(object: &str) -> String {
    format!("{object}.?metadata.?annotations[?{}].orValue('')", cel::string(HELD_FIELDS))
}

/// Whether a rule is for this resource, namespace and manager, and `or_else` holds or the write comes
/// near its path. A row's header is `[namespaces, managers]`.
fn any_row<'p>(
    rules: impl Iterator<Item = &'p HoldRule>,
    managers: Option<fn(&HoldRule) -> &Patterns>,
    or_else: &str,
) -> String {
    let regex = |patterns: &Patterns| {
        Some(cel::whole_line(patterns.iter().map(Pattern::to_regex)))
            .filter(|it| it.len() <= MAX_REGEX_LENGTH)
            .unwrap_or_default()
    };
    let (mut table, mut depth) = (BTreeMap::<String, BTreeSet<String>>::new(), 0);
    for rule in rules {
        let header = [regex(&rule.namespaces), managers.map(|of| regex(of(rule))).unwrap_or_default()];
        let all_steps: Vec<Vec<Lead>> = rule.fields.iter().flat_map(steps_to).collect();
        depth = all_steps.iter().map(Vec::len).fold(depth, usize::max);
        for resource in &rule.resources {
            let rows = all_steps.iter().map(|steps| paths::row(header.iter().map(String::as_str), steps));
            table.entry(cel::resource_key(resource)).or_default().extend(rows);
        }
    }
    let written =
        table.iter().map(|(key, rows)| format!("{}:[{}]", cel::string(key), Vec::from_iter(rows.clone()).join(",")));
    let written = written.collect::<Vec<_>>().join(",");
    if table.is_empty() || written.len() > MAX_TABLE_LENGTH || table.values().any(|rows| rows.len() > paths::MAX_ROWS) {
        return format!("{RESOURCE} in {}", cel::list(table.keys()));
    }
    let applies = format!("{}.matches(p[0][0]) && {MANAGER}.matches(p[0][1])", cel::namespace());
    format!("{{{written}}}[?{RESOURCE}].orValue([]).exists(p, ({or_else} || {}) && {applies})", paths::differs(depth))
}

fn steps_to(pattern: &PathPattern) -> Vec<Vec<Lead>> {
    let steps = pattern.leads().into_iter().take(paths::MAX_STEPS).collect();
    let keys = ["labels", "annotations"].map(|map| Lead::plain(&["metadata", map]));
    [steps].into_iter().chain(keys.into_iter().filter(|_| pattern.is_whole_object())).collect()
}
