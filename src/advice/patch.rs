//! Live values of one object as a patch, such as kustomize and `kubectl patch` take.

use serde_json::{Value, json};

use crate::{
    change::{Located, owned_as},
    fields::{Path, Step},
    kubernetes::Kind,
    object::{Object, Stored},
    redact::Shown,
};

/// A strategic merge patch for a built-in kind, and a merge patch for any other. It leaves out a Secret's data and what has a password in it, and is
/// nothing if no value is left.
pub fn patch_that_keeps<'p>(
    kind: &Kind,
    Stored { subject, object }: &Stored<'_>,
    fields: impl IntoIterator<Item = &'p Path>,
) -> Option<Value> {
    let mut patch = Value::Null;
    for field in fields {
        let part = smallest_part(kind, object, field);
        let value = Shown::of(&subject.resource, &part, Located::value_at(object, &part));
        if value.is_whole() {
            let mut value = json!(value);
            let is_merged_by_key = !kind.custom && object.entries().iter().any(|it| it.set().reaches_under(&part));
            if let Some(items) =
                value.as_array_mut().filter(|items| is_merged_by_key && items.iter().all(Value::is_object))
            {
                items.push(json!({"$patch": "replace"}));
            }
            part.put_into(&mut patch, value);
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
