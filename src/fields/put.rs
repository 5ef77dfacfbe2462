//! Building a manifest or a patch, one field at a time.

use serde_json::{Value, json};

use super::{Path, Step};

impl Path {
    /// Makes the maps and the items on the way. Null for an item is its deletion in a strategic merge patch.
    pub fn put_into(&self, document: &mut Value, value: Value) {
        put(document, self.steps(), value);
    }
}

fn put(at: &mut Value, steps: &[Step], value: Value) {
    match steps {
        [] => *at = value,
        [Step::Field(name), rest @ ..] if at.is_null() || at.is_object() => put(&mut at[name.as_str()], rest, value),
        [Step::Key(fields), rest @ ..] => {
            let mut items = at.as_array_mut().map(std::mem::take).unwrap_or_default();
            // A manifest can leave a part of the key to its default.
            let has_the_key = |item: &Value| {
                item.is_object()
                    && fields.iter().all(|(name, value)| item.get(name).is_none_or(|own| *own == json!(value)))
            };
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
        [Step::Value(_)] => {
            let mut items = at.as_array_mut().map(std::mem::take).unwrap_or_default();
            items.push(value);
            *at = items.into();
        }
        // Something else is in the way, or an item has only its position.
        _ => {}
    }
}
