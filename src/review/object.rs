//! The parts of a Kubernetes object that guards read.

use std::{borrow::Cow, fmt};

use crate::{
    fields::{Entry, FieldPath},
    json::{Json, Reader, SyntaxError, text_of},
    kinds::{qualified, split_api_version},
};

/// The fields of `metadata` that are kept.
const METADATA: [&str; 11] = [
    "labels",
    "annotations",
    "ownerReferences",
    "managedFields",
    "resourceVersion",
    "name",
    "generateName",
    "namespace",
    "uid",
    "generation",
    "deletionTimestamp",
];

fn position(field: &str) -> Option<usize> {
    METADATA.iter().position(|&known| known == field)
}

/// An object, borrowed from its JSON text. Everything but `metadata`, `spec` and `status` is skipped.
#[derive(Debug, Default)]
pub struct Object<'a> {
    metadata: Option<[Option<Json<'a>>; METADATA.len()]>,
    entries: Vec<Entry<'a>>,
    spec: Option<Json<'a>>,
    status: Option<Json<'a>>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        Reader::whole(text, |reader| Self::read(reader, &Self::default()))
    }

    /// Is faster where it repeats a `similar` object. What is no object reads as an empty one.
    pub fn read(reader: &mut Reader<'a>, similar: &Self) -> Result<Self, SyntaxError> {
        let mut object = Self::default();
        reader.object(|key, reader| {
            match &*key {
                "metadata" => object.read_metadata(reader, similar)?,
                "spec" => object.spec = reader.optional_like(similar.spec)?,
                "status" => object.status = reader.optional_like(similar.status)?,
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        Ok(object)
    }

    fn read_metadata(&mut self, reader: &mut Reader<'a>, similar: &Self) -> Result<(), SyntaxError> {
        let mut fields = [None; METADATA.len()];
        let is_object = reader.object(|key, reader| {
            let Some(index) = position(&key) else { return reader.skip() };
            fields[index] = if key == "managedFields" {
                let (entries, json) = reader.spanned(|reader| Entry::read_all(reader, &similar.entries))?;
                self.entries = entries;
                json.non_null()
            } else {
                reader.optional_like(similar.metadata.as_ref().and_then(|fields| fields[index]))?
            };
            Ok(())
        })?;
        self.metadata = is_object.then_some(fields);
        Ok(())
    }

    /// A field of `metadata`.
    pub fn meta(&self, field: &str) -> Option<Json<'a>> {
        self.metadata.as_ref()?[position(field)?]
    }

    pub fn meta_text(&self, field: &str) -> Cow<'a, str> {
        text_of(self.meta(field))
    }

    /// The value at a path under `spec`, `status` or a field of `metadata`.
    pub fn at(&self, path: &[impl AsRef<str>]) -> Option<Json<'a>> {
        match path {
            [root, rest @ ..] if root.as_ref() == "spec" => self.spec?.at(rest),
            [root, rest @ ..] if root.as_ref() == "status" => self.status?.at(rest),
            [root, field, rest @ ..] if root.as_ref() == "metadata" => self.meta(field.as_ref())?.at(rest),
            _ => None,
        }
    }

    /// Whether there is a map at `path` that a patch can add to.
    pub fn has_map(&self, path: &[String]) -> bool {
        match path {
            [root] if root == "metadata" => self.metadata.is_some(),
            _ => self.at(path).is_some_and(Json::is_object),
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.meta("deletionTimestamp").is_some()
    }

    pub fn annotation(&self, key: &str) -> Option<Cow<'a, str>> {
        self.meta("annotations")?.get(key)?.text()
    }

    pub fn entries(&self) -> &[Entry<'a>] {
        &self.entries
    }

    pub fn owners_of<'s>(&'s self, field: &'s FieldPath) -> impl Iterator<Item = &'s Entry<'a>> {
        self.entries().iter().filter(move |entry| entry.owns(field))
    }

    /// One for each item of `ownerReferences`, so that positions match.
    pub fn references(&self) -> Vec<OwnerRef> {
        let items = self.meta("ownerReferences").map(Json::items).unwrap_or_default();
        items.into_iter().map(OwnerRef::read).collect()
    }
}

/// An owner reference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl OwnerRef {
    fn read(json: Json<'_>) -> Self {
        let text = |key| text_of(json.get(key)).into_owned();
        Self {
            api_version: text("apiVersion"),
            kind: text("kind"),
            name: text("name"),
            uid: text("uid"),
            controller: json.get("controller").and_then(Json::read).unwrap_or(false),
        }
    }

    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }

    /// `Kind.group`, as a policy spells it.
    pub fn qualified_kind(&self) -> String {
        qualified(&self.kind, self.group())
    }
}

impl fmt::Display for OwnerRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind, self.name)
    }
}
