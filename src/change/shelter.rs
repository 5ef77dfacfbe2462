//! Keeps a field out of the entries that a deploy tool takes over.
//!
//! Before each apply, Flux folds every entry of kubectl's into its own, and so prunes what its manifest lacks. Put back, such
//! an entry would be folded and reported again at every pass. So a field that has to stay goes to its owner's
//! [shelter](Manager::shelter), which no tool takes for kubectl's.

use super::{Edit, Method, Write};
use crate::{
    fields::{Entry, Manager, Path},
    object::Object,
    tools,
};

/// Of one entry. Each costs a question to the policy.
const MAX_FIELDS: usize = 1024;
/// The API server keeps ten of those that update.
const MAX_ENTRIES: usize = 32;

/// A deploy tool that takes an entry over in this write, or will at its next pass.
pub struct Takeover<'w, 'a> {
    write: &'w Write<'a>,
    pub owner: &'w Entry<'a>,
    pub applier: &'w Manager<'a>,
    /// False if this is a write by the owner.
    pub is_now: bool,
}

pub fn takeovers<'w, 'a>(write: &'w Write<'a>) -> Vec<Takeover<'w, 'a>> {
    let forces = |entry: &&Entry<'_>| entry.manager.applies_object() && tools::forces(&entry.manager.name);
    let mut found = Vec::new();
    for Entry { manager: applier, .. } in write.new.entries().iter().filter(forces).take(2) {
        let may_be_taken = |entry: &&Entry<'_>| entry.manager.name != applier.name && entry.manager.shelter().is_some();
        let is_gone = |entry: &&Entry<'_>| write.new.entries().iter().all(|it| !it.manager.is(&entry.manager));
        let mut folded = write.old.entries().iter().take(MAX_ENTRIES).filter(may_be_taken).filter(is_gone).peekable();
        if folded.peek().is_some() && write.method() == Method::OwnershipOnly {
            found.extend(folded.map(|owner| Takeover { write, owner, applier, is_now: true }));
            continue;
        }
        // An owner that applies needs its own entry, to prune by.
        let is_next = |Entry { manager, .. }: &&Entry<'_>| {
            !manager.is_apply()
                && tools::takes_over(&applier.name, manager)
                && write.manager(None) == Some(&manager.name)
        };
        let next = write.new.entries().iter().take(MAX_ENTRIES).filter(may_be_taken).filter(is_next);
        found.extend(next.map(|owner| Takeover { write, owner, applier, is_now: false }));
    }
    found
}

impl Takeover<'_, '_> {
    /// The owner's fields that have to stay. An item that only the owner has stays whole, since it would be pruned whole.
    pub fn fields_where(&self, has_to_stay: impl Fn(&Path) -> bool) -> Vec<Path> {
        let (set, mut fields) = (self.owner.set(), Vec::<Path>::new());
        let is_own_item = |path: &Path| path.is_item() && set.contains(path) && !self.had(path);
        let is_taken =
            |path: &Path| !self.is_now || self.write.new.owners_of(path).any(|it| it.manager.is(self.applier));
        for leaf in set.leaves().into_iter().take(MAX_FIELDS) {
            if !fields.last().is_some_and(|last| leaf.is_within(last)) && is_taken(&leaf) && has_to_stay(&leaf) {
                fields.push(leaf.and_above().filter(is_own_item).last().unwrap_or(leaf));
            }
        }
        fields
    }

    /// The edits that move those `fields` to the shelter.
    pub fn edits(&self, fields: &[Path]) -> Vec<Edit> {
        let Some(shelter) = self.owner.manager.shelter() else { return Vec::new() };
        let (mut rest, mut edits) = (self.owner.set(), Vec::new());
        for field in fields {
            edits.extend(rest.paths_within(field).iter().map(|path| Edit::grant(&shelter, path)));
            rest.remove(field);
            if !self.is_now {
                edits.push(Edit::revoke(&self.owner.manager, field));
            } else if !self.had(field) {
                edits.push(Edit::revoke(self.applier, field));
            }
        }
        // A claim on a map alone would keep the entry, and the tool would report folding that.
        for holder in fields.iter().flat_map(|field| field.and_above().skip(1)) {
            if !self.is_now && !holder.is_item() && !rest.reaches_under(&holder) && rest.remove(&holder) {
                edits.push(Edit::revoke(&self.owner.manager, &holder));
            }
        }
        edits
    }

    /// Whether the applier had a share in this before the write.
    pub fn had(&self, path: &Path) -> bool {
        self.write.old.entries().iter().any(|entry| entry.manager.is(self.applier) && entry.set().reaches(path))
    }
}

/// The edits that give all that is sheltered back to its owners' own entries.
pub fn leave_shelters(object: &Object<'_>) -> Vec<Edit> {
    let mut edits = Vec::new();
    for entry in object.entries().iter().filter(|entry| entry.manager.is_shelter) {
        let owner = Manager { is_shelter: false, ..entry.manager.clone() };
        for path in entry.set().paths() {
            edits.push(Edit::revoke(&entry.manager, &path));
            // A deploy tool's share is only a note that its manifest has the value.
            if !tools::forces(&owner.name) {
                edits.push(Edit::grant(&owner, &path));
            }
        }
    }
    edits
}
