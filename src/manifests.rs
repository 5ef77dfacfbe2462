//! Kubernetes objects as people keep and pipe them: YAML or JSON, in several documents and Lists.

use serde_json::Value;
use serde_saphyr::{Error as YamlError, options::DuplicateKeyPolicy};

use crate::redact;

/// A number too large for a float, such as the commit `5e12345`, is text to Kubernetes. The parser can only
/// refuse it or make it `.inf`, so it is read with this private character after it.
const NO_NUMBER: char = '\u{e000}';

/// An object that has an `apiVersion`, a `kind`, and a name or a `generateName`.
pub struct Manifest(pub Value);

impl Manifest {
    /// The string at a JSON pointer, or the empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn namespace_or<'n>(&'n self, default: &'n str) -> &'n str {
        match self.text("/metadata/namespace") {
            "" => default,
            own => own,
        }
    }
}

/// The error is to follow the name of what held the `text`.
pub fn parse(text: &str) -> Result<Vec<Manifest>, String> {
    let mut manifests = Vec::new();
    for (index, document) in documents(text).map_err(|fault| format!(": {fault}"))?.into_iter().enumerate() {
        unwrap_into(&mut manifests, document)
            .map_err(|flaw| format!(" is not a Kubernetes object: {flaw} (document {})", index + 1))?;
    }
    Ok(manifests)
}

/// Objects that are written inside another file.
pub fn inline(document: Value) -> Result<Vec<Manifest>, &'static str> {
    let mut manifests = Vec::new();
    unwrap_into(&mut manifests, document).map(|()| manifests)
}

/// YAML is read as Kubernetes does, in which `0644` is octal and a repeated key replaces the first.
fn documents(text: &str) -> Result<Vec<Value>, String> {
    let text = text.trim_start_matches('\u{feff}');
    if let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(values);
    }
    let (mut yaml, is_marked) = (text.to_owned(), text.contains(NO_NUMBER));
    loop {
        let options = serde_saphyr::options! {
            budget: None,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            legacy_octal_numbers: true,
        };
        let error = match serde_saphyr::from_multiple_with_options::<Value>(&yaml, options) {
            Ok(values) if yaml.len() == text.len() => return Ok(values),
            Ok(values) => {
                return serde_json::from_str(&Value::from(values).to_string().replace(NO_NUMBER, ""))
                    .map_err(|it| it.to_string());
            }
            Err(error) => error,
        };
        match error.without_snippet() {
            YamlError::NonFiniteFloat { value, .. } if !is_marked && yaml.contains(value) => {
                yaml = yaml.replace(value, &format!("{value}{NO_NUMBER}"));
            }
            error => return Err(redact::yaml_message(error)),
        }
    }
}

fn unwrap_into(manifests: &mut Vec<Manifest>, mut document: Value) -> Result<(), &'static str> {
    let has = |pointer| document.pointer(pointer).and_then(Value::as_str).is_some_and(|text| !text.is_empty());
    let is_named = has("/metadata/name") || has("/metadata/generateName");
    // Helm prints where it pulled a chart from before the manifests.
    let is_nothing = document.is_null()
        || document.as_object().is_some_and(|it| it.keys().all(|key| key == "Pulled" || key == "Digest"));
    let is_list = !is_named && document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    if has("/apiVersion") && has("/kind") && is_named {
        manifests.push(Manifest(document));
        return Ok(());
    }
    match if is_list { document["items"].take() } else { document } {
        Value::Array(items) => items.into_iter().try_for_each(|item| unwrap_into(manifests, item)),
        Value::Null if is_list => Ok(()),
        _ if is_nothing => Ok(()),
        _ => Err("it needs apiVersion, kind and metadata.name"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn yaml_means_what_it_does_to_kubernetes() {
        let read =
            documents("mode: 0644\non-call: yes\nport: '80'\na: 1\na: 2\ndate: 2026-01-02\nversion: 1.2.3\n").unwrap();
        assert_eq!(
            read,
            [json!({"mode": 420, "on-call": true, "port": "80", "a": 2, "date": "2026-01-02", "version": "1.2.3"})]
        );
        assert_eq!(
            documents("a: 5e12345\nb: app:5e12345\nc: 1e999").unwrap(),
            [json!({"a": "5e12345", "b": "app:5e12345", "c": "1e999"})]
        );
        assert_eq!(documents(&"a: 1\n---\n".repeat(3000)).unwrap().len(), 3000);
    }
}
