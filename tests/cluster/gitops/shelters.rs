//! The entries that keep a field from Flux, and the record that helm-controller patches in.

use serde_json::{Value, json};

use super::{
    deployed, installed,
    replay::{GitOps, Replay, Shown, Tool},
    table::web,
};
use crate::{
    cli::fieldwarden,
    support::{Client, Object, objects::named},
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

fn team(name: &str) -> Value {
    named("apps/v1", "Deployment", "web").label("team", name)
}

#[test]
fn an_owner_that_applies_with_kubectl_keeps_its_label_and_gets_no_409() {
    let ns = deployed("kustomize-controller", &web());
    let (owner, mut flux) =
        (ns.as_user("ada", &[]).by("kubectl"), Replay::new(Tool::named("kustomize-controller"), ns.clone()));
    for name in ["red", "blue"] {
        owner.apply(&team(name)).clean();
        assert_eq!([flux.pass(&web()), flux.pass(&web())], [Shown::Deployed, Shown::Unchanged]);
        assert_eq!(ns.get(&web()).label_value("team"), name);
    }
}

#[test]
fn a_made_up_takeover_or_shelter_changes_no_owner() {
    for (owner, heirs, expected) in [
        ("platform", &["kustomize-controller", "tenant"][..], vec!["platform"]),
        ("platform", &["fieldwarden-for-platform"], vec!["platform"]),
        ("kubectl", &["kustomize-controller", "tenant"], vec!["kubectl"]),
        ("kubectl", &["kustomize-controller"], vec!["kubectl"]),
    ] {
        let ns = deployed("kustomize-controller", &web());
        ns.as_user("ada", &[]).by(owner).apply(&team("red")).clean();
        let forge = |stored: Value| {
            let mut entries = stored["metadata"]["managedFields"].as_array().unwrap().clone();
            let claim = entries.remove(entries.iter().position(|entry| entry["manager"] == owner).unwrap());
            for heir in heirs {
                match entries.iter_mut().find(|entry| entry["manager"] == *heir) {
                    Some(entry) => json_patch::merge(&mut entry["fieldsV1"], &claim["fieldsV1"]),
                    None => entries.push(claim.clone().with("/manager", *heir).with("/operation", "Update")),
                }
            }
            stored.with("/metadata/managedFields", entries)
        };
        let stored = ns
            .as_user("tenant", &[])
            .by("kubectl-patch")
            .edit(&web(), forge)
            .warned("protectedKeys/ownershipForged", &[]);
        assert_eq!(stored.label_owners("team"), expected);
    }
}

#[test]
fn a_protected_annotation_is_not_pruned_with_its_map() {
    let ns = deployed("kustomize-controller", &web());
    let (owner, mut flux) =
        (ns.as_user("ada", &[]).by("kubectl"), Replay::new(Tool::named("kustomize-controller"), ns.clone()));
    for name in ["red", "blue"] {
        owner.apply(&named("apps/v1", "Deployment", "web").annotation("team", name).annotation("note", "x")).clean();
        assert_eq!([flux.pass(&web()), flux.pass(&web())], [Shown::Deployed, Shown::Unchanged]);
        assert_eq!(["team", "note"].map(|key| ns.get(&web()).annotation_value(key).to_owned()), [name, ""]);
    }
}

#[test]
fn ending_the_hold_on_an_added_containers_image_gives_flux_the_whole_container() {
    let ns = deployed("kustomize-controller", &web());
    let mut flux = Replay::new(Tool::named("kustomize-controller"), ns.clone());
    let sidecar = json!({"spec": {"template": {"spec": {"containers": [{"name": "extra", "image": "extra:v1", "args": ["a"]}]}}}});
    ns.by("kubectl-set").patch("strategic-merge", &web(), &sidecar).ok();
    let containers = || ns.get(&web())["spec"]["template"]["spec"]["containers"].as_array().unwrap().len();
    flux.pass(&web());
    assert_eq!(containers(), 3);
    ns.by("kubectl-annotate").merge(&web(), &json!({"metadata": {"annotations": {RECORD: null}}})).ok();
    assert_eq!((flux.pass(&web()), containers()), (Shown::Deployed, 2));
}

#[test]
fn argo_cd_prunes_a_field_that_git_followed_once_its_setter_has_let_go() {
    let pinned = |zone: &str| web().with("/spec/template/spec/nodeSelector", json!({"zone": zone}));
    let ns = deployed("argocd ServerSideApply=true", &pinned("a"));
    let argo = || Replay::new(Tool::named("argocd ServerSideApply=true"), ns.clone());
    let nothing = named("apps/v1", "Deployment", "web");
    ns.by("tuner").force_apply(&nothing.clone().with("/spec/template/spec/nodeSelector", json!({"zone": "b"}))).ok();
    argo().deploy(&pinned("b")).ok();
    ns.by("tuner").apply(&nothing).ok();
    assert_eq!(argo().deploy(&web()).ok()["spec"]["template"]["spec"]["nodeSelector"], Value::Null);
}

#[test]
fn a_held_setting_goes_with_its_probe() {
    const PROBE: &str = "/spec/template/spec/containers/0/readinessProbe";
    let with_probe = |object: Value| object.with(PROBE, json!({"httpGet": {"port": 80}}));
    let settings = [("timeoutSeconds", json!(5)), ("httpGet/path", json!("/ready"))];
    let cases = [("Git", "ada"), ("Git", "early"), ("kubectl-set", "ada"), ("kubectl-edit", "ada")];
    for ((added_by, user), (setting, value)) in cases.into_iter().flat_map(|it| settings.iter().map(move |to| (it, to)))
    {
        let (pointer, case) = (format!("{PROBE}/{setting}"), format!("{setting} by {user} in a probe from {added_by}"));
        let git = if added_by == "Git" { with_probe(web()) } else { web() };
        let ns = deployed("kustomize-controller", &git);
        let mut flux = Replay::new(Tool::named("kustomize-controller"), ns.clone());
        if added_by != "Git" {
            ns.by(added_by).edit(&web(), with_probe).ok();
        }
        ns.as_user(user, &[]).by("kubectl-set").edit(&web(), |stored| stored.with(&pointer, value.clone())).ok();
        if added_by == "Git" {
            flux.pass(&git);
            assert_eq!((flux.pass(&git), ns.get(&web()).pointer(&pointer)), (Shown::Unchanged, Some(value)), "{case}");
        }
        assert_eq!([flux.pass(&web()), flux.pass(&web())], [Shown::Deployed, Shown::Unchanged], "{case}");
        let stored = ns.get(&web());
        assert_eq!((stored.pointer(PROBE), stored.annotation_value(RECORD)), (None, ""), "{case}");
        assert_eq!(managers(&ns), [""; 0], "{case}");
    }
}

#[test]
fn argo_cd_rests_where_a_protect_rule_hides_what_git_has_and_the_record_is_outdated() {
    let plane = crate::planes::exclusive();
    let server = plane.install().complete(
        "
hold: [{name: h, resources: [deployments.apps], fields: [metadata.labels], for: [{managers: [tuner]}]}]
protect: [{name: p, resources: [deployments.apps], labels: [team], owners: [{managers: [tuner]}], onViolation: restore}]",
    );
    let ns = plane.namespace("rests");
    let mut argo = Replay::new(Tool::named("argocd ServerSideDiff=true"), ns.clone());
    argo.pass(&web());
    ns.by("tuner").merge(&web(), &json!({}).label("team", "a").label("other", "b")).warned("hold/recorded", &[]);
    let git = web().label("team", "a").with("/spec/minReadySeconds", 1);
    argo.pass(&git);
    drop(server);
    ns.by("operator").merge(&web(), &json!({}).label("other", Value::Null)).ok();

    let _server = plane.install().serve(&mut plane.install().server_command());
    assert_eq!(argo.pass(&git), Shown::Unchanged);
}
