//! Where a new reference leads: `danglingOwner`, `scope` and `cycle`.

use std::collections::{HashSet, VecDeque};

use super::{Court, MAX_CHANGED_REFERENCES, REFERENCES, field_of};
use crate::{
    facts::Answer,
    guards::{Check, Remedy, owned_path},
    policy::OnDanglingOwner,
    review::{Edit, OwnerRef},
};

/// Bounds the reads of one walk.
const MAX_ANCESTORS: usize = 16;

pub(super) fn judge(court: &mut Court<'_, '_>, old: &[OwnerRef], new: &[OwnerRef]) {
    if ![Check::DANGLING_OWNER, Check::SCOPE, Check::CYCLE].into_iter().any(|check| court.hears(check)) {
        return;
    }
    let known: HashSet<_> = old.iter().map(destination).collect();
    let added = new.iter().enumerate().filter(|(_, reference)| !known.contains(&destination(reference)));
    let write = court.case.write;
    for (index, reference) in added.take(MAX_CHANGED_REFERENCES) {
        match court.look_up(reference) {
            Answer::Found(owner) if owner.uid == reference.uid => cycle(court, reference),
            Answer::Found(owner) => {
                dangling(court, index, reference, &format!("has the UID {}, not {}", owner.uid, reference.uid));
            }
            Answer::Missing if write.home().is_empty() => dangling(court, index, reference, "does not exist"),
            Answer::Missing => {
                dangling(court, index, reference, &format!("does not exist in namespace {}", write.home()));
            }
            Answer::Namespaced => {
                let problem =
                    format!("{} is cluster-scoped, so the namespaced {reference} cannot own it.", write.subject());
                court.deny(
                    Check::SCOPE,
                    problem,
                    "It would never be garbage-collected. Name a cluster-scoped owner, or use a finalizer.",
                );
            }
            Answer::NotServed => {
                let problem = format!(
                    "{} names the owner {reference}, but {:?} serves no such kind.",
                    write.subject(),
                    reference.api_version
                );
                court.deny(
                    Check::SCOPE,
                    problem,
                    "Correct the reference's apiVersion and kind, or install that API first.",
                );
            }
            Answer::Unknown | Answer::Workloads(_) | Answer::Autoscalers(_) => {}
        }
    }
}

/// The garbage collector finds an owner by group, kind and name, so changing any of those makes a new reference.
fn destination(reference: &OwnerRef) -> [&str; 4] {
    [&reference.uid, reference.group(), &reference.kind, &reference.name]
}

fn dangling(court: &mut Court<'_, '_>, index: usize, reference: &OwnerRef, fault: &str) {
    let write = court.case.write;
    let problem = format!("{} would be garbage-collected: its owner {reference} {fault}.", write.subject());
    if court.is_audit || court.case.policy.document.controller_refs.on_dangling_owner == OnDanglingOwner::Deny {
        return court.deny(
            Check::DANGLING_OWNER,
            problem,
            "Name a live owner by its present UID, or drop the reference.",
        );
    }
    let field = field_of(reference);
    let claims = write.new.entries().iter().map(|entry| Edit::revoke(&entry.manager, &field));
    let edits = claims.chain([Edit::RemoveItem { list: owned_path(&REFERENCES), index }]).collect();
    let remedy = if court.case.route.mutates() {
        Remedy::Mend { edits, done: "The reference is dropped.".into() }
    } else {
        Remedy::Tell
    };
    court.report(Check::DANGLING_OWNER, problem, "Add it again once the owner exists.", remedy);
}

/// Walks up from `start`, nearest owners first, looking for the object that is being written.
fn cycle(court: &mut Court<'_, '_>, start: &OwnerRef) {
    let write = court.case.write;
    let own_uid = write.new.meta_text("uid");
    if own_uid.is_empty() || !court.hears(Check::CYCLE) {
        return;
    }
    let mut seen = HashSet::from([start.uid.clone()]);
    let mut chains = VecDeque::from([vec![start.clone()]]);
    while let Some(chain) = chains.pop_front() {
        let Some(last) = chain.last() else { continue };
        if last.uid == own_uid {
            let owners: Vec<String> = chain.iter().map(OwnerRef::to_string).collect();
            let problem = format!(
                "{} would own itself: it is owned by {}.",
                write.subject(),
                owners.join(", which is owned by ")
            );
            return court.deny(Check::CYCLE, problem, "Remove one of these references.");
        }
        let Answer::Found(owner) = court.look_up(last) else { continue };
        for next in owner.references.iter().filter(|_| owner.uid == last.uid) {
            if next.uid == own_uid || (seen.len() < MAX_ANCESTORS && seen.insert(next.uid.clone())) {
                chains.push_back([chain.as_slice(), std::slice::from_ref(next)].concat());
            }
        }
    }
}
