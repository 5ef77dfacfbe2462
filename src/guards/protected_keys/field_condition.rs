//! The CEL condition for writes that may change a protected field, and on the mutating side also for
//! those that may change who owns one.
//!
//! A row of its table has the header `[namespaces, owners, flags...]`.

use std::collections::{BTreeMap, BTreeSet};

use super::{key_condition, rules::is_judged_at, stand_in, versions};
use crate::{
    cel::{
        self, GROUPS, NOTHING, RESOURCE, SUBRESOURCE, longest_subject,
        paths::{self, MAX_ROWS, MAX_STEPS},
        with,
    },
    change::Verb,
    fields::{Lead, Path},
    guards::{Call, Hook, Phase},
    kubernetes::{BINDINGS, BOUND_FIELD, Catalog, Resource, Subresource, copies::ROLLBACK, identities::KUBELET_GROUP},
    policy::{Policy, ProtectRule, Site},
};

/// A share of the 1,000,000 that one expression may cost.
const OWNER_BUDGET: usize = 60_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    namespaces: String,
    /// The owners that CEL can recognise.
    owners: String,
    on_create: bool,
    on_claims: bool,
    /// The API versions in which any update may drop the field.
    dropped_in: Vec<String>,
    /// None stand for all but the metadata and the status.
    steps: Vec<Lead>,
}

/// Each site with each of its rules that `hook` judges by. One that converts only has the sites that need its version.
fn sites_judged_at<'p>(
    hook: &Hook,
    policy: &'p Policy,
    catalog: &Catalog,
) -> Vec<(&'p Resource, &'p Site, &'p ProtectRule)> {
    let (protection, mut found) = (&policy.protection, Vec::new());
    for (resource, sites) in &protection.sites {
        let is_seen = |site: &&Site| match hook.converts_to {
            Some(position) => catalog.get(resource).is_some_and(|kind| versions::is_needed(kind, position, site)),
            None => true,
        };
        for site in sites.iter().filter(is_seen) {
            let rules = site.rules.iter().map(|&rule| &protection.rules[rule]);
            found.extend(rules.filter(|rule| is_judged_at(hook, rule)).map(|rule| (resource, site, rule)));
        }
    }
    found
}

/// The keys have a condition of their own, which knows nothing of versions.
fn is_compared(hook: &Hook, site: &Site) -> bool {
    site.keys.is_none() || (hook.converts_to.is_some() && site.own_metadata().is_none())
}

fn covers_count(hook: &Hook, resource: &Resource, site: &Site, rule: &ProtectRule, catalog: &Catalog) -> bool {
    let mut counts = catalog.get(resource).into_iter().flat_map(|kind| kind.counts.values());
    hook.converts_to.is_none() && rule.verbs.contains(&Verb::Change) && counts.any(|path| site.pattern.selects(path))
}

fn dropped_in(hook: &Hook, resource: &Resource, site: &Site, rule: &ProtectRule, catalog: &Catalog) -> Vec<String> {
    catalog.get(resource).map(|kind| versions::dropping(hook, kind, site, rule)).unwrap_or_default()
}

/// Those of them that have a Scale, which is never converted.
fn scaled_in(hook: &Hook, resource: &Resource, site: &Site, rule: &ProtectRule, catalog: &Catalog) -> Vec<String> {
    let has_scale = |version: &String| catalog.get(resource).is_some_and(|kind| kind.count_path(version).is_some());
    let mut versions = dropped_in(hook, resource, site, rule, catalog);
    versions.retain(|version| hook.converts_to.is_none() && has_scale(version));
    versions
}

