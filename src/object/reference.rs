//! An item of `metadata.ownerReferences`.

use std::fmt;

use crate::{
    fields::Path,
    json::{Json, text_of},
    kubernetes::{qualified, split_api_version},
};

/// An owner reference. It prints as `Deployment "web"`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl OwnerRef {
    pub(super) fn read(json: Json<'_>) -> Self {
        let text = |key| text_of(json.get(key)).into_owned();
        Self {
            api_version: text("apiVersion"),
            kind: text("kind"),
            name: text("name"),
            uid: text("uid"),
            controller: json.get("controller").and_then(Json::read).unwrap_or(false),
        }
    }

    pub fn list() -> Path {
        Path::of(&["metadata", "ownerReferences"])
    }

    /// The field that this reference is in managedFields.
    pub fn path(&self) -> Path {
        Self::list().item("uid", &self.uid)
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
