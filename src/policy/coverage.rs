//! Which enforced rules cover a field of one object, and which of them wins: `protect`, then `hold`, then `migrate`.
//!
//! A guard asks this, and does not predict what another guard will do. A rule below `enforce` is never in the answer,
//! so it cannot affect a patch or a denial.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use super::{HoldRule, Policy, ProtectRule, Protected, Protecting};
use crate::{
    change::selected,
    fields::Path,
    kubernetes::server_set::Moment,
    object::{Object, Subject},
};

/// A rule that can win over another. A `migrate` rule never does, and so gets what these leave.
#[derive(Clone)]
pub enum Covering<'p> {
    Protect(&'p ProtectRule),
    Hold(Arc<HoldRule>),
}

pub struct Coverage<'c> {
    policy: &'c Policy,
    subject: &'c Subject<'c>,
    /// The one whose fields are asked about, and the other side of its write. A field is protected on either.
    objects: [&'c Object<'c>; 2],
    protected: Protected<'c>,
    /// Each field that a `hold` rule selects.
    held: OnceCell<BTreeMap<Path, Vec<Covering<'c>>>>,
}

impl<'c> Coverage<'c> {
    pub fn new(policy: &'c Policy, subject: &'c Subject<'c>, objects: [&'c Object<'c>; 2], moment: Moment) -> Self {
        let protected = Protected::new(&policy.protection, subject, &objects, moment);
        Self { policy, subject, objects, protected, held: OnceCell::new() }
    }

    /// Those on the field, on something in it or on something around it. The first that has a say in a matter wins.
    pub fn on(&self, path: &Path) -> Vec<Covering<'c>> {
        let fields = self.held.get_or_init(|| self.select_held());
        let above = path.and_above().skip(1).filter_map(|above| fields.get(&above));
        let within = fields.range(path..).take_while(|(field, _)| field.is_within(path)).map(|(_, rules)| rules);
        self.protecting(path).into_iter().map(Covering::Protect).chain(above.chain(within).flatten().cloned()).collect()
    }

    pub fn protecting(&self, path: &Path) -> Vec<&'c ProtectRule> {
        self.protected.on(path).into_iter().map(|it| it.rule).filter(|rule| rule.is_enforced()).collect()
    }

    /// A rule that would undo a change of the field's owners.
    pub fn guarding_owners(&self, path: &Path) -> Option<&'c ProtectRule> {
        let guards = |it: &Protecting<'_>| it.site.has_owners() && it.rule.is_enforced() && it.rule.guards_ownership();
        self.protected.on(path).into_iter().find(guards).map(|it| it.rule)
    }

    /// Whether a `protect` rule keeps the field for owners that `manager` may be one of.
    pub fn protects_for(&self, manager: &str, path: &Path) -> bool {
        self.protecting(path).iter().any(|rule| !rule.forbids_to_own(manager))
    }

    fn select_held(&self) -> BTreeMap<Path, Vec<Covering<'c>>> {
        let (mut fields, [object, _]) = (BTreeMap::<Path, Vec<_>>::new(), self.objects);
        for rule in self.policy.holds_for(self.subject, &self.objects).iter().filter(|rule| rule.is_enforced()) {
            for path in rule.fields.iter().flat_map(|pattern| selected(object, pattern)) {
                fields.entry(path).or_default().push(Covering::Hold(rule.clone()));
            }
        }
        fields
    }
}
