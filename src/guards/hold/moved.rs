//! Where a write has moved an item that has neither a key nor a name, such as an Ingress's rule. Its
//! position alone would put a held value on another item, so it is known by what is not held in it.

use std::collections::{HashMap, VecDeque};

use super::digest;
use crate::{
    change::{Located, Write},
    fields::{Path, Step},
    json::Json,
};

#[derive(Debug, PartialEq)]
pub(super) enum Moved {
    To(Path),
    Removed,
    /// Items were both edited and added or removed.
    Unclear,
}

/// The field at `path` in the old object, in the new one. `held` has the paths of all held fields.
pub(super) fn follow(write: &Write<'_>, path: &Path, held: &[&Path]) -> Moved {
    let steps = path.steps();
    let mut moved = steps.to_vec();
    for (at, step) in steps.iter().enumerate().take(steps.len().saturating_sub(1)) {
        let Step::Index(index) = *step else { continue };
        let is_alike = |(a, b): (&Step, &Step)| a == b || matches!((a, b), (Step::Index(_), Step::Index(_)));
        let in_this_list = held
            .iter()
            .map(|it| it.steps())
            .filter(|it| it.len() > at + 1 && it.iter().zip(&steps[..=at]).all(is_alike));
        let ignored: Vec<&[Step]> = in_this_list.map(|it| &it[at + 1..]).collect();
        let [old, new] = [(&write.old, steps), (&write.new, &moved[..])].map(|(object, steps)| {
            let list = Located::value_at(object, &steps[..at].iter().cloned().collect());
            list.map(Json::items).unwrap_or_default().into_iter().map(|item| shape(item, &ignored)).collect::<Vec<_>>()
        });
        match partner(&old, &new, index) {
            Ok(partner) => moved[at] = Step::Index(partner),
            Err(other) => return other,
        }
    }
    Moved::To(moved.into_iter().collect())
}

/// Equal items find each other. The others are taken for edited if as many have come as have gone.
fn partner(old: &[String], new: &[String], index: usize) -> Result<usize, Moved> {
    let mut unpaired: HashMap<&String, VecDeque<usize>> = HashMap::new();
    new.iter().enumerate().for_each(|(at, shape)| unpaired.entry(shape).or_default().push_back(at));
    let partners: Vec<Option<usize>> = old.iter().map(|shape| unpaired.get_mut(shape)?.pop_front()).collect();
    let gone: Vec<usize> = (0..old.len()).filter(|&at| partners[at].is_none()).collect();
    let mut come: Vec<usize> = unpaired.into_values().flatten().collect();
    come.sort_unstable();
    match (partners.get(index), gone.binary_search(&index)) {
        (Some(&Some(partner)), _) => Ok(partner),
        (_, Ok(rank)) if come.len() == gone.len() => Ok(come[rank]),
        (_, Ok(_)) if !come.is_empty() => Err(Moved::Unclear),
        _ => Err(Moved::Removed),
    }
}

/// A value without the `ignored` fields, as text to compare. The empty text is nothing at all.
fn shape(value: Json<'_>, ignored: &[&[Step]]) -> String {
    if ignored.iter().any(|steps| steps.is_empty()) {
        return String::new();
    }
    let inside = |name: Option<&str>| -> Vec<&[Step]> {
        ignored.iter().filter(|steps| steps[0].name() == name).map(|steps| &steps[1..]).collect()
    };
    if ignored.is_empty() || !(value.is_object() || value.is_array()) {
        return digest::of(Some(value));
    }
    let members = value.members().into_iter().map(|(key, it)| (format!("{key:?}"), shape(it, &inside(Some(&key)))));
    let items = value.items().into_iter().map(|it| (String::new(), shape(it, &inside(None))));
    let parts = members.chain(items).filter(|(_, shape)| !shape.is_empty());
    parts.flat_map(|(key, shape)| [key, "(".into(), shape, ")".into()]).collect()
}
