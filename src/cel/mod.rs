//! Pieces of CEL. Users' text enters an expression only through [`string`].

pub mod paths;

use std::fmt::Write as _;

use crate::{
    glob::{Pattern, Patterns},
    kubernetes::{Resource, identities},
    policy::{Identities, Replicas},
};

/// The request's resource, spelled as [`resource_key`] spells it.
pub const RESOURCE: &str = "(request.resource.group + '/' + request.resource.resource)";
pub const USERNAME: &str = "request.userInfo.?username.orValue('')";
pub const GROUPS: &str = "request.userInfo.?groups.orValue([])";
pub const SUBRESOURCE: &str = "request.?subResource.orValue('')";
pub const MANAGER: &str = "request.?options.?fieldManager.orValue('')";

/// The API server refuses a longer expression.
pub const MAX_EXPRESSION: usize = 100_000;
/// Lists are compared item by item with each other, so a condition does not look into a longer one.
pub const MAX_ITEMS: usize = 100;
/// A regular expression that matches no text.
pub const NOTHING: &str = r"[^\s\S]";

/// The namespace as the guards see it: for a Namespace its own name, which may be yet to be
/// generated. It is cut to the longest valid name, since mutating webhooks come before validation.
pub fn namespace() -> String {
    let own_name = "object.metadata.?name.orValue(object.metadata.?generateName.orValue('') + 'xxxxx')";
    let name = format!("{RESOURCE} == '/namespaces' ? {own_name} : request.?namespace.orValue('')");
    format!("[{name}].map(n, size(n) > 63 ? n.substring(0, 63) : n)[0]")
}

/// The writer as lines: `u:<username>`, then `g:<group>` for each group.
pub fn writer() -> String {
    format!(r"(['u:' + {USERNAME}] + {GROUPS}.map(g, 'g:' + g)).map(n, n.replace('\n', '\t')).join('\n')")
}

/// Regular expressions that each match a line of [`writer`].
pub fn writer_patterns<'p>(all: impl Iterator<Item = &'p Identities>) -> impl Iterator<Item = String> {
    all.flat_map(|identities| {
        let users = identities.usernames().map(|user| format!("u:{}", user.to_regex()));
        users.chain(identities.groups.iter().map(|group| format!("g:{}", group.to_regex())))
    })
}

pub fn whole_line(alternatives: impl IntoIterator<Item = String>) -> String {
    let alternatives: Vec<String> = alternatives.into_iter().collect();
    if alternatives.is_empty() { NOTHING.into() } else { format!("(?m)^(?:{})$", alternatives.join("|")) }
}

/// The longest text that can be matched against all `regexes` within `budget`. CEL charges a tenth
/// of the text's length times a quarter of the expression's, each rounded up.
pub fn longest_subject<'r>(budget: usize, regexes: impl IntoIterator<Item = &'r String>) -> usize {
    let weight: usize = regexes.into_iter().map(|regex| regex.len().div_ceil(4)).sum();
    (budget / weight.max(1)).saturating_sub(1) * 10
}

pub fn resource_key(resource: &Resource) -> String {
    format!("{}/{}", resource.group, resource.plural)
}

pub fn string(text: &str) -> String {
    let mut literal = String::from("'");
    for character in text.chars() {
        match character {
            '\'' | '\\' => literal.extend(['\\', character]),
            ' '..='~' => literal.push(character),
            _ => drop(write!(literal, "\\U{:08x}", u32::from(character))),
        }
    }
    literal + "'"
}

pub fn list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", texts.into_iter().map(|text| string(text.as_ref())).collect::<Vec<_>>().join(","))
}

/// The test `body`, with `name` standing for `value`. The API server's CEL has no `bind`.
pub fn with(name: &str, value: &str, body: &str) -> String {
    format!("[{value}].exists({name}, {body})")
}

pub fn is_built_in() -> String {
    format!("({USERNAME} in {})", list(identities::built_in_usernames()))
}

/// Whether the writer names itself as a `handBackTo` manager.
pub fn is_handed_back_to(rules: &Replicas) -> String {
    let is_in =
        |list: &Patterns| format!("{MANAGER}.matches({})", string(&whole_line(list.iter().map(Pattern::to_regex))));
    let in_all = |lists: &Vec<Patterns>| format!("({})", lists.iter().map(is_in).collect::<Vec<_>>().join(" && "));
    format!("{MANAGER} != '' && ({})", rules.hand_back_lists.iter().map(in_all).collect::<Vec<_>>().join(" || "))
}

pub fn entries_of(object: &str) -> String {
    format!("{object}.?metadata.?managedFields.orValue([])")
}
