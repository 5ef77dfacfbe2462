//! The conditions of the two entries of the replicas guard.
//!
//! One fails closed, and gets the deploys that could undo a hand-back. The other fails open, and
//! gets every other write that the guard can act on. No write goes to both.

use crate::{
    cel::{self, RESOURCE, SUBRESOURCE, entries_of, with},
    facts::Metadata,
    fields::Step,
    kubernetes::Catalog,
    policy::Replicas,
};

const USUAL_PATH: [&str; 2] = ["spec", "replicas"];
/// A CRD's author chooses its path, and must not be able to make the conditions too large to register.
const MAX_DEPTH: usize = 8;
const MAX_TABLE_LENGTH: usize = 40_000;
/// The table, and the steps that read it.
pub(super) const MAX_GROWTH: usize = MAX_TABLE_LENGTH + 1000;
/// Settles most deploys before the slower steps that a custom resource needs.
const KEEPS_BUILT_IN_COUNT: &str =
    "request.resource.group == 'apps' && oldObject != null && object.?spec.?replicas == oldObject.?spec.?replicas";

/// An update by a `handBackTo` manager that lowers or drops a count.
pub(super) fn lowering(rules: &Replicas, catalog: &Catalog) -> String {
    format!("!({KEEPS_BUILT_IN_COUNT}) && {}", with_counts(catalog, &is_lowering(rules)))
}

pub(super) fn any_other(rules: &Replicas, catalog: &Catalog, fails_closed: bool) -> String {
    // A Scale shows only the owners of the count: an applier to hand it back to, or nobody.
    let on_scale =
        format!("{}.exists(e, e.operation == 'Apply') || size({}) == 0", entries_of("oldObject"), entries_of("object"));

    let (new, old) = (annotation("object"), annotation("oldObject"));
    let mistypes_annotation = format!("!({new} in ['hold', 'release']) && (oldObject == null || {new} != {old})");
    let changes_count =
        format!("{new} != 'release' && (size(path) == 0 || (counts[1] != null && counts[0] != counts[1]))");
    let on_parent = format!("({mistypes_annotation}) || (oldObject != null && {changes_count})");
    let on_parent = if fails_closed { format!("({on_parent}) && !({})", is_lowering(rules)) } else { on_parent };
    let is_quiet = format!("{KEEPS_BUILT_IN_COUNT} && {new} == {old}");
    format!("{SUBRESOURCE} == 'scale' ? {on_scale} : !({is_quiet}) && {}", with_counts(catalog, &on_parent))
}

/// The replicas annotation. An absent one needs no warning, just as `hold` does not.
fn annotation(object: &str) -> String {
    format!("{object}.metadata.?annotations[?{}].orValue('hold')", cel::string(Metadata::REPLICAS_ANNOTATION))
}

fn is_lowering(rules: &Replicas) -> String {
    let is_lower = "type(counts[1]) == int && (counts[0] == null || (type(counts[0]) == int && counts[0] < counts[1]))";
    format!(
        "oldObject != null && (size(path) == 0 || ({is_lower})) && {} != 'release' && {}",
        annotation("object"),
        cel::is_handed_back_to(rules)
    )
}

/// Binds `path` to the count's path and `counts` to the new and the old count. In a custom
/// resource anything can be of any type, so each step checks. An empty path means that it is not
/// known, and then every update counts as one that lowers.
fn with_counts(catalog: &Catalog, body: &str) -> String {
    let (mut rows, mut depth) = (Vec::new(), USUAL_PATH.len());
    for kind in catalog.kinds() {
        for (version, path) in &kind.counts {
            let names: Vec<&str> = path.steps().iter().filter_map(Step::name).collect();
            if names == USUAL_PATH {
                continue;
            }
            let is_simple = names.len() <= MAX_DEPTH && cel::list(&names).len() <= MAX_TABLE_LENGTH / 100;
            let steps = if is_simple { names.as_slice() } else { &[] };
            depth = depth.max(steps.len());
            let key = format!("{}/{version}", cel::resource_key(&kind.resource));
            rows.push(format!("{}:dyn({})", cel::string(&key), cel::list(steps)));
        }
    }
    let table = rows.join(",");
    let usual = cel::list(USUAL_PATH);
    let path = if rows.is_empty() {
        usual
    } else if table.len() <= MAX_TABLE_LENGTH {
        format!("{{{table}}}[?({RESOURCE} + '/' + request.resource.version)].orValue(dyn({usual}))")
    } else {
        format!("request.resource.group in ['', 'apps'] ? dyn({usual}) : dyn([])")
    };
    let step = |at: usize| {
        format!(".map(v, size(path) <= {at} ? v : type(v) == map ? v[?path[{at}]].orValue(dyn(null)) : dyn(null))")
    };
    let counts = format!("[dyn(object), dyn(oldObject)]{}", (0..depth).map(step).collect::<Vec<_>>().concat());
    with("path", &path, &with("counts", &counts, body))
}
