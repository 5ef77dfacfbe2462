//! Lets only a rule's owners change or own its labels, annotations and taints.

mod changes;
mod ownership;
pub mod stored;

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashSet},
};

use changes::Change;

use super::{Case, Check, Finding, Remedy, Route, summarize};
use crate::{
    fields::FieldPath,
    policy::{KeyKind, Mode, OnViolation, Pattern, Place, Policy, ProtectRule, SERVER_SET, Site},
    review::{Denial, Edit, Write},
};

/// Whether a route judges writes by this rule.
pub fn route_covers(route: Route, policy: &Policy, rule: &ProtectRule) -> bool {
    let enforced = policy.effective(rule.mode) == Mode::Enforce;
    match route {
        Route::ValidateKeys => enforced && !rule.fail_open,
        Route::ValidateFailOpenKeys => enforced && rule.fail_open,
        _ => true,
    }
}

/// What a write does against one rule, in one way.
#[derive(Default)]
struct Breach {
    deeds: Vec<String>,
    undo: Vec<Edit>,
    manager: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Offence {
    Denied,
    Restored,
    /// A Node that joins keeps its taints, or pods that should avoid it would land on it.
    TaintedOnJoining,
    Claimed,
    Forged,
}

#[derive(Default)]
struct Breaches {
    /// By the rule's position in the policy.
    all: BTreeMap<(usize, Offence), Breach>,
    /// The keys that were looked at closely: for enforced rules, and for the others.
    weighed: [HashSet<(Place, String)>; 2],
}

impl Breaches {
    /// Weighing or undoing one key takes a pass over the object, so a write by someone who is no
    /// owner is denied beyond this many.
    const MAX_WEIGHED: usize = 128;

    /// A key counts once however many rules cover it, and a rule that is not enforced cannot use up
    /// the share of those that are.
    fn can_weigh(&mut self, mode: Mode, place: &Place, key: &str) -> bool {
        let weighed = &mut self.weighed[usize::from(mode != Mode::Enforce)];
        let key = (place.clone(), key.to_owned());
        if weighed.len() < Self::MAX_WEIGHED {
            weighed.insert(key);
            return true;
        }
        weighed.contains(&key)
    }

    fn add(&mut self, rule: usize, offence: Offence, manager: Option<&str>, deed: String, undo: Vec<Edit>) {
        let breach = self
            .all
            .entry((rule, offence))
            .or_insert_with(|| Breach { manager: manager.map(Into::into), ..Breach::default() });
        breach.deeds.push(deed);
        breach.undo.extend(undo);
    }
}

pub(super) fn judge(case: Case<'_, '_>, findings: &mut Vec<Finding>) {
    let Case { policy, write, route, .. } = case;
    let sites = policy.sites(&write.resource);
    if sites.is_empty() || (!route.mutates() && is_own_kubelet(write)) {
        return;
    }
    let mut breaches = Breaches::default();
    for site in sites {
        let changes = if is_stored(case, site) { changes::at(write, &site.place) } else { Vec::new() };
        judge_changes(case, site, &changes, &mut breaches);
        if route.mutates() && site.place.is_own_metadata() && write.kind != "Binding" {
            let settled: HashSet<&str> = changes.iter().map(|change| change.key.as_ref()).collect();
            ownership::judge(case, site, &settled, &mut breaches);
        }
    }
    let rules = &policy.document.protect;
    findings
        .extend(breaches.all.into_iter().map(|((rule, offence), breach)| finding(case, &rules[rule], offence, breach)));
}

/// The rules that protect `key` at this site of this write's object, with their positions.
fn rules_on<'c>(case: Case<'c, '_>, site: &Site, key: &str) -> Vec<(usize, &'c ProtectRule)> {
    let rules = site.rules_for(key).into_iter().map(|position| (position, &case.policy.document.protect[position]));
    let rules: Vec<_> = rules
        .filter(|(_, rule)| {
            rule.namespaces.matches(&case.write.namespace) && route_covers(case.route, case.policy, rule)
        })
        .collect();
    if rules.is_empty() || is_set_by_server(case, site.place.kind, key) { Vec::new() } else { rules }
}

