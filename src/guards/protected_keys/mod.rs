//! Lets only a rule's owners change or own its labels, annotations, taints and fields.

mod changes;
mod field_condition;
mod key_condition;
mod ownership;
mod rules;
mod shelter;
mod stand_in;
mod stored;
mod tally;
mod values;
mod versions;
mod wording;

use rules::Rules;
use strum::{IntoStaticStr, VariantArray};
use tally::Tally;

use super::{
    About, Call, Case, Code, Depth, Event, Finding, Guard, Hook, Inspection, Interest, StoredCase,
    hook::{ENFORCED_KEYS, FAIL_OPEN_KEYS, KEYS},
};
use crate::{
    kubernetes::{BINDINGS, Catalog, Resource, Subresource},
    policy::{Policy, Site},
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
    const HOOKS: &'static [&'static Hook] = &[
        &KEYS,
        &ENFORCED_KEYS,
        &FAIL_OPEN_KEYS,
        // A field can have another path in another API version. These see a write as it is in each.
        &Hook::converting(&ENFORCED_KEYS, "version-1.fieldwarden.io", 0),
        &Hook::converting(&ENFORCED_KEYS, "version-2.fieldwarden.io", 1),
        &Hook::converting(&ENFORCED_KEYS, "version-3.fieldwarden.io", 2),
        &Hook::converting(&ENFORCED_KEYS, "version-4.fieldwarden.io", 3),
        // Only in the stored one, since a conversion that the write would not need by itself can fail it.
        &Hook::converting(&FAIL_OPEN_KEYS, "fail-open-version.fieldwarden.io", 0),
    ];
    type Check = Check;

    fn wants(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Interest {
        let mut calls = Vec::new();
        for (resource, site, _) in key_condition::sites(hook, policy) {
            let routes = Subresource::with_metadata(resource, catalog.is_custom(resource)).iter().map(|(it, _)| *it);
            let subresources = if site.own_metadata().is_some() { routes.collect() } else { Vec::new() };
            calls.push(Call { operations: Call::WRITES, resource: resource.clone(), subresources });
        }
        let of_keys = (!calls.is_empty()).then(|| key_condition::build(hook, policy));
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
        let Case { policy, write, route, .. } = case;
        let has_no_rule = policy.protection.sites_in(&write.subject.resource).is_empty();
        if has_no_rule || write.user.is_built_in() || (!route.mutates() && values::is_own_kubelet(write)) {
            return Vec::new();
        }
        let (mut findings, rescued) = shelter::judge(case);
        let (rules, mut tally) = (Rules::new(case), Tally::new(rescued));
        let changes = changes::find(&rules);
        values::judge(case, &changes, &mut tally);
        ownership::judge(&rules, &changes, &mut tally);
        findings.extend(tally.into_findings(case));
        findings
    }

    fn audits(policy: &Policy, _: &Catalog, inspection: Inspection) -> Vec<(Resource, Depth)> {
        let (protection, mut wanted) = (&policy.protection, Vec::new());
        let guards_ownership = |site: &Site| site.rules.iter().any(|&rule| protection.rules[rule].guards_ownership());
        // A Binding is never stored.
        for (resource, sites) in protection.sites.iter().filter(|(resource, _)| !resource.is(BINDINGS)) {
            for site in sites.iter().filter(|site| site.has_owners() && guards_ownership(site)) {
                wanted.push((resource.clone(), if site.keys.is_some() { Depth::Metadata } else { Depth::Whole }));
            }
        }
        if inspection.looks_for_faults() { wanted } else { Vec::new() }
    }

    fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding> {
        if case.inspection.looks_for_faults() { stored::wrong_owners(case) } else { Vec::new() }
    }
}
