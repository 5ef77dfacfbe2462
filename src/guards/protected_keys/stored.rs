//! Protected keys and fields of a stored object that the wrong manager owns.

use std::collections::BTreeMap;

use super::wording::Problem;
use crate::{
    change::Edit,
    fields::{Entry, Path},
    guards::{Finding, Parties, Remedy, StoredCase},
    kubernetes::{KeyKind, managers, server_set::Moment},
    object::Stored,
    policy::{ProtectRule, Protected, Protecting},
};

/// A finding for each key, and one for all the fields that an entry owns against one rule.
pub(super) fn wrong_owners(StoredCase { policy, stored, .. }: StoredCase<'_, '_>) -> Vec<Finding> {
    let Stored { subject, object } = stored;
    let mut protected = Protected::new(&policy.protection, subject, &[object], Moment::STORED).all();
    protected.retain(|it| it.site.has_owners());
    // The strongest mode decides whether `repair` acts on a key.
    protected.sort_by_key(|it| std::cmp::Reverse(it.rule.mode));
    let mut findings = Vec::new();
    for entry in object.entries().iter().filter(|entry| !managers::CONTROL_PLANE.contains(&&*entry.manager.name)) {
        let (mut keys, mut fields) = (BTreeMap::new(), BTreeMap::<usize, Vec<_>>::new());
        for Protecting { path, site, position, rule } in &protected {
            if !rule.forbids_to_own(&entry.manager.name) || !entry.set().reaches(path) {
                continue;
            }
            match site.kind() {
                Some(kind) => _ = keys.entry((kind, path)).or_insert(rule),
                None => fields.entry(*position).or_default().push((None, path.clone())),
            }
        }
        for ((kind, path), rule) in keys {
            findings.push(finding(stored, entry, rule, &[(Some(kind), path.clone())]));
        }
        let rules = &policy.protection.rules;
        findings.extend(fields.iter().map(|(&rule, owned)| finding(stored, entry, &rules[rule], owned)));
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
