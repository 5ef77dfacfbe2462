//! Rules that the commands write for the user.

use serde_json::{Value, json};

use crate::{
    fields::{Path, Step},
    json::quote,
    kubernetes::Resource,
    policy::Policy,
    text::printable_json,
};

/// A rule whose members keep their order.
#[derive(Clone)]
pub struct Rule {
    pub section: &'static str,
    pub members: Vec<(&'static str, Value)>,
}

impl Rule {
    /// Holds `fields` for `setter` against `deployer`.
    pub fn hold(policy: &Policy, resource: &Resource, fields: &[Path], setter: &str, deployer: &str) -> Self {
        let mut members = vec![
            ("name", json!(name_of(&[setter, &resource.plural, fields.first().map_or("", last_name)]))),
            ("resources", json!([resource.to_string()])),
            ("fields", fields.iter().map(Path::to_pattern).collect()),
            ("for", json!([{"managers": [setter]}])),
        ];
        members.extend((!policy.replicas.appliers.matches(deployer)).then(|| ("against", json!([deployer]))));
        members.extend(resource.is("secrets").then(|| ("onManifestChange", json!("hold"))));
        Self { section: "hold", members }
    }

    /// With its section, as one line of a policy.
    pub fn line(&self) -> String {
        let members: Vec<String> = self.members.iter().map(|(key, value)| format!("{key}: {}", flow(value))).collect();
        format!("{}: [{{{}}}]", self.section, members.join(", "))
    }
}

pub fn name_of(words: &[&str]) -> String {
    let text = words.join("-").to_lowercase();
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

fn last_name(path: &Path) -> &str {
    path.steps().iter().rev().find_map(Step::name).unwrap_or_default()
}

/// A value as YAML on one line.
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let members: Vec<String> =
                members.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value))).collect();
            format!("{{{}}}", members.join(", "))
        }
        other => other.to_string(),
    }
}

/// Text as YAML, in quotes unless every parser reads it as that text.
pub fn scalar(text: &str) -> String {
    const WORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c))
        && !text.ends_with(':')
        && !WORDS.contains(&text.to_lowercase().as_str());
    if is_plain {
        text.into()
    } else if text.contains('"') && text.chars().all(|c| c.is_ascii_graphic() && c != '\'') {
        format!("'{text}'")
    } else {
        printable_json(&quote(text)).into()
    }
}
