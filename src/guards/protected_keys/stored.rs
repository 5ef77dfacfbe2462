//! Protected keys of a stored object that the wrong manager owns.

use std::cmp::Reverse;

use super::wording::Problem;
use crate::{
    change::Edit,
    guards::{Finding, Parties, Remedy, StoredCase},
    kubernetes::{KeyKind, managers, server_set::Moment},
    object::Stored,
};

pub(super) fn wrong_owners(
    StoredCase { policy, stored: Stored { subject, object }, .. }: StoredCase<'_, '_>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if policy.protection.sites_in(&subject.resource).is_empty() {
        return findings;
    }
    let entries =
        object.entries().iter().filter(|entry| !managers::CONTROL_PLANE.contains(&entry.manager.name.as_ref()));
    for (entry, kind) in entries.flat_map(|entry| KeyKind::IN_METADATA.map(|kind| (entry, kind))) {
        let manager = &entry.manager.name;
        for path in entry.keys_in(kind.container()) {
            let rules = policy.protection.own_rules(subject, kind, &path, Moment::STORED).into_iter();
            // The strongest mode decides whether `repair` acts.
            let Some(rule) = rules.filter(|rule| rule.rules_out_manager(manager)).min_by_key(|rule| Reverse(rule.mode))
            else {
                continue;
            };
            let problem = Problem::WrongOwner { rule, manager, kind, key: kind.key_in(&path) };
            let parties = Parties {
                rule: Some(rule.name.clone()),
                fields: vec![path.clone()],
                manager: Some(manager.to_string()),
                owners: object.owner_names(&path),
            };
            findings.push(Finding::new(
                &problem,
                subject,
                rule.mode,
                parties,
                Remedy::Mend(vec![Edit::revoke(&entry.manager, &path)]),
            ));
        }
    }
    findings
}
