//! The patch that kubectl's client-side apply sends: all that the manifest declares, and a deletion of what only the last one did.

use serde_json::{Map, Value, json};

use crate::{
    fields::{Literal, Path, Step},
    kubernetes::managers::LAST_APPLIED,
    object::Object,
};

/// A built-in kind takes a `strategic` patch, which merges some lists item by item.
pub fn patch(manifest: &Value, live: &Object<'_>, strategic: bool) -> Value {
    let mut declared = manifest.clone();
    if !declared["metadata"]["annotations"].is_object() {
        declared["metadata"]["annotations"] = json!({});
    }
    let namespace = live.meta_text("namespace");
    if !namespace.is_empty() {
        declared["metadata"]["namespace"] = namespace.into();
    }
    let stored = live.annotation(LAST_APPLIED);
    let last: Value = stored.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut patch = Merge { live, strategic }.of(&Path::default(), &last, &declared);
    if last != declared {
        patch["metadata"]["annotations"][LAST_APPLIED] = format!("{declared}\n").into();
    }
    patch
}

struct Merge<'m, 'a> {
    live: &'m Object<'a>,
    strategic: bool,
}

impl Merge<'_, '_> {
    fn of(&self, path: &Path, last: &Value, declared: &Value) -> Value {
        match declared {
            Value::Object(members) => self.of_map(path, last, members),
            Value::Array(items) if self.strategic => self.of_list(path, last, items),
            _ => declared.clone(),
        }
    }

    fn of_map(&self, path: &Path, last: &Value, members: &Map<String, Value>) -> Value {
        let dropped = last.as_object().into_iter().flatten().map(|(name, _)| (name.clone(), Value::Null));
        let mut patch: Map<String, Value> = dropped.collect();
        for (name, member) in members {
            patch.insert(name.clone(), self.of(&path.field(name), &last[name], member));
        }
        // A strategy of another type loses the defaults of the old one.
        let live_type = || self.live.get(&path.field("type")).map(Literal::of);
        let is_retyped = members.get("type").is_some_and(|wanted| live_type() != Some(wanted.clone().into()));
        if self.strategic && *path == Path::of(&["spec", "strategy"]) && is_retyped {
            patch.insert("$retainKeys".into(), members.keys().cloned().collect());
        }
        patch.into()
    }

    fn of_list(&self, path: &Path, last: &Value, items: &[Value]) -> Value {
        // managedFields show which lists have a key. Where that has two parts, as a port's has, a patch goes by the first.
        let steps: Vec<Step> = self.live.entries().iter().flat_map(|entry| entry.set().steps_under(path)).collect();
        let keys = steps
            .iter()
            .filter_map(|step| if let Step::Key(fields) = step { Some((step, fields.first()?)) } else { None });
        let Some((_, (key, _))) = keys.clone().next() else { return items.into() };
        let last_items = last.as_array().map_or(&[][..], Vec::as_slice);

        let mut patch = Vec::new();
        for item in items {
            let id = Literal::from(item[key.as_str()].clone());
            let before = last_items.iter().find(|it| it[key.as_str()] == item[key.as_str()]).unwrap_or(&Value::Null);
            match keys.clone().find(|(_, (_, value))| *value == id) {
                Some((step, _)) => patch.push(self.of(&path.then(step.clone()), before, item)),
                None => patch.push(item.clone()),
            }
        }
        for dropped in last_items.iter().filter(|it| items.iter().all(|item| item[key.as_str()] != it[key.as_str()])) {
            patch.push(json!({key.as_str(): dropped[key.as_str()], "$patch": "delete"}));
        }
        patch.into()
    }
}
