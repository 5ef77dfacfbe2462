//! The held fields of a stored object: conflicts to come, fields that nothing holds any more, and their release.

use super::{
    record::{self, Held, Record},
    tracked::{self, Standing},
    unrecorded, upkeep,
    wording::{Cure, Problem, Unprotected},
};
use crate::{
    change::{Edit, Located, owned_as},
    facts::Unguarded,
    fields::{Entry, Path},
    guards::{Finding, Inspection, Parties, Remedy, StoredCase},
    object::Stored,
    policy::{HoldRule, Mode, Policy},
};

pub(super) fn inspect(case: StoredCase<'_, '_>) -> Vec<Finding> {
    let object = &case.stored.object;
    let text = record::text_in(object);
    let record = Record::of(object, text.as_deref());
    if case.inspection == Inspection::Release {
        return Vec::from_iter(text.map(|_| release(case, record.as_ref().map_or(&[], Record::fields))));
    }
    let mut findings = Vec::new();
    let record = record.unwrap_or_else(|damage| {
        findings.push(finding(case, &Problem::Damaged(damage), None, &[record::path()], None, Remedy::Tell));
        Record::empty_for(object)
    });
    findings.extend(exposures(case, &record));
    if case.inspection.looks_for_faults() {
        findings.extend(conflicts(case, record));
    }
    findings
}

/// Without the object's content, an entry is taken to be true.
fn is_current(Stored { subject, object }: &Stored<'_>, held: &Held) -> bool {
    let at = Located::find(object, &held.path);
    !object.has_content() || !matches!(tracked::standing(held, subject, object, at.as_ref()), Standing::Outdated)
}

/// The appliers that own a field whose value is the setter's.
fn appliers_with<'o, 'a>(stored: &'o Stored<'a>, held: &Held) -> Vec<&'o Entry<'a>> {
    let owners: Vec<_> = tracked::owners(&stored.object, &held.path).collect();
    let is_handed_back = held.handed_back && is_current(stored, held);
    let is_guarded_by_conflict = owners.iter().any(|entry| entry.manager.name == held.by);
    owners.into_iter().filter(|it| it.manager.applies_object() && is_handed_back && !is_guarded_by_conflict).collect()
}

fn rules_on<'p>(policy: &'p Policy, Stored { subject, object }: &Stored<'_>, held: &Held) -> Vec<&'p HoldRule> {
    let at = Located::find(object, &held.path);
    let covers = |rule: &&HoldRule| {
        rule.is_for(subject) && rule.selects(&[object]) && tracked::is_covered(held, rule, &Vec::from_iter(&at))
    };
    policy.holds.iter().filter(covers).collect()
}

/// Why the webhook would let a deploy by `applier` reset this field.
fn why_unprotected(case: StoredCase<'_, '_>, held: &Held, applier: &str) -> Option<Unprotected> {
    let StoredCase { policy, stored, installation, .. } = case;
    if let Some(reason) = installation.why_nothing_is_guarded(policy, &stored.subject.namespace) {
        return Some(Unprotected::Unguarded(reason));
    }
    let mut fails_closed = false;
    for policy in installation.policies(policy) {
        let Some(rule) = rules_on(policy, stored, held).into_iter().find(|rule| rule.is_deployer(applier)) else {
            return Some(Unprotected::NoRule);
        };
        if !rule.is_enforced() {
            return Some(Unprotected::Mode { rule: rule.name.clone() });
        }
        if rule.fails_closed && !policy.replicas.hands_back_to(applier) {
            return Some(Unprotected::FailsOpen);
        }
        fails_closed = rule.fails_closed;
    }
    let registered = if fails_closed { &installation.holding_closed } else { &installation.holding };
    let is_missing = installation.is_registered == Some(true) && !registered.contains(&stored.subject.resource);
    is_missing.then_some(Unprotected::Unguarded(Unguarded::NotRegistered))
}

/// One finding for each applier and cause.
fn exposures(case: StoredCase<'_, '_>, record: &Record) -> Vec<Finding> {
    let mut groups: Vec<((&str, Unprotected), Vec<Path>)> = Vec::new();
    for held in record.fields() {
        let mut appliers = appliers_with(case.stored, held).into_iter().map(|entry| &*entry.manager.name);
        let Some(key) = appliers.find_map(|name| Some((name, why_unprotected(case, held, name)?))) else { continue };
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, fields)) => fields.push(held.path.clone()),
            None => groups.push((key, vec![held.path.clone()])),
        }
    }
    let exposure = |((applier, reason), fields): &((&str, Unprotected), Vec<Path>)| {
        finding(case, &Problem::Exposed { applier, fields, cause: reason }, None, fields, Some(applier), Remedy::Tell)
    };
    groups.iter().map(exposure).collect()
}

