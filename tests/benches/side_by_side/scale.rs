//! What many objects cost in requests, memory and time.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rand::Rng;
use rand::distr::Alphanumeric;
use serde_json::{Value, json};
use trueup_core::bundle::FINALIZER;
use trueup_e2e::sources::bundle;
use trueup_e2e::{World, eventually};
use trueup_runtime::cluster::{Request, Url};

use crate::latency::Probe;
use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, NAMESPACE, by_service, cpu_time, peak_memory};

const REST: Duration = Duration::from_secs(30);

fn sum(values: &[f64]) -> f64 {
    values.iter().sum()
}

pub async fn fleet(report: &mut Report) -> Result<()> {
    let raw = raw(true, (0..500).flat_map(|number| stand::mixed(&format!("b{number}"), 20))).await?;
    let world = stand::with_trueup(true).await?;
    let (mut audit, started) = (world.audit()?, Instant::now());
    stand::declare_all(&world, 500, |bundle| stand::mixed(bundle, 20)).await?;
    let took = started.elapsed().as_secs_f64();
    eventually(async || world.audit()?.expect_none(|_| true).await).await?;
    let calls = audit.calls()?;
    let to_bundles = calls.iter().filter(|call| call.uri.contains("/bundles")).count();
    ensure!(calls.len() - to_bundles >= 10_000, "the audit log lacks requests");
    let detail = format!("{} in all, {to_bundles} of them to Bundles", calls.len());
    report.add(
        "10,000 objects in 500 Bundles: requests for each object",
        calls.len() as f64 / 1e4,
        "",
        Target::AtMost(1.3),
        detail,
    );
    let detail = format!("{} s against {} s", short(took), short(raw));
    report.add("The same: time to that of 16 raw connections", took / raw, "×", Target::AtMost(1.6), detail);
    let memory = peak_memory(&world)?;
    report.add("The same: peak memory", sum(&memory), " MiB", Target::AtMost(100.0), by_service(&memory));

    let (mut audit, before) = (world.audit()?, cpu_time(&world)?);
    tokio::time::sleep(REST).await;
    let used = sum(&cpu_time(&world)?) - sum(&before);
    report.add(
        "The same at rest: requests other than watches",
        audit.calls()?.len() as f64,
        "",
        Target::AtMost(0.0),
        format!("in {REST:?}"),
    );
    let detail = format!("{} s in {REST:?}, after {} s to sync", short(used), short(sum(&before)));
    report.add(
        "The same at rest: share of one core",
        used / REST.as_secs_f64() * 100.0,
        "%",
        Target::AtMost(1.0),
        detail,
    );

    let mut stored = world.cluster.json(Request::get(Url::bundles(NAMESPACE).join("b0"))).await?;
    drop(world);
    let least = raw + raw_bundles(stored["status"].take()).await?;
    let detail = format!("{} s against {} s", short(took), short(least));
    let measure = "Its time to sync, to that of raw connections that also make the writes to Bundles";
    report.add(measure, took / least, "×", Target::None, detail);
    Ok(())
}

/// The seconds in which a bare client declares the fleet, and gives each Bundle its finalizer and two statuses.
async fn raw_bundles(status: Value) -> Result<f64> {
    let world = stand::without_trueup(true).await?;
    let write = async |name: String| {
        let url = Url::bundles(NAMESPACE).join(&name);
        stand::apply_raw(&world.cluster, [bundle(&name, json!({"resources": stand::mixed(&name, 20)}))]).await?;
        let finalizers = json!({"metadata": {"finalizers": [FINALIZER]}});
        world.cluster.send(Request::merge_patch(url.clone(), &finalizers).metadata_only()).await?;
        for synced in [0, 20] {
            let mut patch = json!({"status": status});
            patch["status"]["counts"]["synced"] = synced.into();
            world.cluster.send(Request::merge_patch(url.clone().join("status"), &patch).metadata_only()).await?;
        }
        anyhow::Ok(())
    };
    let started = Instant::now();
    stream::iter(0..500).map(|number| write(format!("b{number}"))).buffer_unordered(16).try_collect::<()>().await?;
    Ok(started.elapsed().as_secs_f64())
}

pub async fn unmanaged(report: &mut Report) -> Result<()> {
    let mut world = stand::with_trueup(false).await?;
    stand::declare_all(&world, 1, |bundle| stand::config_maps(bundle, 10)).await?;
    // A repair shows that the watcher has taken in all that came before its edit.
    let peak = async |world: &World| {
        let space = world.existing_space(NAMESPACE);
        space.edit("configmap/b0-0", json!({"data": {"colour": "red"}})).await?;
        space.has("configmap/b0-0", "/data/colour", "teal").await?;
        peak_memory(world).map(|memory| sum(&memory))
    };
    let unmanaged = (0..50_000).map(|number| stand::settings(&format!("unmanaged-settings-{number}")));
    let (more, detail) = growth(&mut world, unmanaged, peak).await?;
    report.add("50,000 unmanaged objects of a watched kind: more memory", more, " MiB", Target::AtMost(20.0), detail);
    Ok(())
}

