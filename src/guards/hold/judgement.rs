//! One write under the `hold` rules: what it does to each field, and the record that results.

use std::collections::HashSet;

use super::{
    deploy, digest,
    record::{self, Held, Record},
    set,
    tracked::{self, Standing},
    upkeep,
    wording::{Act, Problem},
    writer::{Role, Writer},
};
use crate::{
    change::{Change, Edit, Located, Write, for_each_keyed_change, owned_as},
    fields::{Path, PathPattern},
    guards::{Case, Finding, Parties, Remedy},
    json::Json,
    kubernetes::{Subresource, server_set},
    policy::{HoldRule, Mode},
};

/// More than a record has room for. It bounds the work on one write.
pub(super) const MAX_CHANGES: usize = 128;

pub(super) struct Judgement<'c> {
    pub case: Case<'c, 'c>,
    pub writer: Writer<'c>,
    /// The rules whose selector matches, the strictest first.
    pub rules: Vec<&'c HoldRule>,
    /// What will be stored. Only enforced rules change it.
    pub record: Record,
    notes: Vec<Note<'c>>,
}

/// The fields with which one rule does one thing.
struct Note<'c> {
    rule: Option<&'c HoldRule>,
    act: Act,
    fields: Vec<Path>,
    edits: Vec<Edit>,
}

/// A recorded field in the old and the new object.
pub(super) struct Tracked<'c> {
    pub held: Held,
    pub old: Located<'c, 'c>,
    pub new: Located<'c, 'c>,
    pub change: Option<Change<'c>>,
}

/// A change at or under a rule's path.
pub(super) struct Selected<'c> {
    pub rule: &'c HoldRule,
    pub pattern: &'c PathPattern,
    pub change: Change<'c>,
}

