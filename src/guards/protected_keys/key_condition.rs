//! The CEL condition that narrows an entry to the writes which change a protected key, and on the
//! mutating side also to those which change who owns one. `registration/example.cel` shows a result.
//!
//! Under `failurePolicy: Fail`, a condition that errs or costs too much fails the write even while
//! the webhook is healthy. So this one checks types before it relies on them, and calls the webhook
//! without matching wherever matching could be expensive. The rules are data and not code, because
//! compiling an expression for each takes the API server seconds.
//!
//! It spells each changed key as a line, `<resource number>-<place number> <key>`, and matches all
//! lines at once against one row of regular expressions for each set of namespaces and owners.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::is_judged_at;
use crate::{
    cel::{self, GROUPS, MAX_ITEMS, NOTHING, RESOURCE, entries_of, longest_subject, whole_line, with},
    fields::{Path, Step},
    glob::Pattern,
    guards::{Hook, Phase},
    kubernetes::{
        KeyPlace, Resource,
        identities::KUBELET_GROUP,
        lists::{self, KnownList},
        server_set::{self, Moment},
    },
    policy::{Policy, ProtectRule, Site},
};

/// Counted over the old and the new side of the maps that differ.
const MAX_KEYS: usize = 4000;
const MAX_CHANGED_KEYS: usize = 64;
/// No valid key is longer, but those in a custom resource's list and in managedFields are not validated.
const MAX_KEY_LENGTH: usize = 400;

/// Shares of the 1,000,000 that one expression may cost.
const KEY_BUDGET: usize = 350_000;
const OWNER_BUDGET: usize = 120_000;

const ANYTHING: &str = "";

/// The exact condition, one that ignores the rules' namespaces and owners, and one for any changed key.
pub(super) fn build(hook: &Hook, policy: &Policy) -> Vec<String> {
    let builder = Builder::new(hook, policy);
    let [exact, wider] = builder.matchers();
    [exact, wider, "lines.trim() != ''".into()].iter().map(|matcher| builder.condition(matcher)).collect()
}

/// The sites of keys that `hook` has a rule for. Keys are the same in every API version, so one that converts has none.
pub(super) fn sites<'p>(hook: &Hook, policy: &'p Policy) -> Vec<(&'p Resource, &'p Site, &'p KeyPlace)> {
    let (protection, mut found) = (&policy.protection, Vec::new());
    let is_judged = |site: &&Site| {
        hook.converts_to.is_none() && site.rules.iter().any(|&rule| is_judged_at(hook, &protection.rules[rule]))
    };
    for (resource, sites) in &protection.sites {
        found.extend(sites.iter().filter(is_judged).filter_map(|site| Some((resource, site, site.keys.as_ref()?))));
    }
    found
}

struct Builder<'p> {
    hook: &'p Hook,
    policy: &'p Policy,
    /// An entry's position here is its number in the lines.
    resources: Vec<&'p Resource>,
    places: Vec<&'p KeyPlace>,
    sites: Vec<Numbered<'p>>,
}

struct Numbered<'p> {
    site: &'p Site,
    resource: usize,
    place: usize,
}

impl<'p> Builder<'p> {
    fn new(hook: &'p Hook, policy: &'p Policy) -> Self {
        let mut builder = Self { hook, policy, resources: Vec::new(), places: Vec::new(), sites: Vec::new() };
        for (resource, site, keys) in sites(hook, policy) {
            if builder.resources.last() != Some(&resource) {
                builder.resources.push(resource);
            }
            let known = builder.places.iter().position(|place| *place == keys);
            builder.places.extend(known.is_none().then_some(keys));
            let place = known.unwrap_or(builder.places.len() - 1);
            builder.sites.push(Numbered { site, resource: builder.resources.len() - 1, place });
        }
        builder
    }

    fn mutates(&self) -> bool {
        self.hook.phase == Phase::Mutating
    }

    fn condition(&self, matcher: &str) -> String {
        let numbers = self.resources.iter().enumerate();
        let numbers: Vec<String> =
            numbers.map(|(number, it)| format!("{}:'{number}'", cel::string(&cel::resource_key(it)))).collect();
        let body =
            with("r", &format!("{{{}}}[?{RESOURCE}].orValue('')", numbers.join(",")), &self.changes_a_key(matcher));
        let body = with("old", "oldObject == null ? dyn({}) : oldObject", &body);
        // A kubelet's changes are restored and never denied, so they do not fail closed either.
        if self.mutates() { body } else { format!("!('{KUBELET_GROUP}' in {GROUPS}) && {body}") }
    }

