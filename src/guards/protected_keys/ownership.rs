//! Writes that leave a protected value alone but change who owns it.

use std::collections::HashSet;

use super::{
    RulesAt,
    tally::{Response, Tally},
    wording::{Act, KeyChange},
};
use crate::{
    change::{Direction, Shift, shifts},
    fields::{Manager, Path},
    guards::Case,
    kubernetes::managers,
    object::Object,
    policy::ProtectRule,
    record::seal,
};

/// `next` has the values that will be stored. The `changed` keys have been judged by their value,
/// which settles their owners too.
pub(super) fn judge_keys(rules: &RulesAt<'_, '_>, changed: &HashSet<String>, next: &Object<'_>, tally: &mut Tally) {
    let (case, place) = (rules.case, &rules.site.place);
    let map = place.kind.container();
    let is_wanted = |path: &Path| {
        let key = place.kind.key_in(path);
        path.is_key_of(map) && !changed.contains(key) && !rules.site.rules_for(key).is_empty()
    };
    for shift in &shifts(case.write, map, is_wanted) {
        let exists = || next.get(&shift.path).is_some();
        judge(case, shift, &rules.key(&shift.path), exists, |act| KeyChange::new(place, &shift.path, act), tally);
    }
}

/// Judges one shift by each of the `rules` that cover its field.
pub(super) fn judge(
    case: Case<'_, '_>,
    shift: &Shift<'_, '_>,
    rules: &[(usize, &ProtectRule)],
    exists: impl Fn() -> bool,
    describe: impl Fn(Act) -> KeyChange,
    tally: &mut Tally,
) {
    if tally.is_settled(shift) {
        return;
    }
    for &(position, rule) in rules.iter().filter(|(_, rule)| rule.guards_ownership()) {
        let judged = Judged { case, rule, shift };
        if judged.is_repair(rules) || judged.is_by_an_owner() {
            continue;
        }
        // An applier may well repeat hundreds of protected fields, and dropping such a claim is cheap.
        let response = if judged.is_claim() && !describe(Act::Claim).is_key() {
            Response::DropClaim
        } else if !tally.has_budget(rule, &shift.path) {
            Response::Deny
        } else if judged.is_harmless(&exists) {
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
        tally.add(position, response, case.write.field_manager.as_deref(), describe(act), vec![shift.undo()]);
    }
}

/// One shift, under one rule.
struct Judged<'c, 'a> {
    case: Case<'c, 'a>,
    rule: &'c ProtectRule,
    shift: &'c Shift<'c, 'a>,
}

impl Judged<'_, '_> {
    /// Taking a key from a wrong owner is what `repair` does. A rule in a weaker mode allows no such thing.
    fn is_repair(&self, rules: &[(usize, &ProtectRule)]) -> bool {
        let is_wrong_owner =
            |rule: &ProtectRule| rule.is_as_strict_as(self.rule) && rule.rules_out_manager(&self.shift.manager.name);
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

    fn is_harmless(&self, exists: impl Fn() -> bool) -> bool {
        let (Case { policy, write, .. }, Shift { manager, path, direction }) = (self.case, self.shift);
        let mut migrations = policy.migrations_of(&write.subject.resource).filter(|it| it.is_as_strict_as(self.rule));
        if migrations.any(|migration| migration.explains(write, self.shift, |applier| self.rule.lists_manager(applier)))
        {
            return true;
        }
        if self.stays_with_its_manager()
            || seal::is_released(write, self.shift, |setter| self.rule.lists_manager(setter))
        {
            return true;
        }
        if *direction == Direction::Gain {
            return self.is_placeholder(manager);
        }
        let is_folded = !manager.is_apply() && write.new.owners_of(path).any(|heir| self.is_placeholder(&heir.manager));
        // A claim on a key that is not there only stands in the owner's way.
        is_folded || self.lets_go() || !exists()
    }

    /// Whether it only moves between a manager's `Update` entry and its shelter.
    fn stays_with_its_manager(&self) -> bool {
        let (write, Shift { manager, path, direction }) = (self.case.write, self.shift);
        let other_side = if *direction == Direction::Gain { &write.old } else { &write.new };
        let is_pair = |own: &Manager<'_>, shelter: &Manager<'_>| {
            !own.is_apply() && own.shelter().is_some_and(|it| it.is(shelter))
        };
        other_side.owners_of(path).any(|other| is_pair(manager, &other.manager) || is_pair(&other.manager, manager))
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
