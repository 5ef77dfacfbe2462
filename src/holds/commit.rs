//! The held values of one object as a patch, such as kustomize and `kubectl patch` take.

use serde_json::{Value, json};

use super::Hold;
use crate::{
    change::{Located, owned_as},
    fields::{Path, Step},
    kubernetes::Kind,
    object::{Object, Stored},
    redact::Shown,
};

/// A strategic merge patch for a built-in kind, and a merge patch for any other. Nothing if no value belongs in Git: an
/// autoscaler's count does not, and neither does a Secret's data.
pub fn to_commit(kind: &Kind, Stored { subject, object }: &Stored<'_>, holds: &[Hold]) -> Option<Value> {
    let mut patch = Value::Null;
    for hold in holds.iter().filter(|hold| hold.is_under_a_rule()) {
        let part = smallest_part(kind, object, &hold.path);
        let value = Shown::of(&subject.resource, &part, Located::value_at(object, &part));
        if value != Shown::Hidden {
            let mut value = json!(value);
            let is_merged_by_key = !kind.custom && object.entries().iter().any(|it| it.set().reaches_under(&part));
            if let Some(items) =
                value.as_array_mut().filter(|items| is_merged_by_key && items.iter().all(Value::is_object))
            {
                items.push(json!({"$patch": "replace"}));
            }
            put(&mut patch, part.steps(), value);
        }
    }
    patch.as_object()?;
    (patch["apiVersion"], patch["kind"]) = (subject.api_version().into(), kind.name.as_str().into());
    patch["metadata"]["name"] = (*subject.name).into();
    if kind.namespaced {
        patch["metadata"]["namespace"] = subject.home().into();
    }
    Some(patch)
}

/// A patch replaces a whole list unless it can name the item by its key.
fn smallest_part(kind: &Kind, object: &Object<'_>, path: &Path) -> Path {
    let owned = owned_as(&[object], path).steps().len();
    let can_be_named = |(at, step): &(usize, &Step)| match step {
        Step::Field(_) => true,
        // kustomize finds no port whose manifest leaves out the protocol, which is half of its key.
        Step::Key(fields) => !kind.custom && *at < owned && fields.len() == 1,
        Step::Value(_) | Step::Index(_) => false,
    };
    path.steps().iter().enumerate().take_while(can_be_named).map(|(_, step)| step.clone()).collect()
}

/// Null removes what is there.
fn put(at: &mut Value, steps: &[Step], value: Value) {
    match steps {
        [Step::Field(name), rest @ ..] if at.is_null() || at.is_object() => put(&mut at[name.as_str()], rest, value),
        [Step::Key(fields), rest @ ..] => {
            let mut items = at.as_array().cloned().unwrap_or_default();
            let has_the_key = |item: &Value| fields.iter().all(|(name, value)| item[name] == json!(value));
            let position = items.iter().position(has_the_key).unwrap_or_else(|| {
                items.push(fields.iter().map(|(name, value)| (name.clone(), json!(value))).collect());
                items.len() - 1
            });
            if rest.is_empty() && value.is_null() {
                items[position]["$patch"] = "delete".into();
            } else {
                put(&mut items[position], rest, value);
            }
            *at = items.into();
        }
        _ => *at = value,
    }
}
