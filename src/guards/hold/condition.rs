//! The conditions of the entries of the hold guard.
//!
//! One fails closed, and gets the deploys that could undo a hand-back. Another fails open, and gets every other
//! write that the guard can act on. No write goes to both. A sealed object needs no rule to reach either.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    cel::{self, MANAGER, MAX_ITEMS, RESOURCE, SUBRESOURCE, paths, with},
    fields::{Lead, NOTE, PathPattern, marks},
    glob::{Pattern, Patterns},
    kubernetes::managers::HELD_FIELDS,
    policy::{HoldRule, Policy, self_service},
    record::{HANDED_BACK_TEXT, MAX_BYTES, request, seal},
};

/// The open condition has two tables, and has to fit one expression.
const MAX_TABLE_LENGTH: usize = 30_000;
/// A longer list of namespaces or managers could cost too much, so it gives way to one that matches all.
const MAX_REGEX_LENGTH: usize = 1000;
/// More than a full record gives.
const MAX_MARKS: usize = 400;

pub(super) fn fails_closed(rule: &HoldRule) -> bool {
    rule.is_enforced() && rule.fails_closed
}

/// An update by an applier near a field that was handed back to it. The seal says where that is. A record from
/// before the seals does not, so the rules' paths count too.
pub(super) fn undoing(policy: &Policy) -> String {
    let rules = policy.holds.iter().map(Arc::as_ref).filter(|rule| fails_closed(rule));
    let is_listed = cel::is_handed_back_to(&policy.replicas);
    let by_rule = format!(
        "{is_listed} && {} && {}",
        has_field_handed_back(),
        any_row(rules, Some(|rule| &rule.against), "false")
    );
    let is_near = paths::with_old(&format!("{} || ({by_rule})", by_seal(&is_listed)));
    // These are not registered for this entry, so their writes have to go to the other one.
    let mut only_open: BTreeSet<_> =
        policy.holds.iter().filter(|rule| rule.is_enforced()).flat_map(|rule| &rule.resources).collect();
    only_open
        .retain(|resource| !policy.holds.iter().any(|rule| fails_closed(rule) && rule.resources.contains(resource)));
    format!(
        "{} && !({RESOURCE} in {}) && {is_near}",
        is_update(),
        cel::list(only_open.into_iter().map(cel::resource_key))
    )
}

fn by_seal(is_listed: &str) -> String {
    let prefix = format!("f:{}", seal::FAILS_CLOSED);
    let row = format!("[['']] + k.substring({}).split({}).map(n, [n, ''])", prefix.len(), cel::string(seal::SEPARATOR));
    // In another version, the field may be anywhere.
    let is_near = format!(
        "k.startsWith({}) && (a.?apiVersion.orValue('') != object.apiVersion || {})",
        cel::string(&prefix),
        with("p", &row, &paths::differs(seal::MAX_NAMES))
    );
    let is_marked = format!("{} in a.?fieldsV1.orValue({{}})", cel::string(&format!("f:{}", marks::HANDED_BACK)));
    let is_writers =
        format!("a.?manager.orValue('') == {MANAGER} && a.operation == 'Apply' && ({is_marked} || {is_listed})");
    let sealed = format!("{}.exists(seals, size(seals) <= {MAX_MARKS} && seals.exists(k, {is_near}))", seals_of("old"));
    let body = format!("size(all) <= {MAX_ITEMS} && all.exists(a, {is_writers} && {sealed})");
    with("all", &cel::entries_of("old"), &body)
}

pub(super) fn any_other(policy: &Policy) -> String {
    let [new, old] = ["object", "old"].map(record_of);
    // Only an apply can claim a value that it leaves as it is, and it always names its manager.
    let may_claim = format!("{MANAGER} != '' && ({old} != '' || {})", paths::claims_differ());
    // Argo CD names none when it folds an entry into its own.
    let may_fold = format!("size({}) < size({})", cel::entries_of("object"), cel::entries_of("old"));
    let at_a_path = with(
        "claims",
        &format!("({may_claim}) || {may_fold}"),
        &any_row(policy.holds.iter().map(Arc::as_ref), None, "claims"),
    );
    let is_sealed =
        format!("size({}) + size({}) > 0 || {}", seals_of("object"), seals_of("old"), has_field_handed_back());
    // Only that the annotation is there. What it says never reaches a condition.
    let has_own_rule = format!("object.?metadata.?annotations[?{}].hasValue()", cel::string(self_service::ANNOTATION));
    let is_a_request = format!("{MANAGER}.startsWith({})", cel::string(request::PREFIX));
    let mut on_any_path = vec![is_sealed, has_own_rule, is_a_request];
    let holds_scales = policy.holds.iter().any(|rule| rule.holds_scales());
    if holds_scales {
        let has_note = format!("e.?manager.orValue('').startsWith({})", cel::string(NOTE));
        on_any_path
            .extend(["object", "old"].map(|object| format!("{}.exists(e, {has_note})", cel::entries_of(object))));
    }
    let is_relevant = paths::with_old(&format!(
        "[{new}] != [{old}] || ({SUBRESOURCE} == '' && ({})) || ({} && {at_a_path})",
        on_any_path.join(" || "),
        is_update()
    ));
    let on_object = format!("{is_relevant} && !({})", undoing(policy));
    if holds_scales {
        format!("!{} && ({SUBRESOURCE} == 'scale' || {on_object})", cel::is_built_in())
    } else {
        on_object
    }
}

pub(super) fn changing_the_record() -> String {
    let [new, old] =
        ["object", "oldObject"].map(|object| format!("[dyn({}), dyn({})]", record_of(object), seals_of(object)));
    format!("{new} != {old}")
}

fn is_update() -> String {
    format!("request.operation == 'UPDATE' && {SUBRESOURCE} == ''")
}

fn has_field_handed_back() -> String {
    with("r", &record_of("old"), &format!("size(r) <= {MAX_BYTES} && r.contains({})", cel::string(HANDED_BACK_TEXT)))
}

/// A list with the field set of our own entry, if there is one.
fn seals_of(object: &str) -> String {
    let is_ours = format!("e.?manager.orValue('') == {}", cel::string(marks::SEAL_MANAGER));
    format!("{}.filter(e, {is_ours}).map(e, e.?fieldsV1.orValue({{}}))", cel::entries_of(object))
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
    for rule in rules.filter(|rule| !rule.fields.is_empty()) {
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
