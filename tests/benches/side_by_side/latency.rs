//! How long a repair takes, beside the least that the server allows: one bare PATCH, seen by a watch.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use trueup_core::kubernetes::object::Document;
use trueup_e2e::{PATIENCE, World};
use trueup_runtime::cluster::{Cluster, Event, Item, Request, Url, Watch};

use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, NAMESPACE};

const SAMPLES: usize = 500;
const PAUSE: Duration = Duration::from_millis(10);

/// Edits ConfigMaps, and times their watch events.
pub struct Probe {
    cluster: Cluster,
    events: mpsc::UnboundedReceiver<(Instant, Item)>,
    edits: usize,
    _watch: JoinSet<()>,
}

impl Probe {
    pub async fn start(world: &World) -> Result<Self> {
        stand::apply_raw(&world.cluster, [stand::settings("bare")]).await?;
        let mut watch = Watch::new(&world.cluster, Url::new("v1", "configmaps", NAMESPACE));
        while !matches!(watch.next().await, Event::Listed(_)) {}
        let ((sender, events), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
        task.spawn(async move {
            loop {
                if let Event::Changed(item) = watch.next().await {
                    let _ = sender.send((Instant::now(), item));
                }
            }
        });
        let mut probe = Self { cluster: world.cluster.clone(), events, edits: 0, _watch: task };
        probe.bare().await?;
        Ok(probe)
    }

    /// Returns when the edit was sent, and when the watch showed it.
    async fn edit(&mut self, name: &str) -> Result<(Instant, Instant)> {
        tokio::time::sleep(PAUSE).await;
        self.edits += 1;
        let colour = format!("colour-{}", self.edits);
        let patch = Document::new(&json!([{"op": "replace", "path": "/data/colour", "value": colour}]));
        let sent = Instant::now();
        self.cluster
            .send(Request::json_patch(Url::new("v1", "configmaps", NAMESPACE).join(name), patch).manager("meddler"))
            .await?;
        Ok((sent, self.seen(name, &colour).await?))
    }

    async fn seen(&mut self, name: &str, colour: &str) -> Result<Instant> {
        let (time, item) = tokio::time::timeout(PATIENCE, self.events.recv()).await?.context("the watch has ended")?;
        if item.metadata.name != name || !str::from_utf8(&item.json)?.contains(&format!(r#""colour":"{colour}""#)) {
            bail!("{name} should have become {colour}, and the watch shows a write to {}", item.metadata.name);
        }
        Ok(time)
    }

    /// The milliseconds from sending a PATCH of an unmanaged object to its watch event.
    pub async fn bare(&mut self) -> Result<f64> {
        self.edit("bare").await.map(|(sent, seen)| (seen - sent).as_secs_f64() * 1e3)
    }

    /// The milliseconds from the watch event of an edit to that of its repair.
    pub async fn repair(&mut self, name: &str) -> Result<f64> {
        let (_, edited) = self.edit(name).await?;
        Ok((self.seen(name, "teal").await? - edited).as_secs_f64() * 1e3)
    }

    /// The bare PATCHes come before and after the repairs, so that trueup's status writes slow only the repairs.
    pub async fn sample(&mut self, name: impl Fn(usize) -> String) -> Result<(Vec<f64>, Vec<f64>)> {
        let (mut bare, mut repairs) = (Vec::new(), Vec::new());
        for step in 0..2 * SAMPLES {
            match step.checked_sub(SAMPLES / 2).filter(|number| *number < SAMPLES) {
                Some(number) => repairs.push(self.repair(&name(number)).await?),
                None => bare.push(self.bare().await?),
            }
        }
        Ok((bare, repairs))
    }
}

pub async fn measure(report: &mut Report) -> Result<()> {
    let world = stand::with_trueup(false).await?;
    world.existing_space(NAMESPACE).trueup("apply kept -f -").objects(&stand::config_maps("kept", 1000)).ok().await?;
    let mut probe = Probe::start(&world).await?;
    let mut add = |measure, (bare, repairs): &(Vec<f64>, Vec<f64>), share, most| {
        let (count, bare, repair) = (repairs.len(), quantile(bare, share), quantile(repairs, share));
        let detail = format!("{} ms against {} ms, of {count} each", short(repair), short(bare));
        report.add(measure, repair / bare, "×", Target::AtMost(most), detail);
        [("a bare PATCH", bare), ("trueup", repair)]
    };
    let calm = probe.sample(|number| format!("kept-{number}")).await?;
    let bars = add("Repair among 1,000 objects, p50, to a bare PATCH", &calm, 0.5, 1.2);
    add("The same, p99", &calm, 0.99, 2.0);

    let other = world.space("other").await?;
    let mut loaded = (Vec::new(), Vec::new());
    let sample = async {
        other.has("configmap/load-0", "/kind", "ConfigMap").await?;
        for number in (0..1000).cycle() {
            let pair = (probe.bare().await?, probe.repair(&format!("kept-{number}")).await?);
            loaded.extend([pair]);
        }
        anyhow::Ok(())
    };
    tokio::select! {
        applied = other.trueup("apply load -f -").objects(&stand::mixed("load", 5000)).ok() => drop(applied?),
        failed = sample => failed?,
    }
    ensure!(loaded.1.len() >= 10, "only {} repairs were made during the rollout", loaded.1.len());
    add("Repair while another Bundle applies 5,000 objects, p50, to a bare PATCH then", &loaded, 0.5, 3.0);
    report.compare("Milliseconds to the watch event of a repair, p50", &bars);
    Ok(())
}
