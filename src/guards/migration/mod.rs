//! Takes fields from `Update` entries and gives them to an applier, which could otherwise neither
//! prune them nor change them without force.

mod condition;
mod fields;
mod wording;

use std::collections::HashSet;

use fields::Move;
use strum::{IntoStaticStr, VariantArray};
use wording::Problem;

use super::{
    About, Call, Case, Code, Depth, Finding, Guard, Hook, Inspection, Interest, Parties, Remedy, StoredCase, hook::KEYS,
};
use crate::{
    change::{Edit, Write, selected},
    fields::{Entry, Manager, Path},
    kubernetes::{Catalog, KeyKind, Resource, Subresource, server_set::Moment},
    object::{Object, Stored, Subject},
    policy::{KeyRules, MigrateRule, Policy, ProtectRule},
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

    fn judge(Case { policy, write, route, facts }: Case<'_, '_>) -> Vec<Finding> {
        let mut rules = policy.migrations_of(&write.subject.resource).peekable();
        if rules.peek().is_none() || !route.mutates() || write.subresource != Subresource::None {
            return Vec::new();
        }
        let Some(name) = write.manager(None) else { return Vec::new() };
        let moment = Moment { is_create: write.is_create(), is_early: true };
        let key_rules = KeyRules::new(&policy.protection, &write.subject, &write.new, moment);
        let plan = Plan {
            policy,
            subject: &write.subject,
            object: &write.new,
            stored: &write.old,
            catalog: &facts.catalog,
            key_rules,
        };
        let mut findings = Vec::new();
        for rule in rules {
            let is_party = rule.to.matches(name) || (!rule.fields.is_empty() && rule.from.matches(name));
            if !is_party || !rule.selects(&write.objects()) {
                continue;
            }
            // Borrowing the applier's name must not be a way to a protected key.
            let permits = |protecting: &ProtectRule| protecting.permits(Some(name), &write.user);
            let allows = |protecting: &ProtectRule, applier: &str| {
                if applier == name { permits(protecting) } else { protecting.lists_manager(applier) }
            };
            let moves = fields::moves(&plan, rule, allows);
            if let Some(applier) = rule.to.matches(name).then(|| applier_of(write, name)).flatten() {
                findings.extend(plan.key_finding(rule, &applier, &moves, permits));
            }
            findings.extend(moves.iter().map(|each| plan.field_finding(rule, each)));
        }
        findings
    }

    fn audits(policy: &Policy, _: &Catalog, inspection: Inspection) -> Vec<(Resource, Depth)> {
        let rules = policy.migrations.iter().filter(|_| inspection.looks_for_faults());
        let reads = |rule: &MigrateRule| {
            let depth = if rule.fields.is_empty() { Depth::Metadata } else { Depth::Whole };
            rule.resources.iter().map(|resource| (resource.clone(), depth)).collect::<Vec<_>>()
        };
        rules.flat_map(reads).collect()
    }

    fn inspect(StoredCase { policy, stored, inspection, facts, .. }: StoredCase<'_, '_>) -> Vec<Finding> {
        let (plan, Stored { subject, object }) = (Plan::of_stored(policy, stored, &facts.catalog), stored);
        let mut findings = Vec::new();
        for rule in policy.migrations_of(&subject.resource) {
            if !inspection.looks_for_faults() || !rule.selects(&[object]) {
                continue;
            }
            let moves = fields::moves(&plan, rule, ProtectRule::lists_manager);
            for applier in object.entries().iter().filter(|entry| rule.is_applier(&entry.manager)) {
                let allows = |protecting: &ProtectRule| !protecting.rules_out_manager(&applier.manager.name);
                findings.extend(plan.key_finding(rule, applier, &moves, allows));
            }
            findings.extend(moves.iter().map(|each| plan.field_finding(rule, each)));
        }
        findings
    }
}

/// What a rule that is not in the policy would hand over. Unlike the policy's, it leaves keys outside its `fields` alone.
pub fn one_off(StoredCase { policy, stored, facts, .. }: StoredCase<'_, '_>, rule: &MigrateRule) -> Vec<Finding> {
    let plan = Plan::of_stored(policy, stored, &facts.catalog);
    fields::moves(&plan, rule, ProtectRule::lists_manager).iter().map(|each| plan.field_finding(rule, each)).collect()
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
    found.or_else(|| may_be_empty_apply(write, &manager).then_some(Entry::new(manager, None)))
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
    /// As it is stored now, which shows what the applier has just lost.
    stored: &'c Object<'a>,
    catalog: &'c Catalog,
    key_rules: KeyRules<'c, 'a>,
}