    /// Binds `lines` to the changed keys and tests `matcher`, unless there is too much to look at.
    fn changes_a_key(&self, matcher: &str) -> String {
        // Each of `maps` is [tag, new map, old map].
        let (mut maps, mut too_much, mut listed) = (vec!["dyn([])".to_owned()], Vec::new(), None);
        if self.mutates() {
            too_much.push(format!("size({}) + size({}) > 2 * {MAX_ITEMS}", entries_of("object"), entries_of("old")));
        }
        for (number, place) in self.places.iter().enumerate() {
            let here = self.sites.iter().filter(|at| at.place == number).map(|at| at.resource.to_string());
            let (is_here, tag) = (format!("r in {}", cel::list(here)), format!("dyn(r + '-{number} ')"));
            let map_in = |holder: &str, path: &Path| format!("dyn({}.orValue({{}}))", select(holder, path));
            match place.pattern.fixed_runs().as_slice() {
                [list] if place.kind.is_listed() => {
                    listed = lists::known(list.steps()).map(|list| (list, is_here, tag));
                }
                [map] => {
                    maps.push(format!(
                        "({is_here} ? [[{tag}, {}, {}]] : [])",
                        map_in("object", map),
                        map_in("old", map)
                    ));
                    if self.mutates() && place.is_own_metadata() {
                        maps.push(format!("({is_here} ? {} : [])", changed_claims(map, &tag)));
                    }
                }
                // All keys of a template that differs in any way count as changed.
                [list, map] => {
                    let [new, old] = ["object", "old"].map(|root| format!("{}.orValue([])", select(root, list)));
                    let differs = format!("{is_here} && {new} != {old}");
                    too_much.push(format!("({differs} && size({new}) + size({old}) > 2 * {MAX_ITEMS})"));
                    maps.push(format!(
                        "({differs} ? {}.map(i, [{tag}, {}, dyn({{}})]) : [])",
                        in_one_only(&new, &old),
                        map_in("i", map)
                    ));
                }
                _ => too_much.push(is_here),
            }
        }

        let changed_keys = "m[1].filter(k, !(k in m[2]) || m[1][k] != m[2][k]) + m[2].filter(k, !(k in m[1]))";
        let mut changed = format!("maps.map(m, ({changed_keys}).map(k, m[0] + k))");
        if let Some((_, _, tag)) = &listed {
            changed = format!(
                r"{changed} + [{}.map(t, {tag} + t[0].replace('\n', '\t'))]",
                in_one_only("items[0]", "items[1]")
            );
        }
        let lines =
            with("lines", &format!(r"changed.map(c, c{}.join('\n')).join('\n')", self.without_server_set()), matcher);
        let count = "changed.map(c, size(c)).sum()";
        let has_long_key = format!("changed.exists(c, c.exists(l, size(l) > {MAX_KEY_LENGTH}))");
        let mut body = with(
            "changed",
            &changed,
            &format!("{count} > 0 && ({count} > {MAX_CHANGED_KEYS} || {has_long_key} || {lines})"),
        );
        if let Some((list, is_here, _)) = &listed {
            body = with_items(list, is_here, &body);
        }
        let differing = format!("({}).filter(m, m[1] != m[2])", maps.join(" + "));
        too_much.push(with(
            "maps",
            &differing,
            &format!("maps.map(m, size(m[1]) + size(m[2])).sum() > {MAX_KEYS} || {body}"),
        ));
        too_much.join(" || ")
    }

    /// A filter that drops the lines of keys which the API server sets, if a rule covers any.
    fn without_server_set(&self) -> String {
        let [on_create, on_update] = [true, false].map(|is_create| {
            let mut keys = Keys::default();
            for at in &self.sites {
                let moment = Moment { is_create, is_early: self.mutates() };
                let patterns = server_set::patterns(self.resources[at.resource], self.places[at.place].kind, moment);
                patterns.filter(|key| !at.site.rules_for(key.as_str()).is_empty()).for_each(|key| keys.add(&key, at));
            }
            keys
        });
        if on_create.0.is_empty() {
            return String::new();
        }
        let [on_create, on_update] = [on_create, on_update].map(|keys| cel::string(&self.regex(&keys)));
        format!(".filter(l, !l.matches(request.operation == 'CREATE' ? {on_create} : {on_update}))")
    }

    /// Two tests of `lines` against the rules: an exact one, and one that ignores namespaces and owners.
    fn matchers(&self) -> [String; 2] {
        let (mut exact, mut merged) = (BTreeMap::<[String; 2], Keys>::new(), Keys::default());
        for at in &self.sites {
            let rules = at.site.rules.iter().map(|&rule| &self.policy.protection.rules[rule]);
            for rule in rules.filter(|rule| is_judged_at(self.hook, rule)) {
                let keys = exact.entry(scope_of(rule)).or_default();
                for pattern in rule.patterns(self.places[at.place].kind).iter() {
                    keys.add(pattern, at);
                    merged.add(pattern, at);
                }
            }
        }

        let exact: Vec<_> =
            exact.into_iter().map(|([namespaces, owners], keys)| [self.regex(&keys), namespaces, owners]).collect();
        [exact, vec![[self.regex(&merged), ANYTHING.into(), NOTHING.into()]]].map(|rows| {
            let longest_lines = longest_subject(KEY_BUDGET, rows.iter().map(|row| &row[0]));
            let longest_who = longest_subject(OWNER_BUDGET, rows.iter().map(|row| &row[2]));
            let applies = format!(
                "lines.matches(row[0]) && ns.matches(row[1]) && (size(who) > {longest_who} || !who.matches(row[2]))"
            );
            let any_row =
                format!("[{}].exists(row, {applies})", rows.iter().map(cel::list).collect::<Vec<_>>().join(","));
            format!(
                "size(lines) > {longest_lines} || {}",
                with("ns", &cel::namespace(), &with("who", &cel::writer(), &any_row))
            )
        })
    }

