//! Writes that change a protected field, or who owns it. Labels and annotations are judged as keys.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

use super::{
    is_judged_at, is_own_kubelet, ownership, stand_in,
    tally::{Response, Tally},
    wording::{Act, KeyChange},
};
use crate::{
    change::{Change, Undo, Verb, for_each_field_change, may_change, shifts},
    fields::Path,
    guards::Case,
    kubernetes::server_set::is_key_or_bookkeeping,
    policy::{FieldSite, OnViolation, ProtectRule},
};

type RuleSite<'c> = (&'c FieldSite, &'c ProtectRule);

pub(super) fn judge(case: Case<'_, '_>, tally: &mut Tally) {
    let Case { policy, write, route, .. } = case;
    let Some(outline) = policy.protection.outlines.get(&write.subject.resource) else { return };
    let is_near = stand_in::is_one(case) || may_change(write, outline);
    let may_claim = route.mutates() && write.may_shift_owners();
    if !is_near && !may_claim {
        return;
    }
    let mut sites: Vec<RuleSite<'_>> = policy.protection.fields_of(&write.subject).collect();
    sites.retain(|(_, rule)| route.hook.is_none_or(|hook| is_judged_at(hook, rule)));
    if sites.is_empty() {
        return;
    }
    if stand_in::is_one(case) {
        return judge_stand_in(case, &sites, tally);
    }
    let (changes, counts) = if is_near { changes(case, &sites) } else { (Vec::new(), vec![0; sites.len()]) };
    judge_values(case, &sites, &changes, tally);
    if route.mutates() && !write.is_create() {
        judge_owners(case, &sites, &changes, &counts, tally);
    }
}

/// A change that a rule covers, and the first thing in it that the rule leaves to its owners.
struct Covered<'a> {
    change: Change<'a>,
    path: Path,
    verb: Verb,
}

/// Also says how many each site has, of which not all are kept.
fn changes<'a>(
    Case { write, facts, route, .. }: Case<'_, 'a>,
    sites: &[RuleSite<'_>],
) -> (Vec<Covered<'a>>, Vec<usize>) {
    let stores = write.stores(&facts.catalog);
    let (mut found, mut counts) = (Vec::new(), vec![0; sites.len()]);
    let patterns: Vec<_> = sites.iter().map(|(site, _)| &site.pattern).collect();
    for_each_field_change(write, &patterns, |change, parts| {
        // The validating side sees the object after the API server has discarded what it will not store.
        let is_stored = !route.mutates() || write.subresource.may_store(&change.path, stores);
        if !is_stored || counts[change.pattern] > Tally::MAX_KEPT || is_key_or_bookkeeping(&change.path) {
            return;
        }
        let (_, rule) = sites[change.pattern];
        let part = parts.of(&change).into_iter().find(|(_, verb)| rule.verbs.contains(verb));
        if let Some((path, verb)) = part.filter(|_| Tally::is_worth_keeping(&mut counts[change.pattern])) {
            found.push(Covered { change, path, verb });
        }
    });
    (found, counts)
}

fn judge_values(case: Case<'_, '_>, sites: &[RuleSite<'_>], changes: &[Covered<'_>], tally: &mut Tally) {
    let write = case.write;
    let written = || changes.iter().find(|it| it.verb != Verb::Remove).map(|it| &it.path);
    let manager = LazyCell::new(|| write.manager(written()));
    let (mut applies, mut seen, mut refused) = (HashMap::new(), HashSet::new(), Vec::new());
    for covered @ Covered { change, .. } in changes {
        let (site, rule) = sites[change.pattern];
        let decide = || !rule.permits(*manager, &write.user) && rule.selects(&write.objects(), site.labels());
        // Two paths of one rule can select the same field.
        if !*applies.entry(change.pattern).or_insert_with(decide) || !seen.insert((site.rule, &change.path)) {
            continue;
        }
        let wants_restore = rule.on_violation == OnViolation::Restore || is_own_kubelet(write);
        if wants_restore && case.route.mutates() && tally.has_budget(rule, &change.path) {
            refused.push((covered, Response::Restore));
        } else if denies_here(case, rule) {
            refused.push((covered, Response::Deny));
        }
    }

    let undone = refused.iter().map(|(it, _)| &it.change).filter(|change| sites[change.pattern].1.is_enforced());
    let mut undo = Undo::new(write, undone.map(|change| &change.path).collect());
    for (Covered { change, path, verb }, response) in refused {
        let edits = if response == Response::Restore { undo.edits(change) } else { Vec::new() };
        let (site, _) = sites[change.pattern];
        tally.add(site.rule, response, *manager, KeyChange::field(path, Act::Value(*verb)), edits);
    }
}

