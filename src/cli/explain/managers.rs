//! What each manager owns, in a few words.

use serde::Serialize;

use crate::{fields::marks, json::Json, object::Object};

/// A longer list of a section's fields gives way to their number.
const MAX_NAMED: usize = 4;

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub operation: String,
    pub time: String,
    pub owns: Vec<String>,
}

pub fn summarize(object: &Object<'_>) -> Vec<Summary> {
    let summaries = object.entries().iter().map(|entry| Summary {
        name: entry.manager.to_string(),
        operation: entry.manager.operation.to_string(),
        time: entry.manager.time.to_string(),
        owns: entry
            .fields
            .into_iter()
            .flat_map(fields_in)
            .filter(|(name, _)| !name.starts_with(marks::PREFIX))
            .flat_map(|(name, set)| section(&name, set))
            .collect(),
    });
    summaries.collect()
}

fn fields_in(set: Json<'_>) -> Vec<(String, Json<'_>)> {
    set.members().into_iter().filter_map(|(step, child)| Some((step.strip_prefix("f:")?.to_owned(), child))).collect()
}

fn section(name: &str, set: Json<'_>) -> Vec<String> {
    let fields = fields_in(set);
    if fields.is_empty() || name == "status" || (fields.len() > MAX_NAMED && name != "spec") {
        return vec![sized(name, set)];
    }
    fields.into_iter().map(|(field, set)| sized(&format!("{name}.{field}"), set)).collect()
}

fn sized(path: &str, set: Json<'_>) -> String {
    // Each owned field is an empty object, and `.` stands for a map or list itself.
    match set.raw().matches(":{}").count() - set.raw().matches("\".\":{}").count() {
        0 => path.into(),
        fields => format!("{path} ({fields})"),
    }
}
