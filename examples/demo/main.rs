//! Tells five stories on a real control plane, each without fieldwarden and then with it.
//!
//! `cargo run --example demo`, and `-- --keep` to leave the cluster up afterwards.

mod stories;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;

use stories::{POLICY, STORIES, Scene};
use support::{ControlPlane, Install, Tool};

fn main() -> ExitCode {
    let keep = match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => false,
        [flag] if flag == "--keep" => true,
        _ => {
            eprintln!("usage: cargo run --example demo [-- --keep]");
            return ExitCode::from(2);
        }
    };

    println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback.");
    let plane = ControlPlane::start();
    let tell = |prefix: &str| STORIES.map(|story| Scene::play(&plane, prefix, story.script));
    let without = tell("before");
    println!("Playing each story, then installing manifests/install.yaml and playing it again.");
    let server = Install(&plane).complete(POLICY);
    let with = tell("after");

    let mut surprises = 0;
    for (number, (story, takes)) in STORIES.iter().zip(without.into_iter().zip(with)).enumerate() {
        println!("\n{}. {}", number + 1, story.title);
        for (heading, scene, expected) in [("Without", takes.0, story.without), ("With", takes.1, story.with)] {
            println!("\n  {heading} fieldwarden");
            scene.transcript.iter().for_each(|line| println!("    {line}"));
            if scene.outcomes != expected {
                println!("    NOT AS TOLD: expected {expected:#?}, got {:#?}", scene.outcomes);
                surprises += 1;
            }
        }
    }
    if surprises > 0 {
        return ExitCode::FAILURE;
    }
    println!("\nAll five stories came out as told.");

    if keep {
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!("export KUBECONFIG={}", plane.kubeconfig.display());
        println!("alias kubectl={} helm={}", Tool::Kubectl.path().display(), Tool::Helm4.path().display());
        println!("curl http://{}/metrics; tail {}", server.admin_address, server.process.log_path().display());
        loop {
            std::thread::park();
        }
    }
    ExitCode::SUCCESS
}
