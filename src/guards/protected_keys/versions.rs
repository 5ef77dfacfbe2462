//! Writes in an API version that has no place for a protected field.
//!
//! The API server reads the stored object in the writer's version and stores the result, so such a write drops the field. Both
//! objects of the review lack it. Only the entry that owns it shows that it was there.

use super::{
    changes::{Changes, Covered},
    rules::Rules,
    wording::Act,
};
use crate::{
    change::{Located, Verb},
    guards::Case,
};

pub(super) fn add_dropped<'c>(rules: &Rules<'c, '_>, changes: &mut Changes<'c, '_>) {
    let Case { write, facts, .. } = rules.case;
    if write.converted_from.is_none() || !facts.catalog.is_custom(&write.subject.resource) {
        return;
    }
    let version = write.subject.api_version();
    let entries = write.old.entries().iter().filter(|entry| entry.manager.api_version == version);
    for path in entries.flat_map(|entry| entry.set().leaves()) {
        if Located::value_at(&write.old, &path).is_some() {
            continue;
        }
        // An entry names an atomic list as a whole.
        let covers = |position: &usize| rules.sites[*position].pattern.leads_through(&path);
        for position in (0..rules.sites.len()).filter(covers).filter(|&it| rules.sites[it].own_metadata().is_none()) {
            for rule in rules.of(position) {
                if rule.1.verbs.contains(&Verb::Remove) && rules.selects(position, rule) {
                    let site = &rules.sites[position];
                    changes.add(Covered { site, rule, path: path.clone(), act: Act::Drop, change: None });
                }
            }
        }
    }
}