    fn regex(&self, keys: &Keys) -> String {
        // Claims come from FieldsV1, which spells a key with this prefix.
        let claim = if self.mutates() { "(?:f:)?" } else { "" };
        let mut by_tags: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (pattern, tags) in &keys.0 {
            by_tags.entry(tags.iter().map(String::as_str).collect::<Vec<_>>().join("|")).or_default().push(pattern);
        }
        whole_line(by_tags.into_iter().map(|(tags, patterns)| format!("(?:{tags}) {claim}(?:{})", patterns.join("|"))))
    }
}

/// Regular expressions for a rule's namespaces, and for the owners that CEL can recognise.
pub(super) fn scope_of(rule: &ProtectRule) -> [String; 2] {
    let is_everywhere = rule.namespaces.iter().any(|pattern| pattern.as_str() == "*");
    let namespaces =
        if is_everywhere { ANYTHING.into() } else { whole_line(rule.namespaces.iter().map(Pattern::to_regex)) };
    // CEL cannot tell a writer's manager, so only owners that need none are let through.
    let proven = rule.owners.iter().filter(|owner| owner.managers.is_none()).flat_map(|owner| &owner.identities);
    [namespaces, whole_line(cel::writer_patterns(proven))]
}

/// Key patterns as regular expressions, each with the tags of the sites where it applies.
#[derive(Default)]
struct Keys(BTreeMap<String, BTreeSet<String>>);

impl Keys {
    fn add(&mut self, pattern: &Pattern, at: &Numbered<'_>) {
        self.0.entry(pattern.to_regex()).or_default().insert(format!("{}-{}", at.resource, at.place));
    }
}

/// For each entry whose claims in `map` differ, the claims that it has or had.
fn changed_claims(map: &Path, tag: &str) -> String {
    let steps: Vec<String> = map.steps().iter().filter_map(Step::name).map(|name| format!("[?'f:{name}']")).collect();
    let identity =
        ["manager", "operation", "subresource", "apiVersion"].map(|field| format!("dyn(e.?{field}.orValue(''))"));
    let claims = format!("[dyn(e.?fieldsV1{}.orValue({{}})), {}]", steps.concat(), identity.join(", "));
    let sides = format!("[{}, {}].map(side, side.map(e, {claims}))", entries_of("object"), entries_of("old"));
    format!("[{sides}].map(c, {}.map(e, [{tag}, e[0], dyn({{}})]))[0]", in_one_only("c[0]", "c[1]"))
}

/// Binds `items` to the new and the old list, with each item as its key fields and its value. In a
/// custom resource, anything can be of any type.
fn with_items(
    KnownList { path: [parent, name], key: [key, more], value }: &KnownList,
    is_here: &str,
    body: &str,
) -> String {
    let list = format!(
        "type(o.?{parent}.orValue(0)) == map && type(o.{parent}.?{name}.orValue(0)) == list ? o.{parent}.{name} : []"
    );
    let fields = format!(
        "dyn(type(t.?{key}.orValue(0)) == string ? t.{key} : ''), dyn(t.?{more}.orValue('')), dyn(t.?{value}.orValue(''))"
    );
    let items = format!("lists.map(l, l.map(t, type(t) == map ? [{fields}] : [dyn(''), dyn(''), dyn('')]))");
    let parsed =
        with("items", &items, &format!("items.exists(l, l.exists(t, size(t[0]) > {MAX_KEY_LENGTH})) || {body}"));
    let differing = with(
        "lists",
        "raw[0] == raw[1] ? dyn([[], []]) : raw",
        &format!("lists.exists(l, size(l) > {MAX_ITEMS}) || {parsed}"),
    );
    with("raw", &format!("{is_here} ? [object, old].map(o, {list}) : dyn([[], []])"), &differing)
}

/// The items that are in one of two lists and not in the other.
fn in_one_only(a: &str, b: &str) -> String {
    format!("({a}.filter(x, !(x in {b})) + {b}.filter(x, !(x in {a})))")
}

fn select(root: &str, path: &Path) -> String {
    path.steps().iter().filter_map(Step::name).fold(root.into(), |so_far, name| format!("{so_far}.?{name}"))
}
