//! Keeps what an owner has set with kubectl from a deploy tool that would take it over, and then prune it.

use super::wording::Problem;
use crate::{
    change::{Direction, Edit, Shift, Verb, takeovers},
    fields::{Manager, Path},
    guards::{Case, Finding, Parties, Remedy},
    kubernetes::{Subresource, server_set::Moment},
    policy::{Coverage, Mode, ProtectRule},
    tools,
};

/// A field that goes from its owner to a deploy tool in this write, and that we take from the tool again.
pub(super) struct Rescued {
    field: Path,
    owner: Manager<'static>,
    applier: Manager<'static>,
}

impl Rescued {
    pub fn settles(&self, Shift { manager, path, direction }: &Shift<'_, '_>) -> bool {
        path.is_within(&self.field)
            && manager.is(if *direction == Direction::Gain { &self.applier } else { &self.owner })
    }
}

pub(super) fn judge(Case { policy, write, route, .. }: Case<'_, '_>) -> (Vec<Finding>, Vec<Rescued>) {
    let (mut findings, mut settled) = (Vec::new(), Vec::new());
    if !route.mutates() || write.subresource != Subresource::None || policy.protection.rules.is_empty() {
        return (findings, settled);
    }
    // Anyone can make a write look like a takeover, so only one that the tool does make counts.
    for takeover in takeovers(write).into_iter().filter(|it| tools::takes_over(&it.applier.name, &it.owner.manager)) {
        let (owner, applier) = (&*takeover.owner.manager.name, &*takeover.applier.name);
        let loses_its_claim = takeover.owner.manager.is_apply();
        let has_deployed = write.old.entries().iter().any(|entry| entry.manager.is(takeover.applier));
        if loses_its_claim && !(has_deployed && write.field_manager.as_deref() == Some(applier)) {
            continue;
        }
        let coverage = Coverage::new(policy, &write.subject, [&write.new, &write.old], Moment::STORED);
        let is_owners = |rule: &&ProtectRule| {
            if takeover.is_now { !rule.forbids_to_own(owner) } else { rule.permits(Some(owner), &write.user) }
        };
        let keeps_from_applier = |rule: &&ProtectRule| {
            let may_be_an_owner =
                if takeover.is_now { rule.permits(Some(applier), &write.user) } else { rule.lists_manager(applier) };
            rule.verbs.contains(&Verb::Remove) && !may_be_an_owner
        };
        let fields = takeover.fields_where(|path| {
            let rules = coverage.protecting(path);
            rules.iter().all(is_owners) && rules.iter().any(keeps_from_applier)
        });
        if fields.is_empty() {
            continue;
        }
        let mut edits = takeover.edits(&fields);
        // An owner that applies would get a 409 from its own shelter, so that gets only the map around the field. What nobody
        // owns is only pruned with a map that nobody owns.
        if let (true, Some(shelter)) = (loses_its_claim, takeover.owner.manager.shelter()) {
            edits.retain(|edit| !matches!(edit, Edit::Grant { .. }));
            let is_unowned = |holder: &Path| !holder.is_item() && !takeover.had(holder);
            let holders = fields.iter().map(|field| field.up(1)).filter(is_unowned);
            edits.extend(holders.map(|holder| Edit::grant(&shelter, &holder)));
        }
        let shown: Vec<Path> = fields.iter().map(Path::without_values).collect();
        let parties = Parties { manager: Some(owner.into()), fields: shown.clone(), ..Parties::default() };
        let problem = Problem::Sheltered { owner, applier, fields: &shown, loses_its_claim };
        let remedy = if loses_its_claim { Remedy::Mend(edits) } else { Remedy::Upkeep(edits) };
        findings.push(Finding::new(&problem, &write.subject, Mode::Enforce, parties, remedy));
        if takeover.is_now {
            let [owner, applier] = [&takeover.owner.manager, takeover.applier].map(Manager::to_static);
            settled.extend(fields.into_iter().map(|field| Rescued {
                field,
                owner: owner.clone(),
                applier: applier.clone(),
            }));
        }
    }
    (findings, settled)
}