pub async fn secrets(report: &mut Report) -> Result<()> {
    let secret = |name: String, bytes: usize| {
        let value: String = rand::rng().sample_iter(Alphanumeric).take(bytes).map(char::from).collect();
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": value}})
    };
    let mut world = stand::with_trueup(false).await?;
    stand::declare_all(&world, 1, |_| vec![secret("declared".into(), 10)]).await?;
    let peak = async |world: &World| {
        let space = world.existing_space(NAMESPACE);
        let declared = space.field("secret/declared", "/data").await?;
        space.edit("secret/declared", json!({"stringData": {"value": "edited"}})).await?;
        space.has("secret/declared", "/data", declared).await?;
        peak_memory(world).map(|memory| sum(&memory))
    };
    let unmanaged = (0..300).map(|number| secret(format!("unmanaged-{number}"), 700 << 10));
    let (more, detail) = growth(&mut world, unmanaged, peak).await?;
    report.add("300 unmanaged Secrets of 700 KiB: more memory", more, " MiB", Target::AtMost(40.0), detail);
    Ok(())
}

/// By how much `peak` grows with these objects, as they are created or as they are listed.
async fn growth(
    world: &mut World,
    objects: impl Iterator<Item = Value>,
    peak: impl AsyncFn(&World) -> Result<f64>,
) -> Result<(f64, String)> {
    let before = peak(world).await?;
    stand::apply_raw(&world.cluster, objects).await?;
    let watched = peak(world).await? - before;
    world.services.iter_mut().try_for_each(|service| service.server.restart())?;
    let listed = peak(world).await? - before;
    let detail = format!(
        "{} MiB as they are created, {} MiB when they are listed after a restart",
        short(watched),
        short(listed)
    );
    Ok((watched.max(listed), detail))
}

/// The seconds in which a bare client makes these objects on a fresh cluster.
async fn raw(audit: bool, objects: impl Iterator<Item = Value>) -> Result<f64> {
    let (world, started) = (stand::without_trueup(audit).await?, Instant::now());
    stand::apply_raw(&world.cluster, objects).await?;
    Ok(started.elapsed().as_secs_f64())
}

pub async fn tenfold(report: &mut Report) -> Result<()> {
    let measure = async |bundles: usize| {
        let (world, started) = (stand::with_trueup(false).await?, Instant::now());
        stand::declare_all(&world, bundles, |bundle| stand::config_maps(bundle, 100)).await?;
        let (took, cpu) = (started.elapsed().as_secs_f64(), sum(&cpu_time(&world)?));
        // At both sizes the edits go to as many Bundles, since each of those then has its status written.
        let (bare, repairs) =
            Probe::start(&world).await?.sample(|number| format!("b{}-{}", number / 100, number % 100)).await?;
        let memory = sum(&peak_memory(&world)?);
        drop(world);
        let raw = raw(false, (0..bundles).flat_map(|number| stand::config_maps(&format!("b{number}"), 100))).await?;
        anyhow::Ok([memory, took, raw, took / raw, cpu, quantile(&repairs, 0.5), quantile(&bare, 0.5)])
    };
    // The speed of a shared host drifts over minutes, so the short run is made on both sides of the long one.
    let (before, large, after) = (measure(100).await?, measure(1000).await?, measure(100).await?);
    let small = before.into_iter().zip(after).map(|(before, after)| before.midpoint(after));
    let rows = [
        ("100,000 ConfigMaps to 10,000, in Bundles of 100: peak memory", "MiB", 11.0),
        ("The same: time to sync", "s", f64::NAN),
        ("The same: time of 16 raw connections, with no trueup", "s", f64::NAN),
        ("The same: time to sync, over that of the raw connections", "times", 1.0),
        ("The same: CPU time of the services to sync", "s", f64::NAN),
        ("The same: repair p50", "ms", 1.5),
        ("The same: a bare PATCH, p50", "ms", f64::NAN),
    ];
    for ((measure, unit, most), (small, large)) in rows.into_iter().zip(small.zip(large)) {
        let target = if most.is_nan() { Target::None } else { Target::AtMost(most) };
        report.add(
            measure,
            large / small,
            "×",
            target,
            format!("{} {unit} against {} {unit}", short(large), short(small)),
        );
    }
    Ok(())
}
