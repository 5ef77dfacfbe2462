//! Writes that leave a protected key's value alone but change who owns it.

use std::{borrow::Cow, collections::HashSet};

use super::{Breaches, Offence, is_stored, map_field, rules_on};
use crate::{
    fields::{Entry, FieldPath, Manager},
    guards::{Case, migration},
    policy::{Mode, ProtectRule, Site},
    review::Edit,
};

/// Keys in `changed` have been judged by their value, which settles their owners too.
pub(super) fn judge(case: Case<'_, '_>, site: &Site, changed: &HashSet<&str>, breaches: &mut Breaches) {
    let write = case.write;
    if write.old.meta("managedFields") == write.new.meta("managedFields") {
        return;
    }
    let map = map_field(site.place.kind);
    let stored_next = if is_stored(case, site) { &write.new } else { &write.old };
    let (old, new) = (write.old.entries(), write.new.entries());
    let gained = claims_only_in(new, old, &map).into_iter().map(|claim| (claim, true));
    let lost = claims_only_in(old, new, &map).into_iter().map(|claim| (claim, false));

    for ((owner, key), is_gain) in gained.chain(lost).filter(|((_, key), _)| !changed.contains(key.as_ref())) {
        let rules = rules_on(case, site, &key);
        for &(position, rule) in &rules {
            let mode = case.policy.effective(rule.mode);
            // Taking a key from a wrong owner is what `repair` does. A weaker rule excuses nothing.
            let is_repair = |(_, other): &(usize, &ProtectRule)| {
                case.policy.effective(other.mode) >= mode && other.rules_out_manager(&owner.name)
            };
            let shift = Shift { case, rule, mode, owner, key: &key, field: map.field(&key) };
            if (!is_gain && rules.iter().any(is_repair)) || shift.is_permitted(is_gain) {
                continue;
            }
            let offence = match (breaches.can_weigh(mode, &site.place, &key), is_gain) {
                (false, _) => Offence::Denied,
                _ if shift.is_explained(is_gain) => continue,
                // A claim on a key that is not there only stands in the owner's way.
                (true, false) if stored_next.at(&site.place.path).and_then(|keys| keys.get(&key)).is_none() => continue,
                (true, true) if shift.is_own_apply() => Offence::Claimed,
                (true, _) => Offence::Forged,
            };
            let subject = format!("the {} {key:?}", site.place.kind.noun());
            let deed = match (offence, is_gain) {
                (Offence::Claimed, _) => format!("claims {subject}"),
                (_, true) => format!("gives {subject} to manager {:?}", owner.name),
                (_, false) => format!("takes {subject} from manager {:?}", owner.name),
            };
            let undo = if is_gain { Edit::revoke(owner, &shift.field) } else { Edit::grant(owner, &shift.field) };
            breaches.add(position, offence, write.field_manager.as_deref(), deed, vec![undo]);
        }
    }
}

/// The keys of `map` that a manager owns in `these` entries and not in the `others`.
fn claims_only_in<'e, 'a>(
    these: &'e [Entry<'a>],
    others: &[Entry<'a>],
    map: &FieldPath,
) -> Vec<(&'e Manager<'a>, Cow<'a, str>)> {
    let mut others: Vec<&Entry<'a>> = others.iter().collect();
    others.sort_by_key(|other| other.manager.identity());
    let mut claims = Vec::new();
    for entry in these {
        let first = others.partition_point(|other| other.manager.identity() < entry.manager.identity());
        let counterparts = || others[first..].iter().take_while(|other| other.manager.is(&entry.manager));
        if counterparts().any(|other| other.agrees_with(entry, map)) {
            continue;
        }
        let kept: HashSet<Cow<'a, str>> = counterparts().flat_map(|other| other.keys_under(map)).collect();
        claims.extend(
            entry.keys_under(map).into_iter().filter(|key| !kept.contains(key)).map(|key| (&entry.manager, key)),
        );
    }
    claims
}

/// One manager gaining or losing one key.
struct Shift<'c, 'a> {
    case: Case<'c, 'a>,
    rule: &'c ProtectRule,
    mode: Mode,
    owner: &'c Manager<'a>,
    key: &'c str,
    field: FieldPath,
}

impl Shift<'_, '_> {
    /// An owner's identity may edit the entries, but under another manager's name it claims nothing.
    /// The entries are what is in doubt here, so they are no evidence of the writer's manager.
    fn is_permitted(&self, is_gain: bool) -> bool {
        let write = self.case.write;
        self.rule.permits(write.field_manager.as_deref(), &write.user)
            || (!(is_gain && self.is_own_apply()) && self.rule.permits(None, &write.user))
    }

    fn is_explained(&self, is_gain: bool) -> bool {
        if is_gain {
            self.is_servers_placeholder(self.owner)
                || migration::explains_gain(self.case, self.mode, self.owner, self.key, &self.field)
        } else {
            let mut heirs = self.case.write.new.owners_of(&self.field);
            (!self.owner.is_apply() && heirs.any(|heir| self.is_servers_placeholder(&heir.manager)))
                || self.lets_go()
                || migration::explains_loss(self.case, self.mode, self.owner, self.key, &self.field)
        }
    }

    /// An applier that shared the key before the rule existed may leave it to the other owners.
    fn lets_go(&self) -> bool {
        let write = self.case.write;
        let before: HashSet<_> = write.old.owners_of(&self.field).map(|entry| entry.manager.identity()).collect();
        self.is_own_apply()
            && !self.rule.lists_manager(&self.owner.name)
            && write.new.owners_of(&self.field).any(|entry| before.contains(&entry.manager.identity()))
    }

    /// The API server makes up one entry for an object that had none, and folds the oldest `Update`
    /// entries into another once there are too many.
    fn is_servers_placeholder(&self, manager: &Manager<'_>) -> bool {
        const MAX_UPDATE_ENTRIES: usize = 10;
        let stored = self.case.write.old.entries();
        match &*manager.name {
            _ if manager.is_apply() => false,
            "before-first-apply" => stored.is_empty(),
            "ancient-changes" => stored.iter().filter(|entry| !entry.manager.is_apply()).count() >= MAX_UPDATE_ENTRIES,
            _ => false,
        }
    }

    fn is_own_apply(&self) -> bool {
        self.owner.is_apply() && self.case.write.field_manager.as_ref() == Some(&self.owner.name)
    }
}
