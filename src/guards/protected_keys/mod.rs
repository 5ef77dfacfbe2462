//! Lets only a rule's owners change or own its labels, annotations, taints and fields.

mod condition;
mod field_condition;
mod fields;
mod ownership;
mod shelter;
mod stand_in;
mod stored;
mod tally;
mod values;
mod wording;

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

use strum::{IntoStaticStr, VariantArray};
use tally::Tally;

use super::{
    About, Call, Case, Code, Depth, Event, Fails, Finding, Guard, Hook, Inspection, Interest, Phase, StoredCase,
    hook::{ENFORCED_KEYS, FAIL_OPEN_KEYS, KEYS},
};
use crate::{
    change::Write,
    fields::Path,
    kubernetes::{BINDINGS, Catalog, Resource, Subresource, server_set::Moment},
    policy::{FieldSite, Policy, ProtectRule, Site},
};

pub struct ProtectedKeys;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Check {
    Changed,
    Claimed,
    OwnershipForged,
    Sheltered,
    WrongOwner,
}

impl Code for Check {
    fn about(self) -> About {
        match self {
            Self::Changed | Self::OwnershipForged => {
                About { event: Some(Event::Warning("KeyRestored")), ..About::WRITES }
            }
            Self::Claimed | Self::Sheltered => About::WRITES,
            Self::WrongOwner => About::AUDITS,
        }
    }
}

impl Guard for ProtectedKeys {
    const NAME: &'static str = "protectedKeys";
    const HOOKS: &'static [&'static Hook] = &[&KEYS, &ENFORCED_KEYS, &FAIL_OPEN_KEYS];
    type Check = Check;

    fn wants(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Interest {
        let mut calls = Vec::new();
        for (resource, site) in sites_judged_at(hook, policy) {
            let routes = Subresource::with_metadata(resource, catalog.is_custom(resource)).iter().map(|(it, _)| *it);
            let subresources = routes.filter(|_| site.place.is_own_metadata()).collect();
            calls.push(Call { operations: Call::WRITES, resource: resource.clone(), subresources });
        }
        let of_keys = (!calls.is_empty()).then(|| condition::build(hook, policy));
        let field_calls = field_condition::calls(hook, policy, catalog);
        let of_fields = (!field_calls.is_empty()).then(|| field_condition::build(hook, policy, catalog));
        calls.extend(field_calls);
        let conditions = match (of_keys, of_fields) {
            (Some(keys), Some(fields)) => keys.iter().zip(fields).map(|(a, b)| format!("({a}) || ({b})")).collect(),
            (keys, fields) => keys.or(fields).unwrap_or_default(),
        };
        Interest { calls, conditions, ..Interest::default() }
    }

    fn judge(case: Case<'_, '_>) -> Vec<Finding> {
        let Case { write, route, .. } = case;
        if write.user.is_built_in() || (!route.mutates() && is_own_kubelet(write)) {
            return Vec::new();
        }
        let (mut findings, rescued) = shelter::judge(case);
        let mut tally = Tally::new(rescued);
        if write.subresource != Subresource::Scale {
            judge_keys(case, &mut tally);
        }
        fields::judge(case, &mut tally);
        findings.extend(tally.into_findings(case));
        findings
    }

    fn audits(policy: &Policy, _: &Catalog, inspection: Inspection) -> Vec<(Resource, Depth)> {
        let protection = &policy.protection;
        let has_keys = |site: &Site| site.place.is_own_metadata();
        let has_owners = |site: &FieldSite| site.is_own() && protection.rules[site.rule].guards_ownership();
        let with_keys = protection.sites.iter().filter(|(_, sites)| sites.iter().any(has_keys));
        let with_fields = protection.field_sites.iter().filter(|(_, sites)| sites.iter().any(has_owners));
        let all = with_keys.map(|(it, _)| (it.clone(), Depth::Metadata));
        let all = all.chain(with_fields.map(|(it, _)| (it.clone(), Depth::Whole)));
        // A Binding is never stored.
        all.filter(|(resource, _)| inspection.looks_for_faults() && !resource.is(BINDINGS)).collect()
    }

    fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding> {
        if case.inspection.looks_for_faults() { stored::wrong_owners(case) } else { Vec::new() }
    }
}

fn judge_keys(case: Case<'_, '_>, tally: &mut Tally) {
    let Case { policy, write, facts, route } = case;
    let sites = policy.protection.sites_in(&write.subject.resource);
    if sites.is_empty() {
        return;
    }
    let stores = write.stores(&facts.catalog);
    for site in sites {
        // The validating side sees the object after the API server has discarded what it will not store.
        let is_stored = stores.keys_at(&site.place) || !route.mutates();
        let rules = RulesAt { case, site, selected: RefCell::default() };
        let changed = if is_stored { values::judge(&rules, tally) } else { HashSet::new() };
        // A Binding's entries do not reach its Pod.
        if route.mutates() && site.place.is_own_metadata() && !write.is_binding() {
            let next = if is_stored { &write.new } else { &write.old };
            ownership::judge_keys(&rules, &changed, next, tally);
        }
    }
}

/// The mutating entry judges by every rule. Each validating one has the enforced rules that fail as it does.
fn is_judged_at(hook: &Hook, rule: &ProtectRule) -> bool {
    hook.phase == Phase::Mutating || (rule.is_enforced() && rule.fails_closed == (hook.fails == Fails::Closed))
}

fn sites_judged_at<'p>(hook: &Hook, policy: &'p Policy) -> impl Iterator<Item = (&'p Resource, &'p Site)> {
    let protection = &policy.protection;
    let sites = protection.sites.iter().flat_map(|(resource, sites)| sites.iter().map(move |site| (resource, site)));
    sites.filter(move |(_, site)| site.rules.iter().any(|&rule| is_judged_at(hook, &protection.rules[rule])))
}

/// The rules of one site, for one write.
struct RulesAt<'c, 'a> {
    case: Case<'c, 'a>,
    site: &'c Site,
    /// Whether each rule's selector matches, since a write can change thousands of keys.
    selected: RefCell<HashMap<usize, bool>>,
}

impl<'c> RulesAt<'c, '_> {
    /// Those that protect the key at `path`, with their positions.
    fn key(&self, path: &Path) -> Vec<(usize, &'c ProtectRule)> {
        let Case { policy, write, route, .. } = self.case;
        let moment = Moment { is_create: write.is_create(), is_early: route.mutates() };
        let mut rules = policy.protection.rules_at(&write.subject, self.site, path, moment);
        rules.retain(|&(position, rule)| {
            let selects = || stand_in::selects(self.case, rule, self.site.labels_for(position));
            route.hook.is_none_or(|hook| is_judged_at(hook, rule))
                && (rule.selector.is_none() || *self.selected.borrow_mut().entry(position).or_insert_with(selects))
        });
        rules
    }
}

/// A kubelet that is refused cannot register its Node or report on it.
fn is_own_kubelet(write: &Write<'_>) -> bool {
    write.subject.resource.is("nodes") && write.user.is_kubelet_of(&write.subject.name)
}
