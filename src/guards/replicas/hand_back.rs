//! Gives the ownership of a count back to the appliers that a scale or an edit took it from.

use super::wording::Problem;
use crate::{
    change::{Edit, claims_on},
    fields::{Entry, Path},
    guards::{Case, Finding, Parties, Remedy},
    kubernetes::Kind,
    object::Subject,
};

/// Makes the `handBackTo` appliers that owned the count its only owners again. Only their own old
/// `Apply` entries are put back: on a Scale, any other would damage the parent's entries.
pub(super) fn finding<'p>(
    Case { policy, write, .. }: Case<'_, '_>,
    kind: &Kind,
    new_count: i64,
    path_in: impl Fn(&Entry<'_>) -> Option<&'p Path>,
) -> Option<Finding> {
    let [old_owners, owners] = [&write.old, &write.new].map(|object| claims_on(object, &path_in));
    let appliers: Vec<_> = old_owners
        .iter()
        .filter(|(owner, _)| owner.applies_object() && policy.replicas.hands_back_to(&owner.name))
        .collect();
    let displaced = appliers.iter().filter(|(applier, _)| !owners.iter().any(|(owner, _)| owner.is(applier)));
    let takers = owners.iter().filter(|(owner, _)| owner.subresource == write.subresource.name());
    let takers: Vec<_> = takers.filter(|(owner, _)| !appliers.iter().any(|(applier, _)| applier.is(owner))).collect();
    let grants = displaced.map(|(applier, path)| Edit::grant(applier, path));
    let edits: Vec<Edit> = grants.chain(takers.iter().map(|(taker, path)| Edit::revoke(taker, path))).collect();
    if appliers.is_empty() || edits.is_empty() {
        return None;
    }
    let parties = Parties {
        fields: Vec::from_iter(kind.count_path(&write.subject.version).cloned()),
        manager: takers.first().map(|(taker, _)| taker.name.to_string()),
        owners: old_owners.iter().map(|(owner, _)| owner.to_string()).collect(),
        ..Parties::default()
    };
    let problem =
        Problem::HandedBack { count: new_count, appliers: appliers.iter().map(|(it, _)| it.to_string()).collect() };
    Some(Finding::new(&problem, &workload(kind, &write.subject), policy.replicas.mode, parties, Remedy::Mend(edits)))
}

/// The workload that a write is to, also where the object that it sends is a Scale.
pub(super) fn workload<'a>(kind: &'a Kind, subject: &Subject<'a>) -> Subject<'a> {
    Subject { kind: kind.name.as_str().into(), ..subject.clone() }
}
