//! The sections `hold` and `selfService` as users write them. Doc comments here become the JSON Schema's descriptions.

use std::{borrow::Cow, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;

use super::{
    Mode,
    identity::{Owner, given},
    selector::Selector,
};
use crate::{clock, fields::PathPattern, glob::Patterns, kubernetes::Resource};

/// Fields that something else sets after a deploy, and that the next deploy leaves alone.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HoldRule {
    pub name: String,
    #[serde(default)]
    pub mode: Mode,
    pub resources: Vec<Resource>,
    /// For a Namespace object, its own name.
    #[serde(default = "Patterns::everything")]
    pub namespaces: Patterns,
    #[serde(default, deserialize_with = "given")]
    pub selector: Option<Selector>,
    /// Paths, each with all that is under it.
    pub fields: Vec<PathPattern>,
    /// The writers whose values are held. A writer must match one entry.
    #[serde(rename = "for")]
    pub setters: Vec<Owner>,
    /// The managers whose deploys do not undo them. By default the appliers.
    #[serde(default, deserialize_with = "given")]
    pub against: Option<Patterns>,
    #[serde(default)]
    pub on_manifest_change: OnManifestChange,
    /// Ends each hold this long after the setter's last change of the field. The next deploy then undoes that change.
    #[serde(default)]
    pub expires_after: Option<Lifetime>,
    /// Let a deploy undo a handed-back field while the webhook is down.
    #[serde(default)]
    pub fail_open: bool,
}

/// What happens when a manifest asks for a new value of a held field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnManifestChange {
    /// Store it, which ends the hold.
    #[default]
    Apply,
    /// Keep the live value even so.
    Hold,
}

/// Where a manifest may hold fields of its own object, by the annotation fieldwarden.io/hold.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SelfService {
    pub mode: Mode,
    /// With none, the annotation counts nowhere.
    pub resources: Vec<Resource>,
    pub namespaces: Patterns,
}

impl Default for SelfService {
    fn default() -> Self {
        Self { mode: Mode::Enforce, resources: Vec::new(), namespaces: Patterns::everything() }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Lifetime(pub Duration);

impl TryFrom<String> for Lifetime {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        clock::positive_duration(&text).map(Self)
    }
}

impl JsonSchema for Lifetime {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": "string", "description": "Such as 30s, 45m or 2h.", "minLength": 2})
    }
}
