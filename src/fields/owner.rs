//! A field's owner, as the commands show it.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::Manager;
use crate::text::counted;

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
            manager: manager.shown_name().into(),
            operation: manager.operation.to_string(),
            subresource: manager.subresource.to_string(),
            since: Some(manager.time.to_string()).filter(|time| !time.is_empty()),
        }
    }

    /// Whatever the dates.
    pub fn is(&self, other: &Self) -> bool {
        (&self.manager, &self.operation, &self.subresource) == (&other.manager, &other.operation, &other.subresource)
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
