//! What an apply removes, because its manager no longer declares it.

use super::{ask::Applied, report::Pruned};
use crate::{
    change::Located,
    cli::values::Shown,
    fields::{Entry, FieldSet, Literal, Path, Step},
    kubernetes::server_set,
    object::Object,
};

pub fn find(Applied { live, result, manager, .. }: &Applied<'_>) -> Vec<Pruned> {
    let dropped = declared(&live.object, manager).difference(&declared(result, manager));
    let leaves = dropped.leaves();
    let (mut pruned, mut last): (Vec<Pruned>, Option<Path>) = (Vec::new(), None);
    for path in dropped.paths() {
        let [before, after] = [&live.object, *result].map(|object| Located::value_at(object, &path));
        let falls_back = || leaves.binary_search(&path).is_ok() && before.map(Literal::of) != after.map(Literal::of);
        // A map that is still there may have lost members, which come next.
        let is_pruned =
            before.is_some() && (after.is_none() || (falls_back() && !declared(result, manager).reaches(&path)));
        if is_pruned && !last.as_ref().is_some_and(|last| path.is_within(last)) {
            let [now, becomes] = [before, after].map(|value| Shown::of(&live.subject.resource, &path, value));
            pruned.push(Pruned { field: path.to_string(), live: now, becomes });
            last = Some(path);
        }
    }
    pruned
}

pub fn declared<'a>(object: &Object<'a>, manager: &str) -> FieldSet<'a> {
    let entry = object.entries().iter().find(|entry| entry.manager.applies_object() && entry.manager.name == manager);
    // The webhook prunes what a `migrate` rule has parked.
    let parked = object.entries().iter().filter_map(Entry::parked);
    parked.fold(entry.map(Entry::set).unwrap_or_default(), |all, taken| all.union(&taken.set()))
}

pub fn changes_a_value(Applied { live, result, .. }: &Applied<'_>) -> bool {
    let members = |object: &Object<'_>| -> Vec<(Path, Literal)> {
        let mut found = Vec::new();
        for holder in [Path::default(), Path::of(&["metadata"])] {
            for (name, value) in object.parsed_members(holder.steps()).unwrap_or_default().iter() {
                let path = holder.then(Step::field(name));
                let counts = matches!(&**name, "labels" | "annotations") || !server_set::is_never_deployed(&path);
                found.extend(counts.then(|| (path, Literal::of(*value))));
            }
        }
        found
    };
    members(&live.object) != members(result)
}
