//! The last release, built from this repository's history.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::support::{ROOT, binary, run};

const COMMIT: &str = "c5bbde5";
/// Another name, so that it can share the target folder and the dependencies that are built there.
const NAME: &str = "fieldwarden-released";

pub struct Release {
    pub source: PathBuf,
    pub binary: PathBuf,
}

pub fn release() -> &'static Release {
    static RELEASE: LazyLock<Release> = LazyLock::new(|| {
        let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("release-{COMMIT}"));
        let target = binary().ancestors().nth(2).unwrap();
        let unpacked = source.join("unpacked");
        if !unpacked.exists() {
            unpack(&source);
            fs::write(unpacked, "").unwrap();
        }
        let mut cargo = Command::new(env!("CARGO"));
        // Naming the example too gives the dependencies the features that they have in these tests.
        cargo.args(["build", "--locked", "--bin", NAME, "--example", NAME, "--target-dir"]).arg(target);
        run(crate::support::outside_cargo_run(&mut cargo).current_dir(&source), "").ok();
        Release { binary: target.join("debug").join(NAME), source }
    });
    &RELEASE
}

fn unpack(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let archive = folder.join("source.tar");
    let output = run(Command::new("git").args(["archive", COMMIT, "--output"]).arg(&archive).current_dir(ROOT), "");
    assert_eq!(output.code, Some(0), "these tests need a clone with its history: {}", output.stderr);
    run(Command::new("tar").arg("-xf").arg(&archive).current_dir(folder), "").ok();

    // With the same version, Cargo would take its library for the current one.
    for file in ["Cargo.toml", "Cargo.lock"] {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        let text = text
            .replace("name = \"fieldwarden\"\nversion = \"", "name = \"fieldwarden\"\nversion = \"0.0.0-released-")
            .replace("[[bin]]\nname = \"fieldwarden\"", &format!("[[bin]]\nname = \"{NAME}\"\npath = \"src/main.rs\""));
        fs::write(folder.join(file), text).unwrap();
    }
    fs::write(folder.join("examples").join(format!("{NAME}.rs")), "//! Empty.\nfn main() {}\n").unwrap();
}
