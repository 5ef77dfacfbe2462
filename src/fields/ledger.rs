//! Edits to a whole managedFields list.

use std::{borrow::Cow, collections::BTreeMap};

use super::{Entry, FieldSet, Manager, Path};
use crate::json::{Json, push_quoted};

/// A managedFields list being edited.
///
/// ```text
/// let mut ledger = Ledger::new(new.entries());
/// ledger.revoke(hpa, count); ledger.grant(helm, count);
/// ledger.finish(old.entries())                             the whole list as JSON
/// ```
pub struct Ledger<'a> {
    drafts: Vec<Draft<'a>>,
    /// The positions in `drafts` of each identity, which a no-op scale can leave twice.
    positions: BTreeMap<String, Vec<usize>>,
    changed: bool,
}

#[derive(Clone)]
struct Draft<'a> {
    manager: Manager<'a>,
    fields: FieldSet<'a>,
    /// A first removal that has not been made in `fields`, and the text without it. Most edits are just one.
    cut: Option<(Path, String)>,
    lost_fields: bool,
    /// Of the field set's text as it came.
    size: usize,
}

impl<'a> Ledger<'a> {
    pub fn new(entries: &[Entry<'a>]) -> Self {
        let mut ledger = Self { drafts: Vec::new(), positions: BTreeMap::new(), changed: false };
        for entry in entries {
            ledger.add(&entry.manager, entry.fields);
        }
        ledger
    }

    fn add(&mut self, manager: &Manager<'a>, fields: Option<Json<'a>>) -> usize {
        self.positions.entry(key(manager)).or_default().push(self.drafts.len());
        let size = fields.map_or(0, |fields| fields.raw().len());
        self.drafts.push(Draft {
            size,
            manager: manager.clone(),
            fields: FieldSet::read(fields),
            cut: None,
            lost_fields: false,
        });
        self.drafts.len() - 1
    }

    pub fn grant(&mut self, manager: &Manager<'a>, field: &Path) {
        // Of two entries with one identity, the API server keeps the last.
        let last = self.positions.get(&key(manager)).and_then(|positions| positions.last().copied());
        let index = last.unwrap_or_else(|| self.add(manager, None));
        self.changed |= self.drafts[index].settled().insert(field);
    }

    pub fn revoke(&mut self, manager: &Manager<'_>, field: &Path) {
        for &index in self.positions.get(&key(manager)).into_iter().flatten() {
            let draft = &mut self.drafts[index];
            let removed = draft.remove(field);
            draft.lost_fields |= removed;
            self.changed |= removed;
        }
    }

    pub fn remove_entry(&mut self, manager: &Manager<'_>) {
        for &index in self.positions.get(&key(manager)).into_iter().flatten() {
            let draft = &mut self.drafts[index];
            (draft.fields, draft.cut, draft.lost_fields) = (FieldSet::default(), None, true);
            self.changed = true;
        }
    }

    /// For an applier, whose one entry is the same in any version.
    pub fn set_version(&mut self, applier: &Manager<'_>, api_version: &str) {
        for &index in self.positions.get(&key(applier)).into_iter().flatten() {
            self.drafts[index].manager.api_version = api_version.to_owned().into();
            self.changed = true;
        }
    }

    /// The edited list as JSON, or nothing if it is as it came.
    ///
    /// The API server recognises a no-op by comparing entries position by position, so a list that
    /// is back to the `stored` one takes its order, and the dates that the order follows from. Any
    /// other gets the server's own order.
    pub fn finish(mut self, stored: &[Entry<'a>]) -> Option<String> {
        self.drafts.retain(|draft| !(draft.lost_fields && draft.fields.is_empty()));
        let texts: Vec<Cow<'_, str>> = self.drafts.iter().map(Draft::text).collect();
        let mut rows: Vec<Row<'_>> = self.drafts.iter().zip(&texts).map(|(draft, text)| draft.row(text)).collect();
        match self.positions_in(stored, &texts) {
            Some(positions) => {
                let is_redated = |(draft, &at): (&Draft<'_>, &usize)| draft.manager.time != stored[at].manager.time;
                self.changed |= !positions.is_sorted() || self.drafts.iter().zip(&positions).any(is_redated);
                for (draft, at) in self.drafts.iter().zip(positions) {
                    let Entry { manager, fields, .. } = &stored[at];
                    rows[at] = Row { time: &manager.time, ..draft.row(fields.map_or("{}", Json::raw)) };
                }
            }
            None => rows.sort_by_key(Row::server_order),
        }
        self.changed.then(|| render(&rows))
    }

    /// Where each draft is in the `stored` list, if the two lists say the same.
    fn positions_in(&self, stored: &[Entry<'a>], texts: &[Cow<'_, str>]) -> Option<Vec<usize>> {
        if texts.len() != stored.len() {
            return None;
        }
        let mut unused: BTreeMap<_, _> =
            stored.iter().enumerate().map(|(at, entry)| (entry.manager.identity(), at)).collect();
        let mut positions = Vec::new();
        for (draft, text) in self.drafts.iter().zip(texts) {
            let at = unused.remove(&draft.manager.identity())?;
            // A custom resource's sets are stored sorted as text, so equal sets can differ in their bytes.
            if stored[at].fields.map(Json::raw) != Some(text) && stored[at].set() != *draft.clone().settled() {
                return None;
            }
            positions.push(at);
        }
        Some(positions)
    }
}

impl<'a> Draft<'a> {
    /// Makes the removal that was only cut out of the text. Until then, `fields` is behind.
    fn settled(&mut self) -> &mut FieldSet<'a> {
        if let Some((path, _)) = self.cut.take() {
            self.fields.remove(&path);
        }
        &mut self.fields
    }

    /// Says whether there was anything at or under `field`.
    fn remove(&mut self, field: &Path) -> bool {
        if self.cut.is_none()
            && let Some(text) = self.fields.text_without(field)
        {
            self.cut = Some((field.clone(), text));
            return true;
        }
        self.settled().remove(field)
    }

    fn text(&self) -> Cow<'_, str> {
        if let Some((_, text)) = &self.cut {
            return text.into();
        }
        let write = || {
            let mut text = String::with_capacity(self.size);
            self.fields.write(&mut text);
            text.into()
        };
        self.fields.unread().map_or_else(write, Cow::Borrowed)
    }

    fn row<'r>(&'r self, fields: &'r str) -> Row<'r> {
        Row { manager: &self.manager, time: &self.manager.time, fields }
    }
}

/// An entry as it will be written.
struct Row<'r> {
    manager: &'r Manager<'r>,
    time: &'r str,
    fields: &'r str,
}

