//! The releases, built from this repository's history.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::support::{ROOT, binary, run};

pub static FIRST: LazyLock<Release> = LazyLock::new(|| build("c5bbde5"));
pub static LAST: LazyLock<Release> = LazyLock::new(|| build("7c4cbca"));

pub struct Release {
    pub source: PathBuf,
    pub binary: PathBuf,
}

fn build(commit: &str) -> Release {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("released-{commit}"));
    let target = binary().ancestors().nth(2).unwrap();
    // Another name, so that it can share the target folder and the dependencies that are built there.
    let name = format!("fieldwarden-{commit}");
    let unpacked = source.join("unpacked");
    if !unpacked.exists() {
        unpack(commit, &name, &source);
        fs::write(unpacked, "").unwrap();
    }
    let mut cargo = Command::new(env!("CARGO"));
    // Naming the example too gives the dependencies the features that they have in these tests.
    cargo.args(["build", "--locked", "--bin", &name, "--example", &name, "--target-dir"]).arg(target);
    run(crate::support::outside_cargo_run(&mut cargo).current_dir(&source), "").ok();
    Release { binary: target.join("debug").join(name), source }
}

fn unpack(commit: &str, name: &str, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let archive = folder.join("source.tar");
    let output = run(Command::new("git").args(["archive", commit, "--output"]).arg(&archive).current_dir(ROOT), "");
    assert_eq!(output.code, Some(0), "these tests need a clone with its history: {}", output.stderr);
    run(Command::new("tar").arg("-xf").arg(&archive).current_dir(folder), "").ok();

    // With the same version, Cargo would take its library for the current one.
    for file in ["Cargo.toml", "Cargo.lock"] {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        let text = text
            .replace(
                "name = \"fieldwarden\"\nversion = \"",
                &format!("name = \"fieldwarden\"\nversion = \"0.0.0-of-{commit}-"),
            )
            .replace("[[bin]]\nname = \"fieldwarden\"", &format!("[[bin]]\nname = \"{name}\"\npath = \"src/main.rs\""));
        fs::write(folder.join(file), text).unwrap();
    }
    fs::write(folder.join("examples").join(format!("{name}.rs")), "//! Empty.\nfn main() {}\n").unwrap();
}
