//! Changes to who controls an object: `multiple`, `takeover`, `handOver` and `release`.

use std::collections::HashSet;

use super::{Court, MAX_CHANGED_REFERENCES, controller_of, field_of};
use crate::{
    facts::Answer,
    guards::{Case, Check, Remedy, summarize},
    review::{Denial, OwnerRef},
};

const RELEASE_ADVICE: &str = "Keep the reference, or list this hand-over under controllerRefs.transfers.";

pub(super) fn judge(court: &mut Court<'_, '_>, old: &[OwnerRef], new: &[OwnerRef]) {
    // The API server drops a repeated reference, though on a patch only after we have seen it.
    let mut seen = HashSet::new();
    let controllers: Vec<&OwnerRef> =
        new.iter().filter(|reference| reference.controller && seen.insert(&reference.uid)).collect();
    match (controller_of(old), controllers.as_slice()) {
        (_, [_, _, ..]) => multiple(court, &controllers),
        (Some(previous), [next]) if !is_same_owner(court, previous, next) => takeover(court, previous, next),
        (Some(previous), []) => release(court, previous),
        _ => {}
    }
}

/// A reference is its UID, as long as it still leads to it. One that is bent to lead nowhere would
/// make the controller look gone to the next write.
fn is_same_owner(court: &Court<'_, '_>, previous: &OwnerRef, next: &OwnerRef) -> bool {
    let has_moved_group = (&previous.kind, &previous.name) == (&next.kind, &next.name);
    previous.uid == next.uid
        && (has_same_name(previous, next)
            || match court.look_up(next) {
                Answer::Found(owner) => owner.uid == next.uid,
                Answer::Unknown => has_moved_group,
                _ => false,
            })
}

fn multiple(court: &mut Court<'_, '_>, controllers: &[&OwnerRef]) {
    let problem = format!(
        "{} can have one controller, but this write names {}.",
        court.case.write.subject(),
        summarize(controllers)
    );
    let advice = "Give each its own object, or set controller: true on one reference only.";
    court.report(Check::MULTIPLE, problem, advice, Remedy::Deny(Denial::Invalid));
}

fn takeover(court: &mut Court<'_, '_>, previous: &OwnerRef, next: &OwnerRef) {
    let check = if is_hand_over(court, previous, next) { Check::HAND_OVER } else { Check::TAKEOVER };
    if !court.hears(check) || is_transfer(court, previous, Some(next)) {
        return;
    }
    // The reference is evidence enough, since the garbage collector soon acts on one whose owner is
    // gone. A lookup can only acquit.
    let existence = match court.look_up(previous) {
        Answer::Found(owner) if owner.uid == previous.uid && !owner.terminating => ", which still exists",
        Answer::Unknown if !has_same_name(previous, next) => "",
        _ => return,
    };
    let subject = court.case.write.subject();
    if check == Check::HAND_OVER {
        let problem = format!("The manager that made {previous} the controller of {subject} now hands it to {next}.");
        return court.deny(check, problem, "If that is meant, list it under controllerRefs.transfers.");
    }
    let problem = format!("{subject} is controlled by {previous}{existence}, so {next} cannot take it.");
    let advice =
        format!("Give {next} an object of its own, or if the move is meant, list it under controllerRefs.transfers.");
    court.deny(check, problem, advice);
}

/// Whether an operator is moving its own object between its own resources. Two objects of one kind
/// are rivals instead: one operator acts for both, and would move the object back and forth.
fn is_hand_over(court: &Court<'_, '_>, previous: &OwnerRef, next: &OwnerRef) -> bool {
    let Case { write, facts, .. } = court.case;
    let is_sibling_kind = next.group() == previous.group() && !next.kind.eq_ignore_ascii_case(&previous.kind);
    let set_the_reference =
        |manager: &str| write.old.owners_of(&field_of(previous)).any(|entry| entry.manager.name == manager);
    facts.catalog.is_custom_kind(previous.group(), &previous.kind)
        && (is_sibling_kind || next.qualified_kind() == "Pod")
        && write.manager(Some(&field_of(next))).is_some_and(set_the_reference)
}

fn release(court: &mut Court<'_, '_>, previous: &OwnerRef) {
    if is_released_from_living_owner(court, previous) {
        let problem = format!(
            "This write takes {} away from its controller, {previous}, which still exists.",
            court.case.write.subject()
        );
        court.deny(Check::RELEASE, problem, RELEASE_ADVICE);
    }
}

/// References to other owners than the controller, which only the manager that set one may drop.
pub(super) fn judge_dropped_owners(court: &mut Court<'_, '_>, old: &[OwnerRef], new: &[OwnerRef]) {
    let write = court.case.write;
    // A write that names no manager and only removes may well be that manager's.
    let Some(writer) = write.manager(None) else { return };
    let kept: HashSet<&str> = new.iter().map(|reference| reference.uid.as_str()).collect();
    let dropped = old.iter().filter(|reference| !reference.controller && !kept.contains(reference.uid.as_str()));
    for reference in dropped.take(MAX_CHANGED_REFERENCES) {
        let field = field_of(reference);
        let setters: Vec<_> = write.old.owners_of(&field).map(|entry| &entry.manager).collect();
        let is_anothers = !setters.is_empty() && setters.iter().all(|setter| setter.name != writer);
        if is_anothers && is_released_from_living_owner(court, reference) {
            let problem = format!(
                "This write takes {} away from its owner {reference}, which still exists. That reference was set by {}.",
                write.subject(),
                summarize(setters)
            );
            court.deny(Check::RELEASE, problem, RELEASE_ADVICE);
        }
    }
}

fn is_released_from_living_owner(court: &Court<'_, '_>, dropped: &OwnerRef) -> bool {
    court.hears(Check::RELEASE)
        && !is_transfer(court, dropped, None)
        && matches!(court.look_up(dropped), Answer::Found(owner) if owner.uid == dropped.uid && !owner.terminating)
}

/// Two objects cannot have one name, so the first of them is gone.
fn has_same_name(a: &OwnerRef, b: &OwnerRef) -> bool {
    (a.group(), &a.kind, &a.name) == (b.group(), &b.kind, &b.name)
}

/// Without `next`, whether this is the first half of a listed hand-over.
fn is_transfer(court: &Court<'_, '_>, previous: &OwnerRef, next: Option<&OwnerRef>) -> bool {
    let write = court.case.write;
    court.case.policy.transfers().any(|transfer| {
        transfer.resources.contains(&write.resource)
            && transfer.from.matches(&previous.qualified_kind())
            && next.is_none_or(|next| transfer.to.matches(&next.qualified_kind()))
            && transfer.by.as_ref().is_none_or(|by| by.iter().any(|who| who.includes(&write.user)))
    })
}
