//! Argo CD and Flux, as replays of their requests. `tests/real_gitops` runs the same table against the programs.

pub mod replay;
mod table;

use replay::Replay;

use crate::support::{ControlPlane, Install};

#[test]
fn each_case_holds_under_a_replay_of_its_tool() {
    let plane = ControlPlane::start();
    let _server = Install(&plane).complete(include_str!("policy.yaml"));
    table::run(&plane, |tool, ns| Box::new(Replay::new(tool, ns)));
}
