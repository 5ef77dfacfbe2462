//! What a move says.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::{fields::Owner, redact::Shown};

#[derive(Default, Serialize)]
pub struct Report {
    pub objects: Vec<Moved>,
    /// The releases whose record is removed, or would be.
    pub forgotten: Vec<String>,
    pub notes: Vec<String>,
    pub unread: BTreeSet<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// For a dry run.
    Planned,
    Moved,
    /// There was nothing to move.
    #[default]
    Unchanged,
    /// It needs a person's decision, so nothing of it has moved.
    Left,
    Failed,
}

/// For one object.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    pub object: String,
    pub status: Status,
    /// The managers whose entries go.
    pub from: BTreeSet<String>,
    pub differences: Vec<Difference>,
    /// What the new tool's last deploy lacked, and its next one therefore removes.
    pub prunes: Vec<String>,
    /// The live values of the differences, as a patch for Git.
    pub patch: Option<Value>,
    /// Why it is left or has failed, or why the next deploy fails all the same.
    pub problem: Option<String>,
    pub notes: Vec<String>,
    /// The Helm releases that it has left, and that still list it.
    #[serde(skip)]
    pub(super) still_listed_by: Vec<String>,
    /// The Applications and Kustomizations that it has left, in words.
    #[serde(skip)]
    pub(super) still_deployed_by: Vec<String>,
}

/// A field whose live value is not the manifest's.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub field: String,
    pub live: Shown,
    pub manifest: Shown,
    pub owners: Vec<Owner>,
    pub fate: Fate,
    /// Whether its owner is no person, and so would set it again.
    pub is_a_controllers: bool,
    /// Where the release's values have the manifest's value, if that is in one likely place.
    pub in_values: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// It stays with its owners.
    Left,
    /// The next deploy overwrites it.
    Moved,
    /// The webhook keeps the live value.
    Held,
}

impl Moved {
    pub(super) fn of(object: String) -> Self {
        Self { object, ..Self::default() }
    }

    pub fn is_complete(&self) -> bool {
        self.problem.is_none() && self.differences.iter().all(|difference| difference.fate != Fate::Left)
    }

    pub(super) fn left(self, problem: String) -> Self {
        Self { status: Status::Left, problem: Some(problem), ..self }
    }

    /// With what the `earlier` rounds have done, of which the object no longer shows anything.
    pub(super) fn after(mut self, earlier: Option<Self>) -> Self {
        let Some(mut earlier) = earlier else { return self };
        earlier
            .differences
            .retain(|it| it.fate == Fate::Moved && self.differences.iter().all(|own| own.field != it.field));
        earlier.notes.retain(|note| !self.notes.contains(note));
        self.differences.append(&mut earlier.differences);
        self.notes.append(&mut earlier.notes);
        self.from.append(&mut earlier.from);
        self.still_deployed_by.append(&mut earlier.still_deployed_by);
        self.patch = earlier.patch.or(self.patch);
        if self.prunes.is_empty() {
            self.prunes = earlier.prunes;
        }
        if self.status == Status::Unchanged {
            self.status = earlier.status;
        }
        self
    }
}
