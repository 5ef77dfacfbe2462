//! Takes labels and annotations from a tool's old `Update` entries, which would otherwise keep them
//! for ever after it has moved to server-side apply.

mod condition;
mod wording;

use strum::{IntoStaticStr, VariantArray};
use wording::LegacyEntry;

use super::{
    About, Call, Case, Code, Depth, Finding, Guard, Hook, Inspection, Interest, Parties, Remedy, StoredCase, hook::KEYS,
};
use crate::{
    change::{Edit, Write},
    fields::{Entry, Manager},
    kubernetes::{Catalog, KeyKind, Resource, Subresource, server_set::Moment},
    object::{Object, Stored, Subject},
    policy::{MigrateRule, Mode, Policy, ProtectRule},
};

pub struct Migration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Check {
    LegacyEntry,
}

impl Code for Check {
    fn about(self) -> About {
        match self {
            Self::LegacyEntry => About::BOTH,
        }
    }
}

impl Guard for Migration {
    const NAME: &'static str = "migration";
    const HOOKS: &'static [&'static Hook] = &[&KEYS];
    type Check = Check;

    fn wants(_: &Hook, policy: &Policy, _: &Catalog) -> Interest {
        let calls =
            resources(policy).map(|resource| Call { operations: Call::WRITES, resource, subresources: Vec::new() });
        Interest {
            calls: calls.collect(),
            conditions: vec![condition::build(&policy.migrations)],
            ..Interest::default()
        }
    }

    fn judge(Case { policy, write, route, .. }: Case<'_, '_>) -> Vec<Finding> {
        if !route.mutates() || write.subresource != Subresource::None {
            return Vec::new();
        }
        let moment = Moment { is_create: write.is_create(), is_early: true };
        let plan = Plan { policy, subject: &write.subject, object: &write.new, moment };
        let finding = |rule: &MigrateRule| {
            let name = write.manager(None).filter(|name| rule.to.matches(name))?;
            let applier = applier_of(write, name)?;
            // Borrowing the applier's name must not be a way to a protected key.
            plan.finding(rule, &applier, |protecting| protecting.permits(Some(name), &write.user))
        };
        policy.migrations_of(&write.subject.resource, Mode::Audit).filter_map(finding).collect()
    }

    fn audits(policy: &Policy, _: &Catalog, inspection: Inspection) -> Vec<(Resource, Depth)> {
        resources(policy)
            .filter(|_| inspection.looks_for_faults())
            .map(|resource| (resource, Depth::Metadata))
            .collect()
    }

    fn inspect(
        StoredCase { policy, stored: Stored { subject, object }, inspection, .. }: StoredCase<'_, '_>,
    ) -> Vec<Finding> {
        let plan = Plan { policy, subject, object, moment: Moment::STORED };
        let mut findings = Vec::new();
        for rule in policy.migrations_of(&subject.resource, Mode::Audit).filter(|_| inspection.looks_for_faults()) {
            for applier in object.entries().iter().filter(|entry| rule.is_applier(&entry.manager)) {
                findings.extend(
                    plan.finding(rule, applier, |protecting| !protecting.rules_out_manager(&applier.manager.name)),
                );
            }
        }
        findings
    }
}

fn resources(policy: &Policy) -> impl Iterator<Item = Resource> {
    policy.migrations.iter().flat_map(|rule| rule.resources.clone())
}

/// The writer's `Apply` entry. An apply that declares nothing leaves none, and may still have abandoned keys.
fn applier_of<'w>(write: &'w Write<'_>, name: &'w str) -> Option<Entry<'w>> {
    let manager = Manager {
        name: name.into(),
        operation: "Apply".into(),
        api_version: write.subject.api_version().into(),
        ..Manager::default()
    };
    let found = write.new.entries().iter().find(|entry| entry.manager.is(&manager)).cloned();
    found.or_else(|| may_be_empty_apply(write, &manager).then_some(Entry { manager, fields: None }))
}

/// Whether a write that left no `Apply` entry can have been an apply. Any update that sets a field
/// leaves an `Update` entry, and one that removes a field changes another manager's.
fn may_be_empty_apply(write: &Write<'_>, applier: &Manager<'_>) -> bool {
    let [old, new] = [&write.old, &write.new].map(|object| -> Vec<_> {
        let others = object.entries().iter().filter(|entry| !entry.manager.is(applier));
        others.map(|entry| (&entry.manager, entry.fields)).collect()
    });
    let has_updated = new.iter().any(|(manager, _)| manager.name == applier.name && manager.subresource.is_empty());
    !write.is_create() && write.field_manager.is_some() && !has_updated && old == new
}

/// A written or a stored object whose old entries are to give keys up.
struct Plan<'c, 'a> {
    policy: &'c Policy,
    subject: &'c Subject<'a>,
    object: &'c Object<'a>,
    moment: Moment,
}

impl Plan<'_, '_> {
    /// What `rule` hands to `applier`. A protected key only goes if each enforced rule on it `allows` that.
    fn finding(
        &self,
        rule: &MigrateRule,
        applier: &Entry<'_>,
        allows: impl Fn(&ProtectRule) -> bool,
    ) -> Option<Finding> {
        let (mut edits, mut keys) = (Vec::new(), Vec::new());
        for kind in KeyKind::IN_METADATA {
            let declared = applier.keys_in(kind.container());
            for legacy in self.object.entries().iter().filter(|entry| rule.is_legacy(&entry.manager)) {
                for path in legacy.keys_in(kind.container()) {
                    let is_allowed = || {
                        let protecting = self.policy.protection.own_rules(self.subject, kind, &path, self.moment);
                        protecting.into_iter().all(|it| it.mode != Mode::Enforce || allows(it))
                    };
                    if (declared.binary_search(&path).is_ok() || rule.abandons(path.steps())) && is_allowed() {
                        edits.extend([Edit::revoke(&legacy.manager, &path), Edit::grant(&applier.manager, &path)]);
                        keys.push((kind, path));
                    }
                }
            }
        }
        let parties = Parties {
            rule: Some(rule.name.clone()),
            owners: self.object.owner_names(&keys.first()?.1),
            fields: keys.iter().map(|(_, path)| path.clone()).collect(),
            manager: Some(applier.manager.name.to_string()),
        };
        let problem = LegacyEntry { rule, applier: &applier.manager.name, keys: &keys };
        Some(Finding::new(&problem, self.subject, rule.mode, parties, Remedy::Mend(edits)))
    }
}
