//! The rules that cover an object's keys and fields.

use std::collections::HashMap;

use serde::Serialize;

use crate::{
    change::{owned_as, selected},
    fields::{Path, PathPattern},
    guards::{StoredCase, hold, replicas::Count},
    kubernetes::{KeyKind, KeyPlace, server_set::Moment},
    object::Stored,
    policy::{KeyRules, ProtectRule},
};

/// Each rule in words, under the fields that it selects.
pub struct Rules(HashMap<Path, Vec<String>>);

impl Rules {
    pub fn of(case: StoredCase<'_, '_>) -> Self {
        let StoredCase { policy, stored: Stored { subject, object }, .. } = case;
        let mut rules: HashMap<Path, Vec<String>> = HashMap::new();
        let mut add = |patterns: &[PathPattern], words: String| {
            for path in patterns.iter().flat_map(|pattern| selected(object, pattern)) {
                rules.entry(path).or_default().push(words.clone());
            }
        };
        for rule in policy.holds_on(subject).filter(|rule| rule.selects(&[object])) {
            add(&rule.fields, format!("hold {:?} ({}) keeps it for {}", rule.name, rule.mode, rule.setters_text()));
        }
        for rule in policy.migrations_of(&subject.resource).filter(|rule| rule.selects(&[object])) {
            add(
                &rule.fields,
                format!("migrate {:?} ({}) hands it from {} to {}", rule.name, rule.mode, rule.from, rule.to),
            );
        }
        let protects =
            |rule: &ProtectRule| format!("protect {:?} ({}) allows {}", rule.name, rule.mode, rule.owners_text());
        let key_rules = KeyRules::new(&policy.protection, subject, object, Moment::STORED);
        for path in
            policy.protection.sites_in(&subject.resource).iter().flat_map(|site| selected(object, &site.place.pattern))
        {
            let words = key_rules.on(&path).into_iter().map(protects);
            rules.entry(path).or_default().extend(words);
        }
        for (path, _, rule) in policy.protection.fields_in(subject, object) {
            rules.entry(path).or_default().push(protects(rule));
        }
        let count = Count::of(case).filter(|_| policy.replicas.mode.is_on());
        if let Some((path, hold)) =
            count.as_ref().and_then(|it| it.kind.count_path(&subject.version).zip(it.hold.as_ref()))
        {
            rules
                .entry(path.clone())
                .or_default()
                .push(format!("replicas ({}) holds it, since the object {hold}", policy.replicas.mode));
        }
        Self(rules)
    }

    pub fn on(&self, path: &Path) -> Vec<String> {
        let mut rules: Vec<String> = path.and_above().filter_map(|it| self.0.get(&it)).flatten().cloned().collect();
        rules.dedup();
        rules
    }
}

#[derive(Serialize)]
pub struct ProtectedKey {
    pub kind: &'static str,
    pub key: String,
    pub rule: String,
    /// Who may write it.
    pub allowed: String,
    /// Who owns it now.
    pub managers: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldField {
    pub field: String,
    pub rule: String,
    pub set_by: String,
    pub owners: Vec<String>,
}

pub fn protected_keys(
    StoredCase { policy, stored: Stored { subject, object }, .. }: StoredCase<'_, '_>,
) -> Vec<ProtectedKey> {
    let mut found = Vec::new();
    let key_rules = KeyRules::new(&policy.protection, subject, object, Moment::STORED);
    for kind in KeyKind::ALL {
        for path in selected(object, &KeyPlace::own(kind).pattern) {
            found.extend(key_rules.on(&path).into_iter().map(|rule| ProtectedKey {
                kind: kind.noun(),
                key: kind.key_in(&path).into(),
                rule: rule.name.clone(),
                allowed: rule.owners_text(),
                managers: object.owner_names(if kind.is_listed() { kind.container() } else { &path }),
            }));
        }
    }
    found.extend(policy.protection.fields_in(subject, object).into_iter().map(|(path, _, rule)| {
        let owned = owned_as(&[object], &path);
        let owners = object.entries().iter().filter(|entry| entry.set().reaches(&owned));
        ProtectedKey {
            kind: "field",
            key: path.without_values().to_string(),
            rule: rule.name.clone(),
            allowed: rule.owners_text(),
            managers: owners.map(|entry| entry.manager.to_string()).collect(),
        }
    }));
    found
}

pub fn held_fields(StoredCase { policy, stored, .. }: StoredCase<'_, '_>) -> Vec<HeldField> {
    let shown = |it: hold::HeldField<'_>| HeldField {
        field: it.path.without_values().to_string(),
        rule: it.rule.name.clone(),
        set_by: it.setter,
        owners: it.owners,
    };
    hold::held_fields(policy, stored).into_iter().map(shown).collect()
}
