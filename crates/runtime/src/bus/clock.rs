//! Compares this process's clock with those of another service's replicas.

use std::time::{Duration, Instant};

use anyhow::bail;
use jiff::Timestamp;
use trueup_core::protocol::clocks::Clocks;
use trueup_proto::v1::Presence;
use trueup_proto::{Wire, subject};

use super::connection::Bus;
use crate::Readiness;

/// The need that is lacking while the clocks disagree.
pub const CLOCK: &str = "the clock";

impl Bus {
    /// Runs for ever.
    pub async fn compare_clocks(&self, other_service: &str, readiness: &Readiness) -> anyhow::Result<()> {
        let mut messages = self.subscribe(&subject::presence(other_service)).await?;
        let mut clocks = Clocks::default();
        let started = Instant::now();
        loop {
            if let Ok(message) = tokio::time::timeout(Duration::from_secs(1), messages.next()).await {
                let Some(message) = message else {
                    bail!("the subscription to the {other_service}s' presence has ended")
                };
                if let Ok(Presence { id, now: Some(theirs), .. }) = Presence::decode(message.payload)
                    && let Ok(theirs) = Timestamp::from_millisecond(theirs)
                {
                    clocks.note(id, Timestamp::now().duration_since(theirs), started.elapsed());
                }
            }
            let Some(lead) = clocks.skew(started.elapsed()) else {
                readiness.has(CLOCK);
                continue;
            };
            let seconds = lead.abs().as_secs_f64().round();
            let direction = if lead.is_positive() { "ahead of" } else { "behind" };
            let why =
                format!("the clock is {seconds} s {direction} the {other_service}s'; synchronize the nodes' clocks");
            readiness.lacks(CLOCK, why);
        }
    }
}
