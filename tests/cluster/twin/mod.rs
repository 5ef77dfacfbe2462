//! Never worse than no webhook. Each random history runs twice, under the policy and in an exempt namespace, and
//! [`pair`] compares the two after every write.

mod kinds;
mod pair;
mod steps;
mod world;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use fastrand::Rng;
use pair::Pair;
use world::{Fault, World};

const ROUNDS: usize = 12;
const STEPS_IN_A_ROUND: usize = 6;
const SEEDS: u64 = 3;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

/// A history of one object of each kind. Each round has a fault or none. Returns the findings, and what went wrong.
fn history(world: &mut World, seed: u64) -> (BTreeSet<String>, Vec<String>) {
    use Fault::{Down, RulesDeleted, RulesLowered, Stalled};
    let (mut rng, kinds) = (Rng::with_seed(seed), kinds::all());
    world.set_fault(Fault::None);
    let start = |(index, kind)| {
        let mut rng = rng.fork();
        (Pair::start(world, kind, format!("s{seed}-{index}"), &mut rng), rng, Ok(()))
    };
    let mut pairs: Vec<_> = kinds.iter().enumerate().map(start).collect();
    for _ in 0..ROUNDS {
        let shared = &*world;
        std::thread::scope(|scope| {
            for (pair, rng, outcome) in pairs.iter_mut().filter(|(.., outcome)| outcome.is_ok()) {
                scope.spawn(move || {
                    pair.tell(format!("-- fault: {:?}", shared.fault));
                    let steps = rng.usize(1..2 * STEPS_IN_A_ROUND);
                    *outcome = (0..steps).try_for_each(|_| steps::take_one(shared, pair, rng));
                });
            }
        });
        let has_fault = rng.usize(..4) < if world.fault == Fault::None { 3 } else { 1 };
        let fault = rng.choice([Down, Down, Stalled, RulesDeleted, RulesLowered]).unwrap();
        world.set_fault(if has_fault { fault } else { Fault::None });
    }
    let (mut findings, mut failures) = (BTreeSet::new(), Vec::new());
    for (pair, _, outcome) in pairs {
        if let Err(complaint) = outcome {
            failures.push(format!("FIELDWARDEN_TEST_SEED={seed}, {}: {complaint}\n{}", pair.kind.name, pair.story()));
        }
        findings.extend(pair.finish());
    }
    (findings, failures)
}

#[test]
fn no_history_is_worse_under_the_policy_than_without_it() {
    let mut world = World::start();
    let (start, minutes) = (Instant::now(), number("FIELDWARDEN_TEST_MINUTES"));
    let seeds = match (number("FIELDWARDEN_TEST_SEED"), minutes) {
        (Some(seed), None) => seed..seed + 1,
        (first, Some(_)) => first.unwrap_or_else(|| fastrand::u64(..1 << 40))..u64::MAX,
        (None, None) => 0..SEEDS,
    };
    let (is_default, first) = (seeds == (0..SEEDS), seeds.start);
    let (mut findings, mut failures, mut histories) = (BTreeSet::new(), Vec::new(), 0);
    for seed in seeds.take_while(|_| minutes.is_none_or(|minutes| start.elapsed() < Duration::from_mins(minutes))) {
        let (found, failed) = history(&mut world, seed);
        findings.extend(found);
        for failure in failed {
            println!("{failure}\n");
            failures.push(seed);
        }
        histories += 1;
    }
    println!("{histories} histories from seed {first}, with {} writes and {findings:?}", pair::writes());
    assert_eq!(failures, [0; 0], "these seeds failed");
    for code in
        ["hold/held", "hold/recorded", "hold/ended", "hold/expired", "migration/legacyEntry", "protectedKeys/changed"]
    {
        assert!(!is_default || findings.contains(code), "no history led to {code}");
    }
}
