//! Held fields through an upgrade from the last release, which wrote no seals, and back.

use serde_json::{Value, json};

use crate::{
    Cluster, POLICY,
    release::LAST,
    support::{
        Client, Install, Object, binary,
        objects::{config_map, is_sealed},
        run,
    },
};

const RECORD: &str = "fieldwarden.io/held-fields";
const RULE: &str = "hold: [{name: tuned, resources: [configmaps], fields: [data], for: [{managers: [tuner]}]}]";

fn holding_cluster() -> Cluster {
    let cluster = Cluster::with(&LAST);
    let rules = POLICY.split_once("kind: Policy\n").unwrap().1;
    Install(&cluster.plane).set_policy(cluster.server.as_ref().unwrap(), &format!("{rules}\n{RULE}"));
    cluster
}

/// The manifest, which says `v1` where the tuner has set `v2`.
fn tuned(ns: &Client, name: &str) -> Value {
    let manifest = config_map(name).with("/data", json!({"a": "v1", "other": "1"}));
    ns.by("helm").apply(&manifest).ok();
    ns.by("tuner").merge(&manifest, &json!({"data": {"a": "v2"}})).warned("hold/recorded", &["handed back"]);
    manifest
}

#[test]
fn a_record_of_the_last_release_goes_on_holding_and_is_sealed_at_the_next_write() {
    let mut cluster = holding_cluster();
    let ns = cluster.ns.clone();
    let [deployed, labelled, ended, caught_up] = ["a", "b", "c", "d"].map(|name| tuned(&ns, name));
    assert!(!is_sealed(&ns.get(&deployed)));
    cluster.use_binary(binary());

    assert!(is_sealed(&ns.by("labeller").merge(&labelled, &json!({}).label("a", "b")).clean()));
    for manifest in [&deployed, &labelled] {
        let stored = ns.by("helm").apply(manifest).warned("hold/held", &[]);
        assert_eq!((stored.text("/data/a"), is_sealed(&stored)), ("v2", true));
    }
    cluster.plane.kubectl(&format!("annotate configmap/c {RECORD}- -n {}", ns.namespace)).ok();
    assert_eq!(ns.by("helm").apply(&ended).clean().text("/data/a"), "v1");
    ns.by("helm").apply(&caught_up.clone().with("/data/a", "v2").with("/data/other", "2")).ok();
    assert_eq!(ns.by("helm").apply(&caught_up).ok().text("/data/a"), "v1");
}

#[test]
fn the_last_release_holds_what_this_one_has_sealed_and_a_second_upgrade_follows_what_it_did() {
    let mut cluster = holding_cluster();
    let ns = cluster.ns.clone();
    cluster.use_binary(binary());
    let [kept, changed, set_again, ended] = ["a", "b", "c", "d"].map(|name| tuned(&ns, name));
    assert!(is_sealed(&ns.get(&kept)));

    cluster.use_binary(&LAST.binary);
    assert_eq!(ns.by("helm").apply(&kept).warned("hold/held", &[]).text("/data/a"), "v2");
    assert_eq!(ns.by("helm").apply(&changed.clone().with("/data/a", "v3")).ok().text("/data/a"), "v3");
    ns.by("tuner").merge(&set_again, &json!({"data": {"a": "v4"}})).ok();
    cluster.plane.kubectl(&format!("annotate configmap/d {RECORD}- -n {}", ns.namespace)).ok();
    assert_eq!(ns.by("helm").apply(&ended).ok().text("/data/a"), "v1");

    cluster.use_binary(binary());
    for (manifest, value) in [(&kept, "v2"), (&changed, "v1"), (&set_again, "v4"), (&ended, "v1")] {
        assert_eq!(ns.by("helm").apply(manifest).ok().text("/data/a"), value, "{}", manifest.name());
    }
}

#[test]
fn a_release_before_a_rollback_leaves_nothing_of_this_version_on_an_object() {
    let mut cluster = holding_cluster();
    cluster.use_binary(binary());
    let manifest = tuned(&cluster.ns, "a");
    let mut repair = cluster.plane.command(binary());
    run(repair.args(["repair", "--release", "-A"]), "").ok();
    let stored = cluster.ns.get(&manifest);
    assert!(!stored["metadata"].to_string().contains("fieldwarden"), "{stored}");
    cluster.ns.by("helm").apply(&manifest).refused(409, &["tuner"]);
}
