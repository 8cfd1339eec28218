//! What keeps the statuses from being current. With no differ or no applier, nobody is left to say so in them.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::query::{Query, Selection, Start};
use trueup_proto::subject;
use trueup_runtime::Readiness;
use trueup_runtime::bus::Bus;
use trueup_runtime::cluster::Need;

use crate::Gateway;
use crate::bundles::ask_differ;

const INTERVAL: Duration = Duration::from_secs(1);
/// A restart or a failover takes less.
const PATIENCE: Duration = Duration::from_secs(7);

const NO_DIFFER: &str = "No differ answers, so nothing is repaired and every status may be out of date. Start trueup.";
const SILENT: [(&str, &str); 2] = [
    ("applier", "No applier runs, so nothing is repaired and no status is written."),
    ("fetcher", "No fetcher runs, so no source is polled."),
];
const ANSWER: &str = "answer";

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Doubt {
    pub message: String,
    pub since: Timestamp,
}

impl Doubt {
    /// Those of `messages`, each of which keeps its time if it is among `known`. A message comes with its age.
    pub fn renewed(known: &[Self], messages: impl IntoIterator<Item = (String, Duration)>) -> Vec<Self> {
        let subject = |message: &str| message.split(':').next().map(str::to_owned);
        let renew = |(message, age): (String, Duration)| {
            let before = known.iter().find(|known| subject(&known.message) == subject(&message));
            Self { since: before.map_or(Timestamp::now() - age, |before| before.since), message }
        };
        messages.into_iter().map(renew).collect()
    }
}

/// When each service has last shown that it runs.
type Heard = watch::Sender<HashMap<&'static str, Instant>>;

/// Runs for ever.
pub async fn follow(gateway: &Gateway, readiness: &Readiness) -> anyhow::Result<()> {
    let heard = Heard::default();
    let started = Instant::now();
    let judge = async {
        loop {
            let unread = readiness.failure(Need::BUNDLES.name, Duration::ZERO).map(|_| {
                ("The Bundles cannot be read from the cluster, so their state is not known.".to_owned(), Duration::ZERO)
            });
            let silent = gateway.bus.iter().flat_map(|_| silent_services(gateway, &heard.borrow(), started));
            let doubts = Doubt::renewed(&gateway.doubts.borrow(), unread.into_iter().chain(silent));
            gateway.doubts.send_if_modified(|known| std::mem::replace(known, doubts) != *known);
            tokio::time::sleep(INTERVAL).await;
        }
    };
    let Some(bus) = &gateway.bus else { return judge.await };
    let listeners = ["differ", "applier", "fetcher"].map(|service| listen(bus, service, &heard));
    tokio::select! {
        ended = judge => ended,
        () = keep_asking(bus, &heard) => Ok(()),
        ended = futures::future::try_join_all(listeners) => ended.map(drop),
    }
}

fn silent_services(gateway: &Gateway, heard: &HashMap<&str, Instant>, started: Instant) -> Vec<(String, Duration)> {
    let silence = |service: &str| heard.get(service).unwrap_or(&started).elapsed();
    if silence(ANSWER) > PATIENCE {
        return vec![(NO_DIFFER.into(), silence(ANSWER))];
    }
    // A bus that does not let the gateway hear the differs does not let it hear the others either.
    if !heard.contains_key("differ") || silence("differ") > PATIENCE / 2 {
        return Vec::new();
    }
    let is_needed = |service: &str| service != "fetcher" || gateway.directory.has_sources();
    let silent = SILENT.iter().filter(|(service, _)| silence(service) > PATIENCE && is_needed(service));
    silent.map(|(service, message)| ((*message).into(), silence(service))).collect()
}

async fn listen(bus: &Bus, service: &'static str, heard: &Heard) -> anyhow::Result<()> {
    let mut heartbeats = bus.subscribe(&subject::presence(service)).await?;
    while heartbeats.next().await.is_some() {
        heard.send_modify(|heard| heard.extend([(service, Instant::now())]));
    }
    Ok(())
}

/// If any differ runs, one has the partition that is asked.
async fn keep_asking(bus: &Bus, heard: &Heard) {
    loop {
        let selection = Selection { filter: String::new(), start: Start::Rank(0), limit: 1 };
        if ask_differ(bus, 0, Query::Objects(BundleId::default(), selection)).await.is_some() {
            heard.send_modify(|heard| heard.extend([(ANSWER, Instant::now())]));
        }
        tokio::time::sleep(2 * INTERVAL).await;
    }
}
