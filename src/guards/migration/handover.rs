//! One object whose old entries are to give fields up, and the findings for that.

use std::cell::OnceCell;

use super::{
    deploy::{self, Pruned},
    fields::Move,
    wording::{Fate, Problem},
};
use crate::{
    change::{Edit, Located, User},
    fields::{Entry, Manager, Path, marks},
    guards::{Finding, Parties, Remedy},
    kubernetes::{Catalog, server_set::Moment},
    object::{Object, Stored, Subject},
    policy::{Coverage, Covering, HoldRule, MigrateRule, Mode, Policy, ProtectRule},
    record::{self, Record},
    tools,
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
    /// Its manager and its identity. Nothing for a stored object.
    pub writer: Option<(&'c str, &'c User<'a>)>,
    /// The fields in the record of the stored object. They are read when a `hold` rule first needs them.
    recorded: OnceCell<Vec<Path>>,
}

impl<'c, 'a> Plan<'c, 'a> {
    pub fn new(
        policy: &'c Policy,
        subject: &'c Subject<'a>,
        [object, stored]: [&'c Object<'a>; 2],
        catalog: &'c Catalog,
        moment: Moment,
    ) -> Self {
        let coverage = Coverage::new(policy, subject, [object, stored], moment);
        Self { subject, object, stored, catalog, coverage, writer: None, recorded: OnceCell::new() }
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

    /// Those of its fields that are still there, and that nobody has taken since.
    pub fn still_parked(&self, parked: &Entry<'_>) -> Vec<Path> {
        let is_there = |path: &Path| !self.object.has_content() || Located::value_at(self.object, path).is_some();
        let is_left = |path: &Path| self.object.owners_of(path).next().is_none() && is_there(path);
        parked.set().paths_where(is_left)
    }

    /// The name of a stronger rule that keeps a field that `from` has set from `applier`. A `protect` rule does unless it `allows` that.
    pub fn outranking(
        &self,
        path: &Path,
        from: &str,
        applier: &str,
        allows: impl Fn(&ProtectRule) -> bool,
    ) -> Option<String> {
        self.coverage.on(&self.subject.place_of_value(path)).into_iter().find_map(|rule| match rule {
            Covering::Protect(rule) => (!allows(rule)).then(|| rule.name.clone()),
            Covering::Hold(rule) => {
                let has_a_share = || self.object.owners_of(path).any(|entry| rule.knows_by_name(&entry.manager.name));
                let is_setters =
                    rule.knows_by_name(from) || (rule.may_be_setter(from) && self.has_set(&rule, from, path));
                (rule.is_deployer(applier) && (is_setters || has_a_share())).then(|| rule.name.clone())
            }
        })
    }

    /// Whether a setter that the rule knows by identity writes now, or has set this field before. Anyone can have used its name.
    fn has_set(&self, rule: &HoldRule, from: &str, path: &Path) -> bool {
        let recorded = self.recorded.get_or_init(|| {
            let record = Record::of(self.stored, record::text_in(self.stored).as_deref());
            record.map(|it| it.fields().iter().map(|held| held.path.clone()).collect()).unwrap_or_default()
        });
        let place = self.subject.place_of_value(path);
        let is_recorded = recorded.iter().any(|it| it.overlaps(&place));
        let Some((_, user)) = self.writer.filter(|(manager, _)| *manager == from) else { return is_recorded };
        // `kubectl rollout undo` names no manager, and gets that of a deploy.
        let named = if from == tools::kubectl::SERVER_SIDE_APPLY { None } else { Some(from) };
        // Anyone else's change ends a hold.
        rule.is_setter(named, user)
            || (is_recorded && Located::change_between(&place, [self.stored, self.object]).is_none())
    }

    pub fn may_own(&self, manager: &str, path: &Path) -> bool {
        self.coverage.protecting(path).iter().all(|rule| rule.lets_own(manager))
    }

    /// The findings for an edit, or for a stored object.
    pub fn handing_over(&self, rule: &MigrateRule, moves: &[Move], undeclared: Undeclared) -> Vec<Finding> {
        let mut findings = Vec::new();
        for each in moves {
            // Without the mark, an apply that changes nothing could not be told from a patch.
            let is_marked =
                self.object.entries().iter().any(|it| it.manager.is(&each.to) && it.has_mark(marks::MIGRATED));
            if !each.is_parked || !is_marked || undeclared == Undeclared::HandOver {
                findings.push(self.field_finding(rule, each, Fate::HandedOver, self.hand_over(each, undeclared)));
            }
        }
        findings
    }

    fn hand_over(&self, Move { from, to, paths, emptied, is_parked }: &Move, undeclared: Undeclared) -> Vec<Edit> {
        let place = |path: &Path| if *is_parked { marks::under(marks::PARKED, path) } else { path.clone() };
        let mut edits: Vec<Edit> = paths.iter().chain(emptied).map(|path| Edit::revoke(from, &place(path))).collect();
        for path in paths {
            let owns = |object: &Object<'_>| object.owners_of(path).any(|entry| entry.manager.is(to));
            if owns(self.object) {
                continue;
            }
            // An applier that takes the entry over would take the list of what is parked along, and its apply would wipe that.
            if undeclared == Undeclared::Park && !owns(self.stored) && !tools::takes_over(&to.name, from) {
                edits.push(Edit::grant(from, &marks::under(marks::PARKED, path)));
                edits.push(Edit::grant(to, &marks::path(marks::MIGRATED)));
                continue;
            }
            edits.push(Edit::grant(to, path));
            // It tells a `hold` rule that the value is not the manifest's.
            if self.coverage.on(path).iter().any(|rule| matches!(rule, Covering::Hold(_))) {
                edits.push(Edit::grant(to, &marks::under(marks::MIGRATED, path)));
            }
        }
        edits
    }

    pub fn at_deploy(&self, rule: &MigrateRule, each: &mut Move, pruned: &Pruned) -> Option<Finding> {
        let is_too_large = each.paths.is_empty();
        let edits = pruned.settle(self, each);
        let fate = if each.paths.iter().any(|path| pruned.has(path)) { Fate::Pruned } else { Fate::HandedOver };
        (is_too_large || !each.paths.is_empty()).then(|| self.field_finding(rule, each, fate, edits))
    }

    /// Ends the parking in each entry that `is_due`. What no rule has `pruned` goes back to its manager.
    pub fn unparking(
        &self,
        rule: Option<&MigrateRule>,
        is_due: impl Fn(&Manager<'_>) -> bool,
        pruned: &[Pruned],
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for parked in self.object.entries().iter().filter(|entry| is_due(&entry.manager)).filter_map(Entry::parked) {
            let (from, paths) = (&parked.manager, deploy::left_over(self, &parked, pruned));
            let mut edits = vec![Edit::revoke(from, &marks::path(marks::PARKED))];
            edits.extend(paths.iter().map(|path| Edit::grant(from, path)));
            let fields = Path::worth_naming(&paths);
            let problem = Problem::Unparked { from: &from.name, fields: &fields, has_rule: rule.is_some() };
            let parties = Parties {
                rule: rule.map(|it| it.name.clone()),
                fields: fields.clone(),
                owners: vec![from.to_string()],
                ..Parties::default()
            };
            let remedy = if paths.is_empty() && rule.is_some() { Remedy::Upkeep(edits) } else { Remedy::Mend(edits) };
            findings.push(Finding::new(&problem, self.subject, Mode::Enforce, parties, remedy));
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
}
