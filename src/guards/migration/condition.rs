//! The CEL condition for a write that may be by a party to a migration, to an object with an entry to migrate.

use std::collections::BTreeSet;

use crate::{
    cel::{self, MANAGER, MAX_ITEMS, RESOURCE, with},
    glob::Pattern,
    policy::MigrateRule,
};

/// A longer list of managers could cost too much, so it gives way to one that matches all.
const MAX_REGEX_LENGTH: usize = 1000;

pub(super) fn build(rules: &[MigrateRule]) -> String {
    let regex = |patterns: BTreeSet<String>| {
        Some(cel::string(&cel::whole_line(patterns)))
            .filter(|regex| regex.len() <= MAX_REGEX_LENGTH)
            .unwrap_or("''".into())
    };
    // Fields are also handed over as they are set, since the applier's 409 would come before any webhook.
    let setters = rules.iter().filter(|rule| !rule.fields.is_empty()).flat_map(|rule| rule.from.iter());
    let writers = regex(rules.iter().map(|rule| &rule.to).chain(setters).map(Pattern::to_regex).collect());
    let from = regex(rules.iter().flat_map(|rule| rule.from.iter()).map(Pattern::to_regex).collect());
    let resources: BTreeSet<String> = rules.iter().flat_map(|rule| &rule.resources).map(cel::resource_key).collect();
    let is_legacy = format!("e.operation == 'Update' && e.?manager.orValue('').matches({from})");
    let has_legacy_entry = with(
        "entries",
        &cel::entries_of("object"),
        &format!("size(entries) > {MAX_ITEMS} || entries.exists(e, {is_legacy})"),
    );
    format!(
        "{RESOURCE} in {} && ({MANAGER} == '' || {MANAGER}.matches({writers})) && {has_legacy_entry}",
        cel::list(resources)
    )
}
