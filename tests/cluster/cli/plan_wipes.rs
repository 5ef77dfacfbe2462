//! A plan of a deploy that empties or overwrites what someone has filled in.

use serde_json::{Value, json};

use super::{commands, paste, plan::fields, planned, ways};
use crate::{
    planes::{namespace, shared},
    support::{
        Object,
        objects::{config_map, secret},
        policy, scratch_dir,
    },
};

/// The label keeps a deployer's entry when it owns no key.
fn keyless() -> Value {
    secret("key").without("/data").label("app", "web")
}

fn key(map: &str, value: &str) -> Value {
    keyless().with(&format!("/{map}/a"), value)
}

#[test]
fn a_wipe_of_a_secrets_key_is_seen_in_whichever_map_each_side_has_it() {
    let both = key("data", "eA==").with("/stringData/a", "");
    for manager in ["kustomize-controller", "argocd-controller", "ci"] {
        for manifest in [key("data", ""), key("stringData", ""), both.clone()] {
            for (filler, filled) in [
                ("job", key("data", "eA==")),
                ("job", key("stringData", "x").with("/stringData/b", "y")),
                ("kubectl-client-side-apply", key("data", "eA==")),
            ] {
                let [ns, advised] = [0; 2].map(|_| namespace("wiped"));
                for ns in [&ns, &advised] {
                    ns.by(manager).apply(&manifest).ok();
                    let writer = ns.by(filler);
                    if filler == "job" { writer.force_apply(&filled) } else { writer.merge(&filled, &filled) }.ok();
                }
                let (plan, code) = planned(&shared().plane, &ns, &format!("--manager {manager}"), &manifest);
                let case = format!("{manifest} after {filler} wrote {filled}: {plan:#}");
                assert!(code == 1 && plan["takes"][0].is_object(), "{case}");
                assert_ne!(plan["wipes"][0].is_null(), plan["conflicts"][0].is_null(), "{case}");
                assert!(!case.contains("changes none"), "{case}");
                assert_eq!(ns.by(manager).force_apply(&manifest).ok().text("/data/a"), "");

                let drop = plan["advice"].as_array().unwrap().iter().find(|it| it["way"] == "drop");
                // These two take kubectl's entry over, and would then prune the key.
                if filler != "job" && manager != "ci" {
                    assert!(drop.is_none() && ways(&plan).contains(&"declare"), "{case}");
                    continue;
                }
                let (before, after) = (advised.get(&manifest), advised.by(manager).apply(&keyless()).ok());
                let is_lost = |key: &&str| before["data"][key] != after["data"][key];
                let lost: Vec<String> =
                    ["a", "b"].into_iter().filter(is_lost).map(|key| format!(".data.{key}")).collect();
                assert_eq!(fields(&drop.expect(&case)["loses"]), lost, "{case}");
            }
        }
    }
}

#[test]
fn each_remedy_ends_a_conflict_on_string_data() {
    let (plane, wanted) = (&shared().plane, key("stringData", "y"));
    let [ns, declared] = [0; 2].map(|_| namespace("spelled"));
    for ns in [&ns, &declared] {
        ns.by("helm").apply(&key("stringData", "x")).ok();
        ns.by("ci").apply(&keyless()).ok();
    }
    let (plan, _) = planned(plane, &ns, "--manager ci", &wanted);
    assert_eq!(ways(&plan), ["declare", "run", "force"], "{plan:#}");
    for remedy in plan["advice"].as_array().unwrap() {
        assert_eq!(remedy["fields"], json!([plan["conflicts"][0]["field"]]), "{plan:#}");
    }
    let text = plan.text("/advice/0/text");
    assert!(text.starts_with("To keep .data.a") && text.ends_with("Leave out .stringData.a."), "{text}");
    assert_eq!(declared.by("ci").apply(&key("data", "eA==")).ok().text("/data/a"), "eA==");
    paste(plane, commands(&plan)[0]).ok();
    assert_eq!(ns.by("ci").apply(&wanted).ok().text("/data/a"), "eQ==");
}

#[test]
fn a_deployer_may_empty_its_own_value_that_a_legacy_entry_shares() {
    let (ns, version) = (namespace("emptied"), |value: &str| config_map("c").with("/data/a", value));
    ns.by("helm").create(&version("--verbose")).ok();
    ns.by("argocd-controller").force_apply(&version("--verbose")).ok();
    let (plan, code) = planned(&shared().plane, &ns, "--manager argocd-controller", &version(""));
    assert_eq!((&plan["wipes"], plan.text("/takes/0/field"), code), (&json!([]), ".data.a", 0), "{plan:#}");
}

#[test]
fn a_claim_on_string_data_is_not_handed_over_where_the_key_is_immutable_or_protected() {
    let file = scratch_dir().join("policy.yaml");
    let rule =
        "{name: key, resources: [secrets], fields: [data.a], verbs: [change, remove], owners: [{managers: [helm]}]}";
    std::fs::write(&file, policy(&format!("protect: [{rule}]"))).unwrap();
    for (is_immutable, flags, cause) in [
        (true, String::new(), "the API server refuses"),
        (false, format!("--policy-file {}", file.display()), "keeps it"),
    ] {
        let (plane, ns) = (&shared().plane, namespace("frozen"));
        ns.by("helm").apply(&key("stringData", "x").with("/immutable", is_immutable)).ok();
        ns.by("ci").apply(&keyless()).ok();
        let (plan, code) = planned(
            plane,
            &ns,
            &format!("--manager ci {flags}"),
            &key("stringData", "y").with("/immutable", is_immutable),
        );
        assert_eq!((commands(&plan), code), (Vec::new(), 1), "{plan:#}");
        assert!(plan["advice"].to_string().contains(cause), "{plan:#}");
    }
}

#[test]
fn a_key_that_the_manifest_sets_again_is_not_named_as_lost() {
    let (ns, rest) = (namespace("again"), keyless().with("/stringData/c", "z"));
    let manifest = rest.clone().with("/data/a", "");
    ns.by("ci").apply(&manifest).ok();
    ns.by("job").apply(&key("stringData", "x")).ok();
    let (plan, _) = planned(&shared().plane, &ns, "--manager ci", &manifest);
    assert_eq!(fields(&plan["advice"][0]["loses"]), [".data.a"], "{plan:#}");
    assert_eq!(ns.by("ci").apply(&rest).ok()["data"], json!({"c": "eg=="}));
}