impl<'r> Row<'r> {
    fn server_order(&self) -> (&'r str, &'r str, Cow<'r, str>, &'r str, &'r str) {
        let manager = self.manager;
        (&manager.operation, self.time, manager.stored_name(), &manager.api_version, &manager.subresource)
    }
}

fn key(manager: &Manager<'_>) -> String {
    manager.identity().join("\0")
}

fn render(rows: &[Row<'_>]) -> String {
    const HEADER_BYTES: usize = 200;
    let mut list = String::with_capacity(rows.iter().map(|row| HEADER_BYTES + row.fields.len()).sum());
    list.push('[');
    for (index, &Row { manager, time, fields }) in rows.iter().enumerate() {
        let name = manager.stored_name();
        let header = [
            ("manager", &*name),
            ("operation", &manager.operation),
            ("apiVersion", &manager.api_version),
            ("time", time),
            ("subresource", &manager.subresource),
        ];
        list.extend([if index > 0 { "," } else { "" }, r#"{"fieldsType":"FieldsV1","fieldsV1":"#, fields]);
        for (key, value) in header.into_iter().filter(|(_, value)| !value.is_empty()) {
            list.extend([",\"", key, "\":"]);
            push_quoted(&mut list, value);
        }
        list.push('}');
    }
    list + "]"
}
