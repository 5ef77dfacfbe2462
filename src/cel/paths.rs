//! CEL that says whether a write changes anything at one of a table's paths.
//!
//! It compares the old and the new value at the plain names that a path starts with, so it is coarser
//! than a rule. The rules are data, and no type is relied on unchecked. A row `p` is a list: first a
//! header that is its user's, and then `[name, dotted key]` for each step. `old` is the stored object.

use super::{MAX_ITEMS, entries_of, list, with};
use crate::fields::Lead;

pub const MAX_STEPS: usize = 8;
/// For one resource. More could cost too much.
pub const MAX_ROWS: usize = 100;

/// No `steps` stand for all but the metadata and the status.
pub fn row<'h>(header: impl IntoIterator<Item = &'h str>, steps: &[Lead]) -> String {
    let steps = steps.iter().map(|Lead { name, dotted }| list([name, dotted.as_deref().unwrap_or("")]));
    format!("[{}]", [list(header)].into_iter().chain(steps).collect::<Vec<_>>().join(","))
}

/// Whether the write changes something at the row `p`, which has up to `depth` steps.
pub fn differs(depth: usize) -> String {
    format!("(size(p) == 1 ? {} : {})", differs_outside_metadata(), differs_at_steps(depth))
}

/// The test `body`, with `old` bound.
pub fn with_old(body: &str) -> String {
    with("old", "oldObject == null ? dyn({}) : oldObject", body)
}

/// What is no map is compared as it is. The values are wrapped, since CEL charges for a string's length but not a list's content.
fn differs_at_steps(depth: usize) -> String {
    let step = |at: usize| {
        let member = format!("dyn(x[?p[{at}][0]].orValue(null))");
        let with_dotted = format!("dyn([dyn(x[p[{at}][1]]), {member}])");
        format!(".map(x, size(p) <= {at} || type(x) != map ? x : p[{at}][1] in x ? {with_dotted} : {member})")
    };
    with("v", &format!("[dyn(object), dyn(old)]{}", (1..=depth).map(step).collect::<String>()), "[v[0]] != [v[1]]")
}

fn differs_outside_metadata() -> String {
    let differs = "!(k in ['apiVersion', 'kind', 'metadata', 'status']) && (!(k in s[1]) || [s[0][k]] != [s[1][k]])";
    let sides = "[[dyn(object), dyn(old)], [dyn(old), dyn(object)]]";
    format!("{sides}.exists(s, size(s[0]) > 20 || s[0].exists(k, {differs}))")
}

/// Whether any entry has gained or lost a field.
pub fn claims_differ() -> String {
    let claim = ["manager", "operation", "subresource", "fieldsV1"].map(|field| format!("dyn(e.?{field}.orValue(''))"));
    let [new, old] = ["object", "old"].map(entries_of);
    let sides = format!("[{new}, {old}].map(side, side.map(e, [{}]))", claim.join(", "));
    let differ = with("c", &sides, "c[0].exists(e, !(e in c[1])) || c[1].exists(e, !(e in c[0]))");
    format!("request.operation == 'UPDATE' && (size({new}) + size({old}) > {MAX_ITEMS} || {differ})")
}
