//! Tables of what is in large maps and lists, so that finding many fields does not read the text once for each.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use foldhash::HashMap;

use super::{Fingerprint, Step};
use crate::json::Json;

/// Less text than this is read faster than a table is made.
const LARGE_BYTES: usize = 2048;
/// Most writes look into a place only this often, and then a table would only cost memory.
const VISITS_WITHOUT_TABLE: usize = 3;

/// It keeps positions and no references, so it borrows nothing. It serves one text, which has to outlive it.
#[derive(Debug, Default)]
pub struct Shortcuts(Mutex<BTreeMap<(usize, Fingerprint), Place>>);

#[derive(Debug, Default)]
struct Place {
    visits: usize,
    table: Option<HashMap<Step, Child<Range<usize>>>>,
}

/// The first member or item that a step leads to.
#[derive(Clone, Debug)]
pub struct Child<T> {
    pub index: usize,
    pub value: T,
    /// Whether the step leads to a later one too.
    pub is_repeated: bool,
}

pub enum Looked<'a> {
    Up(Option<Child<Json<'a>>>),
    /// There is no table, so the caller reads the text.
    NotYet,
}

impl Shortcuts {
    pub fn are_of_use_in(json: Json<'_>) -> bool {
        json.raw().len() >= LARGE_BYTES
    }

    /// `children` lists all that is in `parent`. `naming` tells apart the ways in which that gives them their steps.
    pub fn child<'a>(
        &self,
        parent: Json<'a>,
        (step, naming): (&Step, Fingerprint),
        children: impl FnOnce() -> Vec<(Step, Json<'a>)>,
    ) -> Looked<'a> {
        if !Self::are_of_use_in(parent) {
            return Looked::NotYet;
        }
        let mut places = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let place = places.entry((parent.raw().as_ptr().addr(), naming)).or_default();
        place.visits += 1;
        if place.visits <= VISITS_WITHOUT_TABLE {
            return Looked::NotYet;
        }
        let table = place.table.get_or_insert_with(|| table_of(parent, children()));
        let resolve = |child: &Child<Range<usize>>| {
            Some(Child { index: child.index, value: parent.part(child.value.clone())?, is_repeated: child.is_repeated })
        };
        Looked::Up(table.get(step).and_then(resolve))
    }
}

fn table_of(parent: Json<'_>, children: Vec<(Step, Json<'_>)>) -> HashMap<Step, Child<Range<usize>>> {
    let mut table: HashMap<Step, Child<Range<usize>>> = HashMap::default();
    for (index, (step, value)) in children.into_iter().enumerate() {
        let Some((before, _)) = parent.around(value) else { continue };
        let first = Child { index, value: before.len()..before.len() + value.raw().len(), is_repeated: false };
        table.entry(step).and_modify(|known| known.is_repeated = true).or_insert(first);
    }
    table
}
