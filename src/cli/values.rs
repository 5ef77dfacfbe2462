//! Values, owners and dates as the commands show them.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::output::counted;
use crate::{
    fields::{Literal, Manager, Path, PathPattern, Step},
    json::Json,
    kubernetes::Resource,
    text::printable_json,
};

/// A field's value. Every value that a command prints is one of these, so that no secret is.
#[derive(Clone, PartialEq)]
pub enum Shown {
    Value(Literal),
    Absent,
    Hidden,
}

impl Shown {
    pub fn of(resource: &Resource, path: &Path, value: Option<Json<'_>>) -> Self {
        let mut names = path.steps().iter().map(Step::name);
        // Tools keep copies of a Secret in its annotations.
        let is_harmless = match names.next().flatten() {
            Some("metadata") => !matches!(names.next(), None | Some(Some("annotations"))),
            top => matches!(top, Some("apiVersion" | "kind" | "type" | "immutable")),
        };
        match value {
            None => Self::Absent,
            Some(_) if resource.is("secrets") && !is_harmless => Self::Hidden,
            Some(value) => Self::Value(Literal::of(value)),
        }
    }

    /// Cut to fit a line.
    pub fn short(&self) -> String {
        const MAX_BYTES: usize = 100;
        let text = self.to_string();
        if text.len() <= MAX_BYTES { text } else { format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)]) }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => f.write_str(&printable_json(&value.to_string())),
            Self::Absent => f.write_str("(absent)"),
            Self::Hidden => f.write_str("(hidden)"),
        }
    }
}

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Value(value) => value.serialize(serializer),
            Self::Absent => serializer.serialize_none(),
            Self::Hidden => serializer.collect_str(self),
        }
    }
}

/// One entry that owns a field.
#[derive(Clone, PartialEq, Serialize)]
pub struct Owner {
    pub manager: String,
    pub operation: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subresource: String,
    /// When the entry last changed. Kubernetes keeps no date for one field.
    pub since: Option<String>,
}

impl Owner {
    pub fn of(manager: &Manager<'_>) -> Self {
        Self {
            manager: manager.stored_name().into(),
            operation: manager.operation.to_string(),
            subresource: manager.subresource.to_string(),
            since: Some(manager.time.to_string()).filter(|time| !time.is_empty()),
        }
    }

    /// `kube-controller-manager (scale)`.
    pub fn name(&self) -> String {
        if self.subresource.is_empty() {
            self.manager.clone()
        } else {
            format!("{} ({})", self.manager, self.subresource)
        }
    }
}

/// `kubectl-set since 2026-01-05T10:00:00Z (3 days ago)`.
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        match self.since.as_deref().and_then(|time| Some((time, age(time)?))) {
            Some((time, age)) => write!(f, " since {time} ({age})"),
            None => Ok(()),
        }
    }
}

/// `3 days ago`, for a time as managedFields have it.
pub fn age(time: &str) -> Option<String> {
    let seconds =
        usize::try_from(Timestamp::now().as_second() - time.parse::<Timestamp>().ok()?.as_second()).unwrap_or(0);
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "second"));
    Some(format!("{} ago", counted(seconds / length, unit)))
}

/// For clap. A 409 lists several fields each after a dash.
pub fn parse_path(text: &str) -> Result<PathPattern, String> {
    PathPattern::from_user(text.trim().trim_start_matches("- "))
}
