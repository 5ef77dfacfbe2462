//! Writes that leave a protected key's value alone but change who owns it.

use std::collections::HashSet;

use super::{
    rules_at,
    tally::{Response, Tally},
    wording::{Act, KeyChange},
};
use crate::{
    change::{Change, Direction, Shift, shifts},
    fields::{Manager, Path},
    guards::Case,
    kubernetes::managers,
    object::Object,
    policy::{ProtectRule, Site},
};

/// `next` has the values that will be stored. The keys in `changes` have been judged by their value,
/// which settles their owners too.
pub(super) fn judge(case: Case<'_, '_>, site: &Site, changes: &[Change<'_>], next: &Object<'_>, tally: &mut Tally) {
    let map = site.place.kind.container();
    let settled: HashSet<&Path> = changes.iter().map(|change| &change.path).collect();
    for shift in
        shifts(case.write, map).iter().filter(|shift| shift.path.is_key_of(map) && !settled.contains(&shift.path))
    {
        let rules = rules_at(case, site, &shift.path);
        for &(position, rule) in &rules {
            let judged = Judged { case, rule, shift };
            if judged.is_repair(&rules) || judged.is_by_an_owner() {
                continue;
            }
            let response = if !tally.has_budget(rule, &shift.path) {
                Response::Deny
            } else if judged.is_harmless(next) {
                continue;
            } else if judged.is_claim() {
                Response::DropClaim
            } else {
                Response::RestoreOwner
            };
            let act = match shift.direction {
                Direction::Gain if response == Response::DropClaim => Act::Claim,
                Direction::Gain => Act::GiveTo(shift.manager.name.to_string()),
                Direction::Loss => Act::TakeFrom(shift.manager.name.to_string()),
            };
            let change = KeyChange::new(&site.place, &shift.path, act);
            tally.add(position, response, case.write.field_manager.as_deref(), change, vec![shift.undo()]);
        }
    }
}

/// One shift, under one rule.
struct Judged<'c, 'a> {
    case: Case<'c, 'a>,
    rule: &'c ProtectRule,
    shift: &'c Shift<'c, 'a>,
}

impl Judged<'_, '_> {
    /// Taking a key from a wrong owner is what `repair` does. A weaker rule excuses nothing.
    fn is_repair(&self, rules: &[(usize, &ProtectRule)]) -> bool {
        let is_wrong_owner =
            |rule: &ProtectRule| rule.mode >= self.rule.mode && rule.rules_out_manager(&self.shift.manager.name);
        self.shift.direction == Direction::Loss && rules.iter().any(|(_, rule)| is_wrong_owner(rule))
    }

    /// An owner's identity may edit the entries, but under another manager's name it claims nothing.
    /// The entries are what is in doubt here, so they are no evidence of the writer's manager.
    fn is_by_an_owner(&self) -> bool {
        let write = self.case.write;
        self.rule.permits(write.field_manager.as_deref(), &write.user)
            || (!self.is_claim() && self.rule.permits(None, &write.user))
    }

    /// Whether the writer applies the value that the key already has.
    fn is_claim(&self) -> bool {
        self.shift.direction == Direction::Gain && self.is_writers_own_apply()
    }

    fn is_harmless(&self, next: &Object<'_>) -> bool {
        let (Case { policy, write, .. }, Shift { manager, path, direction }) = (self.case, self.shift);
        let mut migrations = policy.migrations_of(&write.subject.resource, self.rule.mode);
        if migrations.any(|migration| migration.explains(write, self.shift)) {
            return true;
        }
        if *direction == Direction::Gain {
            return self.is_placeholder(manager);
        }
        let is_folded = !manager.is_apply() && write.new.owners_of(path).any(|heir| self.is_placeholder(&heir.manager));
        // A claim on a key that is not there only stands in the owner's way.
        is_folded || self.lets_go() || next.get(path).is_none()
    }

    /// An applier that shared the key before the rule existed may leave it to the other owners.
    fn lets_go(&self) -> bool {
        let (write, Shift { manager, path, .. }) = (self.case.write, self.shift);
        let before: HashSet<_> = write.old.owners_of(path).map(|entry| entry.manager.identity()).collect();
        self.is_writers_own_apply()
            && !self.rule.lists_manager(&manager.name)
            && write.new.owners_of(path).any(|entry| before.contains(&entry.manager.identity()))
    }

    /// Whether the API server itself has reason to make up this entry.
    fn is_placeholder(&self, manager: &Manager<'_>) -> bool {
        let stored = self.case.write.old.entries();
        let updates = || stored.iter().filter(|entry| !entry.manager.is_apply()).count();
        match &*manager.name {
            _ if manager.is_apply() => false,
            managers::BEFORE_FIRST_APPLY => stored.is_empty(),
            managers::ANCIENT_CHANGES => updates() >= managers::MAX_UPDATE_ENTRIES,
            _ => false,
        }
    }

    fn is_writers_own_apply(&self) -> bool {
        let manager = self.shift.manager;
        manager.is_apply() && self.case.write.field_manager.as_ref() == Some(&manager.name)
    }
}
