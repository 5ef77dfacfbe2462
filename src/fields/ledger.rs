//! Edits to a whole managedFields list.

use std::collections::HashMap;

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
    positions: HashMap<String, Vec<usize>>,
    changed: bool,
}

struct Draft<'a> {
    manager: Manager<'a>,
    fields: FieldSet<'a>,
    lost_fields: bool,
    /// Of the field set's text as it came.
    size: usize,
}

impl<'a> Ledger<'a> {
    pub fn new(entries: &[Entry<'a>]) -> Self {
        let mut ledger = Self { drafts: Vec::new(), positions: HashMap::new(), changed: false };
        for entry in entries {
            ledger.add(&entry.manager, entry.fields);
        }
        ledger
    }

    fn add(&mut self, manager: &Manager<'a>, fields: Option<Json<'a>>) -> usize {
        self.positions.entry(key(manager)).or_default().push(self.drafts.len());
        let size = fields.map_or(0, |fields| fields.raw().len());
        self.drafts.push(Draft { size, manager: manager.clone(), fields: FieldSet::read(fields), lost_fields: false });
        self.drafts.len() - 1
    }

    pub fn grant(&mut self, manager: &Manager<'a>, field: &Path) {
        // Of two entries with one identity, the API server keeps the last.
        let last = self.positions.get(&key(manager)).and_then(|positions| positions.last().copied());
        let index = last.unwrap_or_else(|| self.add(manager, None));
        self.changed |= self.drafts[index].fields.insert(field);
    }

    pub fn revoke(&mut self, manager: &Manager<'_>, field: &Path) {
        for &index in self.positions.get(&key(manager)).into_iter().flatten() {
            let draft = &mut self.drafts[index];
            let removed = draft.fields.remove(field);
            draft.lost_fields |= removed;
            self.changed |= removed;
        }
    }

    /// The edited list as JSON, or nothing if it is as it came.
    ///
    /// The API server recognises a no-op by comparing entries position by position, so a list that
    /// is back to the `stored` one takes its order, and the dates that the order follows from. Any
    /// other gets the server's own order.
    pub fn finish(mut self, stored: &[Entry<'a>]) -> Option<String> {
        self.drafts.retain(|draft| !(draft.lost_fields && draft.fields.is_empty()));
        let mut rows: Vec<(Manager<'_>, String)> = self.drafts.iter().map(Draft::to_row).collect();
        match self.positions_in(stored, &rows) {
            Some(positions) => {
                let is_redated = |(draft, &at): (&Draft<'_>, &usize)| draft.manager.time != stored[at].manager.time;
                self.changed |= !positions.is_sorted() || self.drafts.iter().zip(&positions).any(is_redated);
                for (draft, at) in self.drafts.iter().zip(positions) {
                    let manager = Manager { time: stored[at].manager.time.to_string().into(), ..draft.manager.clone() };
                    rows[at] = (manager, stored[at].fields.map_or("{}", Json::raw).into());
                }
            }
            None => rows.sort_by(|(a, _), (b, _)| server_order(a).cmp(&server_order(b))),
        }
        self.changed.then(|| render(&rows))
    }

    /// Where each draft is in the `stored` list, if the two lists say the same.
    fn positions_in(&self, stored: &[Entry<'a>], rows: &[(Manager<'_>, String)]) -> Option<Vec<usize>> {
        if rows.len() != stored.len() {
            return None;
        }
        let mut unused: HashMap<_, _> =
            stored.iter().enumerate().map(|(at, entry)| (entry.manager.identity(), at)).collect();
        let mut positions = Vec::new();
        for (draft, (_, text)) in self.drafts.iter().zip(rows) {
            let at = unused.remove(&draft.manager.identity())?;
            // A custom resource's sets are stored sorted as text, so equal sets can differ in their bytes.
            if stored[at].fields.map(Json::raw) != Some(text) && stored[at].set() != draft.fields {
                return None;
            }
            positions.push(at);
        }
        Some(positions)
    }
}

impl<'a> Draft<'a> {
    fn to_row(&self) -> (Manager<'a>, String) {
        let mut fields = String::with_capacity(self.size);
        self.fields.write(&mut fields);
        (self.manager.clone(), fields)
    }
}

fn key(manager: &Manager<'_>) -> String {
    manager.identity().join("\0")
}

fn server_order<'m>(manager: &'m Manager<'_>) -> [&'m str; 5] {
    [&manager.operation, &manager.time, &manager.name, &manager.api_version, &manager.subresource]
}

fn render(rows: &[(Manager<'_>, String)]) -> String {
    const HEADER_BYTES: usize = 200;
    let mut list = String::with_capacity(rows.iter().map(|(_, fields)| HEADER_BYTES + fields.len()).sum());
    list.push('[');
    for (index, (manager, fields)) in rows.iter().enumerate() {
        let header = [
            ("manager", &manager.name),
            ("operation", &manager.operation),
            ("apiVersion", &manager.api_version),
            ("time", &manager.time),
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
