//! The CEL condition for writes that may change a protected field, and on the mutating side also for
//! those that may change who owns one.
//!
//! A row of its table has the header `[namespaces, owners, flags...]`.

use std::collections::{BTreeMap, BTreeSet};

use super::is_judged_at;
use crate::{
    cel::{
        self, GROUPS, NOTHING, RESOURCE, SUBRESOURCE, longest_subject,
        paths::{self, MAX_ROWS, MAX_STEPS},
        with,
    },
    change::Verb,
    fields::{Lead, Path},
    guards::{Call, Hook, Phase},
    kubernetes::{BINDINGS, BOUND_FIELD, Catalog, Resource, Subresource, identities::KUBELET_GROUP},
    policy::{FieldSite, Policy, ProtectRule},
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
    /// None stand for all but the metadata and the status.
    steps: Vec<Lead>,
}

fn sites_judged_at<'p>(
    hook: &Hook,
    policy: &'p Policy,
) -> impl Iterator<Item = (&'p Resource, &'p FieldSite, &'p ProtectRule)> {
    let protection = &policy.protection;
    let sites = protection.field_sites.iter().flat_map(|(resource, sites)| sites.iter().map(move |it| (resource, it)));
    let with_rules = sites.map(|(resource, site)| (resource, site, &protection.rules[site.rule]));
    with_rules.filter(move |(.., rule)| is_judged_at(hook, rule))
}

fn covers_count(resource: &Resource, site: &FieldSite, rule: &ProtectRule, catalog: &Catalog) -> bool {
    let mut counts = catalog.get(resource).into_iter().flat_map(|kind| kind.counts.values());
    rule.verbs.contains(&Verb::Change) && counts.any(|path| site.pattern.selects(path))
}

pub(super) fn calls(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Vec<Call> {
    let call = |(resource, site, rule): (&Resource, &FieldSite, &ProtectRule)| {
        let routes = Subresource::with_metadata(resource, catalog.is_custom(resource)).iter().map(|(it, _)| *it);
        let scale = covers_count(resource, site, rule, catalog).then_some(Subresource::Scale);
        let subresources = routes.filter(|_| site.is_own()).chain(scale).collect();
        Call { operations: Call::WRITES, resource: resource.clone(), subresources }
    };
    sites_judged_at(hook, policy).map(call).collect()
}

/// The most exact condition, one that ignores namespaces and owners, and one for any write to the resources.
pub(super) fn build(hook: &Hook, policy: &Policy, catalog: &Catalog) -> Vec<String> {
    let mutates = hook.phase == Phase::Mutating;
    let mut table: BTreeMap<String, BTreeSet<Row>> = BTreeMap::new();
    for (resource, site, rule) in sites_judged_at(hook, policy) {
        let [namespaces, owners] = super::condition::scope_of(rule);
        let on_create = rule.verbs.contains(&Verb::Add);
        let row =
            |steps| Row { namespaces: namespaces.clone(), owners: owners.clone(), on_create, on_claims: false, steps };
        let mut add =
            |suffix: &str, row: Row| table.entry(cel::resource_key(resource) + suffix).or_default().insert(row);
        if resource.is(BINDINGS) {
            add("", row(Lead::plain(&["target", "name"])));
            continue;
        }
        let steps = site.pattern.leads().into_iter().take(MAX_STEPS).collect();
        add("", Row { on_claims: mutates && site.is_own() && rule.guards_ownership(), ..row(steps) });
        if covers_count(resource, site, rule, catalog) {
            add("/scale", row(Lead::plain(&["spec", "replicas"])));
        }
        if resource.is("pods") && site.pattern.selects(&Path::of(&BOUND_FIELD)) {
            add("/binding", row(Lead::plain(&["target", "name"])));
        }
    }

    let key = format!("({RESOURCE} + ({SUBRESOURCE} in ['scale', 'binding'] ? '/' + {SUBRESOURCE} : ''))");
    let fitted = |is_exact: bool| table.iter().map(|(key, rows)| (key, fit(rows, is_exact))).collect();
    let any_write = format!("{key} in {}", cel::list(table.keys()));
    let is_judged = if mutates { String::new() } else { format!("!('{KUBELET_GROUP}' in {GROUPS}) && ") };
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
        |steps: Vec<Lead>, like: &Row| Row { namespaces: String::new(), owners: NOTHING.into(), steps, ..*like };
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
    let differs = paths::differs(depth);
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
        let flags = [(self.on_create, "create"), (self.on_claims, "claims")].into_iter().filter(|(is_set, _)| *is_set);
        paths::row([&*self.namespaces, &*self.owners].into_iter().chain(flags.map(|(_, flag)| flag)), &self.steps)
    }
}
