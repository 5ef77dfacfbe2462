//! Every way in which one write changes a protected key or field. All of them are then judged alike.

use std::collections::{HashMap, HashSet};

use super::{
    rules::{Rule, Rules},
    stand_in,
    tally::Tally,
    versions,
    wording::Act,
};
use crate::{
    change::{Change, Verb, for_each_change, for_each_field_change, may_change},
    fields::{Path, Step},
    guards::Case,
    kubernetes::{KeyKind, Subresource},
    policy::Site,
};

/// One change, under one rule.
pub(super) struct Covered<'c, 'a> {
    pub site: &'c Site,
    pub rule: Rule<'c>,
    /// The first thing in it that the rule leaves to its owners.
    pub path: Path,
    pub act: Act,
    /// Nothing if the written object does not show it, so that it cannot be undone.
    pub change: Option<Change<'a>>,
}

#[derive(Default)]
pub(super) struct Changes<'c, 'a> {
    pub covered: Vec<Covered<'c, 'a>>,
    /// Something that the write sets. Its owner shows a writer that names no manager.
    pub written: Option<Path>,
    /// How many each rule has, of which not all are kept.
    counts: HashMap<usize, usize>,
    /// Each rule and field. Items can share a path, so their place counts too.
    seen: HashSet<(usize, Path, Option<Place>)>,
}

/// A pointer, and whether it is into the new object.
type Place = (Path, bool);

impl<'c, 'a> Changes<'c, 'a> {
    /// Whoever may not make one change under a rule may not make any, and is denied long before this is true.
    pub fn are_too_many_for(&self, rule: usize) -> bool {
        self.counts.get(&rule).is_some_and(|&count| count >= Tally::MAX_KEPT)
    }

    /// Two paths of one rule can select the same field, which then counts once.
    pub fn add(&mut self, covered: Covered<'c, 'a>) {
        let (position, change) = (covered.rule.0, covered.change.as_ref());
        let whole = change.map_or(&covered.path, |change| &change.path).clone();
        let place = change.map(|change| (change.pointer.clone(), change.new.is_some()));
        if !self.are_too_many_for(position) && self.seen.insert((position, whole, place)) {
            *self.counts.entry(position).or_default() += 1;
            self.covered.push(covered);
        }
    }

    /// `parts` gives what is added, changed and removed in the change.
    fn add_written(
        &mut self,
        rules: &Rules<'c, 'a>,
        site: usize,
        change: &Change<'a>,
        parts: impl Fn() -> Vec<(Path, Verb)>,
    ) {
        let (Case { write, facts, route, .. }, at) = (rules.case, &rules.sites[site]);
        // The validating side sees the object after the API server has discarded what it will not store.
        if route.mutates() && !write.may_store(&facts.catalog, &change.path) {
            return;
        }
        if self.written.is_none() && change.verb() != Verb::Remove {
            self.written = Some(change.path.up(usize::from(at.kind().is_some_and(KeyKind::is_listed))));
        }
        for rule in rules.at(site, &change.path) {
            if self.are_too_many_for(rule.0) {
                continue;
            }
            if let Some((path, verb)) = parts().into_iter().find(|(_, verb)| rule.1.verbs.contains(verb)) {
                let act = if change.is_repeat { Act::Repeat } else { Act::Value(verb) };
                self.add(Covered { site: at, rule, path, act, change: Some(change.clone()) });
            }
        }
    }
}

pub(super) fn find<'c, 'a>(rules: &Rules<'c, 'a>) -> Changes<'c, 'a> {
    let (write, mut changes) = (rules.case.write, Changes::default());
    if write.subresource != Subresource::Scale {
        in_keys(rules, &mut changes);
    }
    if stand_in::is_one(rules.case) {
        stand_in::add_change(rules, &mut changes);
    } else {
        in_fields(rules, &mut changes);
        stand_in::add_rollback(rules, &mut changes);
    }
    versions::add_dropped(rules, &mut changes);
    changes
}

/// Unlike a field, a key that is null is stored, as an empty one.
fn in_keys<'c, 'a>(rules: &Rules<'c, 'a>, changes: &mut Changes<'c, 'a>) {
    let write = rules.case.write;
    for (position, site) in rules.sites.iter().enumerate().filter(|(_, site)| site.keys.is_some()) {
        if site.own_metadata().is_some_and(|map| write.old.get(map) == write.new.get(map)) {
            continue;
        }
        for_each_change(write, &site.pattern, |change| {
            if site.is_own || !drops_its_template(&change) {
                changes.add_written(rules, position, &change, || vec![(change.path.clone(), change.verb())]);
            }
        });
    }
}

/// Whether the key goes because a list's item, such as a volume, no longer has the template that held
/// it. Like dropping the whole item, that changes no copy.
fn drops_its_template(change: &Change<'_>) -> bool {
    // Up from the key, its map and `metadata`.
    let template = &change.pointer.steps()[..change.pointer.steps().len().saturating_sub(3)];
    template.iter().any(|step| matches!(step, Step::Index(_))) && change.depths[1] < template.len()
}

fn in_fields<'c, 'a>(rules: &Rules<'c, 'a>, changes: &mut Changes<'c, 'a>) {
    let Case { policy, write, .. } = rules.case;
    if !policy.protection.outlines.get(&write.subject.resource).is_some_and(|outline| may_change(write, outline)) {
        return;
    }
    let has_a_rule = |&site: &usize| rules.sites[site].keys.is_none() && rules.of(site).next().is_some();
    let sites: Vec<usize> = (0..rules.sites.len()).filter(has_a_rule).collect();
    let patterns: Vec<_> = sites.iter().map(|&site| &rules.sites[site].pattern).collect();
    if !patterns.is_empty() {
        for_each_field_change(write, &patterns, |change, parts| {
            changes.add_written(rules, sites[change.pattern], &change, || parts.of(&change));
        });
    }
}
