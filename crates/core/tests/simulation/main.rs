//! Plays seeded faults to the real state machine and the real guards, against a model of the cluster and the bus.
//!
//! `promise` says what must hold, and `schedule` what goes wrong. `SEED=N` plays one seed and prints all of its steps,
//! and `SEEDS=N` plays that many.

mod applier;
mod describe;
mod differ;
mod object;
mod people;
mod promise;
mod schedule;
mod server;
mod teeth;
mod watcher;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use promise::{Breach, Promise};
use teeth::Guard;
use world::World;

const SEEDS: u64 = 2000;
const LAST_STEPS: usize = 80;

fn number_in(variable: &str) -> Option<u64> {
    Some(std::env::var(variable).ok()?.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

fn play(world: &mut World) -> Result<(), Breach> {
    catch_unwind(AssertUnwindSafe(|| world.run())).unwrap_or_else(|_| Promise::Converges.broken("it panics".into()))
}

/// Plays a seed with its steps written down, which is too slow to do for every seed.
fn narrate(seed: u64, without: Option<Guard>, most: usize) -> (Result<(), Breach>, String) {
    let mut world = World::new(seed, without);
    world.steps = Some(Vec::new());
    let result = play(&mut world);
    let steps = world.steps.unwrap_or_default();
    (result, steps[steps.len().saturating_sub(most)..].join("\n"))
}

#[test]
fn the_promise_holds_under_faults() {
    if let Some(seed) = number_in("SEED") {
        let (result, steps) = narrate(seed, None, usize::MAX);
        println!("{steps}");
        return result.unwrap();
    }
    let (seeds, threads) = (number_in("SEEDS").unwrap_or(SEEDS), std::thread::available_parallelism().unwrap().get());
    let failures = |first| {
        let seeds = (first..seeds).step_by(threads);
        seeds.filter_map(|seed| Some((seed, play(&mut World::new(seed, None)).err()?))).take(10).collect::<Vec<_>>()
    };
    let mut failed: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads as u64).map(|first| scope.spawn(move || failures(first))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    failed.sort_by_key(|(seed, _)| *seed);
    if let Some((first, _)) = failed.first() {
        let list: Vec<_> = failed.iter().map(|(seed, breach)| format!("SEED={seed} {breach:?}")).collect();
        panic!("the last steps of SEED={first}:\n{}\n\n{}", narrate(*first, None, LAST_STEPS).1, list.join("\n"));
    }
}

#[test]
fn a_seed_plays_the_same_steps_every_time() {
    for seed in 0..5 {
        assert_eq!(narrate(seed, None, usize::MAX).1, narrate(seed, None, usize::MAX).1);
    }
}
