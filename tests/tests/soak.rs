//! `./dev soak`: steady drift, pushes, and changing revisions and kinds, under which nothing that a process holds may grow.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use tokio_util::sync::CancellationToken;
use trueup_e2e::churn::{Churn, Judge, NAMESPACE, PUSH_NAMESPACE, Pushes};
use trueup_e2e::sources::{FETCHER, Following, RENDERER};
use trueup_e2e::{SERVICES, Service, World};

const SAMPLES: u32 = 40;
const MEMORY: &str = "resident KiB";

/// Runs trueup under steady change, and checks that it leaks nothing. It needs Linux, for /proc.
#[derive(Parser)]
#[command(bin_name = "./dev soak")]
struct Arguments {
    /// How long to run. The first quarter is for warming up
    #[arg(long, default_value_t = 20, value_name = "M", value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
}

/// The samples of each process and measure.
type Series = BTreeMap<(&'static str, &'static str), Vec<u64>>;

#[tokio::main]
async fn main() -> Result<()> {
    let length = Duration::from_secs(60) * Arguments::parse().minutes;
    let following = Following::start_with(&[("RUST_LOG", "info")]).await?;
    let hooks = vec![following.fetcher().hook_port];
    let mut world = following.world;
    for namespace in [NAMESPACE, PUSH_NAMESPACE] {
        world.space(namespace).await?;
    }
    let mut pushes = Pushes::start(&world.cluster, hooks, 1).await?;
    let mut judge = Judge::start(&world.cluster, &world.control_plane.audit_log)?;
    let mut churn = Churn::start(&world.cluster, 1).await?;

    let stop = CancellationToken::new();
    let sampling = async {
        let _stops = stop.drop_guard_ref();
        sample(&world, length).await
    };
    let (series, (), ()) = tokio::try_join!(sampling, churn.run(&stop), pushes.run(&stop))?;
    let grown = report(&series);
    world.services.iter_mut().try_for_each(Service::is_unharmed)?;
    judge.verdict(&churn).await?;
    pushes.verdict().await?;
    ensure!(grown.is_empty(), "these have grown: {grown:?}");
    let (revisions, meddlings, pushes) = (churn.revisions, churn.meddlings, pushes.count());
    println!("{revisions} revisions, {meddlings} meddlings and {pushes} pushes in {length:?}, and nothing has grown");
    Ok(())
}

async fn sample(world: &World, length: Duration) -> Result<Series> {
    let (mut series, warm) = (Series::new(), Instant::now() + length / 4);
    for number in 1..=SAMPLES {
        tokio::time::sleep_until((warm + length * 3 / 4 * number / SAMPLES).into()).await;
        for (name, service) in SERVICES.into_iter().chain([RENDERER, FETCHER]).zip(&world.services) {
            for (measure, value) in measure(service).await.with_context(|| format!("cannot measure {name}"))? {
                series.entry((name, measure)).or_default().push(value);
            }
        }
        let metrics = world.kubectl("get --raw /metrics").ok().await?.stdout;
        let watches = metrics.lines().filter(|line| line.contains(r#"verb="WATCH""#));
        let watches = sum(watches, "apiserver_longrunning_requests").context("the server does not count watches")?;
        series.entry(("kube-apiserver", "watches")).or_default().push(watches);
    }
    Ok(series)
}

async fn measure(service: &Service) -> Result<Vec<(&'static str, u64)>> {
    let process = format!("/proc/{}", service.server.pid().context("it is not running")?);
    let status = std::fs::read_to_string(format!("{process}/status"))?;
    let field = |name| {
        let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
        value.with_context(|| format!("its status has no {name}"))
    };
    let descriptors = std::fs::read_dir(format!("{process}/fd"))?;
    let targets: Vec<_> = descriptors.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok()).collect();
    let sockets = targets.iter().filter(|target| target.to_string_lossy().starts_with("socket:")).count();
    let mut measures = vec![
        (MEMORY, field("VmRSS:")?),
        ("threads", field("Threads:")?),
        ("descriptors", targets.len() as u64),
        ("sockets", sockets as u64),
    ];
    measures.extend(sum(service.probe("/metrics").await?.lines(), "trueup_tasks").map(|tasks| ("tasks", tasks)));
    Ok(measures)
}

/// The sum of a Prometheus gauge over all its labels, if it is there.
fn sum<'a>(lines: impl Iterator<Item = &'a str>, gauge: &str) -> Option<u64> {
    let samples = lines.filter_map(|line| line.strip_prefix(gauge)).filter(|rest| rest.starts_with([' ', '{']));
    let values = samples.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok());
    values.reduce(|sum, value| sum + value).map(|sum| sum as u64)
}

/// Prints the median of each quarter of the samples, and returns the series whose last is above its first.
fn report(series: &Series) -> Vec<(&'static str, &'static str)> {
    let median = |samples: &[u64]| {
        let mut samples = samples.to_vec();
        samples.sort_unstable();
        samples[samples.len() / 2]
    };
    let mut grown = Vec::new();
    for (&(process, measure), samples) in series {
        let medians: Vec<u64> = samples.chunks(SAMPLES as usize / 4).map(median).collect();
        println!("{process:16}{measure:14}{medians:?}");
        // Pools and the allocator breathe, while a leak of one for each change of kind soon passes this.
        let slack = if measure == MEMORY { medians[0] / 10 } else { 6 };
        grown.extend((medians[medians.len() - 1] > medians[0] + slack).then_some((process, measure)));
    }
    grown
}
