//! Plays seeded faults to the real index, scheduler, state machine and guards, against a model of the cluster and the
//! bus.
//!
//! `promise` says what must hold, `users` and `faults` what happens, and `guards` shows that each guard is needed.
//! `SEED=N` plays one seed and prints all of its steps, and `SEEDS=N` plays that many.

mod admission;
mod applier;
mod describe;
mod differ;
mod faults;
mod guards;
mod judge;
mod object;
mod promise;
mod reads;
mod rollouts;
mod server;
mod simulation;
mod users;
mod watcher;

use std::panic::{AssertUnwindSafe, catch_unwind};

use promise::{Breach, Promise};
use simulation::Simulation;

const SEEDS: u64 = 2000;
/// The seeds from this one on play rollouts.
const FIRST_ROLLOUT_SEED: u64 = 1_000_000;
const ROLLOUT_SEEDS: u64 = 1000;
/// How far a test looks for a seed that shows one particular thing.
const MAX_SEARCHED_SEEDS: u64 = 5000;
const STEPS_SHOWN: usize = 80;

fn number_in(variable: &str) -> Option<u64> {
    Some(std::env::var(variable).ok()?.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

fn play(simulation: &mut Simulation) -> Result<(), Breach> {
    catch_unwind(AssertUnwindSafe(|| simulation.run()))
        .unwrap_or_else(|_| Promise::Converges.broken("it panics".into()))
}

/// Plays a seed with its steps written down, which is too slow to do for every seed.
fn play_with_log(seed: u64) -> (Result<(), Breach>, Vec<String>) {
    let mut simulation = Simulation::new(seed, None);
    simulation.log = Some(Vec::new());
    let result = play(&mut simulation);
    (result, simulation.log.unwrap_or_default())
}

#[test]
fn the_promises_hold_under_faults() {
    if let Some(seed) = number_in("SEED") {
        let (result, log) = play_with_log(seed);
        println!("{}", log.join("\n"));
        return result.unwrap();
    }
    play_all(0..number_in("SEEDS").unwrap_or(SEEDS));
}

#[test]
fn the_promises_of_rollouts_hold_under_faults() {
    play_all(FIRST_ROLLOUT_SEED..FIRST_ROLLOUT_SEED + number_in("SEEDS").unwrap_or(ROLLOUT_SEEDS));
}

fn play_all(seeds: std::ops::Range<u64>) {
    let threads = std::thread::available_parallelism().unwrap().get();
    let failures = |first| {
        let seeds = (seeds.start + first..seeds.end).step_by(threads);
        seeds
            .filter_map(|seed| Some((seed, play(&mut Simulation::new(seed, None)).err()?)))
            .take(10)
            .collect::<Vec<_>>()
    };
    let mut failed: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads as u64).map(|first| scope.spawn(move || failures(first))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    failed.sort_by_key(|(seed, _)| *seed);
    if let Some((first, _)) = failed.first() {
        let (_, log) = play_with_log(*first);
        let last_steps = log[log.len().saturating_sub(STEPS_SHOWN)..].join("\n");
        let list: Vec<_> = failed.iter().map(|(seed, breach)| format!("SEED={seed} {breach:?}")).collect();
        panic!("the last steps of SEED={first}:\n{last_steps}\n\n{}", list.join("\n"));
    }
}

#[test]
fn a_seed_plays_the_same_steps_every_time() {
    for seed in (0..20).chain(FIRST_ROLLOUT_SEED..FIRST_ROLLOUT_SEED + 10) {
        assert_eq!(play_with_log(seed), play_with_log(seed), "SEED={seed}");
    }
}
