//! What is done about one write, gathered into one finding for each rule and kind of act.

use super::{
    record, tracked,
    wording::{Act, Problem},
};
use crate::{
    change::{Edit, Write},
    fields::Path,
    guards::{Finding, Parties, Remedy},
    policy::{HoldRule, Mode},
    review::Denial,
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
        note.fields.extend((!note.fields.contains(&field)).then_some(field));
        note.edits.extend(edits);
    }

    /// For what has been noted under `rule` already.
    pub fn add_edits(&mut self, rule: &HoldRule, edits: Vec<Edit>) {
        let is_mending =
            |note: &&mut Note<'_>| note.rule.is_some_and(|it| it.name == rule.name) && note.act != Act::Overflow;
        if let Some(note) = self.0.iter_mut().rfind(is_mending) {
            note.edits.extend(edits);
        }
    }

    /// The edits of the record go with the first finding that is enforced, or else get their own.
    pub fn into_findings(mut self, write: &Write<'_>, manager: Option<&str>, record_edits: Vec<Edit>) -> Vec<Finding> {
        let mode = |note: &Note<'_>| note.rule.map_or(Mode::Enforce, |rule| rule.mode);
        match self.0.iter_mut().find(|note| mode(note) == Mode::Enforce && note.act != Act::Overflow) {
            Some(note) => note.edits.extend(record_edits),
            None if record_edits.is_empty() => {}
            None => self.add(None, Act::KeepRecord, &record::path(), record_edits),
        }
        let writer = manager.unwrap_or(&write.user.username);
        let finding = |note: Note<'_>| {
            let rule = note.rule.map(|rule| rule.name.as_str());
            let problem = Problem::Write { act: &note.act, rule, writer, fields: &note.fields };
            let parties = Parties {
                since: None,
                rule: rule.map(Into::into),
                manager: manager.map(Into::into),
                owners: note.fields.first().map(|field| tracked::owner_names(&write.old, field)).unwrap_or_default(),
                fields: note.fields.clone(),
            };
            let mode = mode(&note);
            let remedy = match note.act {
                Act::Overflow => Remedy::Tell,
                Act::Refuse => Remedy::Deny(Denial::Forbidden),
                _ => Remedy::Mend(note.edits),
            };
            Finding::new(&problem, &write.subject, mode, parties, remedy)
        };
        self.0.into_iter().map(finding).collect()
    }
}
