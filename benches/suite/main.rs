//! Every figure in docs/performance.md. `cargo bench` runs all parts; name some to run only those.
//!
//! Needs Linux, two cores, `taskset` and 2,000 open files. All load goes to loopback and stops by itself.

#![allow(
    clippy::unwrap_used,
    clippy::cast_precision_loss,
    reason = "a benchmark stops on a fault, and its counts are small"
)]

mod baselines;
mod bursts;
mod crowds;
mod fights;
mod fixture;
mod holds;
mod latency;
mod limits;
mod load;
mod memory;
mod plan;
mod reaction;
mod recorder;
mod releases;
mod sizes;
#[path = "../../tests/support/mod.rs"]
mod support;
mod throughput;

use std::{
    process::ExitCode,
    sync::atomic::{AtomicBool, Ordering},
};

const PARTS: [(&str, fn()); 11] = [
    ("throughput", throughput::run),
    ("sizes", sizes::run),
    ("limits", limits::run),
    ("latency", latency::run),
    ("crowds", crowds::run),
    ("bursts", bursts::run),
    ("reaction", reaction::run),
    ("memory", memory::run),
    ("plan", plan::run),
    ("releases", releases::run),
    ("holds", holds::run),
];

static MISSED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Ok(baseline) = std::env::var(baselines::VARIABLE) {
        baselines::serve(&baseline);
    }
    if let Some(unknown) = arguments.iter().find(|argument| PARTS.iter().all(|(name, _)| name != argument)) {
        eprintln!("there is no part {unknown:?}; the parts are {:?}", PARTS.map(|(name, _)| name));
        return ExitCode::from(2);
    }
    for (name, run) in
        PARTS.into_iter().filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|chosen| chosen == name))
    {
        println!("\n== {name}");
        run();
    }
    if MISSED.load(Ordering::Relaxed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Says whether a figure meets its target, and remembers a miss for the exit status.
fn target(is_met: bool, target: &str) -> String {
    MISSED.fetch_or(!is_met, Ordering::Relaxed);
    format!("[{} {target}]", if is_met { "meets" } else { "MISSES" })
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn mib(kib: u32) -> f64 {
    f64::from(kib) / 1024.0
}
