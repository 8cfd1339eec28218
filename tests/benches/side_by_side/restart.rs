//! What a restart among many objects costs.

use std::time::Instant;

use anyhow::Result;
use trueup_e2e::{World, eventually};
use trueup_runtime::cluster::Url;

use crate::latency::Probe;
use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, DIFFER, NAMESPACE};

const OBJECTS: usize = 10_000;
const ROUNDS: usize = 5;

/// The milliseconds that `kubectl get --raw` would need at the least: the pages, and no work on them.
async fn listing(world: &World) -> Result<f64> {
    let started = Instant::now();
    world.cluster.list(Url::new("v1", "configmaps", NAMESPACE), false).await?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

pub async fn measure(report: &mut Report) -> Result<()> {
    let mut world = stand::with_trueup(true).await?;
    let space = world.existing_space(NAMESPACE);
    space.trueup("apply kept -f - --timeout=20m").objects(&stand::config_maps("kept", OBJECTS)).ok().await?;
    let mut probe = Probe::start(&world).await?;
    let mut audit = world.audit()?;
    let rows = [
        ("A repair just after the differ restarts among 10,000 objects, to listing them", DIFFER..=DIFFER),
        ("The same after all services restart", 0..=2),
    ];
    for (row, (measure, restarted)) in rows.into_iter().enumerate() {
        let (mut listings, mut repairs) = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            eventually(async || world.audit()?.expect_none(|_| true).await).await?;
            listings.push(listing(&world).await?);
            for service in &mut world.services[restarted.clone()] {
                service.stop().await?;
            }
            world.services[restarted.clone()].iter_mut().try_for_each(|service| service.server.restart())?;
            // These come last in every order of work.
            repairs.push(probe.repair(&format!("kept-{}", OBJECTS - 1 - row * ROUNDS - round)).await?);
            world.has_caught_up().await?;
        }
        let (listing, repair) = (quantile(&listings, 0.5), quantile(&repairs, 0.5));
        let detail = format!("{} ms against {} ms, the medians of {ROUNDS}", short(repair), short(listing));
        report.add(measure, repair / listing, "×", Target::AtMost(2.0), detail);
    }
    let dry_runs = audit.calls()?.iter().filter(|call| call.is_dry_run()).count();
    let share = dry_runs as f64 / (2 * ROUNDS * OBJECTS) as f64 * 100.0;
    let detail = format!("{dry_runs} in {} restarts", 2 * ROUNDS);
    report.add("Dry runs after such a restart, of the objects", share, "%", Target::AtMost(1.0), detail);
    Ok(())
}
