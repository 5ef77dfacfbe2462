//! A real control plane on loopback with fieldwarden installed, for the tests, the demo and the
//! benchmarks.

#![allow(dead_code, unused_imports, reason = "each user takes a part")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken fixture should stop its user")]

mod client;
mod control_plane;
mod install;
mod mock;
pub mod objects;
mod others;
mod process;
mod proxy;
mod server;
mod tools;
mod wire;

use std::time::{Duration, Instant};

pub use client::{Client, Reply};
pub use control_plane::ControlPlane;
pub use install::{Install, policy};
pub use mock::{mock_server, mock_webhook};
pub use objects::Object;
pub use others::{registry_mirror, restore_from_backup};
pub use process::{Output, Process, free_port, run, scratch_dir, supervised};
pub use proxy::Proxy;
pub use server::{Server, binary, dev_pair, outside_cargo_run, tls_agent};
pub use tools::Tool;
pub use wire::{Connection, http_post, review_of};

/// Generous, because it only matters when something is broken.
const DEADLINE: Duration = Duration::from_secs(90);

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Polls until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(40));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

/// What `work` gives for each number below `count`, done by so many threads at once.
pub fn in_parallel<T: Send>(threads: usize, count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (next, work) = (&std::sync::atomic::AtomicUsize::new(0), &work);
    let numbers = move || std::iter::repeat_with(|| next.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    std::thread::scope(|scope| {
        let worker = move || numbers().take_while(|&number| number < count).map(work).collect::<Vec<_>>();
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

/// `prefix` and a number that no other call gets.
pub fn unique(prefix: &str) -> String {
    static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
}
