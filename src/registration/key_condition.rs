//! The condition that narrows an entry to writes which change a protected key, and on the mutating
//! side also to those which change who owns one or which a `migrate` rule acts on.
//!
//! Under `failurePolicy: Fail`, a condition that errs or costs too much fails the write even while
//! the webhook is healthy. So this one checks types before it relies on them, and calls the webhook
//! without matching wherever matching could be expensive. The rules are data and not code, because
//! compiling an expression for each takes the API server seconds.
//!
//! It spells each changed key as a line, `<resource number>-<place number> <key>`, and matches all
//! lines at once against one row of regular expressions for each set of namespaces and owners.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::{self, GROUPS, MANAGER, MAX_EXPRESSION, NOTHING, RESOURCE, longest_subject, whole_line, with};
use crate::{
    guards::{Route, protected_keys::route_covers},
    kinds::Resource,
    policy::{KeyKind, Mode, Pattern, Place, Policy, SERVER_SET, Site},
    review::KUBELET_GROUP,
};

/// Counted over the old and the new side of the maps that differ.
const MAX_KEYS: usize = 4000;
const MAX_CHANGED_KEYS: usize = 64;
/// Lists are compared item by item with each other.
const MAX_ITEMS: usize = 100;
/// No valid key is longer, but taints in a custom resource and keys in managedFields are not validated.
const MAX_KEY_LENGTH: usize = 400;

/// Shares of the 1,000,000 that one expression may cost.
const KEY_BUDGET: usize = 350_000;
const OWNER_BUDGET: usize = 120_000;

const ANYTHING: &str = "";

/// A site that the route judges, and what its lines start with.
struct Covered<'p> {
    resource: &'p Resource,
    site: &'p Site,
    resource_number: usize,
    place_number: usize,
}

impl Covered<'_> {
    fn tag(&self) -> String {
        format!("{}-{}", self.resource_number, self.place_number)
    }
}

pub(super) fn build(policy: &Policy, route: Route) -> String {
    let is_covered =
        |site: &&Site| site.rules.iter().any(|&rule| route_covers(route, policy, &policy.document.protect[rule]));
    let places: BTreeSet<&Place> =
        policy.all_sites().values().flatten().filter(is_covered).map(|site| &site.place).collect();
    let mut covered = Vec::new();
    for (resource_number, (resource, sites)) in policy.all_sites().iter().enumerate() {
        for site in sites.iter().filter(is_covered) {
            let place_number = places.range::<&Place, _>(..&site.place).count();
            covered.push(Covered { resource, site, resource_number, place_number });
        }
    }

    let numbers: BTreeSet<String> = covered
        .iter()
        .map(|at| format!("{}:'{}'", cel::string(&cel::resource_key(at.resource)), at.resource_number))
        .collect();
    let resource_number = format!("{{{}}}[?{RESOURCE}].orValue('')", Vec::from_iter(numbers).join(","));
    let is_judged = if route.mutates() {
        format!("!{}", cel::is_built_in())
    } else {
        format!("!{} && !('{KUBELET_GROUP}' in {GROUPS})", cel::is_built_in())
    };
    let migrates = if route.mutates() { may_migrate(policy) } else { None };
    let with_matcher = |matches: &str| {
        let body = with("r", &resource_number, &changes_a_key(route, &places, &covered, matches));
        let body = with("old", "oldObject == null ? dyn({}) : oldObject", &body);
        let tests: Vec<String> = migrates.iter().cloned().chain((!covered.is_empty()).then_some(body)).collect();
        format!("{is_judged} && ({})", if tests.is_empty() { "false".into() } else { tests.join(" || ") })
    };
    // A policy too large to spell out is first widened to all namespaces and writers, then to all keys.
    let mut exact_first = rule_matchers(policy, route, &covered).into_iter().map(|matches| with_matcher(&matches));
    exact_first
        .find(|condition| condition.len() <= MAX_EXPRESSION)
        .unwrap_or_else(|| with_matcher("lines.trim() != ''"))
}

/// A write that may be by a migration's applier, to an object that has an entry to migrate.
fn may_migrate(policy: &Policy) -> Option<String> {
    const MAX_LENGTH: usize = 1000;
    let rules: Vec<_> =
        policy.document.migrate.iter().filter(|rule| policy.effective(rule.mode) != Mode::Off).collect();
    let regex = |patterns: BTreeSet<String>| {
        Some(cel::string(&whole_line(patterns))).filter(|regex| regex.len() <= MAX_LENGTH).unwrap_or("''".into())
    };
    let to = regex(rules.iter().map(|rule| rule.to.to_regex()).collect());
    let from = regex(rules.iter().flat_map(|rule| rule.from.iter()).map(Pattern::to_regex).collect());
    let resources: BTreeSet<String> = rules.iter().flat_map(|rule| &rule.resources).map(cel::resource_key).collect();
    let has_legacy_entry = with(
        "entries",
        &entries_of("object"),
        &format!(
            "size(entries) > {MAX_ITEMS} || entries.exists(e, e.operation == 'Update' && e.?manager.orValue('').matches({from}))"
        ),
    );
    (!resources.is_empty()).then(|| {
        format!(
            "({RESOURCE} in {} && ({MANAGER} == '' || {MANAGER}.matches({to})) && {has_legacy_entry})",
            cel::list(resources)
        )
    })
}

