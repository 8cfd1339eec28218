//! `./dev chaos`: bursts of real faults under a changing workload, each followed by a verdict on the promise.
//!
//! Then come the faults that last and blind a replica, one at a time.

mod faults;
mod rig;
mod sight;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use tokio_util::sync::CancellationToken;
use trueup_e2e::churn::{Churn, EXPECTED_RECOVERY, Judge, Pushes, Rollouts, Survivors};

use self::faults::Fault;
use self::rig::Rig;
use self::sight::{Blindness, Sentinel};

/// The mean time between the starts of two faults of a burst.
const PACE: Duration = Duration::from_millis(330);
/// A restart of the API server is costly, so only one burst in so many has it.
const API_RESTART_EVERY: usize = 6;

/// Inflicts real faults on a throwaway cluster, and checks that trueup keeps its promise.
#[derive(Parser)]
#[command(bin_name = "./dev chaos")]
struct Arguments {
    /// Go on until this many faults, and one of each kind, have taken place
    #[arg(long, default_value_t = 1, value_name = "N")]
    faults: usize,
    /// Chooses the faults and the workload. Their timing still differs from run to run
    #[arg(long, default_value_t = 1, value_name = "S")]
    seed: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { faults, seed } = Arguments::parse();
    let rig = Rig::start().await?;
    let logs = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{seed}"));
    let result = tokio::select! {
        result = run(&rig, faults, seed, &logs) => result,
        result = rig.keep_api_server_up() => result,
    };
    if result.is_err() {
        rig.save_logs(&logs)?;
    }
    result.with_context(|| format!("seed {seed} fails; the logs are in {}", logs.display()))
}