impl<'c, 'a> Plan<'c, 'a> {
    fn of_stored(policy: &'c Policy, Stored { subject, object }: &'c Stored<'a>, catalog: &'c Catalog) -> Self {
        let key_rules = KeyRules::new(&policy.protection, subject, object, Moment::STORED);
        Self { policy, subject, object, stored: object, catalog, key_rules }
    }

    /// The entries after the write, and then those before it.
    fn entries(&self) -> impl Iterator<Item = &'c Entry<'a>> + use<'c, 'a> {
        self.object.entries().iter().chain(self.stored.entries())
    }

    fn entries_of(&self, applier: &Manager<'_>) -> impl Iterator<Item = &'c Entry<'a>> {
        self.entries().filter(|entry| entry.manager.is(applier))
    }

    /// Says of one field whether an enforced `hold` rule keeps it, or something in it, from `applier` if `setter` set it.
    fn held_against(&self, applier: &str, setter: &str) -> impl Fn(&Path) -> bool + use<> {
        let rules = self.policy.holds_on(self.subject).filter(|rule| {
            rule.is_enforced()
                && rule.is_deployer(applier)
                && rule.may_be_setter(setter)
                && rule.selects(&[self.object, self.stored])
        });
        let held: HashSet<Path> =
            rules.flat_map(|rule| &rule.fields).flat_map(|it| selected(self.object, it)).collect();
        let around: HashSet<Path> = held.iter().flat_map(Path::and_above).collect();
        move |path| !held.is_empty() && (around.contains(path) || path.and_above().any(|above| held.contains(&above)))
    }

    fn field_finding(&self, rule: &MigrateRule, Move { from, to, paths, emptied }: &Move) -> Finding {
        let parties = |fields| Parties {
            since: None,
            rule: Some(rule.name.clone()),
            fields,
            manager: Some(to.name.to_string()),
            owners: vec![from.to_string()],
        };
        if paths.is_empty() {
            let problem = Problem::TooLarge { rule, from: &from.name };
            return Finding::new(&problem, self.subject, rule.mode, parties(Vec::new()), Remedy::Tell);
        }
        let edits = paths.iter().flat_map(|path| [Edit::revoke(from, path), Edit::grant(to, path)]);
        let edits = edits.chain(emptied.iter().map(|path| Edit::revoke(from, path)));
        let named = Path::worth_naming(paths);
        let problem = Problem::Fields { rule, from: &from.name, applier: &to.name, fields: &named };
        Finding::new(&problem, self.subject, rule.mode, parties(named.clone()), Remedy::Mend(edits.collect()))
    }

    /// The declared and abandoned keys that `rule` hands to `applier`, besides those that go in `moves`.
    /// A protected key only goes if each enforced rule on it `allows` that.
    fn key_finding(
        &self,
        rule: &MigrateRule,
        applier: &Entry<'_>,
        moves: &[Move],
        allows: impl Fn(&ProtectRule) -> bool,
    ) -> Option<Finding> {
        let (mut edits, mut keys) = (Vec::new(), Vec::new());
        for kind in KeyKind::IN_METADATA {
            let declared = applier.keys_in(kind.container());
            for legacy in self.object.entries().iter().filter(|entry| rule.is_legacy(&entry.manager)) {
                let held = self.held_against(&applier.manager.name, &legacy.manager.name);
                for path in legacy.keys_in(kind.container()).into_iter().filter(|path| !held(path)) {
                    let is_allowed = || self.key_rules.on(&path).into_iter().all(|it| !it.is_enforced() || allows(it));
                    let is_wanted = declared.binary_search(&path).is_ok() || rule.abandons(path.steps());
                    if is_wanted && !moves.iter().any(|it| it.paths.contains(&path)) && is_allowed() {
                        edits.extend([Edit::revoke(&legacy.manager, &path), Edit::grant(&applier.manager, &path)]);
                        keys.push((kind, path));
                    }
                }
            }
        }
        let parties = Parties {
            since: None,
            rule: Some(rule.name.clone()),
            owners: self.stored.owner_names(&keys.first()?.1),
            fields: keys.iter().map(|(_, path)| path.clone()).collect(),
            manager: Some(applier.manager.name.to_string()),
        };
        let problem = Problem::Keys { rule, applier: &applier.manager.name, keys: &keys };
        Some(Finding::new(&problem, self.subject, rule.mode, parties, Remedy::Mend(edits)))
    }
}
