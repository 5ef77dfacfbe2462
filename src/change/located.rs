//! One known field, found again in an object whose lists may have been reordered since.

use super::{Change, Edit, pairing, values::is_same};
use crate::{
    fields::{Item, Path, PathPattern, Step},
    json::{Json, Position},
    object::Object,
};

/// Where a path leads in one object.
///
/// ```text
/// path      .spec.containers[name="app"].image
/// pointer   .spec.containers[1].image
/// ```
pub struct Located<'o, 'a> {
    /// Nothing if the field is absent.
    pub value: Option<Json<'a>>,
    object: &'o Object<'a>,
    /// Each item on the way, with the position of its step.
    items: Vec<(usize, Item<'a>)>,
}

impl<'o, 'a> Located<'o, 'a> {
    /// Nothing if an item that would hold the field is missing.
    pub fn find(object: &'o Object<'a>, path: &Path) -> Option<Self> {
        let (mut value, mut items, mut length) = (None, Vec::new(), 0);
        let mut members = object.parsed_members(&[]).unwrap_or_default();
        for run in path.steps().split_inclusive(|step| step.name().is_none()) {
            let member = |step: &Step| {
                members.iter().rfind(|(name, _)| Some(&**name) == step.name()).and_then(|it| it.1.non_null())
            };
            let (start, rest) = match run {
                _ if length > 0 && value.is_none() => return None,
                [first @ Step::Field(_), rest @ ..] => (member(first), rest),
                _ => (value, run),
            };
            length += run.len();
            value = match rest.split_last() {
                Some((step, names)) if step.name().is_none() => {
                    let is_name =
                        |step: &Step, at: Position<'_>| step.name().is_some_and(|name| at == Position::Key(name));
                    let (item, own) = start.and_then(|it| pairing::find(it.reader_at(names, is_name)?, step)).unzip();
                    members = own.unwrap_or_default().into();
                    items.extend(item.map(|item| (length - 1, item)));
                    item.map(|item| item.value)
                }
                _ if length == run.len() => object.follow(run),
                _ => start.and_then(|it| Path::follow(rest, it)),
            };
        }
        Some(Self { value, object, items })
    }

    pub fn value_at(object: &'o Object<'a>, path: &Path) -> Option<Json<'a>> {
        Self::find(object, path)?.value
    }

    pub fn is_selected_by(&self, pattern: &PathPattern, path: &Path) -> bool {
        pattern.selects_among(path, |at| self.item_at(at))
    }

    fn item_at(&self, at: usize) -> Option<Item<'a>> {
        self.items.iter().find(|(position, _)| *position == at).map(|(_, item)| *item)
    }

    /// `path` with each position replaced by what `pattern` selects that item by, so that it stays
    /// right when the item moves.
    pub fn by_content(&self, pattern: &PathPattern, path: &Path) -> Path {
        let step = |(at, step): (usize, &Step)| {
            let item = self.item_at(at).filter(|_| matches!(step, Step::Index(_)));
            item.and_then(|item| pattern.step_by_content(at, item.value)).unwrap_or_else(|| step.clone())
        };
        let named: Path = path.steps().iter().enumerate().map(step).collect();
        // Of several items with that content, only the first can be found by it.
        let is_found =
            || Self::find(self.object, &named).is_some_and(|it| it.pointer(&named, &it) == self.pointer(path, self));
        if named == *path || is_found() { named } else { path.clone() }
    }

    /// The edit that takes the field out.
    pub fn removal(&self, path: &Path) -> Option<Edit> {
        self.value.map(|_| Edit::Remove { pointer: self.pointer(path, self) })
    }

    /// `fallback` gives the position of an item that is absent here.
    fn pointer(&self, path: &Path, fallback: &Self) -> Path {
        let step = |(at, step): (usize, &Step)| {
            self.item_at(at).or_else(|| fallback.item_at(at)).map_or_else(|| step.clone(), |it| Step::Index(it.index))
        };
        path.steps().iter().enumerate().map(step).collect()
    }

    /// How many steps of `path` lead to a map or a list.
    fn depth(&self, path: &Path) -> usize {
        let length = path.steps().len();
        if self.value.is_some() {
            return length - 1;
        }
        let pointer = self.pointer(path, self);
        (1..length).take_while(|&steps| self.object.follow(&pointer.steps()[..steps]).is_some()).count()
    }

    /// What a write does to the field, if anything.
    pub fn change(path: &Path, old: &Self, new: &Self) -> Option<Change<'a>> {
        (!is_same([old.value, new.value])).then(|| Change {
            path: path.clone(),
            pointer: new.pointer(path, old),
            pattern: 0,
            old: old.value,
            new: new.value,
            depths: [old.depth(path), new.depth(path)],
            holders: [None, None],
        })
    }
}
