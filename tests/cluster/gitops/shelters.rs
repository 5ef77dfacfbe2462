//! The entries that keep a field from Flux, and the record that helm-controller patches in.

use serde_json::{Value, json};

use super::{deployed, installed, table::web};
use crate::{
    cli::fieldwarden,
    support::{Client, Object},
};

const RECORD: &str = "fieldwarden.io/held-fields";

fn managers(ns: &Client) -> Vec<String> {
    let entries = ns.get(&web())["metadata"]["managedFields"].take();
    let mut names: Vec<String> = entries.as_array().unwrap().iter().map(|it| it.text("/manager").into()).collect();
    names.retain(|name| name.contains("kubectl"));
    names.sort();
    names
}

#[test]
fn a_shelter_answers_409_as_its_owner_would_and_a_release_ends_it() {
    let ns = deployed("kustomize-controller", &web());
    ns.by("kubectl-set").edit(&web(), |stored| stored.image("v2")).warned("hold/recorded", &[]);
    ns.by("kubectl-label").merge(&web(), &json!({}).label("tier", "gold")).clean();
    assert_eq!(managers(&ns), ["fieldwarden-for-kubectl-label", "fieldwarden-for-kubectl-set"]);
    ns.by("other").apply(&web()).refused(409, &["fieldwarden-for-kubectl-set"]);
    fieldwarden(&installed().plane, &format!("audit -n {}", ns.namespace)).ok();

    fieldwarden(&installed().plane, &format!("repair --release -n {}", ns.namespace)).ok();
    assert_eq!(managers(&ns), ["kubectl-label", "kubectl-set"]);
}

#[test]
fn the_name_of_a_shelter_is_no_way_to_a_protected_key() {
    let ns = deployed("kustomize-controller", &web());
    let label = json!({}).label("tier", "gold");
    ns.by("fieldwarden-for-kubectl-label").merge(&web(), &label).denied("protectedKeys/changed", &["tier"]);
    ns.by("kubectl-edit").merge(&web(), &label).denied("protectedKeys/changed", &["tier"]);
}

#[test]
fn a_record_that_is_patched_in_holds_nothing_that_no_setter_owns() {
    let ns = deployed("helm-controller", &web());
    ns.by("intruder").edit(&web(), |stored| stored.image("v2")).ok();
    let source = deployed("helm-controller", &web());
    let genuine = source.by("tuner").edit(&web(), |stored| stored.image("v2")).ok();
    let [from, to] = [&genuine, &ns.get(&web())].map(|it| it.text("/metadata/uid").to_owned());
    let forged = json!({}).annotation(RECORD, genuine.annotation_value(RECORD).replace(&from, &to));
    let stored = ns.by("helm-controller").merge(&web(), &forged).warned("hold/recordKept", &[]);
    assert_eq!(stored["metadata"]["annotations"][RECORD], Value::Null);
}
