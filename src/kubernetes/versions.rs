//! How the API versions of one kind differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::{
    fields::{Path, Step},
    json::Json,
};

/// A schema is read this deep, which bounds the stack.
const MAX_DEPTH: usize = 48;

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
    /// The defaults of the stored version, which fills those in again. Nothing if this one lacks nothing.
    pub defaults: Option<Shape>,
    /// The fields that only this version names.
    pub adds: Vec<Path>,
}

/// The names and the defaults in a CRD's schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    properties: BTreeMap<String, Self>,
    items: Option<Box<Self>>,
    /// For the members of a map.
    others: Option<Box<Self>>,
    /// As JSON.
    pub default: Option<Box<str>>,
    keeps_unknown_fields: bool,
    is_too_deep: bool,
}

/// What a schema that keeps unknown fields has for each of those.
static OPEN: Shape = Shape::empty(true);

impl Shape {
    const fn empty(keeps_unknown_fields: bool) -> Self {
        let properties = BTreeMap::new();
        Self { properties, items: None, others: None, default: None, keeps_unknown_fields, is_too_deep: false }
    }

    pub fn of(schema: Json<'_>) -> Self {
        Self::read(schema, 0)
    }

    /// `additionalProperties: true` reads as an empty schema, and the API server prunes under it as under one.
    fn read(schema: Json<'_>, depth: usize) -> Self {
        let mut shape = Self::empty(false);
        if depth == MAX_DEPTH {
            return Self { is_too_deep: true, ..shape };
        }
        let inner = |schema: Json<'_>| Self::read(schema, depth + 1);
        for (keyword, value) in schema.members() {
            match &*keyword {
                "properties" => {
                    shape.properties = value.members().into_iter().map(|(name, it)| (name.into(), inner(it))).collect();
                }
                "items" => shape.items = Some(inner(value).into()),
                "additionalProperties" => shape.others = Some(inner(value).into()),
                "default" => shape.default = Some(value.raw().into()),
                "x-kubernetes-preserve-unknown-fields" => shape.keeps_unknown_fields = value.raw() == "true",
                _ => {}
            }
        }
        if shape.keeps_unknown_fields {
            shape.keep_unknown_fields();
        }
        shape
    }

    /// The API server passes this on to the items of a list, and not to the members of an object.
    fn keep_unknown_fields(&mut self) {
        self.keeps_unknown_fields = true;
        if let Some(items) = &mut self.items {
            items.keep_unknown_fields();
        }
    }

    /// Nothing for a member that is pruned.
    pub fn member(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.any_other())
    }

    pub fn item(&self) -> Option<&Self> {
        self.items.as_deref().or(self.unknown())
    }

    fn any_other(&self) -> Option<&Self> {
        self.others.as_deref().or(self.unknown())
    }

    fn unknown(&self) -> Option<&Self> {
        self.keeps_unknown_fields.then_some(&OPEN)
    }

    fn keeps_everything(&self) -> bool {
        self.keeps_unknown_fields && self.properties.is_empty() && self.items.is_none() && self.others.is_none()
    }

    /// Only the parts that lead to a default, since a whole schema can be large.
    fn defaults(&self) -> Option<Self> {
        let of_member = |(name, shape): (&String, &Self)| Some((name.clone(), shape.defaults()?));
        let [items, others] = [&self.items, &self.others].map(|inner| Some(inner.as_ref()?.defaults()?.into()));
        let properties = self.properties.iter().filter_map(of_member).collect();
        let kept = Self { properties, items, others, default: self.default.clone(), ..Self::empty(false) };
        (kept != Self::empty(false)).then_some(kept)
    }
}

impl Version {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn beside(name: &str, own: &Shape, stored: &Shape) -> Self {
        let mut version = Self::named(name);
        version.compare(&Path::default(), own, stored);
        if !version.lacks.is_empty() {
            version.defaults = stored.defaults();
        }
        version
    }

    fn compare(&mut self, path: &Path, own: &Shape, stored: &Shape) {
        if own.keeps_everything() {
            return;
        }
        if own.is_too_deep || stored.is_too_deep {
            return self.lacks.push(path.clone());
        }
        let mut names: BTreeSet<&str> =
            own.properties.keys().chain(stored.properties.keys()).map(String::as_str).collect();
        if path.steps().is_empty() {
            // The API server itself looks after these, whatever a schema says.
            names.retain(|name| !["apiVersion", "kind", "metadata"].contains(name));
        }
        for name in names {
            let field = path.field(name);
            if !stored.properties.contains_key(name) {
                self.adds.push(field.clone());
            }
            match (own.member(name), stored.member(name)) {
                (Some(own), Some(stored)) => self.compare(&field, own, stored),
                (None, Some(_)) => self.lacks.push(field),
                (_, None) => {}
            }
        }
        let item = path.then(Step::Index(0));
        match (own.item(), stored.item()) {
            (Some(own), Some(stored)) => self.compare(&item, own, stored),
            // A list stays where the schema has another type, and its items lose all their members.
            (None, Some(items)) if stored.items.is_some() => self.compare(&item, &Shape::empty(false), items),
            _ => {}
        }
        // No schema says which names these have, so the map stands for them.
        let loses_other_names = match (own.any_other(), stored.any_other()) {
            (Some(own), Some(stored)) => {
                let mut inside = Self::default();
                inside.compare(&path.field("*"), own, stored);
                !inside.lacks.is_empty()
            }
            (None, Some(_)) => true,
            (_, None) => false,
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
            Shape::of(Json::parse(&json!({"properties": {"spec": spec}}).to_string()).unwrap())
        };
        let stored = shape(json!({"host": {}, "auth": {}}), json!({"properties": {"a": {}}}));
        let older = shape(json!({"host": {}, "user": {}}), json!({"x-kubernetes-preserve-unknown-fields": true}));
        let Version { lacks, adds, .. } = Version::beside("v1beta1", &older, &stored);
        let spelled = [lacks, adds].map(|paths| paths.iter().map(Path::to_string).collect::<Vec<_>>());
        assert_eq!(spelled, [[".spec.rules[0].auth"], [".spec.rules[0].user"]]);
    }
}
