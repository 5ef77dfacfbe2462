//! One write under the `hold` rules: what it does to each field, and the record that results.

use std::{cell::OnceCell, collections::HashSet};

use super::{
    deploy, digest,
    moved::{self, Moved},
    notes::Notes,
    record::{self, Held, Record},
    set,
    tracked::{self, Standing},
    upkeep,
    wording::{Act, Problem},
    writer::{self, Role, Writer},
};
use crate::{
    change::{Change, Edit, Located, Write, for_each_keyed_change, owned_as},
    fields::{Path, PathPattern},
    guards::{Case, Finding, Parties, Remedy},
    json::Json,
    kubernetes::{Subresource, server_set},
    policy::{HoldIndex, HoldRule},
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
    pub notes: Notes<'c>,
    /// How long the record may get. Finding that out can mean reading 256 KiB of annotations.
    room: OnceCell<usize>,
    /// Whether any rule for the resource and the namespace is.
    is_enforced: bool,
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
    /// `strictest` is the first of the rules for the resource and the namespace. `stored_json` and `sent_json` are
    /// the record's annotation in the old and the new object.
    pub fn run(
        case: Case<'c, 'c>,
        index: &HoldIndex,
        strictest: &HoldRule,
        [stored_json, sent_json]: [Option<Json<'_>>; 2],
    ) -> Vec<Finding> {
        let write = case.write;
        let stored_text = stored_json.and_then(Json::text);
        let sent_text = if sent_json == stored_json {
            stored_text.as_deref().map(Into::into)
        } else {
            sent_json.and_then(Json::text)
        };
        let stored = Record::of(&write.old, stored_text.as_deref());
        let selected = relevant_rules(case, index, stored.as_ref().ok());
        let is_enforced = strictest.is_enforced();
        let mut judgement = Self {
            case,
            writer: Writer::new(case.policy, write, manager_of(write, &selected)),
            rules: selected,
            record: stored.clone().unwrap_or_else(|_| Record::empty_for(&write.old)),
            notes: Notes::default(),
            room: OnceCell::new(),
            is_enforced,
        };
        let is_plain_update = !write.is_create() && write.subresource == Subresource::None;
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
        let mut findings = judgement.notes.into_findings(write, judgement.writer.name, edits.unwrap_or_default());
        if let Some(damage) = damage {
            let parties = Parties::of_write(write, record::path());
            findings.push(Finding::new(
                &Problem::Damaged(damage),
                &write.subject,
                strictest.mode,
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
        let write @ Write { subject, old, new, .. } = self.case.write;
        let (mut tracked, mut in_removed_items, mut relocated) = (Vec::new(), Vec::new(), Vec::new());
        let entries = self.record.fields().to_vec();
        let paths: Vec<&Path> = entries.iter().map(|held| &held.path).collect();
        for held in &entries {
            let before = Located::find(old, &held.path);
            let (is_foreign, before) = match (tracked::standing(held, subject, old, before.as_ref()), before) {
                (Standing::Outdated, _) => {
                    self.end(None, &held.path, Vec::new());
                    continue;
                }
                (_, None) => continue,
                (standing, Some(before)) => (matches!(standing, Standing::Foreign), before),
            };
            let moved = moved::follow(write, &held.path, &paths);
            let after = if let Moved::To(path) = &moved { Located::find(new, path).zip(Some(path)) } else { None };
            let Some((after, path)) = after else {
                let rule = self.rule_against_writer(held, &[&before]);
                match rule.filter(|_| moved == Moved::Unclear && held.handed_back) {
                    Some(rule) => self.notes.add(Some(rule), Act::Refuse, &held.path, Vec::new()),
                    None => in_removed_items.extend((!is_foreign).then(|| held.path.clone())),
                }
                continue;
            };
            let change = Located::change(path, &before, &after);
            if !is_foreign || change.is_some() {
                let next = Held {
                    path: path.clone(),
                    displaced: held.displaced.clone().filter(|_| !is_foreign),
                    ..held.clone()
                };
                relocated.extend((*path != held.path).then(|| (&held.path, next.clone())));
                tracked.push(Tracked { held: next, old: before, new: after, change });
            }
        }
        if !relocated.is_empty() && self.is_enforced {
            // First out and then in, since an item can move to where another was.
            for path in std::mem::take(&mut in_removed_items) {
                self.end(None, &path, Vec::new());
            }
            for (from, _) in &relocated {
                self.record.remove(from);
            }
            for (_, held) in relocated {
                self.notes.add(None, Act::Follow, &held.path, Vec::new());
                self.record.insert(held, record::MAX_BYTES);
            }
        }
        (tracked, in_removed_items)
    }

    /// The changes under the rules that are wanted, and whether that is all of them.
    pub fn changes(&self, is_wanted: impl Fn(&HoldRule) -> bool) -> (Vec<Selected<'c>>, bool) {
        changes(self.case.write, self.rules.iter().copied().filter(|rule| is_wanted(rule)))
    }

    /// The first rule that covers a recorded field and to which the writer is a deployer.
    pub fn rule_against_writer(&self, held: &Held, places: &[&Located<'_, '_>]) -> Option<&'c HoldRule> {
        let applies =
            |rule: &&HoldRule| tracked::is_covered(held, rule, places) && self.writer.role(rule) == Role::Deployer;
        self.rules.iter().copied().find(applies).filter(|_| !held.unproven)
    }

    /// False for a Secret, whose values could be guessed from their digests.
    pub fn keeps_digests(&self) -> bool {
        !self.case.write.subject.resource.is("secrets")
    }

    pub fn digest(&self, value: Option<Json<'_>>) -> Option<String> {
        self.keeps_digests().then(|| digest::of(value))
    }

    /// Says whether there is room for it.
    pub fn remember(&mut self, rule: &'c HoldRule, held: Held) -> bool {
        let is_known = self.record.fields().contains(&held);
        let path = held.path.clone();
        let room = || *self.room.get_or_init(|| record::room_in(&self.case.write.new));
        let fits = is_known || !rule.is_enforced() || self.record.insert(held, room());
        if !fits {
            self.notes.add(Some(rule), Act::Overflow, &path, Vec::new());
        }
        fits
    }

    pub fn end(&mut self, rule: Option<&'c HoldRule>, path: &Path, edits: Vec<Edit>) {
        let is_enforced = rule.map_or(self.is_enforced, HoldRule::is_enforced);
        if is_enforced {
            self.record.remove(path);
            self.notes.add(rule, Act::End, path, edits);
        }
    }
}

/// Of many rules, most are for setters that have nothing to do with this object.
fn relevant_rules<'c>(
    Case { policy, write, .. }: Case<'c, '_>,
    index: &HoldIndex,
    record: Option<&Record>,
) -> Vec<&'c HoldRule> {
    let mut rules: Vec<&HoldRule> = if policy.migrations_of(&write.subject.resource).next().is_some() {
        policy.holds.iter().collect()
    } else {
        let mut names = writer::names_in(write);
        names.extend(record.into_iter().flat_map(Record::fields).map(|held| held.by.as_str()));
        let is_relevant =
            |rule: &&HoldRule| names.iter().any(|name| rule.may_be_setter(name)) || rule.is_setter(None, &write.user);
        let candidates = index.rules_for(names.iter().copied()).into_iter().filter_map(|at| policy.holds.get(at));
        candidates.filter(is_relevant).collect()
    };
    let objects = write.objects();
    rules.retain(|rule| rule.is_for(&write.subject) && rule.selects(&objects));
    rules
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
