//! Helm's stored release: where it is, in which state, and what may be shown of it.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::{cli::plan::plan, support::run};

fn revision(number: usize) -> Value {
    secret(&format!("sh.helm.release.v1.web.v{number}"))
}

fn pack(json: &[u8]) -> String {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(json).unwrap();
    STANDARD.encode(STANDARD.encode(packer.finish().unwrap()))
}

#[test]
fn after_a_failed_switch_the_method_is_the_new_one_and_the_manifest_the_deployed_one() {
    let (objects, shop) = (application(), Shop::installed(Tool::Helm3, &application()));
    shop.run(Tool::Kubectl, "set image deploy/web app=app:hotfix").ok();
    let with_more: Vec<Value> = objects.iter().cloned().chain([config_map("more")]).collect();
    shop.switch(&with_more).fails_with("conflict");
    let (report, _) = shop.json("plan --helm-release web");
    let said = &report["release"];
    assert_eq!(
        json!([said["revision"], said["newestRevision"], said["status"], said["conflicts"]]),
        json!([1, 2, "failed", 1])
    );
    assert_eq!((report.text("/objects/0/method"), report["objects"].as_array().unwrap().len()), ("serverSide", 5));

    let (moved, code) = shop.moves("--helm-release web --to helm --overwrite", &with_more);
    assert_eq!((code, statuses(&moved).len()), (0, 6));
    shop.upgrade(Tool::Helm4, "web", &objects).ok();
}

#[test]
fn a_pending_release_fails_the_forecast_and_does_not_move() {
    let shop = Shop::installed(Tool::Helm3, &[settings()]);
    // The hook never ends, since no kubelet runs it.
    let hook = crate::support::objects::workload("Job", "hook").annotation("helm.sh/hook", "pre-upgrade");
    let arguments = ["upgrade", "web", &chart(&documents(&[settings(), hook])), "-n", &shop.ns.namespace];
    let mut helm = crate::support::Process::start(bare().command(&Tool::Helm3.path()).args(arguments));
    crate::support::wait_until("the revision", || shop.ns.exists(&revision(2)));
    helm.kill();
    let output = shop.ours("plan --helm-release web --server-side");
    assert!(output.code == Some(1) && output.stdout.contains("Revision 2 is pending-upgrade"), "{output:?}");
    assert!(output.stdout.contains("back to revision 1"));
    shop.switch(&[settings()]).fails_with("another operation");
    let (report, code) = shop.moves("--helm-release web --to argocd-controller --forget", &[settings()]);
    assert_eq!((code, statuses(&report), shop.managers(&settings())), (1, vec!["left"], vec!["helm/Update".into()]));
}