pub(super) fn calls(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Vec<Call> {
    let mut calls = Vec::new();
    for (resource, site, rule) in sites_judged_at(hook, policy, catalog) {
        if !is_compared(hook, site) && !stand_in::is_rolled_back(resource, site) {
            continue;
        }
        let mut subresources = Vec::new();
        if site.is_own {
            subresources
                .extend(Subresource::with_metadata(resource, catalog.is_custom(resource)).iter().map(|(it, _)| *it));
        }
        if covers_count(hook, resource, site, rule, catalog)
            || !scaled_in(hook, resource, site, rule, catalog).is_empty()
        {
            subresources.push(Subresource::Scale);
        }
        calls.push(Call { operations: Call::WRITES, resource: resource.clone(), subresources });
    }
    calls
}

/// The most exact condition, one that ignores namespaces and owners, and one for any write to the resources.
pub(super) fn build(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Vec<String> {
    let mutates = hook.phase == Phase::Mutating;
    let mut table: BTreeMap<String, BTreeSet<Row>> = BTreeMap::new();
    for (resource, site, rule) in sites_judged_at(hook, policy, catalog) {
        let [namespaces, owners] = key_condition::scope_of(rule);
        let row = |steps| Row {
            namespaces: namespaces.clone(),
            owners: owners.clone(),
            on_create: rule.verbs.contains(&Verb::Add),
            on_claims: false,
            dropped_in: Vec::new(),
            steps,
        };
        let mut add =
            |suffix: &str, row: Row| table.entry(cel::resource_key(resource) + suffix).or_default().insert(row);
        if stand_in::is_rolled_back(resource, site) {
            add("", Row { on_create: true, ..row(Lead::plain(&["metadata", "annotations", ROLLBACK])) });
        }
        if !is_compared(hook, site) {
            continue;
        }
        if resource.is(BINDINGS) {
            add("", row(Lead::plain(&["target", "name"])));
            continue;
        }
        let on_claims = mutates && site.is_own && rule.guards_ownership();
        let steps = site.pattern.leads().into_iter().take(MAX_STEPS).collect();
        add("", Row { on_claims, dropped_in: dropped_in(hook, resource, site, rule, catalog), ..row(steps) });
        let scaled_in = scaled_in(hook, resource, site, rule, catalog);
        if !scaled_in.is_empty() {
            // Only the version counts here, so the row has a path that never changes.
            add("/scale", Row { dropped_in: scaled_in, ..row(Lead::plain(&["kind"])) });
        }
        if covers_count(hook, resource, site, rule, catalog) {
            add("/scale", row(Lead::plain(&["spec", "replicas"])));
        }
        if resource.is("pods") && site.pattern.selects(&Path::of(&BOUND_FIELD)) {
            add("/binding", row(Lead::plain(&["target", "name"])));
        }
    }

    let key = format!("({RESOURCE} + ({SUBRESOURCE} in ['scale', 'binding'] ? '/' + {SUBRESOURCE} : ''))");
    let fitted = |is_exact: bool| table.iter().map(|(key, rows)| (key, fit(rows, is_exact))).collect();
    let any_write = format!("{key} in {}", cel::list(table.keys()));
    let mut is_judged = if mutates { String::new() } else { format!("!('{KUBELET_GROUP}' in {GROUPS}) && ") };
    if hook.converts_to.is_some() {
        // Unlike in the review, `request.resource` is not converted here.
        is_judged.push_str("request.?requestKind.?version.orValue('') != request.kind.version && ");
    }
    let conditions = [any_row(&key, &fitted(true)), any_row(&key, &fitted(false)), any_write];
    // The entry's own condition lets a built-in controller's scale through.
    conditions.map(|condition| format!("{is_judged}!{} && {condition}", cel::is_built_in())).into()
}

/// At most [`MAX_ROWS`] rows that together match all that `rows` do. Paths are shortened until they coincide.
fn fit(rows: &BTreeSet<Row>, is_exact: bool) -> BTreeSet<Row> {
    if is_exact && rows.len() <= MAX_ROWS {
        return rows.clone();
    }
    let widened =
        |steps: Vec<Lead>, like: &Row| Row { namespaces: String::new(), owners: NOTHING.into(), steps, ..like.clone() };
    let cut = |length: usize| -> BTreeSet<Row> {
        let shortened = |row: &Row| match &row.steps {
            steps if steps.len() <= length => steps.clone(),
            // A dotted key beside the path is no longer looked for, so the cut comes before the first.
            steps => {
                let plain = steps.iter().take(length).take_while(|lead| lead.dotted.is_none());
                plain.cloned().collect()
            }
        };
        rows.iter().map(|row| widened(shortened(row), row)).collect()
    };
    (1..=MAX_STEPS).rev().map(cut).find(|rows| rows.len() <= MAX_ROWS).unwrap_or_else(|| {
        let tops = [&[][..], &["metadata"], &["status"]];
        rows.iter().flat_map(|row| tops.map(|top| widened(Lead::plain(top), row))).collect()
    })
}

fn any_row(key: &str, table: &BTreeMap<&String, BTreeSet<Row>>) -> String {
    let rows = || table.values().flatten();
    let written = table.iter().map(|(key, rows)| {
        format!("{}:[{}]", cel::string(key), rows.iter().map(Row::to_cel).collect::<Vec<_>>().join(","))
    });
    let longest_who = table.values().map(|rows| longest_subject(OWNER_BUDGET, rows.iter().map(|row| &row.owners)));
    let applies = format!(
        "{}.matches(p[0][0]) && {}",
        cel::namespace(),
        with(
            "who",
            &cel::writer(),
            &format!("size(who) > {} || !who.matches(p[0][1])", longest_who.min().unwrap_or(0))
        )
    );
    let depth = rows().map(|row| row.steps.len()).max().unwrap_or(0);
    let mut differs = paths::differs(depth);
    if rows().any(|row| !row.dropped_in.is_empty()) {
        differs = format!("{differs} || request.operation == 'UPDATE' && ('in ' + request.resource.version) in p[0]");
    }
    let matches = format!(
        "rows.exists(p, (request.operation != 'CREATE' || 'create' in p[0]) && (claims && 'claims' in p[0] || {differs}) && {applies})"
    );
    let claims = if rows().any(|row| row.on_claims) { paths::claims_differ() } else { "false".into() };
    let body = paths::with_old(&with("claims", &claims, &matches));
    let rows = format!("{{{}}}[?{key}].orValue([])", written.collect::<Vec<_>>().join(","));
    with("rows", &rows, &format!("size(rows) > 0 && {body}"))
}

impl Row {
    fn to_cel(&self) -> String {
        let flags = [(self.on_create, "create"), (self.on_claims, "claims")];
        let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag);
        let versions: Vec<String> = self.dropped_in.iter().map(|version| format!("in {version}")).collect();
        let header =
            [&*self.namespaces, &*self.owners].into_iter().chain(flags).chain(versions.iter().map(String::as_str));
        paths::row(header, &self.steps)
    }
}
