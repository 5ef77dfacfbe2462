//! `repair --from --to`, which lets the next apply overwrite or prune a field.

use std::collections::{BTreeSet, HashSet};

use super::{Advisor, flag};
use crate::{
    change::Edit,
    facts::Unholdable,
    fields::{Manager, Path, Step},
    glob::{Pattern, Patterns},
    guards::{Finding, StoredCase, migration},
    kubernetes::{KeyKind, managers::LAST_APPLIED, server_set::Moment},
    policy::{Coverage, MigrateRule, Stray},
    redact::Shown,
};

/// With more fields, a command names none, and hands over all that the managers own.
const MAX_FLAGS: usize = 40;

pub(super) struct HandOver {
    pub command: String,
    /// Those of the wanted fields that it hands over.
    pub fields: Vec<Path>,
    /// What goes with them, and is not the applier's already.
    pub others: Vec<Path>,
}

impl Advisor<'_, '_> {
    /// The error says why none of the `wanted` fields can be handed over, to follow "because".
    pub(super) fn hand_over(self, from: &[&Manager<'_>], to: &str, wanted: &[Path]) -> Result<HandOver, String> {
        let StoredCase { policy, stored, installation, .. } = self.case;
        if !installation.is_policy_known {
            return Err(Unholdable::PolicyUnread.to_string());
        }
        let (mut fields, mut reason) = (wanted.to_vec(), None);
        let running = installation.running_policy.as_ref().unwrap_or(policy);
        let coverage = Coverage::new(running, &stored.subject, [&stored.object; 2], Moment::STORED);
        let protection = |path: &Path| {
            Some(Unholdable::Protected {
                rule: coverage.guarding_owners(&stored.subject.place_of_value(path))?.name.clone(),
            })
        };
        fields.retain(|path| protection(path).map(|cause| reason = Some(cause.to_string())).is_none());

        // A field that stays can keep others with it, so the rest is tried again without it.
        let (rule, findings) = loop {
            if fields.is_empty() {
                return Err(reason.unwrap_or_default());
            }
            let rule = one_off(from, to, &fields);
            let findings = migration::one_off(self.case, &rule);
            let left = migration::left_behind(self.case, &rule, &findings);
            let staying: HashSet<Path> = left.values().flatten().flat_map(Path::and_above).collect();
            let before = fields.len();
            fields.retain(|path| !staying.contains(path));
            if fields.len() == before {
                break (rule, findings);
            }
            reason = left.keys().next().map(ToString::to_string);
        };

        let others = self.moved_besides(&findings, to, &fields);
        let is_manifest_of_kubectl = |path: &Path| KeyKind::of(path).is_some_and(|it| it.key_in(path) == LAST_APPLIED);
        let has_to_stay = |path: &&Path| {
            protection(path).is_some()
                || !(Stray::counts(&stored.subject.resource, path) || is_manifest_of_kubectl(path))
        };
        if let Some(path) = others.iter().find(has_to_stay) {
            return Err(format!("{path} would go with it"));
        }
        if findings.iter().all(|finding| finding.edits().is_empty()) {
            return Err("that entry is not stored".into());
        }
        let mut arguments: String = rule.from.iter().map(|name| flag("from", name.as_str())).collect();
        arguments.extend([if rule.takes_applied { " --applied".into() } else { String::new() }, flag("to", to)]);
        let named = rule.fields.iter().filter(|pattern| !pattern.is_whole_object());
        arguments.extend(named.map(|pattern| flag("field", &pattern.to_string())));
        Ok(HandOver { command: self.repair(&arguments), fields, others })
    }

    fn moved_besides(self, findings: &[Finding], to: &str, fields: &[Path]) -> Vec<Path> {
        let (named, around): (HashSet<&Path>, HashSet<Path>) =
            (fields.iter().collect(), fields.iter().flat_map(Path::and_above).collect());
        let mut others = self.given_to(findings, to);
        others.retain(|path| !around.contains(path) && !path.and_above().any(|above| named.contains(&above)));
        others
    }

    /// The fields that `findings` give to an applier that does not have them yet. Labels and annotations are named one by one.
    pub(super) fn given_to(self, findings: &[Finding], applier: &str) -> Vec<Path> {
        let mut given = BTreeSet::new();
        for edit in findings.iter().flat_map(Finding::edits) {
            if let Edit::Grant { manager, field } = edit
                && manager.name == applier
                && self.live(field) != Shown::Absent
                && !matches!(field.steps().last().and_then(Step::name), Some("labels" | "annotations"))
            {
                given.insert(field.clone());
            }
        }
        Path::worth_naming(&given)
    }
}

fn one_off(from: &[&Manager<'_>], to: &str, fields: &[Path]) -> MigrateRule {
    let spelled: Vec<String> =
        if fields.len() > MAX_FLAGS { vec!["*".into()] } else { fields.iter().map(Path::to_pattern).collect() };
    let patterns = spelled.iter().filter_map(|text| text.parse().ok()).collect();
    let names: BTreeSet<&str> = from.iter().map(|manager| &*manager.name).collect();
    let mut rule = MigrateRule::one_off(Vec::new(), Patterns::of(names), Pattern::new(to), patterns);
    rule.takes_applied = from.iter().any(|manager| manager.is_apply());
    rule
}
