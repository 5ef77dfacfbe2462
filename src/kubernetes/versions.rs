//! How the API versions of one kind differ.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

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
    /// The fields of the stored version that this one may have no place for, or for a part of.
    pub lacks: Vec<Path>,
    /// What the stored version fills in again for those of them that have a default.
    pub defaults: BTreeMap<Path, Value>,
    /// The fields that only this version names.
    pub adds: Vec<Path>,
}

/// The names and the defaults in a CRD's schema.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Shape {
    properties: BTreeMap<String, Self>,
    items: Option<Box<Self>>,
    additional_properties: Option<Others>,
    default: Option<Value>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown_fields: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Others {
    Of(Box<Shape>),
    Any(IgnoredAny),
}

impl Shape {
    fn takes_any_name(&self) -> bool {
        self.keeps_unknown_fields || self.additional_properties.is_some()
    }

    /// With the defaults of its members.
    fn whole_default(&self) -> Option<Value> {
        let mut default = self.default.clone()?;
        if let Value::Object(members) = &mut default {
            for (name, value) in self.properties.iter().filter_map(|(name, it)| Some((name, it.whole_default()?))) {
                members.entry(name).or_insert(value);
            }
        }
        Some(default)
    }
}

impl Version {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// For a schema that cannot be read.
    pub fn lacking_anything(name: &str) -> Self {
        Self { lacks: vec![Path::default()], ..Self::named(name) }
    }

    pub fn beside(name: &str, own: &Shape, stored: &Shape) -> Self {
        let mut version = Self::named(name);
        version.compare(&Path::default(), own, stored);
        version
    }

    fn compare(&mut self, path: &Path, own: &Shape, stored: &Shape) {
        // The API server itself looks after these, whatever a schema says.
        let is_free =
            |name: &&String| !path.steps().is_empty() || !["apiVersion", "kind", "metadata"].contains(&name.as_str());
        for (name, shape) in stored.properties.iter().filter(|(name, _)| is_free(name)) {
            let field = path.field(name);
            match own.properties.get(name) {
                Some(member) => self.compare(&field, member, shape),
                None if own.takes_any_name() => {}
                None => {
                    self.defaults.extend(shape.whole_default().map(|default| (field.clone(), default)));
                    self.lacks.push(field);
                }
            }
        }
        let added = own.properties.keys().filter(is_free).filter(|name| !stored.properties.contains_key(*name));
        self.adds.extend(added.map(|name| path.field(name)));
        if let (Some(own), Some(stored)) = (&own.items, &stored.items) {
            self.compare(&path.then(Step::Index(0)), own, stored);
        }
        // No schema says which names these have, so the map stands for them.
        let loses_other_names = match (&own.additional_properties, &stored.additional_properties) {
            (Some(Others::Of(own)), Some(Others::Of(stored))) => {
                let mut inside = Self::default();
                inside.compare(&path.field("*"), own, stored);
                !inside.lacks.is_empty()
            }
            _ => stored.takes_any_name() && !own.takes_any_name(),
        };
        if loses_other_names {
            self.lacks.push(path.clone());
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
