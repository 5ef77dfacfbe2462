//! Argo CD and Flux, as replays of their requests. `tests/real_gitops` runs the same table against the programs.

mod commands;
pub mod replay;
mod shelters;
mod table;

use std::sync::LazyLock;

use replay::{Replay, Tool};
use serde_json::Value;

use crate::{
    planes::Shared,
    support::{Client, ControlPlane, Install},
};

/// Under `policy.yaml`.
pub fn installed() -> &'static Shared {
    static SHARED: LazyLock<Shared> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        let server = Install(&plane).complete(include_str!("policy.yaml"));
        Shared { plane, server }
    });
    &SHARED
}

/// A new namespace, in which the tool with these `words` has deployed `manifest`.
fn deployed(words: &str, manifest: &Value) -> Client {
    let ns = installed().plane.namespace("gitops");
    Replay::new(Tool::named(words), ns.clone()).deploy(manifest).ok();
    table::settled(&ns);
    ns
}

#[test]
fn each_case_holds_under_a_replay_of_its_tool() {
    table::run(&installed().plane, |tool, ns| Box::new(Replay::new(tool, ns)));
}
