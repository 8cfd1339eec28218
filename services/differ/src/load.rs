//! Counts the appliers, and the partitions of this differ that have work for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::bail;
use trueup_core::scheduler::Load;
use trueup_proto::v1::Presence;
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::Bus;

/// An applier announces itself once a second.
const GONE_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct LoadCounter {
    appliers: AtomicUsize,
    /// Each busy partition holds a clone.
    busy: Arc<()>,
}

impl LoadCounter {
    /// Runs for ever.
    pub async fn count_appliers(&self, bus: &Bus) -> anyhow::Result<()> {
        let mut messages = bus.subscribe(&subject::presence("applier")).await?;
        let mut heard = HashMap::new();
        while let Some(message) = messages.next().await {
            let Ok(Presence { id, .. }) = Presence::decode(message.payload) else { continue };
            heard.insert(id, Instant::now());
            heard.retain(|_, at| at.elapsed() < GONE_AFTER);
            self.appliers.store(heard.len(), Ordering::Relaxed);
        }
        bail!("the subscription to the appliers' presence has ended")
    }
}

/// One partition's part of the count. It is taken back when the partition moves to another differ.
pub struct LoadShare {
    counter: Arc<LoadCounter>,
    busy: Option<Arc<()>>,
}

impl LoadShare {
    pub fn new(counter: Arc<LoadCounter>) -> Self {
        Self { counter, busy: None }
    }

    pub fn load(&self) -> Load {
        let busy_partitions = Arc::strong_count(&self.counter.busy) - 1;
        Load {
            appliers: self.counter.appliers.load(Ordering::Relaxed),
            other_busy_partitions: busy_partitions - usize::from(self.busy.is_some()),
        }
    }

    pub fn set_busy(&mut self, is_busy: bool) {
        self.busy = is_busy.then(|| self.counter.busy.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_counts_for_the_others_until_it_is_idle_or_gone() {
        let counter = Arc::new(LoadCounter::default());
        let [mut own, mut idling, mut leaving] = [(); 3].map(|()| LoadShare::new(counter.clone()));
        idling.set_busy(true);
        leaving.set_busy(true);
        assert_eq!(own.load().other_busy_partitions, 2);
        own.set_busy(true);
        own.set_busy(true);
        assert_eq!(own.load().other_busy_partitions, 2);
        idling.set_busy(false);
        drop(leaving);
        assert_eq!(own.load().other_busy_partitions, 0);
    }
}
