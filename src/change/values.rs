//! Which selected fields a write adds, changes or removes.

use std::{borrow::Cow, collections::BTreeMap};

use super::{Edit, Write, pairing, restore_owners};
use crate::{
    fields::{Cursor, Path, PathPattern, Step},
    json::Json,
    object::Object,
};

/// One field whose value differs between the old and the new object.
///
/// ```text
/// pattern    spec.containers[*].image
/// path       .spec.containers[name="app"].image
/// pointer    .spec.containers[1].image
/// old, new   "app:v1", "app:v2"
/// ```
#[derive(Debug)]
pub struct Change<'a> {
    /// Names list items by their key, as managedFields and messages do.
    pub path: Path,
    /// Names them by their position in the new object, as a patch does. A removed item has its old one.
    pub pointer: Path,
    old: Option<Json<'a>>,
    new: Option<Json<'a>>,
    /// The old and the new map or list that holds the field.
    holders: Sides<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Add,
    Change,
    Remove,
}

/// The old and the new value.
type Sides<'a> = [Option<Json<'a>>; 2];

/// The changes to what `pattern` selects. What is inside a list item that the write removes goes
/// with that item, and is not among them.
pub fn changes<'a>(write: &Write<'a>, pattern: &PathPattern) -> Vec<Change<'a>> {
    between([&write.old, &write.new], pattern)
}

/// What `pattern` selects in one object, each as if it had just been added.
pub fn selected<'a>(object: &Object<'a>, pattern: &PathPattern) -> Vec<Change<'a>> {
    between([&Object::default(), object], pattern)
}

fn between<'a>(objects: [&Object<'a>; 2], pattern: &PathPattern) -> Vec<Change<'a>> {
    let mut walk = Walk { objects, path: Vec::new(), pointer: Vec::new(), found: Vec::new() };
    walk.members(pattern.start(), [None, None]);
    walk.found
}

/// Goes down both objects at once, only where the pattern leads and the two differ.
struct Walk<'o, 'a> {
    objects: [&'o Object<'a>; 2],
    path: Vec<Step>,
    pointer: Vec<Step>,
    found: Vec<Change<'a>>,
}

impl<'a> Walk<'_, 'a> {
    fn enter(&mut self, [in_path, in_pointer]: [Step; 2], cursor: Cursor<'_>, sides: Sides<'a>, holders: Sides<'a>) {
        self.path.push(in_path);
        self.pointer.push(in_pointer);
        if cursor.is_selected() {
            let [path, pointer] = [&self.path, &self.pointer].map(|steps| steps.iter().cloned().collect());
            self.found.push(Change { path, pointer, old: sides[0], new: sides[1], holders });
        } else {
            self.members(cursor, sides);
            self.items(cursor, sides);
        }
        self.path.pop();
        self.pointer.pop();
    }

    fn members(&mut self, cursor: Cursor<'_>, holders: Sides<'a>) {
        let mut wanted: BTreeMap<Cow<'a, str>, (Cursor<'_>, Sides<'a>)> = BTreeMap::new();
        for (side, holder) in holders.into_iter().enumerate() {
            let parsed = self.objects[side].parsed_members(&self.path);
            for (key, value) in parsed.unwrap_or_else(|| holder.map(Json::members).unwrap_or_default().into()).iter() {
                if let Some(next) = cursor.enter_field(key) {
                    wanted.entry(key.clone()).or_insert((next, [None, None])).1[side] = Some(*value);
                }
            }
        }
        for (key, (next, sides)) in wanted.into_iter().filter(|(_, (_, sides))| !is_same(*sides)) {
            self.enter([Step::field(&key), Step::field(&key)], next, sides, holders);
        }
    }

    fn items(&mut self, cursor: Cursor<'_>, holders: Sides<'a>) {
        if !holders.iter().flatten().any(|holder| holder.is_array()) {
            return;
        }
        let lists = holders.map(|holder| holder.map(Json::items).unwrap_or_default());
        for pair in pairing::differing(&self.path, self.objects, &lists) {
            let Some(next) =
                [pair.new, pair.old].into_iter().flatten().find_map(|item| cursor.enter(&pair.step, Some(item)))
            else {
                continue;
            };
            if let Some(item) = pair.new.or(pair.old.filter(|_| next.is_selected())) {
                let sides = [pair.old, pair.new].map(|item| Some(item?.value));
                self.enter([pair.step, Step::Index(item.index)], next, sides, holders);
            }
        }
    }
}

/// One string can be escaped in several ways.
fn is_same([old, new]: Sides<'_>) -> bool {
    old == new || old.and_then(Json::text).is_some_and(|text| Some(text) == new.and_then(Json::text))
}

impl Change<'_> {
    pub fn verb(&self) -> Verb {
        match (self.old, self.new) {
            (None, _) => Verb::Add,
            (_, None) => Verb::Remove,
            _ => Verb::Change,
        }
    }

    fn is_whole_item(&self) -> bool {
        matches!(self.pointer.steps().last(), Some(Step::Index(_)))
    }

    /// The edits that put back the old value and its owners.
    pub fn undo(&self, write: &Write<'_>) -> Vec<Edit> {
        let pointer = self.pointer.clone();
        let mut edits = vec![match self.old.map(|old| old.raw().to_owned()) {
            None => Edit::Remove { pointer },
            Some(value) if self.is_whole_item() && self.new.is_none() => Edit::Append { was_at: pointer, value },
            Some(value) => Edit::Set { pointer, value },
        }];
        edits.extend(restore_owners(write, |_| Some(&self.path)));
        if !self.is_whole_item() {
            edits.extend(self.restore_owners_of_map(write));
        }
        edits
    }

    /// Where this key was the map's only one, the write also created or dropped the map itself.
    fn restore_owners_of_map(&self, write: &Write<'_>) -> Vec<Edit> {
        let [old, new] = self.holders.map(|holder| holder.and_then(Json::non_null));
        let created_it = old.is_none() && new.is_some_and(|map| map.members().len() == 1);
        let dropped_it = old.is_some() && new.is_none();
        if !created_it && !dropped_it {
            return Vec::new();
        }
        let map = self.path.up(1);
        let mut edits = restore_owners(write, |_| Some(&map));
        edits.retain(|edit| matches!(edit, Edit::Revoke { .. }) == created_it);
        edits
    }
}
