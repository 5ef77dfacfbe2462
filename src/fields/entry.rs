//! One managedFields entry.

use std::{borrow::Cow, fmt};

use super::{FieldSet, Path};
use crate::json::{Json, Reader, SyntaxError, text_of};

/// Whose entry it is, and when it last changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Manager<'a> {
    pub name: Cow<'a, str>,
    pub operation: Cow<'a, str>,
    pub api_version: Cow<'a, str>,
    pub subresource: Cow<'a, str>,
    pub time: Cow<'a, str>,
}

impl Manager<'_> {
    /// Someone who updated the scale subresource, as recorded on an object of `api_version`.
    pub fn scaler(name: String, api_version: String) -> Self {
        Self {
            name: name.into(),
            operation: "Update".into(),
            api_version: api_version.into(),
            subresource: "scale".into(),
            time: "".into(),
        }
    }

    pub fn is_apply(&self) -> bool {
        self.operation == "Apply"
    }

    /// Whether this is a server-side apply of the object itself.
    pub fn applies_object(&self) -> bool {
        self.is_apply() && self.subresource.is_empty()
    }

    /// What the API server tells entries apart by. An applier has one entry for all versions.
    pub fn identity(&self) -> [&str; 4] {
        [&self.name, &self.operation, &self.subresource, if self.is_apply() { "" } else { &self.api_version }]
    }

    pub fn is(&self, other: &Manager<'_>) -> bool {
        self.identity() == other.identity()
    }

    pub fn to_static(&self) -> Manager<'static> {
        let own = |text: &str| Cow::Owned(text.to_owned());
        Manager {
            name: own(&self.name),
            operation: own(&self.operation),
            api_version: own(&self.api_version),
            subresource: own(&self.subresource),
            time: own(&self.time),
        }
    }
}

impl fmt::Display for Manager<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if self.subresource.is_empty() { Ok(()) } else { write!(f, " ({})", self.subresource) }
    }
}

/// A manager and the fields that it owns.
///
/// ```text
/// manager: helm, operation: Apply, fieldsV1: {"f:spec": {"f:replicas": {}}}
/// ```
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub manager: Manager<'a>,
    pub fields: Option<Json<'a>>,
}

impl<'a> Entry<'a> {
    /// Reads a managedFields list, faster if it repeats `similar` entries. What the API server could
    /// not decode is left out, since one such entry would make it discard a whole edited list.
    pub fn read_all(reader: &mut Reader<'a>, similar: &[Self]) -> Result<Vec<Self>, SyntaxError> {
        // More would make a forged list of thousands cost their square.
        const MAX_SIMILAR: usize = 8;
        let mut entries = Vec::new();
        reader.array(|reader| {
            let mut entry = Self { manager: Manager::default(), fields: None };
            reader.object(|key, reader| {
                let likely = similar.iter().take(if key == "fieldsV1" { MAX_SIMILAR } else { 0 });
                let value = reader.value_like(likely.filter_map(|entry| entry.fields))?.non_null();
                match &*key {
                    "manager" => entry.manager.name = text_of(value),
                    "operation" => entry.manager.operation = text_of(value),
                    "apiVersion" => entry.manager.api_version = text_of(value),
                    "subresource" => entry.manager.subresource = text_of(value),
                    "time" => entry.manager.time = text_of(value),
                    "fieldsV1" => entry.fields = value,
                    _ => {}
                }
                Ok(())
            })?;
            entries.extend(matches!(&*entry.manager.operation, "Apply" | "Update").then_some(entry));
            Ok(())
        })?;
        Ok(entries)
    }

    pub fn set(&self) -> FieldSet<'a> {
        FieldSet::read(self.fields)
    }

    pub fn owns(&self, path: &Path) -> bool {
        self.set().contains(path)
    }

    /// The keys that this entry owns in the map at `path`.
    pub fn keys_in(&self, map: &Path) -> Vec<Path> {
        let mut paths = self.set().within(map).paths();
        paths.retain(|path| path.is_key_of(map));
        paths
    }
}
