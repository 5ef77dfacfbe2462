//! `badAdoption`: a new controller that Kubernetes' own controllers would have refused to be.

use super::{
    Check, Checks, controller_of,
    wording::{AdoptionFault, Problem},
};
use crate::{
    change::Write,
    facts::{Answer, LabelSet, ObjectKey, Query, Token},
    kubernetes::workloads,
    object::OwnerRef,
};

pub(super) fn judge(checks: &mut Checks<'_, '_>, write: &Write<'_>, old: &[OwnerRef], new: &[OwnerRef]) {
    let adopter =
        controller_of(new).filter(|adopter| controller_of(old).is_none_or(|previous| previous.uid != adopter.uid));
    let Some(adopter) = adopter.filter(|_| checks.is_on(Check::BadAdoption)) else { return };

    let fault = if write.old.is_terminating() {
        AdoptionFault::ObjectIsTerminating
    } else if matches!(checks.look_up(adopter, &[Check::BadAdoption]), Answer::Found(owner) if owner.uid == adopter.uid && owner.terminating)
    {
        AdoptionFault::OwnerIsTerminating
    } else if is_not_selected(checks, adopter) {
        AdoptionFault::NotSelected
    } else {
        return;
    };
    checks.deny(&Problem::BadAdoption { adopter, fault });
}

fn is_not_selected(checks: &Checks<'_, '_>, adopter: &OwnerRef) -> bool {
    if !workloads::adopts_by_selector(&adopter.qualified_kind(), &checks.subject.resource) {
        return false;
    }
    let query = Query::Workload(ObjectKey::of(adopter, checks.subject.home()));
    let Answer::Workloads(found) = checks.facts.ask(query, Check::BadAdoption.mode_in(checks.policy)) else {
        return false;
    };
    let labels = LabelSet::of(checks.object.meta("labels"));
    found.iter().any(|workload| workload.uid == Token::of(&adopter.uid) && !workload.selects(&labels))
}
