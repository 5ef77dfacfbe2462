//! What a rule with `fields` hands over: all that the old entries own there, but for what pruning would break.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Plan;
use crate::{
    change::selected,
    fields::{Entry, Manager, Path, Step},
    kubernetes::managers::RESTARTED_AT,
    object::Object,
    policy::{MigrateRule, ProtectRule},
};

/// Fields that go from one entry to another.
pub(super) struct Move {
    pub from: Manager<'static>,
    pub to: Manager<'static>,
    pub paths: BTreeSet<Path>,
}

/// A protected field only goes to an applier that each enforced rule on it `allows`.
pub(super) fn moves(plan: &Plan<'_, '_>, rule: &MigrateRule, allows: impl Fn(&ProtectRule, &str) -> bool) -> Vec<Move> {
    // Paths mean nothing in another version.
    let version = plan.subject.api_version();
    let is_legacy = |it: &Manager<'_>| rule.is_legacy(it) && it.subresource.is_empty() && it.api_version == version;
    let legacy: Vec<_> = plan.object.entries().iter().filter(|entry| is_legacy(&entry.manager)).collect();
    if rule.fields.is_empty() || legacy.is_empty() {
        return Vec::new();
    }
    let Some(applier) = Applier::find(rule, plan.object, plan.stored, &version) else { return Vec::new() };
    let selected: HashSet<Path> = rule.fields.iter().flat_map(|it| selected(plan.object, it)).collect();
    let is_refused = |it: &ProtectRule| it.is_enforced() && !allows(it, &applier.manager.name);
    let protected = plan.policy.protection.fields_in(plan.subject, plan.object).into_iter();
    let protected: HashSet<Path> = protected.filter(|(.., it)| is_refused(it)).map(|(path, ..)| path).collect();
    let around_protected: HashSet<Path> = protected.iter().flat_map(Path::and_above).collect();
    let count = plan.catalog.get(&plan.subject.resource).and_then(|kind| kind.count_path(&plan.subject.version));

    let may_move = |path: &Path| {
        let is_under = |roots: &HashSet<Path>| path.and_above().any(|above| roots.contains(&above));
        let is_protected_key = || {
            let protection = &plan.policy.protection;
            protection.rules_on_key(plan.subject, plan.object, path, plan.moment).into_iter().any(is_refused)
        };
        is_under(&selected)
            && !is_never_moved(path)
            // Pruned, a count would fall to 1.
            && (Some(path) != count || applier.declares(path))
            && !is_under(&protected)
            && !around_protected.contains(path)
            && !is_protected_key()
    };
    let from = |entry: &Entry<'_>| {
        let paths = movable(entry, &applier, may_move);
        (!paths.is_empty()).then(|| Move { from: entry.manager.to_static(), to: applier.manager.clone(), paths })
    };
    legacy.into_iter().filter_map(from).collect()
}

struct Applier<'o, 'a> {
    manager: Manager<'static>,
    /// Its entry, after and before the write.
    entries: Vec<&'o Entry<'a>>,
}

impl<'o, 'a> Applier<'o, 'a> {
    /// Nothing if several appliers match `to`, since one would prune what was meant for another.
    fn find(rule: &MigrateRule, now: &'o Object<'a>, before: &'o Object<'a>, version: &str) -> Option<Self> {
        let mut by_name: BTreeMap<&str, Vec<&Entry<'a>>> = BTreeMap::new();
        for entry in now.entries().iter().chain(before.entries()).filter(|entry| rule.is_applier(&entry.manager)) {
            by_name.entry(&entry.manager.name).or_default().push(entry);
        }
        let (_, entries) = by_name.pop_first().filter(|_| by_name.is_empty())?;
        let manager = entries.first()?.manager.to_static();
        (manager.api_version == version).then_some(Self { manager, entries })
    }

    fn declares(&self, path: &Path) -> bool {
        self.entries.iter().any(|entry| entry.set().reaches(path))
    }
}

/// What can leave `entry` without the next apply pruning half of something.
fn movable(entry: &Entry<'_>, applier: &Applier<'_, '_>, may_move: impl Fn(&Path) -> bool) -> BTreeSet<Path> {
    let (mut moving, staying): (BTreeSet<Path>, BTreeSet<Path>) = entry.set().paths().into_iter().partition(may_move);
    // A map or an item stays with what stays in it.
    let around_staying: HashSet<Path> = staying.iter().flat_map(Path::and_above).collect();
    moving.retain(|path| !around_staying.contains(path));
    // An item that only this entry has, such as an added container, goes whole or not at all.
    let is_item = |path: &&Path| path.steps().last().is_some_and(|step| step.name().is_none());
    let own_items: HashSet<&Path> =
        around_staying.iter().filter(is_item).filter(|item| entry.owns(item) && !applier.declares(item)).collect();
    moving.retain(|path| !path.and_above().any(|above| own_items.contains(&above)));
    moving
}

/// Pruning these would delete or orphan an object, or roll its pods.
fn is_never_moved(path: &Path) -> bool {
    let names: Vec<_> = path.steps().iter().map(Step::name).collect();
    let is_key = matches!(names.as_slice(), [Some("metadata"), Some("labels" | "annotations"), ..]);
    matches!(names.as_slice(), [.., Some(RESTARTED_AT)])
        || (matches!(names.as_slice(), [Some("metadata" | "status"), ..]) && !is_key)
}

/// The paths that tell a reader what moved: an item once, and a map by its members.
pub(super) fn worth_naming(paths: &BTreeSet<Path>) -> Vec<Path> {
    let is_item = |path: &Path| path.steps().last().is_some_and(|step| step.name().is_none());
    let mut named: Vec<Path> = Vec::new();
    for path in paths {
        match named.last() {
            Some(last) if path.is_within(last) && is_item(last) => continue,
            Some(last) if path.is_within(last) => drop(named.pop()),
            _ => {}
        }
        named.push(path.clone());
    }
    named = named.iter().map(Path::without_values).collect();
    named.dedup();
    named
}