fn conflicts(case: StoredCase<'_, '_>, mut record: Record) -> Vec<Finding> {
    let StoredCase { policy, stored: Stored { subject, object }, installation, .. } = case;
    let mut findings = Vec::new();
    for conflict in unrecorded::conflicts(policy, subject, object, &record) {
        let applier = &*conflict.appliers[0].manager.name;
        let obstacle = match installation.is_registered {
            None => Some(Unprotected::Unknown),
            Some(_) => conflict.fields.iter().find_map(|held| why_unprotected(case, held, applier)),
        };
        let edits = obstacle.is_none().then(|| conflict.hand_back(object, &mut record)).flatten();
        let cure = match obstacle {
            Some(reason) => Cure::Wait(reason),
            None if edits.is_some() => Cure::HandBack,
            None => Cure::Force,
        };
        let fields: Vec<Path> = conflict.fields.iter().map(|held| held.path.clone()).collect();
        let problem = Problem::Conflict { setter: &conflict.fields[0].by, applier, fields: &fields, cure };
        let remedy = edits.map_or(Remedy::Tell, Remedy::Mend);
        findings.push(finding(case, &problem, Some(conflict.rule), &fields, Some(applier), remedy));
    }
    for finding in &mut findings {
        if let Remedy::Mend(edits) = &mut finding.remedy {
            edits.push(upkeep::edit(record.to_text().as_deref()));
        }
    }
    findings
}

/// Gives each handed-back field to its setter, and removes the record. It asks the policy nothing,
/// since the rule may be gone.
fn release(case: StoredCase<'_, '_>, recorded: &[Held]) -> Finding {
    let (mut edits, mut fields) = (vec![upkeep::edit(None)], Vec::new());
    for held in recorded {
        let field = owned_as(&[&case.stored.object], &held.path);
        let appliers = appliers_with(case.stored, held);
        fields.extend((!appliers.is_empty()).then(|| held.path.clone()));
        for applier in appliers {
            edits.push(Edit::revoke(&applier.manager, &field));
            edits.extend(applier.set().paths_within(&field).iter().map(|path| Edit::grant(&held.setter(), path)));
        }
    }
    finding(case, &Problem::Released { fields: &fields }, None, &fields, None, Remedy::Mend(edits))
}

/// Without a rule it is reported in any mode, since lowering the mode is what exposes a field.
fn finding(
    StoredCase { stored, .. }: StoredCase<'_, '_>,
    problem: &Problem<'_>,
    rule: Option<&HoldRule>,
    fields: &[Path],
    manager: Option<&str>,
    remedy: Remedy,
) -> Finding {
    let parties = Parties {
        since: None,
        rule: rule.map(|rule| rule.name.clone()),
        fields: fields.iter().map(Path::without_values).collect(),
        manager: manager.map(Into::into),
        owners: fields.first().map(|field| tracked::owner_names(&stored.object, field)).unwrap_or_default(),
    };
    Finding::new(problem, &stored.subject, rule.map_or(Mode::Enforce, |rule| rule.mode), parties, remedy)
}

/// A field that a rule holds, for `explain`.
pub struct HeldField<'p> {
    pub path: Path,
    pub rule: &'p HoldRule,
    /// The manager whose value it has.
    pub setter: String,
    pub owners: Vec<String>,
}

/// Those that are recorded, and those that a setter owns.
pub fn held_fields<'p>(policy: &'p Policy, stored: &Stored<'_>) -> Vec<HeldField<'p>> {
    let Stored { subject, object } = stored;
    let record = Record::of(object, record::text_in(object).as_deref()).unwrap_or_else(|_| Record::empty_for(object));
    let recorded = record.fields().iter().filter(|held| !held.unproven && is_current(stored, held));
    let mut found: Vec<(Held, &HoldRule)> =
        recorded.filter_map(|held| Some((held.clone(), *rules_on(policy, stored, held).first()?))).collect();
    for rule in policy.holds.iter().filter(|rule| rule.is_for(subject) && rule.selects(&[object])) {
        for held in unrecorded::fields(rule, subject, object, &record) {
            found.extend(found.iter().all(|(known, _)| known.path != held.path).then_some((held, rule)));
        }
    }
    let field = |(held, rule): (Held, _)| HeldField {
        owners: tracked::owner_names(object, &held.path),
        path: held.path,
        rule,
        setter: held.by,
    };
    found.into_iter().map(field).collect()
}
