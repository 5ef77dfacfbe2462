//! What a plan says, as data and as text.

use anstyle::Style;
use serde::Serialize;

use super::{helm::Membership, way::Way};
use crate::{
    cli::{
        output::{BAD, BOLD, GOOD, NOTABLE, PLAIN, Text, counted},
        values::{Owner, Shown},
    },
    policy::Stray,
    text::summarize,
};

#[derive(Serialize)]
pub struct Report<'r> {
    pub manager: &'r str,
    pub force: bool,
    pub objects: Vec<Plan>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Unchanged,
    /// A conflict or a denial stops it.
    Fail,
    /// It is no part of the apply, or depends on another object of the input.
    Skip,
    /// The API server could not be asked.
    #[default]
    Unknown,
}

/// For one object.
#[derive(Default, Serialize)]
pub struct Plan {
    pub object: String,
    pub action: Action,
    pub method: Way,
    /// Empty if the apply is forced.
    pub conflicts: Vec<Contested>,
    /// What a forced apply takes from its owners. From here on, all is as after such an apply.
    pub takes: Vec<Contested>,
    pub prunes: Vec<Pruned>,
    pub leftovers: Vec<Leftover>,
    /// What fieldwarden does to the write, or warns of.
    pub findings: Vec<Finding>,
    pub denial: Option<String>,
    pub notes: Vec<String>,
    /// The commands and rules that end the problems.
    pub remedies: Vec<String>,
    #[serde(skip)]
    pub release: Option<Membership>,
}

#[derive(Clone, Serialize)]
pub struct Contested {
    pub field: String,
    pub owners: Vec<Owner>,
    pub live: Shown,
    pub wanted: Shown,
}

#[derive(Serialize)]
pub struct Pruned {
    pub field: String,
    pub live: Shown,
    /// Absent, unless it has a default.
    pub becomes: Shown,
}

#[derive(Serialize)]
pub struct Leftover {
    pub field: String,
    pub owners: Vec<Owner>,
    pub cause: Stray,
    pub live: Shown,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: String,
    pub message: String,
}

impl Plan {
    pub fn has_problem(&self) -> bool {
        !self.conflicts.is_empty() || !self.leftovers.is_empty() || self.denial.is_some()
    }

    pub fn is_notable(&self) -> bool {
        let lists = [self.takes.len(), self.prunes.len(), self.findings.len()];
        self.has_problem() || self.action == Action::Unknown || lists.iter().any(|&length| length > 0)
    }

    fn describe(&self, text: &mut Text) {
        text.heading(&self.object);
        for (style, label, line) in self.rows() {
            text.line(style, format!("  {label:10}{line}"));
        }
    }

    /// One without a label adds to the one before.
    pub fn rows(&self) -> Vec<(Style, &'static str, String)> {
        let mut rows = Vec::new();
        let mut row = |style, label, line: String| rows.push((style, label, line));
        let (contested, label, style) = if self.conflicts.is_empty() {
            (&self.takes, "takes", NOTABLE)
        } else {
            (&self.conflicts, "conflict", BAD)
        };
        for Contested { field, owners, live, wanted } in contested {
            row(style, label, field.clone());
            row(PLAIN, "", format!("owned by {}", summarize(owners)));
            row(PLAIN, "", format!("live {}, wanted {}", live.short(), wanted.short()));
        }
        for Leftover { field, owners, live, .. } in &self.leftovers {
            row(BAD, "leftover", field.clone());
            row(PLAIN, "", format!("owned by {}", summarize(owners)));
            row(PLAIN, "", format!("stays {}", live.short()));
        }
        for Pruned { field, live, becomes } in &self.prunes {
            let default = if *becomes == Shown::Absent {
                String::new()
            } else {
                format!(", and falls back to {}", becomes.short())
            };
            row(NOTABLE, "prunes", format!("{field}, which is {}{default}", live.short()));
        }
        for Finding { check, message } in &self.findings {
            row(NOTABLE, "webhook", format!("{check}: {message}"));
        }
        self.denial.iter().for_each(|denial| row(BAD, "denied", denial.clone()));
        self.notes.iter().for_each(|note| row(PLAIN, "note", note.clone()));
        self.remedies.iter().for_each(|remedy| row(GOOD, "to end it", remedy.clone()));
        rows
    }
}

impl Report<'_> {
    pub fn describe(&self, text: &mut Text) {
        self.objects.iter().filter(|plan| plan.is_notable()).for_each(|plan| plan.describe(text));
        text.gap();
        text.line(BOLD, self.summary(self.manager));
    }

    /// `manager` is the name as it is to be shown.
    pub fn summary(&self, manager: &str) -> String {
        let having = |action| self.objects.iter().filter(|plan| plan.action == action).count();
        let actions = [
            (Action::Create, "new"),
            (Action::Update, "changed"),
            (Action::Unchanged, "unchanged"),
            (Action::Fail, "failing"),
            (Action::Skip, "not checked"),
            (Action::Unknown, "not known"),
        ];
        let actions = actions.into_iter().filter(|(action, _)| having(*action) > 0);
        let actions: Vec<String> = actions.map(|(action, word)| format!("{} {word}", having(action))).collect();
        let total = |of: fn(&Plan) -> usize| self.objects.iter().map(of).sum::<usize>();
        let problems = [
            (total(|it| it.conflicts.len()), "conflict"),
            (total(|it| it.leftovers.len()), "leftover"),
            (total(|it| it.denial.iter().count()), "denial"),
        ];
        let problems: Vec<String> =
            problems.into_iter().filter(|it| it.0 > 0).map(|(count, noun)| counted(count, noun)).collect();
        let verdict = if problems.is_empty() { "No conflict, leftover or denial".into() } else { summarize(problems) };
        format!("{verdict} for {manager} in {}: {}.", counted(self.objects.len(), "object"), actions.join(", "))
    }
}
