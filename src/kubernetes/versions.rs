//! How the API versions of one kind differ.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::fields::{Path, Step};

/// Who turns an object of one version into another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Conversion {
    /// The API server, for a built-in kind.
    #[serde(skip)]
    BuiltIn,
    /// Nobody. Each field keeps its path, and a version that lacks it drops it.
    #[default]
    None,
    Webhook,
}

/// One served version, beside the stored one. In its paths, the position 0 stands for any item.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    pub name: String,
    /// The fields of the stored version that this one has no place for.
    pub lacks: Vec<Path>,
    /// Those that only this one names.
    pub adds: Vec<Path>,
}

/// The names in a CRD's schema.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Shape {
    properties: BTreeMap<String, Self>,
    items: Option<Box<Self>>,
    additional_properties: Option<IgnoredAny>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown_fields: bool,
}

impl Version {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn beside(name: &str, own: &Shape, stored: &Shape) -> Self {
        let mut version = Self::named(name);
        version.compare(&Path::default(), own, stored);
        version
    }

    fn compare(&mut self, path: &Path, own: &Shape, stored: &Shape) {
        let keeps_any_field = own.keeps_unknown_fields || own.additional_properties.is_some();
        // The API server itself looks after these, whatever a schema says.
        let is_free =
            |name: &&String| !path.steps().is_empty() || !["apiVersion", "kind", "metadata"].contains(&name.as_str());
        for name in stored.properties.keys().filter(is_free) {
            match own.properties.get(name) {
                Some(member) => self.compare(&path.field(name), member, &stored.properties[name]),
                None if keeps_any_field => {}
                None => self.lacks.push(path.field(name)),
            }
        }
        let added = own.properties.keys().filter(is_free).filter(|name| !stored.properties.contains_key(*name));
        self.adds.extend(added.map(|name| path.field(name)));
        if let (Some(own), Some(stored)) = (&own.items, &stored.items) {
            self.compare(&path.then(Step::Index(0)), own, stored);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_lacks_only_what_it_would_prune() {
        let shape = |rules, open| {
            let spec = json!({"properties": {"rules": {"items": {"properties": rules}}, "open": open}});
            serde_json::from_value::<Shape>(json!({"properties": {"spec": spec}})).unwrap()
        };
        let stored = shape(json!({"host": {}, "auth": {}}), json!({"properties": {"a": {}}}));
        let older = shape(json!({"host": {}, "user": {}}), json!({"x-kubernetes-preserve-unknown-fields": true}));
        let Version { lacks, adds, .. } = Version::beside("v1beta1", &older, &stored);
        let spelled = [lacks, adds].map(|paths| paths.iter().map(Path::to_string).collect::<Vec<_>>());
        assert_eq!(spelled, [[".spec.rules[0].auth"], [".spec.rules[0].user"]]);
    }
}