async fn run(rig: &Rig, wanted: usize, seed: u64, logs: &Path) -> Result<()> {
    let (mut rng, started) = (StdRng::seed_from_u64(seed), Instant::now());
    let mut judge = Judge::start(&rig.cluster, &rig.control_plane.borrow().audit_log)?;
    let mut churn = Churn::start(&rig.cluster, rng.random()).await?;
    judge.verdict(&churn).await.context("before any fault")?;
    let mut survivors = Survivors::new(&rig.cluster);
    let audit_log = rig.control_plane.borrow().audit_log.clone();
    let mut rollouts = Rollouts::start(&rig.cluster, &audit_log).await?;
    let hooks = rig.replicas_of("fetcher").map(|fetcher| fetcher.service.borrow().hook_port).collect();
    let mut pushes = Pushes::start(&rig.cluster, hooks, rng.random()).await?;

    let mut tally: BTreeMap<Fault, usize> = Fault::MIX.iter().map(|(fault, _)| (*fault, 0)).collect();
    let mut recoveries = Vec::new();
    loop {
        let lacking: Vec<Fault> = tally.iter().filter(|(_, count)| **count == 0).map(|(fault, _)| *fault).collect();
        let (number, total) = (recoveries.len(), tally.values().sum::<usize>());
        if total >= wanted && lacking.is_empty() {
            break;
        }
        ensure!(lacking.is_empty() || number < 6, "these faults never take place: {lacking:?}");
        let mut plan: Vec<Fault> = Fault::MIX.iter().flat_map(|(fault, count)| vec![*fault; *count]).collect();
        plan.shuffle(&mut rng);
        if total >= wanted {
            plan = lacking;
        } else if number % API_RESTART_EVERY == 0 {
            // Few faults can take place while the server is away.
            plan.insert(plan.len() - 4, Fault::ApiRestart);
        }

        churn.stock_up().await?;
        judge.verdict(&churn).await.context("between two bursts")?;
        survivors.prepare().await?;
        let provocations = survivors.provoke(StdRng::from_rng(&mut rng));
        let (stop, began) = (CancellationToken::new(), Instant::now());
        let faults = async {
            let _stops = stop.drop_guard_ref();
            burst(rig, &plan, &mut rng).await
        };
        let workload = async {
            let (inflicted, (), (), ()) = tokio::try_join!(faults, churn.run(&stop), provocations, pushes.run(&stop))?;
            anyhow::Ok((inflicted, began.elapsed(), judge.verdict(&churn).await))
        };
        // The pauses spread the steps of the rollouts over the burst.
        let mut pause = async || {
            tokio::time::sleep(PACE).await;
            Ok(())
        };
        let ((inflicted, length, verdict), ()) = tokio::try_join!(workload, rollouts.round(&mut pause))?;
        rig.replicas.iter().try_for_each(|replica| replica.service.borrow_mut().is_unharmed())?;
        let took = verdict.with_context(|| format!("after the faults {inflicted:?}"))?;
        if took > EXPECTED_RECOVERY {
            rig.save_logs(logs)?;
            println!("it followed the faults {inflicted:?}; the logs so far are in {}", logs.display());
        }
        survivors.verdict().await.with_context(|| format!("after the faults {inflicted:?}"))?;
        pushes.verdict().await.with_context(|| format!("after the faults {inflicted:?}"))?;
        let all_down = rig.restart_services()?;
        judge.verdict_on_restart(&churn, all_down).await?;
        survivors.verdict().await.context("after a restart at rest")?;
        println!("burst {}: {} faults in {length:.1?}, in sync {took:.1?} later", number + 1, inflicted.len());
        inflicted.into_iter().for_each(|fault| *tally.entry(fault).or_default() += 1);
        recoveries.push(took);
    }

    let sentinel = Sentinel::start(rig).await?;
    for blindness in Blindness::ALL {
        let outcome = blindness.inflict(rig, &sentinel, &mut churn, &mut judge, &mut rng).await;
        let outcome = outcome.with_context(|| format!("during the fault {blindness:?}"))?;
        let took = judge.verdict(&churn).await.with_context(|| format!("after the fault {blindness:?}"))?;
        rig.replicas.iter().try_for_each(|replica| replica.service.borrow_mut().is_unharmed())?;
        survivors.verdict().await.with_context(|| format!("after the fault {blindness:?}"))?;
        pushes.verdict().await.with_context(|| format!("after the fault {blindness:?}"))?;
        println!("{blindness:?}: {outcome}, and in sync {took:.1?} after its end");
    }

    recoveries.sort();
    let (total, median, slowest) =
        (tally.values().sum::<usize>(), recoveries[recoveries.len() / 2], recoveries[recoveries.len() - 1]);
    println!("seed {seed}: {total} faults in {:.0?}, and no broken promise: {tally:?}", started.elapsed());
    println!("in sync after {median:.1?} at the median, and {slowest:.1?} at most");
    println!(
        "{} revisions, {} meddlings, {} expired watches; {} states and {} deletes judged, and {} objects that had to stay",
        churn.revisions,
        churn.meddlings,
        rig.expired_watches(),
        judge.states,
        judge.deletes,
        survivors.count()
    );
    println!("{} objects handed over, and {} to be made anew", churn.handovers, churn.recreations);
    println!("{} pushes, which gave {} revisions and moved {} objects", pushes.count(), pushes.revisions, pushes.moves);
    println!("{} rollouts with hooks and approval, of which half were rolled back", 2 * rollouts.rounds);
    Ok(())
}

/// Starts the faults one after another without waiting for their ends, and returns those that took place.
async fn burst(rig: &Rig, plan: &[Fault], rng: &mut StdRng) -> Result<Vec<Fault>> {
    let mut start = Duration::ZERO;
    let faults = plan.iter().map(|fault| {
        start += PACE.mul_f64(rng.random_range(0.0..2.0));
        let (start, rng) = (start, StdRng::from_rng(rng));
        async move {
            tokio::time::sleep(start).await;
            let took_place = fault.inflict(rig, rng).await.with_context(|| format!("during the fault {fault:?}"))?;
            anyhow::Ok(took_place.then_some(*fault))
        }
    });
    Ok(futures::future::try_join_all(faults).await?.into_iter().flatten().collect())
}
