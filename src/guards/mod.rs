//! The guards: policy, write and facts in, findings out. They have no client, clock or metrics.

#[cfg(test)]
mod cases;
pub mod controller_refs;
mod finding;
mod migration;
pub mod protected_keys;
pub mod replicas;
mod verdict;

use std::collections::HashSet;

pub use finding::{Check, Finding, Remedy};
pub use verdict::{Action, Outcome, Verdict};

use crate::{
    facts::{Facts, Installation},
    fields::{Entry, FieldPath, Manager},
    policy::{Mode, Policy},
    review::{Edit, Operation, Write},
};

/// Which guards a webhook entry runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Mutate,
    MutateReplicas,
    MutateReferences,
    MutateKeys,
    Validate,
    /// Only the enforced rules that fail closed. The mutating side has reported the others.
    ValidateKeys,
    /// Only the enforced rules that say `failOpen`.
    ValidateFailOpenKeys,
}

impl Route {
    pub const ALL: [Self; 7] = [
        Self::Mutate,
        Self::MutateReplicas,
        Self::MutateReferences,
        Self::MutateKeys,
        Self::Validate,
        Self::ValidateKeys,
        Self::ValidateFailOpenKeys,
    ];

    pub fn path(self) -> &'static str {
        match self {
            Self::Mutate => "/mutate",
            Self::MutateReplicas => "/mutate/replicas",
            Self::MutateReferences => "/mutate/references",
            Self::MutateKeys => "/mutate/keys",
            Self::Validate => "/validate",
            Self::ValidateKeys => "/validate/keys",
            Self::ValidateFailOpenKeys => "/validate/fail-open-keys",
        }
    }

    pub fn mutates(self) -> bool {
        matches!(self, Self::Mutate | Self::MutateReplicas | Self::MutateReferences | Self::MutateKeys)
    }
}

/// Everything that a guard may look at.
#[derive(Clone, Copy)]
pub struct Case<'c, 'a> {
    pub policy: &'c Policy,
    pub write: &'c Write<'a>,
    pub facts: &'c Facts<'c>,
    pub route: Route,
}

/// Runs the route's guards. Until `facts` has no questions left, the findings are provisional.
pub fn judge(case: Case<'_, '_>) -> Vec<Finding> {
    let Case { policy, write, route, .. } = case;
    let mut findings = Vec::new();
    // A stale update looks like a removal of all that came since. It has a 409 coming, which
    // controllers retry. Only one that is not truly stale gets as far as validation.
    if !matches!(write.operation, Operation::Create | Operation::Update)
        || (route.mutates() && write.is_stale())
        || policy.exempts(&write.namespace, &write.user)
    {
        return findings;
    }
    if matches!(route, Route::Mutate | Route::MutateReplicas) {
        replicas::judge(case, &mut findings);
    }
    if write.subresource == "scale" || write.user.is_built_in() {
        return findings;
    }
    if matches!(route, Route::Mutate | Route::MutateReferences | Route::Validate) {
        controller_refs::judge(case, &mut findings);
    }
    if !matches!(route, Route::MutateReplicas | Route::MutateReferences) {
        protected_keys::judge(case, &mut findings);
    }
    if matches!(route, Route::Mutate | Route::MutateKeys) {
        migration::judge(case, &mut findings);
    }
    findings
}

/// What to look for in a stored object, which is passed as a [`Write::stored`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inspection {
    Everything,
    /// Only faults in managedFields, which need no lookup.
    Ownership,
    /// Counts to return to their scaler before an uninstall.
    HandedBackCounts,
}

pub fn inspect(case: Case<'_, '_>, inspection: Inspection, installation: &Installation) -> Vec<Finding> {
    let Case { policy, write, .. } = case;
    if write.new.is_terminating() || installation.always_excludes(&write.namespace) {
        return Vec::new();
    }
    let count = replicas::stored::Count::of(case);
    if inspection == Inspection::HandedBackCounts {
        return Vec::from_iter(count.and_then(|count| count.release()));
    }
    let mut findings = Vec::new();
    if !policy.exempts_namespace(&write.namespace) && !installation.excludes(&write.namespace) {
        findings.extend(count.iter().flat_map(|count| count.conflicts(installation)));
        if inspection == Inspection::Everything {
            controller_refs::inspect(case, &mut findings);
        }
        protected_keys::stored::inspect(case, &mut findings);
        migration::inspect(case, &mut findings);
    }
    findings.retain(|finding| policy.effective(finding.mode) != Mode::Off);
    for finding in findings.iter_mut().filter(|finding| policy.effective(finding.mode) != Mode::Enforce) {
        if matches!(finding.remedy, Remedy::Mend { .. }) {
            finding.remedy = Remedy::Tell;
            finding.advice = "fieldwarden repair mends that once the mode is enforce.".into();
        }
    }
    // No mode or exemption hides this one, since those are what cause it.
    findings.extend(count.and_then(|count| count.exposure(installation)));
    findings
}

/// The edits that give a field the owners that it has in the stored object. The field's path can
/// differ with the API version of the entry.
fn restore_owners(write: &Write<'_>, field: impl Fn(&Entry<'_>) -> Option<FieldPath>) -> Vec<Edit> {
    let [old, new] = [&write.old, &write.new].map(|object| -> Vec<(&Manager<'_>, FieldPath)> {
        object
            .entries()
            .iter()
            .filter_map(|entry| Some((&entry.manager, field(entry).filter(|path| entry.owns(path))?)))
            .collect()
    });
    let mut edits = Vec::new();
    for (these, others, edit) in
        [(&new, &old, Edit::revoke as fn(&Manager<'_>, &FieldPath) -> Edit), (&old, &new, Edit::grant)]
    {
        let others: HashSet<_> = others.iter().map(|(manager, _)| manager.identity()).collect();
        edits.extend(
            these
                .iter()
                .filter(|(manager, _)| !others.contains(&manager.identity()))
                .map(|(manager, path)| edit(manager, path)),
        );
    }
    edits
}

/// The first few items, and how many more there are.
pub fn summarize<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 3;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match (shown.as_slice(), items.count()) {
        ([first @ .., last], 0) if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        (_, 0) => shown.concat(),
        (_, more) => format!("{} and {more} more", shown.join(", ")),
    }
}

fn owned_path(path: &[&str]) -> Vec<String> {
    path.iter().map(|&step| step.to_owned()).collect()
}
