//! Finding fights, and writing the rules that end them.

mod releases;
mod server;
mod suggest;
mod watch;

use serde_json::json;

use crate::support::{Client, Object, objects::deployment};

/// Two tools flip the image of `web`.
fn flip_image(ns: &Client, rounds: usize) {
    let update = json!({}).with("/spec/template/spec/containers", json!([{"name": "app", "image": "app:v2"}]));
    for _ in 0..rounds {
        ns.by("argocd-controller").force_apply(&deployment("web").with("/spec/paused", true)).ok();
        ns.by("updater").patch("strategic-merge", &deployment("web"), &update).ok();
    }
}
