//! One object whose old entries are to give fields up, and the findings for that.

use super::{
    deploy::{self, Pruned},
    fields::Move,
    wording::{Fate, Problem},
};
use crate::{
    change::{Edit, Located},
    fields::{Entry, Manager, Path, marks},
    guards::{Finding, Parties, Remedy},
    kubernetes::{Catalog, KeyKind, server_set::Moment},
    object::{Object, Stored, Subject},
    policy::{Coverage, Covering, MigrateRule, Policy, ProtectRule},
};

/// What becomes of a field that the applier is not known to declare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Undeclared {
    Park,
    /// The API server then prunes it at the next apply, with no webhook.
    HandOver,
}

pub(super) struct Plan<'c, 'a> {
    pub subject: &'c Subject<'a>,
    pub object: &'c Object<'a>,
    /// As it is stored now, which shows what the applier has just lost.
    pub stored: &'c Object<'a>,
    pub catalog: &'c Catalog,
    coverage: Coverage<'c>,
}

impl<'c, 'a> Plan<'c, 'a> {
    pub fn new(
        policy: &'c Policy,
        subject: &'c Subject<'a>,
        [object, stored]: [&'c Object<'a>; 2],
        catalog: &'c Catalog,
        moment: Moment,
    ) -> Self {
        Self { subject, object, stored, catalog, coverage: Coverage::new(policy, subject, [object, stored], moment) }
    }

    pub fn of_stored(policy: &'c Policy, Stored { subject, object }: &'c Stored<'a>, catalog: &'c Catalog) -> Self {
        Self::new(policy, subject, [object, object], catalog, Moment::STORED)
    }

    /// The entries after the write, and then those before it.
    pub fn entries(&self) -> impl Iterator<Item = &'c Entry<'a>> + use<'c, 'a> {
        self.object.entries().iter().chain(self.stored.entries())
    }

    pub fn entries_of(&self, applier: &Manager<'_>) -> impl Iterator<Item = &'c Entry<'a>> {
        self.entries().filter(|entry| entry.manager.is(applier))
    }

    /// What waits for the next apply, as the entries that it came from.
    pub fn parked_for(&self, applier: &Manager<'_>) -> Vec<Entry<'a>> {
        self.stored.entries().iter().filter(|entry| entry.manager.is(applier)).flat_map(Entry::migrated).collect()
    }

    /// Those of its fields that are still there, and that nobody has taken since.
    pub fn still_parked(&self, parked: &Entry<'_>) -> Vec<Path> {
        let is_left = |path: &Path| {
            self.object.owners_of(path).next().is_none() && Located::value_at(self.object, path).is_some()
        };
        parked.set().paths_where(is_left)
    }

    /// Whether a stronger rule keeps a field that `from` has set from `applier`. A `protect` rule does unless it `allows` that.
    pub fn is_outranked(&self, path: &Path, from: &str, applier: &str, allows: impl Fn(&ProtectRule) -> bool) -> bool {
        self.coverage.on(path).into_iter().any(|rule| match rule {
            Covering::Protect(rule) => !allows(rule),
            Covering::Hold(rule) => rule.is_deployer(applier) && rule.may_be_setter(from),
        })
    }

    /// The findings for an edit, or for a stored object.
    pub fn handing_over(&self, rule: &MigrateRule, moves: &[Move], undeclared: Undeclared) -> Vec<Finding> {
        let edits = |Move { from, to, paths, emptied, .. }: &Move| {
            let mut edits: Vec<Edit> = paths.iter().chain(emptied).map(|path| Edit::revoke(from, path)).collect();
            for path in paths {
                let owns = |object: &Object<'_>| object.owners_of(path).any(|entry| entry.manager.is(to));
                if undeclared == Undeclared::HandOver || owns(self.stored) {
                    edits.push(Edit::grant(to, path));
                }
                // It also tells a `hold` rule that the value is not the manifest's.
                let is_held = || self.coverage.on(path).iter().any(|rule| matches!(rule, Covering::Hold(_)));
                if !owns(self.object) && (undeclared == Undeclared::Park || is_held()) {
                    edits.push(Edit::grant(to, &marks::migrated(&from.name, path)));
                }
            }
            edits
        };
        let owned = moves.iter().filter(|each| !each.is_parked);
        owned.map(|each| self.field_finding(rule, each, Fate::HandedOver, edits(each))).collect()
    }

    pub fn at_deploy(&self, rule: &MigrateRule, each: &mut Move, pruned: &Pruned) -> Option<Finding> {
        let is_too_large = each.paths.is_empty();
        let edits = pruned.settle(self, each);
        let fate = if each.paths.iter().any(|path| pruned.has(path)) { Fate::Pruned } else { Fate::HandedOver };
        (is_too_large || !each.paths.is_empty()).then(|| self.field_finding(rule, each, fate, edits))
    }

    /// The findings for what was parked, and what no rule has pruned at this apply.
    pub fn giving_back(&self, rule: &MigrateRule, applier: &Manager<'_>, pruned: &[Pruned]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for parked in self.parked_for(applier) {
            let (from, paths) = deploy::left_over(self, &parked, pruned);
            if !paths.is_empty() {
                let edits = paths.iter().map(|path| Edit::grant(&from, path)).collect();
                let each = Move {
                    from,
                    to: applier.to_static(),
                    is_parked: true,
                    paths: paths.into_iter().collect(),
                    emptied: Vec::new(),
                };
                findings.push(self.field_finding(rule, &each, Fate::GivenBack, edits));
            }
        }
        findings
    }

    fn field_finding(
        &self,
        rule: &MigrateRule,
        Move { from, to, paths, .. }: &Move,
        fate: Fate,
        edits: Vec<Edit>,
    ) -> Finding {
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
        let named = Path::worth_naming(paths);
        let problem = Problem::Fields { rule, from: &from.name, applier: &to.name, fields: &named, fate };
        Finding::new(&problem, self.subject, rule.mode, parties(named.clone()), Remedy::Mend(edits))
    }

    /// The declared and abandoned keys that `rule` hands to `applier`, besides those that go in `moves`.
    /// A protected key only goes if each enforced rule on it `allows` that.
    pub fn key_finding(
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
                for path in legacy.keys_in(kind.container()) {
                    let is_allowed = || !self.is_outranked(&path, &legacy.manager.name, &applier.manager.name, &allows);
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
