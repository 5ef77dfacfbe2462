//! For which writes the API server calls each webhook entry, derived from the policy.

mod cel;
mod count_condition;
mod exemptions;
mod key_condition;
mod limits;

use std::collections::{BTreeMap, BTreeSet};

pub use limits::{caveat, obstacle};
use serde_json::{Value, json};

use crate::{
    guards::{Check, Route, controller_refs, protected_keys::route_covers},
    kinds::{Catalog, Resource, WORKLOADS},
    policy::{Mode, Policy},
};

pub const REPLICAS_ENTRY: &str = "replicas.fieldwarden.io";
const HANDED_BACK_ENTRY: &str = "handed-back.fieldwarden.io";
const ENFORCED_KEYS_ENTRY: &str = "enforced-keys.fieldwarden.io";

/// Conditions with other names are the user's own.
pub const CONDITION_PREFIX: &str = "fieldwarden.io/";

/// The part of one webhook entry that the server owns.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: &'static str,
    pub mutating: bool,
    pub rules: Vec<Value>,
    /// The webhook is called if all of them hold.
    pub conditions: Vec<Condition>,
    /// For an entry that fails closed and that the server adds itself, the shipped one whose
    /// settings it takes. Were it shipped, an upgrade could come without it, and a rollback of the
    /// manifests would fail on the half of it that the server owns.
    pub modelled_on: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: String,
    /// In CEL.
    pub expression: String,
}

impl Condition {
    pub fn new(name: &str, expression: String) -> Self {
        Self { name: format!("{CONDITION_PREFIX}{name}"), expression }
    }
}

impl Entry {
    /// How long a condition may be before a cluster's own kinds are added to it.
    fn room(&self) -> usize {
        let has_counts = [REPLICAS_ENTRY, HANDED_BACK_ENTRY].contains(&self.name);
        cel::MAX_EXPRESSION - if has_counts { count_condition::MAX_TABLE_LENGTH + 1000 } else { 0 }
    }
}

pub fn entries(policy: &Policy, catalog: &Catalog) -> Vec<Entry> {
    let entry = |name: &'static str, mutating: bool, calls: Calls, relevant: String| {
        let rules = calls.into_rules();
        let mut conditions = Vec::new();
        if !rules.is_empty() {
            conditions.push(Condition::new("relevant", relevant));
            conditions
                .extend(exemptions::build(policy, [HANDED_BACK_ENTRY, ENFORCED_KEYS_ENTRY].contains(&name)).conditions);
        }
        Entry { name, mutating, rules, conditions, modelled_on: (name == HANDED_BACK_ENTRY).then_some(REPLICAS_ENTRY) }
    };
    let keys = |name, route: Route| {
        entry(name, route.mutates(), key_calls(policy, route), key_condition::build(policy, route))
    };
    let is_on = policy.replicas_mode() != Mode::Off;
    let fails_closed = policy.replicas_mode() == Mode::Enforce && !policy.document.replicas.fail_open;
    let (reference_calls, changes_references) = reference_calls(policy);
    vec![
        entry(
            REPLICAS_ENTRY,
            true,
            count_calls(catalog, is_on, WRITE, &["scale"]),
            count_condition::any_other(policy, catalog, fails_closed),
        ),
        entry("references.fieldwarden.io", true, reference_calls, changes_references),
        keys("keys.fieldwarden.io", Route::MutateKeys),
        entry(
            HANDED_BACK_ENTRY,
            true,
            count_calls(catalog, fails_closed, UPDATE, &[]),
            count_condition::lowering(policy, catalog),
        ),
        keys(ENFORCED_KEYS_ENTRY, Route::ValidateKeys),
        keys("fail-open-keys.fieldwarden.io", Route::ValidateFailOpenKeys),
    ]
}

/// Resources and subresources, by operations and group.
#[derive(Default)]
struct Calls(BTreeMap<(&'static [&'static str], String), BTreeSet<String>>);

