//! Lets only a rule's owners change or own its labels, annotations and taints.

mod condition;
mod ownership;
mod stored;
mod tally;
mod values;
mod wording;

use strum::{IntoStaticStr, VariantArray};
use tally::Tally;

use super::{
    About, Call, Case, Code, Depth, Event, Fails, Finding, Guard, Hook, Inspection, Interest, Phase, StoredCase,
    hook::{ENFORCED_KEYS, FAIL_OPEN_KEYS, KEYS},
};
use crate::{
    change::{Write, changes},
    fields::Path,
    kubernetes::{Catalog, Resource, Subresource, server_set::Moment},
    policy::{Mode, Policy, ProtectRule, Site},
};

pub struct ProtectedKeys;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Check {
    Changed,
    Claimed,
    OwnershipForged,
    WrongOwner,
}

impl Code for Check {
    fn about(self) -> About {
        match self {
            Self::Changed | Self::OwnershipForged => {
                About { event: Some(Event::Warning("KeyRestored")), ..About::WRITES }
            }
            Self::Claimed => About::WRITES,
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
        Interest { calls, conditions: condition::build(hook, policy), ..Interest::default() }
    }

    fn judge(case: Case<'_, '_>) -> Vec<Finding> {
        let Case { policy, write, facts, route } = case;
        let sites = policy.protection.sites_in(&write.subject.resource);
        if sites.is_empty() || write.subresource == Subresource::Scale || (!route.mutates() && is_own_kubelet(write)) {
            return Vec::new();
        }
        let stores = write.stores(&facts.catalog);
        let mut tally = Tally::default();
        for site in sites {
            // The validating side sees the object after the API server has discarded what it will not store.
            let is_stored = stores.keys_at(&site.place) || !route.mutates();
            let changes = if is_stored { changes(write, &site.place.pattern) } else { Vec::new() };
            values::judge(case, site, &changes, &mut tally);
            // A Binding's entries do not reach its Pod.
            if route.mutates() && site.place.is_own_metadata() && write.subject.kind != "Binding" {
                let next = if is_stored { &write.new } else { &write.old };
                ownership::judge(case, site, &changes, next, &mut tally);
            }
        }
        tally.into_findings(case)
    }

    fn audits(policy: &Policy, _: &Catalog, inspection: Inspection) -> Vec<(Resource, Depth)> {
        let has_own_keys = |sites: &[Site]| sites.iter().any(|site| site.place.is_own_metadata());
        // A Binding is never stored.
        let stored =
            policy.protection.sites.iter().filter(|(resource, sites)| has_own_keys(sites) && !resource.is("bindings"));
        stored
            .filter(|_| inspection.looks_for_faults())
            .map(|(resource, _)| (resource.clone(), Depth::Metadata))
            .collect()
    }

    fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding> {
        if case.inspection.looks_for_faults() { stored::wrong_owners(case) } else { Vec::new() }
    }
}

/// The mutating entry judges by every rule. Each validating one has the enforced rules that fail as it does.
fn is_judged_at(hook: &Hook, rule: &ProtectRule) -> bool {
    hook.phase == Phase::Mutating || (rule.mode == Mode::Enforce && rule.fails_closed == (hook.fails == Fails::Closed))
}

fn sites_judged_at<'p>(hook: &Hook, policy: &'p Policy) -> impl Iterator<Item = (&'p Resource, &'p Site)> {
    let protection = &policy.protection;
    let sites = protection.sites.iter().flat_map(|(resource, sites)| sites.iter().map(move |site| (resource, site)));
    sites.filter(move |(_, site)| site.rules.iter().any(|&rule| is_judged_at(hook, &protection.rules[rule])))
}

/// The rules that protect the key at `path` from this write, with their positions.
fn rules_at<'c>(case: Case<'c, '_>, site: &Site, path: &Path) -> Vec<(usize, &'c ProtectRule)> {
    let Case { policy, write, route, .. } = case;
    let moment = Moment { is_create: write.is_create(), is_early: route.mutates() };
    let mut rules = policy.protection.rules_at(&write.subject, site, path, moment);
    rules.retain(|(_, rule)| route.hook.is_none_or(|hook| is_judged_at(hook, rule)));
    rules
}

/// A kubelet that is refused cannot register its Node or report on it.
fn is_own_kubelet(write: &Write<'_>) -> bool {
    write.subject.resource.is("nodes") && write.user.is_kubelet_of(&write.subject.name)
}
