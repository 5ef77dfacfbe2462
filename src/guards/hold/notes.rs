//! What is done about one write, gathered into one finding for each rule and kind of act.

use std::collections::HashSet;

use super::{
    memory,
    wording::{Act, Problem},
};
use crate::{
    change::{Edit, Write},
    fields::Path,
    guards::{Finding, Parties, Remedy},
    policy::{HoldRule, Mode},
    record,
};

#[derive(Default)]
pub(super) struct Notes<'c>(Vec<Note<'c>>);

/// The fields with which one rule does one thing.
struct Note<'c> {
    rule: Option<&'c HoldRule>,
    act: Act,
    fields: Vec<Path>,
    edits: Vec<Edit>,
}

impl<'c> Notes<'c> {
    pub fn add(&mut self, rule: Option<&'c HoldRule>, act: Act, path: &Path, edits: Vec<Edit>) {
        let is_same = |note: &Note<'_>| note.rule.map(|it| &it.name) == rule.map(|it| &it.name) && note.act == act;
        let at = self.0.iter().position(is_same).unwrap_or_else(|| {
            self.0.push(Note { rule, act, fields: Vec::new(), edits: Vec::new() });
            self.0.len() - 1
        });
        let (note, field) = (&mut self.0[at], path.without_values());
        if !note.fields.contains(&field) {
            note.fields.push(field);
        }
        note.edits.extend(edits);
    }

    /// For what has been noted under `rule` already.
    pub fn add_edits(&mut self, rule: &HoldRule, edits: Vec<Edit>) {
        let is_mending = |note: &&mut Note<'_>| note.rule.is_some_and(|it| it.name == rule.name) && note.act.mends();
        if let Some(note) = self.0.iter_mut().rfind(is_mending) {
            note.edits.extend(edits);
        }
    }

    pub fn fields(&self) -> HashSet<Path> {
        self.0.iter().flat_map(|note| note.fields.clone()).collect()
    }

    /// Keeps what a rule would hold, other than the fields that an enforced rule has `decided` on.
    pub fn keep_only_remarks(&mut self, decided: &HashSet<Path>) {
        for note in &mut self.0 {
            note.fields.retain(|field| !decided.contains(field));
        }
        let is_a_remark = |act: &Act| matches!(act, Act::Hold { .. } | Act::Set { .. } | Act::Claim);
        self.0.retain(|note| note.rule.is_some() && is_a_remark(&note.act) && !note.fields.is_empty());
    }

    /// The edits of the record go with the last finding that mends, or else get their own.
    pub fn add_upkeep(&mut self, act: Act, edits: Vec<Edit>) {
        match self.0.iter_mut().rfind(|note| note.act.mends()) {
            Some(note) => note.edits.extend(edits),
            None if edits.is_empty() => {}
            None => self.add(None, act, &record::path(), edits),
        }
    }

    pub fn into_findings(self, write: &Write<'_>, manager: Option<&str>) -> Vec<Finding> {
        let writer = manager.unwrap_or(&write.user.username);
        let finding = |note: Note<'_>| {
            let rule = note.rule.map(|rule| rule.name.as_str());
            let problem = Problem::Write { act: &note.act, rule, writer, fields: &note.fields };
            let parties = Parties {
                since: None,
                rule: rule.map(Into::into),
                manager: manager.map(Into::into),
                owners: note.fields.first().map(|field| memory::owner_names(&write.old, field)).unwrap_or_default(),
                fields: note.fields.clone(),
            };
            let mode = note.rule.map_or(Mode::Enforce, |rule| rule.mode);
            let remedy = match note.act {
                Act::Upkeep => Remedy::Upkeep(note.edits),
                _ if note.act.mends() => Remedy::Mend(note.edits),
                _ => Remedy::Tell,
            };
            Finding::new(&problem, &write.subject, mode, parties, remedy)
        };
        self.0.into_iter().map(finding).collect()
    }
}