/// The rules that protect one of the object's own keys.
pub fn own_rules<'c>(case: Case<'c, '_>, kind: KeyKind, key: &str) -> Vec<&'c ProtectRule> {
    let place = Place::own(kind);
    let sites = case.policy.sites(&case.write.resource).iter().filter(|site| site.place == place);
    sites.flat_map(|site| rules_on(case, site, key)).map(|(_, rule)| rule).collect()
}

fn judge_changes(case: Case<'_, '_>, site: &Site, changes: &[Change<'_>], breaches: &mut Breaches) {
    let (Case { policy, write, route, .. }, place) = (case, &site.place);
    let manager = LazyCell::new(|| write.manager(changes.iter().find_map(|change| change.field(place)).as_ref()));
    for change in changes {
        for (position, rule) in
            rules_on(case, site, &change.key).into_iter().filter(|(_, rule)| !rule.permits(*manager, &write.user))
        {
            let restores = rule.on_violation == OnViolation::Restore || is_own_kubelet(write);
            let is_joining =
                restores && place.kind == KeyKind::Taint && write.resource.is("nodes") && write.is_create();
            let (offence, undo) = match (is_joining, route.mutates()) {
                (true, true) => (Offence::TaintedOnJoining, Vec::new()),
                (true, false) => continue,
                (false, true)
                    if restores
                        && breaches.can_weigh(policy.effective(rule.mode), place, &change.key)
                        && !change.is_selected_on(write, place) =>
                {
                    (Offence::Restored, change.undo(write, place))
                }
                (false, _) => (Offence::Denied, Vec::new()),
            };
            breaches.add(position, offence, *manager, change.describe(place), undo);
        }
    }
}

/// Whether the API server keeps what this write puts at the site. A mutating webhook sees a
/// subresource's object before the parts that it cannot change are reset.
fn is_stored(case: Case<'_, '_>, site: &Site) -> bool {
    let Case { write, facts, route, .. } = case;
    let is_reset = !site.place.is_own_metadata()
        || facts.catalog.is_custom(&write.resource)
        || matches!(&*write.subresource, "resize" | "ephemeralcontainers")
        || (write.resource.is("deployments.apps") && site.place.kind == KeyKind::Label);
    write.subresource.is_empty() || !route.mutates() || !is_reset
}

fn is_set_by_server(case: Case<'_, '_>, kind: KeyKind, key: &str) -> bool {
    SERVER_SET.iter().any(|set| {
        set.kind == kind
            && set.applies_to(&case.write.resource)
            && (case.write.is_create() || !set.on_create_only)
            && !(set.late && case.route.mutates())
            && set.keys.iter().any(|pattern| Pattern::new(pattern).matches(key))
    })
}

/// A kubelet that is refused cannot register its Node or report on it.
fn is_own_kubelet(write: &Write<'_>) -> bool {
    write.resource.is("nodes") && write.user.is_kubelet_of(&write.name)
}

fn finding(
    case: Case<'_, '_>,
    rule: &ProtectRule,
    offence: Offence,
    Breach { deeds, undo, manager }: Breach,
) -> Finding {
    let write = case.write;
    let mend = |done: &str| Remedy::Mend { edits: undo, done: done.into() };
    let (check, remedy) = match offence {
        Offence::Denied => (Check::KEY_CHANGED, Remedy::Deny(Denial::Forbidden)),
        Offence::Restored => (Check::KEY_CHANGED, mend("That is undone, and the rest is stored.")),
        Offence::TaintedOnJoining => (Check::KEY_CHANGED, Remedy::Tell),
        Offence::Claimed => (Check::KEY_CLAIMED, mend("The claim is dropped.")),
        Offence::Forged => (Check::OWNERSHIP_FORGED, mend("The owner is put back.")),
    };
    let manager = manager.map(|manager| format!(" (manager {manager:?})")).unwrap_or_default();
    Finding {
        check,
        mode: rule.mode,
        problem: format!(
            "{}{manager} {} on {}, against rule {:?}.",
            write.user.username,
            summarize(deeds),
            write.subject(),
            rule.name
        ),
        advice: format!("Leave that to {}.", rule.owners_text()),
        remedy,
    }
}

/// The managedFields path of an object's own labels or annotations.
pub fn map_field(kind: KeyKind) -> FieldPath {
    FieldPath::of(&Place::own(kind).path)
}
