//! The name, type and labels of each metric that each service serves.

use anyhow::{Context, Result};
use trueup_e2e::{GATEWAY, SERVICES, World};

use crate::releases::Facts;

/// Which values these have depends on what has happened. Those of any other label count as part of the metric.
const OPEN_LABELS: [&str; 3] = ["code", "method", "verb"];

pub async fn facts(world: &World) -> Result<Facts> {
    let mut facts = Facts::new();
    for (program, service) in SERVICES.into_iter().chain([GATEWAY]).zip(&world.services) {
        for line in service.probe("/metrics").await?.lines() {
            if let Some(typed) = line.strip_prefix("# TYPE ") {
                let (name, kind) = typed.split_once(' ').context("a TYPE line has no type")?;
                facts.insert(format!("{program}: {name} is a {kind}"));
            } else if line.starts_with("trueup_") || line.starts_with("process_") {
                let (series, _) = line.rsplit_once(' ').context("a sample has no value")?;
                facts.insert(format!("{program}: {}", without_open_values(series)));
            }
        }
    }
    Ok(facts)
}

fn without_open_values(series: &str) -> String {
    let Some((name, labels)) = series.trim_end_matches('}').split_once('{') else { return series.into() };
    let mut kept = Vec::new();
    for label in labels.split(',') {
        match label.split_once('=') {
            Some((key, _)) if OPEN_LABELS.contains(&key) => kept.push(key),
            _ => kept.push(label),
        }
    }
    format!("{name}{{{}}}", kept.join(","))
}
