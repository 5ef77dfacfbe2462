//! Keeps what an owner has set with kubectl from a deploy tool that would take it over, and then prune it.

use super::wording::Problem;
use crate::{
    change::takeovers,
    fields::Path,
    guards::{Case, Finding, Parties, Remedy},
    kubernetes::{Subresource, server_set::Moment},
    policy::{Coverage, Mode, ProtectRule},
};

/// Also returns the fields whose owners that settles.
pub(super) fn judge(Case { policy, write, route, .. }: Case<'_, '_>) -> (Vec<Finding>, Vec<Path>) {
    let (mut findings, mut settled) = (Vec::new(), Vec::new());
    if !route.mutates() || write.subresource != Subresource::None || policy.protection.rules.is_empty() {
        return (findings, settled);
    }
    for takeover in takeovers(write) {
        let coverage = Coverage::new(policy, &write.subject, [&write.new, &write.old], Moment::STORED);
        let (owner, applier) = (&*takeover.owner.manager.name, &*takeover.applier.name);
        let is_owners = |rule: &&ProtectRule| {
            if takeover.is_now { !rule.forbids_to_own(owner) } else { rule.permits(Some(owner), &write.user) }
        };
        let keeps_from_applier = |rule: &&ProtectRule| {
            if takeover.is_now { !rule.permits(Some(applier), &write.user) } else { !rule.lists_manager(applier) }
        };
        let fields = takeover.fields_where(|path| {
            let rules = coverage.protecting(path);
            rules.iter().all(is_owners) && rules.iter().any(keeps_from_applier)
        });
        if fields.is_empty() {
            continue;
        }
        let shown: Vec<Path> = fields.iter().map(Path::without_values).collect();
        let parties = Parties { manager: Some(owner.into()), fields: shown.clone(), ..Parties::default() };
        let problem = Problem::Sheltered { owner, applier, fields: &shown };
        findings.push(Finding::new(
            &problem,
            &write.subject,
            Mode::Enforce,
            parties,
            Remedy::Upkeep(takeover.edits(&fields)),
        ));
        if takeover.is_now {
            settled.extend(fields);
        }
    }
    (findings, settled)
}
