//! What a namespace whose webhook hangs costs another.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use trueup_e2e::webhook::{Mood, Webhook};
use trueup_e2e::{PATIENCE, World, config_map};

use crate::latency::Probe;
use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, NAMESPACE};

const SAMPLES: usize = 40;

/// The median milliseconds of a repair, and of `trueup apply` for one object. `first` is the first object to edit.
async fn sample(world: &World, probe: &mut Probe, first: usize) -> Result<[f64; 2]> {
    let (mut repairs, mut rollouts) = (Vec::new(), Vec::new());
    for number in first..first + SAMPLES {
        repairs.push(probe.repair(&format!("kept-{number}")).await?);
        let object = config_map("rolled", json!({"number": number.to_string()}));
        let started = Instant::now();
        world.existing_space("rolling").trueup("apply rolled -f -").objects(&[object]).ok().await?;
        rollouts.push(started.elapsed().as_secs_f64() * 1e3);
    }
    Ok([quantile(&repairs, 0.5), quantile(&rollouts, 0.5)])
}

pub async fn measure(report: &mut Report) -> Result<()> {
    let world = stand::with_trueup(false).await?;
    let kept = stand::config_maps("kept", 2 * SAMPLES);
    world.existing_space(NAMESPACE).trueup("apply kept -f -").objects(&kept).ok().await?;
    let (stuck, _) = (world.space("stuck").await?, world.space("rolling").await?);
    let webhook = Webhook::start(&world.cluster, &world.control_plane, "stuck").await?;
    let mut probe = Probe::start(&world).await?;
    let alone = sample(&world, &mut probe, 0).await?;

    webhook.set_mood(Mood::HANGING);
    for bundle in ["a", "b", "c"] {
        stuck.declare(bundle, &json!(stand::config_maps(bundle, 100)), &json!({})).await?;
    }
    ensure!(webhook.is_called(24, PATIENCE).await, "no write hangs");
    let beside = sample(&world, &mut probe, SAMPLES).await?;
    let measures =
        ["A repair beside a namespace whose webhook hangs, to one alone", "The same for a rollout of one object"];
    for (measure, (alone, beside)) in measures.into_iter().zip(alone.into_iter().zip(beside)) {
        let detail = format!("{} ms against {} ms, the medians of {SAMPLES}", short(beside), short(alone));
        report.add(measure, beside / alone, "×", Target::AtMost(3.0), detail);
    }
    Ok(())
}
