//! `plan` on 500 objects, against the dry run that kubectl makes of them.

use std::time::Instant;

use serde_json::json;

use crate::{
    fixture::workload,
    median,
    support::{ControlPlane, Object, Tool, binary, objects::config_map},
    target,
};

const OBJECTS: usize = 500;

pub fn run() {
    let mut plane = ControlPlane::start();
    let ns = plane.namespace("shop");
    plane.stop_controllers();
    let object = |index: usize| match format!("o-{index}") {
        name if index.is_multiple_of(2) => workload(&name, 1),
        name => config_map(&name).with("/data/a", "1"),
    };
    let objects: Vec<_> = (0..OBJECTS).map(object).collect();
    for (index, object) in objects.iter().enumerate() {
        ns.by("ci").apply(object).ok();
        // One in ten has a leftover, which takes one more dry run.
        if index.is_multiple_of(10) {
            ns.by("kubectl-label").merge(object, &json!({}).label("by", "hand")).ok();
        }
    }
    let input: Vec<String> =
        objects.into_iter().map(|it| serde_saphyr::to_string(&it.label("next", "1")).unwrap()).collect();
    let input = input.join("---\n");

    let timed = |work: &dyn Fn()| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    let ours = || {
        let output = crate::support::run(
            plane.command(binary()).args(["plan", "-f", "-", "--manager", "ci", "-n", &ns.namespace]),
            &input,
        );
        assert!(output.stdout.contains("50 leftovers for ci in 500 objects"), "{output:?}");
    };
    let arguments = format!("apply --server-side --dry-run=server --field-manager ci -n {} -f -", ns.namespace);
    let kubectl = || drop(plane.run(Tool::Kubectl, &arguments, &input).ok());
    let (ours, kubectl): (Vec<f64>, Vec<f64>) = (0..3).map(|_| (timed(&ours), timed(&kubectl))).unzip();
    let (ours, kubectl) = (median(ours), median(kubectl));
    println!(
        "{OBJECTS} objects: {ours:.1} s, kubectl {kubectl:.1} s: {:.2} x {}",
        ours / kubectl,
        target(ours <= 2.0 * kubectl, "2")
    );
}