#[test]
fn a_release_that_is_not_stored_or_may_not_be_read_says_so() {
    let shop = Shop::installed(Tool::Helm3, &[settings()]);
    let refused = |arguments: &str, reason: &str| assert_eq!(shop.ours(arguments).fails_with(reason).code, Some(2));
    for command in ["plan", "move --to helm"] {
        refused(&format!("{command} --helm-release other"), r#"the Helm release "other" is not stored in namespace"#);
        refused(&format!("{command} --helm-release a,b=c"), "is not stored");
        refused(&format!("{command} --helm-release web --as nobody"), "forbidden to list secrets");
    }
    let install = plan(bare(), &shop.ns, "--helm-release other", &config_map("new").to_string()).ok();
    assert!(install.stderr.contains("is not stored") && install.stdout.contains("1 new"), "{install:?}");
    shop.run(Tool::Helm3, "uninstall web --keep-history").ok();
    refused("plan --helm-release web", "is uninstalled");
    refused("plan --helm-release web -l a=b", "-l needs -f");
    refused("plan --helm-release *", "no Helm release is stored");
}

#[test]
fn a_release_in_a_config_map_is_read_and_forgotten() {
    let shop = Shop::new();
    let arguments = ["install", "web", &chart(&documents(&[settings()])), "-n", &shop.ns.namespace];
    run(bare().command(&Tool::Helm3.path()).env("HELM_DRIVER", "configmap").args(arguments), "").ok();
    assert_eq!(shop.json("plan --helm-release web --server-side").0["release"]["verdict"], "ready");
    shop.ours("move --helm-release web --to ci --forget").ok();
    assert!(!shop.ns.exists(&config_map("sh.helm.release.v1.web.v1")));
}

#[test]
fn a_damaged_or_swollen_release_is_not_known_and_keeps_no_other_from_its_row() {
    let shop = Shop::installed(Tool::Helm3, &[settings()]);
    shop.upgrade(Tool::Helm3, "sound", &[config_map("sound")]).ok();
    let swollen = |member: &str, mib: usize| pack(format!(r#"{{"{member}":"{}"}}"#, "a".repeat(mib << 20)).as_bytes());
    let cases = [
        (STANDARD.encode("no release"), "damaged"),
        (pack(format!(r#"{{"manifest":"a: [{PASSWORD}"}}"#).as_bytes()), "damaged"),
        (swollen("hooks", 65), "more than 64 MiB"),
        (swollen("manifest", 17), "more than 16 MiB"),
    ];
    for (stored, cause) in cases {
        shop.ns.merge(&revision(1), &json!({"data": {"release": stored}})).ok();
        let (report, code) = shop.json("plan --helm-release *");
        let verdicts = [0, 1].map(|at| report["releases"][at].text("/release/verdict"));
        assert_eq!((code, verdicts), (2, ["ready", "unknown"]));
        assert!(report.text("/releases/1/release/notes/0").contains(cause) && !report.to_string().contains(PASSWORD));
    }
    assert_eq!(shop.json("move --helm-release web --to ci --forget").1, 2);
    assert!(shop.ns.exists(&revision(1)));
}

#[test]
fn no_value_of_a_release_is_in_a_forecast_and_no_password_in_a_move() {
    let variables = json!([{"name": "URL", "value": "db://app:{{ .Values.db.password }}@db"}, {"name": "PLAIN", "value": "only-in-the-chart"}]);
    let objects =
        [web().with(&format!("{CONTAINER}/env"), variables), secret("login").with("/stringData/key", "In-a-Secret-9")];
    let shop = Shop::new();
    shop.upgrade(Tool::Helm3, &format!("web --set db.password={PASSWORD}"), &objects).ok();
    shop.run(Tool::Kubectl, "set env deploy/web URL=none PLAIN=edited").ok();
    shop.run(Tool::Kubectl, r#"patch secret/login -p {"stringData":{"key":"Edited-by-hand-1"}}"#).ok();
    for (command, hides_all) in [("plan --server-side", true), ("plan", true), ("move --to helm --dry-run", false)] {
        for format in ["text", "json"] {
            let Output { stdout, stderr, code } = shop.ours(&format!("{command} --helm-release web -o {format}"));
            let printed = stdout + &stderr;
            assert!(code == Some(1) && printed.contains("PLAIN"), "{printed}");
            assert_eq!(printed.contains("only-in-the-chart"), !hides_all, "{printed}");
            for text in [PASSWORD, "In-a-Secret-9", "Edited-by-hand-1"] {
                assert!(!printed.contains(text) && !printed.contains(&STANDARD.encode(text)), "{printed}");
            }
        }
    }
}

#[test]
fn a_release_that_flux_stores_in_another_namespace_is_planned_and_moved_where_it_deploys() {
    let (shop, flux) = (Shop::installed(Tool::Helm4, &[settings(), web()]), Shop::new());
    let mut stored = shop.ns.get(&revision(1));
    stored["metadata"] = json!({"name": stored.name(), "labels": stored["metadata"]["labels"]});
    flux.ns.by("velero").create(&stored).ok();
    assert!(flux.ours("move --helm-release web --to ci --forget").stdout.contains("a copy of a release in another"));
    flux.ns.delete(&stored).ok();
    flux.ns.by("helm-controller").create(&stored).ok();
    for (to, cause) in
        [(format!("{}/web --forget", shop.ns.namespace), "--forget would remove"), ("new".into(), "It deploys to")]
    {
        let refused = flux.ours(&format!("move --helm-release web --to helm-controller --to-release {to}"));
        assert!(refused.code == Some(1) && refused.stdout.contains(cause), "{refused:?}");
    }
    shop.ns.delete(&revision(1)).ok();
    assert_eq!(flux.json("plan --helm-release web --manager helm").0["release"]["verdict"], "ready");

    shop.ours("move cm/settings --to-release config").ok();
    assert_eq!(shop.ns.get(&settings()).annotation_value("helm.sh/resource-policy"), "keep");
    flux.ours("move --helm-release web --to ci --forget").ok();
    assert_eq!((shop.managers(&web()), flux.ns.exists(&revision(1))), (vec!["ci/Apply".into()], false));
    let (report, _) = shop.json("move deploy/web --to-release other --from ci");
    assert!(report.text("/objects/0/notes/0").contains("is not stored in this cluster"), "{report:#}");
}

#[test]
fn a_patch_to_paste_leaves_out_what_has_a_password_in_it() {
    let arguments = |level: &str| json!([format!("--database=db://app:{PASSWORD}@db"), level]);
    let (shop, path) = (Shop::new(), format!("{CONTAINER}/args"));
    shop.upgrade(Tool::Helm3, &format!("web --set url=db://app:{PASSWORD}@db"), &[web().with(&path, arguments("-v1"))])
        .ok();
    shop.ns.by("kubectl-edit").edit(&web(), |stored| stored.with(&path, arguments("-v2"))).ok();
    let printed = shop.ours("move --helm-release web --to helm").stdout;
    assert!(
        printed.contains("`kubectl get -o yaml` shows it") && !printed.contains("patch") && !printed.contains(PASSWORD),
        "{printed}"
    );
}