impl<'c> Judgement<'c> {
    /// `rules` are those of the resource and the namespace.
    pub fn run(case: Case<'c, 'c>, rules: &[&'c HoldRule]) -> Vec<Finding> {
        let write = case.write;
        let [stored_text, sent_text] = [&write.old, &write.new].map(record::text_in);
        let stored = Record::of(&write.old, stored_text.as_deref());
        let objects = write.objects();
        let selected: Vec<&HoldRule> = rules.iter().copied().filter(|rule| rule.selects(&objects)).collect();
        let mut judgement = Self {
            case,
            writer: Writer::new(write, manager_of(write, &selected)),
            rules: selected,
            record: stored.clone().unwrap_or_else(|_| Record::empty_for(&write.old)),
            notes: Vec::new(),
        };
        let is_plain_update = !write.is_create() && write.subresource == Subresource::None;
        let is_enforced = rules.iter().any(|rule| rule.is_enforced());
        if is_plain_update && stored_text != sent_text && is_enforced {
            upkeep::accept_request(&mut judgement, sent_text.as_deref());
        }
        if is_plain_update {
            judgement.judge_fields();
        }

        let is_unchanged = stored.as_ref().is_ok_and(|it| *it == judgement.record && !it.fields().is_empty());
        let wanted = if is_unchanged { stored_text.as_deref().map(Into::into) } else { judgement.record.to_text() };
        let damage = stored.err().filter(|_| sent_text.is_some());
        // It may be a later version's, so it is only replaced for a reason.
        let leaves_damage = damage.is_some() && wanted.is_none() && sent_text == stored_text;
        let edits =
            (is_enforced && !leaves_damage).then(|| upkeep::edits(write, wanted.as_deref(), sent_text.as_deref()));
        let mut findings = judgement.into_findings(edits.unwrap_or_default());
        if let Some(damage) = damage {
            let parties = Parties::of_write(write, record::path());
            findings.push(Finding::new(
                &Problem::Damaged(damage),
                &write.subject,
                rules[0].mode,
                parties,
                Remedy::Tell,
            ));
        }
        findings
    }

    fn judge_fields(&mut self) {
        let (mut tracked, in_removed_items) = self.track();
        let renewed: HashSet<Path> = set::judge(self);
        let is_renewed = |path: &Path| !renewed.is_empty() && path.and_above().any(|above| renewed.contains(&above));
        tracked.retain(|it| !is_renewed(&it.held.path));
        for path in in_removed_items.iter().filter(|path| !is_renewed(path)) {
            self.end(None, path, Vec::new());
        }
        deploy::judge(self, tracked);
    }

    /// Finds each recorded field, and ends the entries that are no longer true. Also gives the
    /// fields whose item the write removes.
    fn track(&mut self) -> (Vec<Tracked<'c>>, Vec<Path>) {
        let Write { subject, old, new, .. } = self.case.write;
        let (mut tracked, mut in_removed_items) = (Vec::new(), Vec::new());
        for mut held in self.record.fields().to_vec() {
            let [before, after] = [old, new].map(|object| Located::find(object, &held.path));
            match (tracked::standing(&held, subject, old, before.as_ref()), before.zip(after)) {
                (Standing::Foreign, None) => {}
                (Standing::Outdated, _) => self.end(None, &held.path, Vec::new()),
                (Standing::Current, None) => in_removed_items.push(held.path),
                (standing, Some((old, new))) => {
                    let change = Located::change(&held.path, &old, &new);
                    if matches!(standing, Standing::Foreign) {
                        if change.is_none() {
                            continue;
                        }
                        held.displaced = None;
                    }
                    tracked.push(Tracked { held, old, new, change });
                }
            }
        }
        (tracked, in_removed_items)
    }

    /// The changes under the rules that are wanted, and whether that is all of them.
    pub fn changes(&self, is_wanted: impl Fn(&HoldRule) -> bool) -> (Vec<Selected<'c>>, bool) {
        changes(self.case.write, self.rules.iter().copied().filter(|rule| is_wanted(rule)))
    }

    /// The first rule that covers a recorded field and to which the writer is a deployer.
    pub fn rule_against_writer(&self, Tracked { held, old, new, .. }: &Tracked<'_>) -> Option<&'c HoldRule> {
        let applies =
            |rule: &&HoldRule| tracked::is_covered(held, rule, &[old, new]) && self.writer.role(rule) == Role::Deployer;
        self.rules.iter().copied().find(applies).filter(|_| !held.unproven)
    }

    /// Nothing for a Secret, whose value could be guessed from it.
    pub fn digest(&self, value: Option<Json<'_>>) -> Option<String> {
        (!self.case.write.subject.resource.is("secrets")).then(|| digest::of(value))
    }

    /// Says whether there is room for it.
    pub fn remember(&mut self, rule: &'c HoldRule, held: Held) -> bool {
        let is_known = self.record.fields().contains(&held);
        let path = held.path.clone();
        let fits = is_known || !rule.is_enforced() || self.record.insert(held, record::room_in(&self.case.write.new));
        if !fits {
            self.note(Some(rule), Act::Overflow, &path, Vec::new());
        }
        fits
    }

    pub fn end(&mut self, rule: Option<&'c HoldRule>, path: &Path, edits: Vec<Edit>) {
        let is_enforced = rule.map_or_else(|| self.is_enforced(), HoldRule::is_enforced);
        if is_enforced {
            self.record.remove(path);
            self.note(rule, Act::End, path, edits);
        }
    }

    fn is_enforced(&self) -> bool {
        self.case.policy.holds_on(&self.case.write.subject).any(HoldRule::is_enforced)
    }

    pub fn note(&mut self, rule: Option<&'c HoldRule>, act: Act, path: &Path, edits: Vec<Edit>) {
        let is_same = |note: &Note<'_>| note.rule.map(|it| &it.name) == rule.map(|it| &it.name) && note.act == act;
        let at = self.notes.iter().position(is_same).unwrap_or_else(|| {
            self.notes.push(Note { rule, act, fields: Vec::new(), edits: Vec::new() });
            self.notes.len() - 1
        });
        let (note, field) = (&mut self.notes[at], path.without_values());
        note.fields.extend((!note.fields.contains(&field)).then_some(field));
        note.edits.extend(edits);
    }

    /// For what has been noted under `rule` already.
    pub fn add_edits(&mut self, rule: &HoldRule, edits: Vec<Edit>) {
        let is_mending =
            |note: &&mut Note<'_>| note.rule.is_some_and(|it| it.name == rule.name) && note.act != Act::Overflow;
        if let Some(note) = self.notes.iter_mut().rfind(is_mending) {
            note.edits.extend(edits);
        }
    }

    /// The edits of the record go with the first finding that is enforced, or else get their own.
    fn into_findings(mut self, record_edits: Vec<Edit>) -> Vec<Finding> {
        let write = self.case.write;
        let mode = |note: &Note<'_>| note.rule.map_or(Mode::Enforce, |rule| rule.mode);
        match self.notes.iter_mut().find(|note| mode(note) == Mode::Enforce && note.act != Act::Overflow) {
            Some(note) => note.edits.extend(record_edits),
            None if record_edits.is_empty() => {}
            None => self.note(None, Act::KeepRecord, &record::path(), record_edits),
        }
        let writer = self.writer.name.unwrap_or(&write.user.username);
        let finding = |note: Note<'_>| {
            let rule = note.rule.map(|rule| rule.name.as_str());
            let problem = Problem::Write { act: &note.act, rule, writer, fields: &note.fields };
            let parties = Parties {
                rule: rule.map(Into::into),
                manager: self.writer.name.map(Into::into),
                owners: note.fields.first().map(|field| tracked::owner_names(&write.old, field)).unwrap_or_default(),
                fields: note.fields.clone(),
            };
            let mode = mode(&note);
            let remedy = if note.act == Act::Overflow { Remedy::Tell } else { Remedy::Mend(note.edits) };
            Finding::new(&problem, &write.subject, mode, parties, remedy)
        };
        self.notes.into_iter().map(finding).collect()
    }
}

fn changes<'c>(write: &'c Write<'c>, rules: impl Iterator<Item = &'c HoldRule>) -> (Vec<Selected<'c>>, bool) {
    let (rules, patterns): (Vec<_>, Vec<_>) =
        rules.flat_map(|rule| rule.fields.iter().map(move |it| (rule, it))).unzip();
    let (mut found, mut is_complete) = (Vec::<Selected<'_>>::new(), true);
    if patterns.is_empty() {
        return (found, is_complete);
    }
    for_each_keyed_change(write, &patterns, |change| {
        // The patterns that select one field come one after another, the strictest rule's first.
        if server_set::is_never_deployed(&change.path) || found.last().is_some_and(|it| it.change.path == change.path) {
            return;
        }
        is_complete = found.len() < MAX_CHANGES;
        found.extend(is_complete.then(|| Selected {
            rule: rules[change.pattern],
            pattern: patterns[change.pattern],
            change,
        }));
    });
    (found, is_complete)
}

/// A writer that names no manager and writes twice in a second only shows as the owner of what it changed.
fn manager_of<'c>(write: &'c Write<'c>, rules: &[&'c HoldRule]) -> Option<&'c str> {
    write.manager(None).or_else(|| {
        let (changes, _) = changes(write, rules.iter().copied());
        let written = changes.iter().find(|it| it.change.new.is_some())?;
        let owned = owned_as(&[&write.new], &written.change.path);
        let leaf =
            write.new.entries().iter().find_map(|entry| entry.set().within(&owned).leaves().into_iter().next())?;
        write.manager(Some(&leaf))
    })
}

impl Selected<'_> {
    /// The path under which the field is recorded.
    pub fn lasting_path(&self, write: &Write<'_>) -> Path {
        let Change { path, new, .. } = &self.change;
        let object = if new.is_some() { &write.new } else { &write.old };
        Located::find(object, path).map_or_else(|| path.clone(), |at| at.by_content(self.pattern, path))
    }
}
