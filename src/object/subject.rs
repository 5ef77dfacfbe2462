//! Which object a write or an audit is about.

use std::{borrow::Cow, fmt};

use super::Object;
use crate::{
    fields::Path,
    kubernetes::{Kind, Resource, join_api_version},
    text::shell_word,
};

/// An object's type and name. It prints as `Secret shop/tls`.
#[derive(Clone, Debug)]
pub struct Subject<'a> {
    pub resource: Resource,
    pub kind: Cow<'a, str>,
    pub version: Cow<'a, str>,
    /// The namespace that rules are matched against: empty for a cluster-scoped object, except that
    /// a Namespace has its own name here.
    pub namespace: Cow<'a, str>,
    /// Empty while the API server has yet to generate it from `generate_name`.
    pub name: Cow<'a, str>,
    pub generate_name: Cow<'a, str>,
}

impl Subject<'_> {
    pub fn api_version(&self) -> String {
        join_api_version(&self.resource.group, &self.version)
    }

    /// Where the value of an owned field is. A key of a Secret's `stringData` has an owner, and is stored in `data`.
    pub fn place_of_value(&self, path: &Path) -> Path {
        match path.steps() {
            [map, key] if self.resource.is("secrets") && map.name() == Some("stringData") => {
                Path::of(&["data"]).then(key.clone())
            }
            _ => path.clone(),
        }
    }

    pub fn to_static(&self) -> Subject<'static> {
        let own = |text: &str| Cow::Owned(text.to_owned());
        Subject {
            resource: self.resource.clone(),
            kind: own(&self.kind),
            version: own(&self.version),
            namespace: own(&self.namespace),
            name: own(&self.name),
            generate_name: own(&self.generate_name),
        }
    }

    /// As a command names it: `deployments.apps/web -n shop`.
    pub fn as_arguments(&self) -> String {
        self.with_type(&self.resource.to_string())
    }

    /// The same as `deployments.v1.apps/web -n shop`.
    pub fn as_arguments_with_version(&self) -> String {
        let Resource { group, plural } = &self.resource;
        if group.is_empty() {
            self.as_arguments()
        } else {
            self.with_type(&format!("{plural}.{}.{group}", self.version))
        }
    }

    fn with_type(&self, type_name: &str) -> String {
        let object = shell_word(&format!("{type_name}/{}", self.name));
        if self.home().is_empty() { object } else { format!("{object} -n {}", shell_word(self.home())) }
    }

    /// The namespace that the object lives in, or the empty string.
    pub fn home(&self) -> &str {
        if self.resource.is("namespaces") { "" } else { &self.namespace }
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.home().is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}", self.kind, self.home())?;
        if self.name.is_empty() { write!(f, "{}*", self.generate_name) } else { f.write_str(&self.name) }
    }
}

/// An object as it is stored, which `audit`, `explain` and `repair` look at.
///
/// ```text
/// Stored::new(deployments, Object::parse(text)?).subject    Deployment shop/web
/// ```
#[derive(Debug)]
pub struct Stored<'a> {
    pub subject: Subject<'a>,
    pub object: Object<'a>,
}

impl<'a> Stored<'a> {
    pub fn new(kind: &'a Kind, object: Object<'a>) -> Self {
        let name = object.meta_text("name");
        let subject = Subject {
            resource: kind.resource.clone(),
            kind: kind.name.as_str().into(),
            version: kind.version.as_str().into(),
            namespace: if kind.resource.is("namespaces") { name.clone() } else { object.meta_text("namespace") },
            name,
            generate_name: "".into(),
        };
        Self { subject, object }
    }
}
