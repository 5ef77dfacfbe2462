//! For which writes the API server calls each webhook entry, derived from what the guards want to see.

mod exemptions;
mod limits;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use limits::{caveat, obstacle};
use serde_json::{Value, json};

use crate::{
    cel,
    guards::{self, Call, Fails, Hook, Interest},
    kubernetes::{Catalog, Resource, Subresource},
    policy::Policy,
};

/// Conditions with other names are the user's own.
pub const CONDITION_PREFIX: &str = "fieldwarden.io/";

/// The part of one webhook entry that the server owns.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub hook: &'static Hook,
    pub rules: Vec<Value>,
    /// The webhook is called if all of them hold.
    pub conditions: Vec<Condition>,
    /// How long the first condition may be before a cluster's own kinds are added to it.
    room: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: String,
    /// In CEL.
    pub expression: String,
}

impl Entry {
    /// Those that its rules name.
    pub fn resources(&self) -> BTreeSet<Resource> {
        resources_in(&self.rules)
    }

    /// The entry with only the rules for these resources.
    pub fn only_for(&self, resources: &BTreeSet<Resource>) -> Self {
        let narrowed = |rule: &Value| {
            let names =
                rule["resources"].as_array()?.iter().filter(|name| resources.contains(&resource_in(rule, name)));
            let mut narrowed = rule.clone();
            narrowed["resources"] = names.cloned().collect();
            narrowed["resources"].get(0).is_some().then_some(narrowed)
        };
        Self { rules: self.rules.iter().filter_map(narrowed).collect(), ..self.clone() }
    }
}

pub fn resources_in(rules: &[Value]) -> BTreeSet<Resource> {
    let names = |rule: &Value| rule["resources"].as_array().cloned().unwrap_or_default();
    rules.iter().flat_map(|rule| names(rule).into_iter().map(|name| resource_in(rule, &name))).collect()
}

/// `name` is one of the rule's `resources`, such as `pods/status`.
fn resource_in(rule: &Value, name: &Value) -> Resource {
    let plural = name.as_str().and_then(|name| name.split('/').next());
    Resource::new(rule["apiGroups"][0].as_str().unwrap_or_default(), plural.unwrap_or_default())
}

impl Condition {
    pub fn new(name: &str, expression: String) -> Self {
        Self { name: format!("{CONDITION_PREFIX}{name}"), expression }
    }
}

pub fn entries(policy: &Policy, catalog: &Catalog) -> Vec<Entry> {
    entries_with_sealed(policy, catalog, &BTreeSet::new())
}

/// `sealed` are the resources that stay registered for their sealed objects.
pub fn entries_with_sealed(policy: &Policy, catalog: &Catalog, sealed: &BTreeSet<Resource>) -> Vec<Entry> {
    let entry = |(hook, mut interests): (&'static Hook, Vec<Interest>)| {
        interests.retain(|interest| !interest.calls.is_empty());
        let mut conditions = Vec::new();
        if !interests.is_empty() {
            conditions.push(Condition::new("relevant", any_of(&interests)));
            conditions.extend(exemptions::build(policy, hook.fails == Fails::Closed).conditions);
        }
        let room = cel::MAX_EXPRESSION - interests.iter().map(|interest| interest.may_grow_by).sum::<usize>();
        let calls = interests.iter().flat_map(|interest| &interest.calls);
        Entry { hook, rules: rules(hook, calls, catalog), conditions, room }
    };
    guards::interests(policy, catalog, sealed).into_iter().map(entry).collect()
}

/// The most exact condition that fits, for a write that any of the guards wants.
fn any_of(interests: &[Interest]) -> String {
    let sees_scales =
        interests.iter().flat_map(|it| &it.calls).any(|call| call.subresources.contains(&Subresource::Scale));
    let is_judged = if sees_scales {
        format!("({} == 'scale' || !{})", cel::SUBRESOURCE, cel::is_built_in())
    } else {
        format!("!{}", cel::is_built_in())
    };
    let at_level = |level: usize| {
        let chosen = interests.iter().filter_map(|it| it.conditions.get(level).or(it.conditions.last()));
        format!(
            "{is_judged} && ({})",
            chosen.map(|condition| format!("({condition})")).collect::<Vec<_>>().join(" || ")
        )
    };
    let coarsest = interests.iter().map(|it| it.conditions.len()).max().unwrap_or(1) - 1;
    (0..coarsest)
        .map(at_level)
        .find(|condition| condition.len() <= cel::MAX_EXPRESSION)
        .unwrap_or_else(|| at_level(coarsest))
}

/// One rule for each group, version and set of operations. Unless the hook converts, every version is named, so that an
/// object arrives as it was written and its paths match its entries'.
fn rules<'c>(hook: &Hook, calls: impl Iterator<Item = &'c Call>, catalog: &Catalog) -> Vec<Value> {
    let mut grouped: BTreeMap<(Vec<&str>, &str, &str), BTreeSet<String>> = BTreeMap::new();
    for Call { operations, resource, subresources } in calls {
        let names = subresources
            .iter()
            .map(|sub| format!("{}/{}", resource.plural, sub.name()))
            .chain([resource.plural.to_string()]);
        let version = hook.converts_to.and_then(|position| catalog.get(resource)?.versions.get(position));
        let operations = operations.iter().map(Into::into).collect();
        grouped
            .entry((operations, &resource.group, version.map_or("*", |it| it.name.as_str())))
            .or_default()
            .extend(names);
    }
    let rule = |((operations, group, version), resources)| json!({"operations": operations, "apiGroups": [group], "apiVersions": [version], "resources": resources, "scope": "*"});
    grouped.into_iter().map(rule).collect()
}
