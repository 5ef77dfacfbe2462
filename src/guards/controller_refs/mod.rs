//! Rejects owner references that conflict, steal an object or would get it garbage-collected.

mod adoption;
mod controller;
mod overlap;
mod owner;

use super::{Case, Check, Finding, Remedy};
use crate::{
    facts::{Answer, ObjectKey, Query},
    fields::FieldPath,
    policy::{Mode, Policy},
    review::{Denial, OwnerRef},
};

pub(super) fn judge(case: Case<'_, '_>, findings: &mut Vec<Finding>) {
    let Case { policy, write, facts, .. } = case;
    // These keep the stored references, whatever a write to their subresources says.
    if !write.subresource.is_empty() && (write.resource.is("pods") || facts.catalog.is_custom(&write.resource)) {
        return;
    }
    let mut court = Court { case, findings, is_audit: false };
    if write.new.meta("ownerReferences") != write.old.meta("ownerReferences")
        && policy.document.controller_refs.resources.contains(&write.resource)
    {
        let (old, new) = (write.old.references(), write.new.references());
        controller::judge(&mut court, &old, &new);
        controller::judge_dropped_owners(&mut court, &old, &new);
        owner::judge(&mut court, &old, &new);
        adoption::judge(&mut court, &old, &new);
    }
    if write.is_create() && write.subresource.is_empty() {
        overlap::judge(&mut court);
    }
}

/// The checks that need no change to judge: every reference counts as new.
pub(super) fn inspect(case: Case<'_, '_>, findings: &mut Vec<Finding>) {
    let mut court = Court { case, findings, is_audit: true };
    if case.policy.document.controller_refs.resources.contains(&case.write.resource) {
        owner::judge(&mut court, &[], &case.write.new.references());
    }
    overlap::judge(&mut court);
}

/// The mode that the policy gives one of this guard's checks.
pub fn mode_of(policy: &Policy, check: Check) -> Mode {
    let section = &policy.document.controller_refs;
    let own = match check {
        Check::MULTIPLE => section.checks.multiple,
        Check::TAKEOVER => section.checks.takeover,
        Check::HAND_OVER => section.checks.hand_over.unwrap_or(section.checks.takeover.min(Mode::Warn)),
        Check::DANGLING_OWNER => section.checks.dangling_owner,
        Check::RELEASE => section.checks.release,
        Check::BAD_ADOPTION => section.checks.bad_adoption,
        Check::SCOPE => section.checks.scope,
        Check::CYCLE => section.checks.cycle,
        Check::SELECTOR_OVERLAP => section.checks.selector_overlap,
        _ => Mode::Off,
    };
    policy.effective(section.mode.min(own))
}

/// A case and its findings so far.
struct Court<'c, 'a> {
    case: Case<'c, 'a>,
    findings: &'c mut Vec<Finding>,
    /// An audit only reports: no reference of a stored object is ever edited.
    is_audit: bool,
}

impl Court<'_, '_> {
    /// Asked before any lookup, so that a check that is off costs nothing.
    fn hears(&self, check: Check) -> bool {
        mode_of(self.case.policy, check) != Mode::Off
    }

    fn deny(&mut self, check: Check, problem: String, advice: impl Into<String>) {
        self.report(check, problem, advice, Remedy::Deny(Denial::Forbidden));
    }

    fn report(&mut self, check: Check, problem: String, advice: impl Into<String>, remedy: Remedy) {
        self.findings.push(Finding {
            check,
            mode: mode_of(self.case.policy, check),
            problem,
            advice: advice.into(),
            remedy,
        });
    }

    fn look_up(&self, reference: &OwnerRef) -> Answer {
        self.case.facts.ask(Query::Metadata(key_of(reference, self.case.write.home())))
    }
}

/// What `reference` names, for an object in `namespace`.
pub fn key_of(reference: &OwnerRef, namespace: &str) -> ObjectKey {
    ObjectKey {
        api_version: reference.api_version.clone(),
        kind: reference.kind.clone(),
        namespace: namespace.into(),
        name: reference.name.clone(),
    }
}

/// Bounds the reads that one write can cause. Real objects have an owner or two.
const MAX_CHANGED_REFERENCES: usize = 32;
const REFERENCES: [&str; 2] = ["metadata", "ownerReferences"];

fn field_of(reference: &OwnerRef) -> FieldPath {
    FieldPath::of(&REFERENCES).item("uid", &reference.uid)
}

fn controller_of(references: &[OwnerRef]) -> Option<&OwnerRef> {
    references.iter().find(|reference| reference.controller)
}
