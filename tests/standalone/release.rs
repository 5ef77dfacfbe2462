//! What a release is made of.

use std::{fs, process::Command};

use serde_json::Value;

use crate::support::{Object, ROOT, Tool, binary, run, scratch_dir};

#[test]
fn the_script_packs_a_chart_and_a_binary_that_its_krew_manifest_matches() {
    let (folder, version) = (scratch_dir(), env!("CARGO_PKG_VERSION"));
    let shell = |script: &str| run(Command::new("sh").args(["-c", script]).current_dir(&folder), "").ok().stdout;
    fs::write(folder.join(format!("fieldwarden-{version}-other-arch.tar.gz")), "from another machine").unwrap();
    let mut script = Command::new(format!("{ROOT}/.ci/release"));
    script.arg(&folder).arg("https://example.com/v1/").env("HELM", Tool::Helm4.path()).env("BINARY", binary());
    run(&mut script, "").ok();

    let manifest: Value =
        serde_saphyr::from_str(&fs::read_to_string(folder.join("fieldwarden.yaml")).unwrap()).unwrap();
    let [ours, other] = manifest["spec"]["platforms"].as_array().unwrap().as_slice() else { panic!("{manifest}") };
    assert_eq!(
        (manifest.text("/spec/version"), other.text("/selector/matchLabels/arch")),
        (&*format!("v{version}"), "arch")
    );
    let archive = ours.text("/uri").strip_prefix("https://example.com/v1/").unwrap();
    let checked = shell(&format!("sha256sum -c --quiet *.sha256 && sha256sum {archive}"));
    assert_eq!(checked.split(' ').next(), Some(ours.text("/sha256")));
    assert_eq!(
        shell(&format!("tar -xzf {archive} && ./{} --version", ours.text("/bin"))),
        format!("fieldwarden {version}\n")
    );

    let chart = folder.join(format!("fieldwarden-{version}.tgz"));
    let rendered =
        run(Command::new(Tool::Helm4.path()).args(["template", "--kube-version", "1.30.0"]).arg(chart), "").ok();
    assert!(rendered.stdout.contains(&format!("\"fieldwarden:{version}\"")));
}

#[test]
fn the_workflows_pass_actionlint() {
    let workflows = fs::read_dir(format!("{ROOT}/.github/workflows")).unwrap().map(|entry| entry.unwrap().path());
    run(Command::new(Tool::Actionlint.path()).args(workflows).current_dir(ROOT), "").ok();
}