/// After the mutating webhooks the API server still fills in what a client left out, such as a
/// Service's address. So a denial is left to the validating entry, unless that is not called.
fn denies_here(Case { write, route, .. }: Case<'_, '_>, rule: &ProtectRule) -> bool {
    !route.mutates() || route.hook.is_none() || !rule.is_enforced() || write.user.is_kubelet()
}

/// Such a write has nothing else to store, so it is denied under `restore` too.
fn judge_stand_in(case: Case<'_, '_>, sites: &[RuleSite<'_>], tally: &mut Tally) {
    let Some((path, verb)) = stand_in::change(case) else { return };
    let (manager, mut seen) = (case.write.manager(None), HashSet::new());
    for (site, rule) in sites.iter().filter(|(site, _)| site.is_own() && site.pattern.selects(&path)) {
        if rule.verbs.contains(&verb)
            && seen.insert(site.rule)
            && denies_here(case, rule)
            && !rule.permits(manager, &case.write.user)
            && stand_in::selects(case, rule, site.labels())
        {
            tally.add(site.rule, Response::Deny, manager, KeyChange::field(&path, Act::Value(verb)), Vec::new());
        }
    }
}

/// What is in `changes` has been judged by its value, which settles its owners too.
fn judge_owners(
    case: Case<'_, '_>,
    sites: &[RuleSite<'_>],
    changes: &[Covered<'_>],
    counts: &[usize],
    tally: &mut Tally,
) {
    let write = case.write;
    // Whoever changes more than is kept is an owner or is denied.
    let complete = sites.iter().zip(counts).filter(|(_, count)| **count <= Tally::MAX_KEPT).map(|(site, _)| site);
    let guarded: Vec<_> = complete.filter(|(site, rule)| site.is_own() && rule.guards_ownership()).collect();
    if guarded.is_empty() {
        return;
    }
    // A path can select an item by more than its key, so it is matched against the object and not the entries.
    let covering = LazyCell::new(|| {
        let mut rules: HashMap<Path, Vec<(usize, &ProtectRule)>> = HashMap::new();
        for (site, rule) in guarded.iter().filter(|(site, rule)| rule.selects(&write.objects(), site.labels())) {
            site.fields_in(&write.old).into_iter().for_each(|it| rules.entry(it).or_default().push((site.rule, rule)));
        }
        rules
    });
    let settled: HashSet<(usize, &Path)> =
        changes.iter().map(|Covered { change, .. }| (sites[change.pattern].0.rule, &change.path)).collect();
    // Whoever changes a member of an atomic map comes to own the map, and one who adds the first comes to own any map.
    let around_changes: HashSet<(usize, Path)> =
        settled.iter().flat_map(|&(rule, path)| path.and_above().map(move |above| (rule, above))).collect();
    let rules_at = |path: &Path| {
        let above: Vec<Path> = path.and_above().collect();
        let mut rules: Vec<_> = above.iter().filter_map(|path| covering.get(path)).flatten().copied().collect();
        rules.retain(|&(rule, _)| {
            !around_changes.contains(&(rule, path.clone())) && !above.iter().any(|path| settled.contains(&(rule, path)))
        });
        rules.sort_by_key(|(position, _)| *position);
        rules.dedup_by_key(|(position, _)| *position);
        rules
    };
    let is_wanted = |path: &Path| !is_key_or_bookkeeping(path) && !rules_at(path).is_empty();
    for shift in &shifts(write, &Path::default(), is_wanted) {
        let describe = |act| KeyChange::field(&shift.path, act);
        ownership::judge(case, shift, &rules_at(&shift.path), || true, describe, tally);
    }
}
