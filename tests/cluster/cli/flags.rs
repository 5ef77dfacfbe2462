//! `-l` and `--as`, which every cluster command takes.

use std::fs;

use serde_json::json;

use super::{fieldwarden, gist, json_of};
use crate::{
    planes::{namespace, shared},
    support::{Object, objects::config_map, scratch_dir},
};

#[test]
fn a_selector_narrows_every_command() {
    let (plane, ns) = (&shared().plane, namespace("labelled"));
    let manifests = [("a", "web"), ("b", "web"), ("c", "db")]
        .map(|(name, app)| config_map(name).label("app", app).with("/data/x", "1"));
    for manifest in &manifests {
        // Large enough for the API server to compress their list.
        ns.by("helm").apply(&manifest.clone().with("/data/bulk", "x".repeat(100_000))).ok();
        ns.by("kubectl-edit").merge(manifest, &json!({"data": {"y": "2"}})).ok();
    }
    let file = scratch_dir().join("all.json");
    fs::write(&file, json!(manifests).to_string()).unwrap();
    let command = |words: &str| fieldwarden(plane, &format!("{words} -n {}", ns.namespace));

    let audit = json_of(&command("audit -l app=web -o json"));
    assert_eq!(gist(&audit["findings"]), ["leftovers/handEdit a", "leftovers/handEdit b"]);
    let explained = command("explain cm -l app!=db --field data.y").ok().stdout;
    assert!(explained.matches("kubectl-edit").count() == 2 && !explained.contains("/c\n"), "{explained}");
    let planned = json_of(&command(&format!("plan -f {} --manager helm -l app=db -o json", file.display())));
    assert_eq!(planned["objects"].as_array().unwrap().len(), 1);
    assert!(command("suggest -l app=none").ok().stdout.contains("from 0 objects"));

    command("repair --from kubectl-edit --to helm -l app=db").ok();
    assert_eq!(
        manifests.each_ref().map(|it| ns.get(it).owners_of(&["data", "y"]).concat()),
        ["kubectl-edit", "kubectl-edit", "helm"]
    );

    command("explain cm/a -l app=web").fails_with("name one object or pass -l");
    command("repair cm/a -l app=web").fails_with("name one object or pass -l");
    command("explain cm -l app=none").fails_with("there are no configmaps");
    command("audit -l app=(").fails_with("is not like a=b");
}

#[test]
fn a_command_has_the_rights_of_whom_it_impersonates() {
    let (plane, ns) = (&shared().plane, namespace("as"));
    ns.create(&config_map("a")).ok();
    let explain = |flags: &str| fieldwarden(plane, &format!("explain cm/a -n {} --as ada {flags}", ns.namespace));
    explain("").fails_with("forbidden to get configmaps");
    explain("--as-group other --as-group test:writers").ok();
}