fn entries_of(object: &str) -> String {
    format!("{object}.?metadata.?managedFields.orValue([])")
}

/// For each entry whose claims on the map at `place` differ, the claims that it has or had.
fn changed_claims(place: &Place, tag: &str) -> String {
    let steps: Vec<String> = place.path.iter().map(|step| format!("[?'f:{step}']")).collect();
    let claims = format!("e.?fieldsV1{}.orValue({{}})", steps.concat());
    let identity =
        ["manager", "operation", "subresource", "apiVersion"].map(|field| format!("dyn(e.?{field}.orValue(''))"));
    let sides = format!("[{}, {}]", entries_of("object"), entries_of("old"));
    let differing = "(c[0].filter(e, !(e in c[1])) + c[1].filter(e, !(e in c[0])))";
    format!(
        "[{sides}.map(side, side.map(e, [dyn({claims}), {}]))].map(c, {differing}.map(e, [{tag}, e[0], dyn({{}})]))[0]",
        identity.join(", ")
    )
}

/// Binds `lines` to the changed keys and tests `matches`, unless there is too much to look at.
fn changes_a_key(route: Route, places: &BTreeSet<&Place>, covered: &[Covered<'_>], matches: &str) -> String {
    // Each of `maps` is [tag, new map, old map].
    let (mut maps, mut too_long, mut taints) = (vec!["dyn([])".to_owned()], String::new(), None);
    if route.mutates() {
        too_long = format!("size({}) + size({}) > 2 * {MAX_ITEMS} || ", entries_of("object"), entries_of("old"));
    }
    for (number, place) in places.iter().enumerate() {
        let here = covered.iter().filter(|at| at.place_number == number).map(|at| at.resource_number.to_string());
        let is_here = format!("r in {}", cel::list(here));
        let tag = format!("dyn(r + '-{number} ')");
        let map_in = |holder: &str| format!("dyn({}.orValue({{}}))", select(holder, &place.path));
        if place.kind == KeyKind::Taint {
            taints = Some((is_here, tag));
        } else if place.list.is_empty() {
            maps.push(format!("({is_here} ? [[{tag}, {}, {}]] : [])", map_in("object"), map_in("old")));
            if route.mutates() && place.is_own_metadata() {
                maps.push(format!("({is_here} ? {} : [])", changed_claims(place, &tag)));
            }
        } else {
            // All keys of a claim template that differs count as changed.
            let [new, old] = ["object", "old"].map(|root| format!("{}.orValue([])", select(root, &place.list)));
            let differing = format!("({new}.filter(i, !(i in {old})) + {old}.filter(i, !(i in {new})))");
            too_long
                .extend([format!("({is_here} && {new} != {old} && size({new}) + size({old}) > 2 * {MAX_ITEMS}) || ")]);
            maps.push(format!(
                "({is_here} && {new} != {old} ? {differing}.map(i, [{tag}, {}, dyn({{}})]) : [])",
                map_in("i")
            ));
        }
    }

    let mut changed = "maps.map(m, (m[1].filter(k, !(k in m[2]) || m[1][k] != m[2][k]) + m[2].filter(k, !(k in m[1]))).map(k, m[0] + k))".to_owned();
    if let Some((_, tag)) = &taints {
        let differing = "(taints[0].filter(t, !(t in taints[1])) + taints[1].filter(t, !(t in taints[0])))";
        changed = format!(r"{changed} + [{differing}.map(t, {tag} + t[0].replace('\n', '\t'))]");
    }
    let lines = format!(r"changed.map(c, c{}.join('\n')).join('\n')", without_server_set(route, covered));
    let count = "changed.map(c, size(c)).sum()";
    let has_long_key = format!("changed.exists(c, c.exists(l, size(l) > {MAX_KEY_LENGTH}))");
    let mut body = with(
        "changed",
        &changed,
        &format!(
            "{count} > 0 && ({count} > {MAX_CHANGED_KEYS} || {has_long_key} || {})",
            with("lines", &lines, matches)
        ),
    );
    if let Some((is_here, _)) = &taints {
        body = with_taints(is_here, &body);
    }
    let differing = format!("({}).filter(m, m[1] != m[2])", maps.join(" + "));
    format!(
        "{too_long}{}",
        with("maps", &differing, &format!("maps.map(m, size(m[1]) + size(m[2])).sum() > {MAX_KEYS} || {body}"))
    )
}

/// Binds `taints` to the new and the old list of [key, effect, value]. In a custom resource, anything
/// can be of any type.
fn with_taints(is_here: &str, body: &str) -> String {
    let list = "type(o.?spec.orValue(0)) == map && type(o.spec.?taints.orValue(0)) == list ? o.spec.taints : []";
    let key = "dyn(type(t.?key.orValue(0)) == string ? t.key : '')";
    let triple = format!(
        "type(t) == map ? [{key}, dyn(t.?effect.orValue('')), dyn(t.?value.orValue(''))] : [dyn(''), dyn(''), dyn('')]"
    );
    let parsed = with(
        "taints",
        &format!("lists.map(l, l.map(t, {triple}))"),
        &format!("taints.exists(l, l.exists(t, size(t[0]) > {MAX_KEY_LENGTH})) || {body}"),
    );
    let differing = with(
        "lists",
        "raw[0] == raw[1] ? dyn([[], []]) : raw",
        &format!("lists.exists(l, size(l) > {MAX_ITEMS}) || {parsed}"),
    );
    with("raw", &format!("{is_here} ? [object, old].map(o, {list}) : dyn([[], []])"), &differing)
}

fn select(root: &str, path: &[&str]) -> String {
    format!("{root}.?{}", path.join(".?"))
}

/// A filter that drops the lines of keys which the API server sets, if a rule covers any.
fn without_server_set(route: Route, covered: &[Covered<'_>]) -> String {
    let (mut on_create, mut always) = (Keys::default(), Keys::default());
    for (at, set) in covered.iter().flat_map(|at| SERVER_SET.iter().map(move |set| (at, set))) {
        let is_relevant = |key: &&&str| {
            set.kind == at.site.place.kind
                && set.applies_to(at.resource)
                && !(set.late && route.mutates())
                && !at.site.rules_for(key).is_empty()
        };
        for key in set.keys.iter().filter(is_relevant).map(|key| Pattern::new(key)) {
            on_create.add(&key, at);
            if !set.on_create_only {
                always.add(&key, at);
            }
        }
    }
    if on_create.0.is_empty() {
        return String::new();
    }
    format!(
        ".filter(l, !l.matches(request.operation == 'CREATE' ? {} : {}))",
        cel::string(&on_create.regex(route)),
        cel::string(&always.regex(route))
    )
}

/// Two tests of `lines` against the rules: an exact one, and one that ignores namespaces and owners.
fn rule_matchers(policy: &Policy, route: Route, covered: &[Covered<'_>]) -> [String; 2] {
    let (mut exact, mut merged) = (BTreeMap::<[String; 2], Keys>::new(), Keys::default());
    for (at, rule) in
        covered.iter().flat_map(|at| at.site.rules.iter().map(move |&rule| (at, &policy.document.protect[rule])))
    {
        if !route_covers(route, policy, rule) {
            continue;
        }
        let is_everywhere = rule.namespaces.iter().any(|pattern| pattern.as_str() == "*");
        let namespaces =
            if is_everywhere { ANYTHING.into() } else { whole_line(rule.namespaces.iter().map(Pattern::to_regex)) };
        let proven = rule.owners.iter().filter(|owner| owner.managers.is_none()).flat_map(|owner| &owner.identities);
        let keys = exact.entry([namespaces, whole_line(cel::writer_patterns(proven))]).or_default();
        for pattern in rule.patterns(at.site.place.kind).iter() {
            keys.add(pattern, at);
            merged.add(pattern, at);
        }
    }

    let exact: Vec<[String; 3]> =
        exact.into_iter().map(|([namespaces, owners], keys)| [keys.regex(route), namespaces, owners]).collect();
    [exact, vec![[merged.regex(route), ANYTHING.into(), NOTHING.into()]]].map(|rows| {
        let table = rows.iter().map(cel::list).collect::<Vec<_>>().join(",");
        let longest_lines = longest_subject(KEY_BUDGET, rows.iter().map(|row| &row[0]));
        let longest_who = longest_subject(OWNER_BUDGET, rows.iter().map(|row| &row[2]));
        let applies = format!(
            "lines.matches(row[0]) && ns.matches(row[1]) && (size(who) > {longest_who} || !who.matches(row[2]))"
        );
        let applies = format!("[{table}].exists(row, {applies})");
        format!(
            "size(lines) > {longest_lines} || {}",
            with("ns", &cel::namespace(), &with("who", &cel::writer(), &applies))
        )
    })
}

/// Key patterns as regular expressions, each with the tags of the sites where it applies.
#[derive(Default)]
struct Keys(BTreeMap<String, BTreeSet<String>>);

impl Keys {
    fn add(&mut self, pattern: &Pattern, at: &Covered<'_>) {
        self.0.entry(pattern.to_regex()).or_default().insert(at.tag());
    }

    fn regex(&self, route: Route) -> String {
        // Claims come from FieldsV1, which spells a key with this prefix.
        let claim = if route.mutates() { "(?:f:)?" } else { "" };
        let mut by_tags: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (pattern, tags) in &self.0 {
            by_tags.entry(tags.iter().map(String::as_str).collect::<Vec<_>>().join("|")).or_default().push(pattern);
        }
        whole_line(by_tags.into_iter().map(|(tags, patterns)| format!("(?:{tags}) {claim}(?:{})", patterns.join("|"))))
    }
}