const CREATE: &[&str] = &["CREATE"];
const UPDATE: &[&str] = &["UPDATE"];
const WRITE: &[&str] = &["CREATE", "UPDATE"];

impl Calls {
    fn add(&mut self, operations: &'static [&'static str], resource: &Resource, subresources: &[&str]) {
        let names =
            subresources.iter().map(|sub| format!("{}/{sub}", resource.plural)).chain([resource.plural.clone()]);
        self.0.entry((operations, resource.group.clone())).or_default().extend(names);
    }

    /// Every version is named, so that an object arrives unconverted and its paths match its entries'.
    fn into_rules(self) -> Vec<Value> {
        let rule = |((operations, group), resources)| json!({"operations": operations, "apiGroups": [group], "apiVersions": ["*"], "resources": resources, "scope": "*"});
        self.0.into_iter().map(rule).collect()
    }
}

fn count_calls(catalog: &Catalog, is_on: bool, operations: &'static [&'static str], subresources: &[&str]) -> Calls {
    let mut calls = Calls::default();
    for kind in catalog.kinds().filter(|kind| is_on && !kind.counts.is_empty()) {
        calls.add(operations, &kind.resource, subresources);
    }
    calls
}

fn reference_calls(policy: &Policy) -> (Calls, String) {
    let is_on = |check: Check| controller_refs::mode_of(policy, check) != Mode::Off;
    let mut calls = Calls::default();
    let references = |object: &str| format!("{object}.?metadata.?ownerReferences.orValue([])");
    let mut relevant = format!("{} != (oldObject == null ? [] : {})", references("object"), references("oldObject"));

    let listed = &policy.document.controller_refs.resources;
    if Check::OF_WRITES.into_iter().any(|check| check != Check::SELECTOR_OVERLAP && is_on(check)) {
        for resource in listed {
            calls.add(WRITE, resource, if resource.is("pods") { &[] } else { metadata_subresources(resource) });
        }
    }
    if is_on(Check::SELECTOR_OVERLAP) {
        let workloads = WORKLOADS.map(Resource::named);
        for workload in &workloads {
            calls.add(CREATE, workload, &[]);
        }
        let names = cel::list(workloads.iter().map(cel::resource_key));
        // Any other Job is given a selector that is its alone.
        let may_overlap = format!("({} != 'batch/jobs' || object.?spec.?manualSelector.orValue(false))", cel::RESOURCE);
        relevant =
            format!("(request.operation == 'CREATE' && {} in {names} && {may_overlap}) || {relevant}", cel::RESOURCE);
    }
    (calls, format!("!{} && ({relevant})", cel::is_built_in()))
}

fn key_calls(policy: &Policy, route: Route) -> Calls {
    let mut calls = Calls::default();
    for (resource, sites) in policy.all_sites() {
        let covered = sites
            .iter()
            .filter(|site| site.rules.iter().any(|&rule| route_covers(route, policy, &policy.document.protect[rule])));
        for site in covered {
            calls.add(
                WRITE,
                resource,
                if site.place.is_own_metadata() { metadata_subresources(resource) } else { &[] },
            );
        }
    }
    let migrations =
        policy.document.migrate.iter().filter(|rule| route.mutates() && policy.effective(rule.mode) != Mode::Off);
    for resource in migrations.flat_map(|rule| &rule.resources) {
        calls.add(WRITE, resource, &[]);
    }
    calls
}

/// The subresources through which metadata, or who owns it, can change. Naming one that does not exist is harmless.
fn metadata_subresources(resource: &Resource) -> &'static [&'static str] {
    match resource.to_string().as_str() {
        "namespaces" => &["status", "finalize"],
        "pods" => &["status", "binding", "resize", "ephemeralcontainers"],
        "certificatesigningrequests.certificates.k8s.io" => &["status", "approval"],
        "bindings" | "configmaps" | "secrets" | "controllerrevisions.apps" => &[],
        _ => &["status"],
    }
}
