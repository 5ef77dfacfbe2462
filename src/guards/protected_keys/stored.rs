//! Protected keys and fields of a stored object that the wrong manager owns.

use std::collections::BTreeMap;

use super::wording::Problem;
use crate::{
    change::Edit,
    fields::{Entry, Path},
    guards::{Finding, Parties, Remedy, StoredCase},
    kubernetes::{KeyKind, managers, server_set::Moment},
    object::Stored,
    policy::{KeyRules, ProtectRule},
};

/// A finding for each key, and one for all the fields that an entry owns against one rule.
pub(super) fn wrong_owners(StoredCase { policy, stored, .. }: StoredCase<'_, '_>) -> Vec<Finding> {
    let Stored { subject, object } = stored;
    let mut findings = Vec::new();
    let has_keys = !policy.protection.sites_in(&subject.resource).is_empty();
    let key_rules = KeyRules::new(&policy.protection, subject, object, Moment::STORED);
    let fields = policy.protection.fields_in(subject, object);
    for entry in object.entries().iter().filter(|entry| !managers::CONTROL_PLANE.contains(&&*entry.manager.name)) {
        let is_wrong = |rule: &ProtectRule| rule.forbids_to_own(&entry.manager.name);
        for kind in KeyKind::IN_METADATA.into_iter().filter(|_| has_keys) {
            for path in entry.keys_in(kind.container()) {
                let rules = key_rules.on(&path).into_iter();
                // The strongest mode decides whether `repair` acts.
                let rule = rules.filter(|rule| is_wrong(rule)).reduce(ProtectRule::stricter);
                findings.extend(rule.map(|rule| finding(stored, entry, rule, &[(Some(kind), path)])));
            }
        }
        let mut by_rule: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for (path, site, _) in fields.iter().filter(|(_, site, rule)| site.is_own() && is_wrong(rule)) {
            if entry.set().reaches(path) {
                by_rule.entry(site.rule).or_default().push((None, path.clone()));
            }
        }
        let rules = &policy.protection.rules;
        findings.extend(by_rule.iter().map(|(&rule, owned)| finding(stored, entry, &rules[rule], owned)));
    }
    findings
}

fn finding(stored: &Stored<'_>, entry: &Entry<'_>, rule: &ProtectRule, owned: &[(Option<KeyKind>, Path)]) -> Finding {
    let paths = || owned.iter().map(|(_, path)| path);
    let parties = Parties {
        since: None,
        rule: Some(rule.name.clone()),
        fields: paths().map(Path::without_values).collect(),
        manager: Some(entry.manager.name.to_string()),
        owners: paths().next().map(|path| stored.object.owner_names(path)).unwrap_or_default(),
    };
    let problem = Problem::WrongOwner { rule, manager: &entry.manager.name, owned };
    let edits = paths().map(|path| Edit::revoke(&entry.manager, path)).collect();
    Finding::new(&problem, &stored.subject, rule.mode, parties, Remedy::Mend(edits))
}
