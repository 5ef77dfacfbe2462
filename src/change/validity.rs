//! Whether some edits would make a valid object invalid, as far as that can be known without the API server.

use serde_json::Value;

use super::{Edit, json_patch};
use crate::{
    fields::Path,
    json::Json,
    kubernetes::{Catalog, constraints},
    object::{Object, Subject},
};

/// For each constraint that only the edited object breaks, the fields that take part. `edits` is only called if a
/// constraint may be about one of the `edited` fields.
pub fn broken_by<'p>(
    (subject, catalog): (&Subject<'_>, &Catalog),
    object: &Object<'_>,
    mut edited: impl Iterator<Item = &'p Path>,
    edits: impl FnOnce() -> Vec<Edit>,
) -> Vec<Vec<Path>> {
    if catalog.is_custom_kind(&subject.resource.group, &subject.kind) || !edited.any(constraints::may_involve) {
        return Vec::new();
    }
    let Some(spec) = object.get(&Path::of(&["spec"])).and_then(Json::read::<Value>) else { return Vec::new() };
    let already: std::collections::HashSet<_> = constraints::broken(&subject.resource, &spec).into_iter().collect();
    let mut edits = edits();
    edits.retain(|edit| edit.pointer().is_some_and(|pointer| pointer.is_within(&Path::of(&["spec"]))));
    let operations = format!("[{}]", json_patch(&edits, object, object).join(","));
    let Ok(patch) = serde_json::from_str::<json_patch::Patch>(&operations) else { return Vec::new() };
    let mut result = serde_json::json!({"spec": spec});
    if json_patch::patch(&mut result, &patch).is_err() {
        return Vec::new();
    }
    let mut broken = constraints::broken(&subject.resource, &result["spec"]);
    broken.retain(|fields| !already.contains(fields));
    broken
}
