//! Why a migration from the command line leaves something where it is.

use crate::{
    cli::output::StoredFinding,
    fields::Path,
    guards::{Check, Finding, Parties, migration},
    object::Stored,
    policy::MigrateRule,
    text::summarize,
};

/// For a named object of which nothing can be handed over. Nothing if there is nothing to hand over.
pub fn obstacle(rule: &MigrateRule, stored: &Stored<'_>, findings: &[Finding]) -> Option<StoredFinding> {
    let Stored { subject, object } = stored;
    let (from, to) = (&rule.from, &rule.to);
    let old = || {
        object.entries().iter().filter(|entry| from.matches(&entry.manager.name) && !rule.is_applier(&entry.manager))
    };
    let is_selected = |path: &Path| rule.fields.iter().any(|pattern| pattern.selects(path));
    let fields: Vec<Path> =
        old().flat_map(|entry| entry.set().leaves()).filter(is_selected).map(|it| it.without_values()).collect();
    if fields.is_empty() || !findings.is_empty() {
        return None;
    }
    let appliers: Vec<_> = object.entries().iter().filter(|entry| rule.is_applier(&entry.manager)).collect();
    let cause = match appliers.as_slice() {
        [] => format!("{to} has no Apply entry: it has never applied it, or has lost all that it had. Apply once, with force if need be"),
        [_, _, ..] => format!("several appliers match {to}. Name one"),
        _ if old().all(|entry| entry.manager.is_apply()) => "only an Update entry is handed over. Have that manager apply without them".into(),
        [only] if old().all(|entry| entry.manager.api_version != only.manager.api_version) => {
            format!("it wrote in another version than {to}'s {}. Declare that in the manifest, or remove it by hand", only.manager.api_version)
        }
        [only] if only.manager.api_version != subject.api_version() => {
            format!("both entries have to be in the version that is read, {}. Name the type as plural.version.group", subject.api_version())
        }
        _ => "they are exceptions: a count, a restart, a subresource's fields, part of another manager's item or struct, what cannot be removed, or what a rule keeps".into(),
    };
    Some(StoredFinding {
        confirmed: true,
        check: Check::Migration(migration::Check::LegacyEntry).to_string(),
        resource: subject.resource.to_string(),
        namespace: subject.home().into(),
        name: subject.name.to_string(),
        message: format!("{from} keeps {} of {subject}, because {cause}.", summarize(&fields)),
        parties: Parties {
            fields,
            manager: Some(to.to_string()),
            owners: old().map(|it| it.manager.to_string()).collect(),
            ..Parties::default()
        },
        repairable: false,
    })
}
