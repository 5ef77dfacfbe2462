//! A test file, read and checked before any case of it is judged.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cli::{
        Error, input,
        offline::{Outcome, Writer},
    },
    guards::Check,
    manifests,
    policy::describe_yaml_error,
    text::nearest,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TestFile {
    api_version: String,
    kind: String,
    /// Relative to the test file, as the cases' files are.
    pub policy: PathBuf,
    #[serde(default)]
    pub cases: Vec<TestCase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestCase {
    pub name: String,
    /// Each is a file's name, or an object.
    old: Option<Value>,
    new: Value,
    #[serde(rename = "as")]
    user: String,
    #[serde(default)]
    groups: Vec<String>,
    manager: Option<String>,
    namespace: Option<String>,
    resource: Option<String>,
    #[serde(default)]
    pub autoscaled: bool,
    pub expect: Option<Outcome>,
    /// Any, if none.
    pub findings: Option<BTreeSet<String>>,
}

impl TestFile {
    /// One for each document.
    pub fn read(path: &Path) -> Result<Vec<Self>, Error> {
        let options = serde_saphyr::options! { legacy_octal_numbers: true };
        let text = input::text(path)?;
        let files = serde_saphyr::from_multiple_with_options::<Self>(&text, options)
            .map_err(|error| format!("{}: {}", input::name_of(path), describe_yaml_error(&error, &text)))?;
        let flaw = if files.is_empty() { Some("it has no cases".into()) } else { files.iter().find_map(Self::flaw) };
        flaw.map_or(Ok(files), |flaw| Err(format!("{}: {flaw}", input::name_of(path)).into()))
    }

    fn flaw(&self) -> Option<String> {
        if (&*self.api_version, &*self.kind) != ("fieldwarden.io/v1", "Test") {
            return Some("expected apiVersion fieldwarden.io/v1 and kind Test".into());
        }
        if self.cases.is_empty() {
            return Some("it has no cases".into());
        }
        let mut names = HashSet::new();
        self.cases.iter().find_map(|case| {
            let flaw = if names.insert(&case.name) { case.flaw()? } else { "another case has that name".into() };
            Some(format!("case {:?}: {flaw}", case.name))
        })
    }
}

impl TestCase {
    fn flaw(&self) -> Option<String> {
        if self.expect.is_none() {
            return Some("it expects nothing; add expect: allowed, patched or denied".into());
        }
        let codes: Vec<String> = Check::all().map(|check| check.to_string()).collect();
        let unknown = self.findings.iter().flatten().find(|code| !codes.contains(code))?;
        let guess = nearest(unknown, codes.iter().map(String::as_str)).map(|code| format!("; did you mean {code}?"));
        Some(format!("there is no check {unknown:?}{}", guess.unwrap_or_default()))
    }

    /// The AdmissionReview of its write.
    pub fn review(&self, folder: &Path) -> Result<String, Error> {
        let writer = Writer {
            user: &self.user,
            groups: &self.groups,
            manager: self.manager.as_deref(),
            namespace: self.namespace.as_deref(),
            resource: self.resource.as_deref(),
        };
        let old = self.old.as_ref().map(|old| object("old", old, folder)).transpose()?;
        Ok(writer.review(old.as_ref(), object("new", &self.new, folder)?)?)
    }
}

/// A misspelt `labels` would match no rule, and so pass for allowed.
fn stray_key(object: &Value) -> Option<String> {
    let keeps = |(key, value): &(&String, &Value)| {
        let read = serde_json::from_value::<ObjectMeta>(json!({*key: value}));
        value.is_null() || read.ok() != Some(ObjectMeta::default())
    };
    object["metadata"].as_object()?.iter().find(|member| !keeps(member)).map(|(key, _)| key.clone())
}

fn object(side: &str, given: &Value, folder: &Path) -> Result<Value, Error> {
    let objects = match given {
        Value::String(name) => input::objects(&folder.join(name))?,
        _ => manifests::inline(given.clone()).map_err(|flaw| format!("`{side}` is not a Kubernetes object: {flaw}"))?,
    };
    match <[_; 1]>::try_from(objects) {
        Ok([only]) => stray_key(&only.0).map_or(Ok(only.0), |key| {
            Err(format!("`{side}` has metadata.{key}, which Kubernetes does not know").into())
        }),
        Err(objects) => Err(format!("`{side}` holds {} objects, and a case is about one", objects.len()).into()),
    }
}
