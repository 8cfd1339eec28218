//! Numbers and sends the messages of each partition.

use jiff::Timestamp;
use trueup_core::model::bundle_id::{BundleId, PARTITIONS};
use trueup_core::protocol::message::Update;
use trueup_core::protocol::stream::Body;
use trueup_proto::{State, Wire, subject};
use trueup_runtime::bus::Bus;

pub struct Publisher {
    bus: Bus,
    epoch: u64,
    sequences: [u64; PARTITIONS],
    /// Why what is published cannot be trusted, if it cannot.
    pub blindness: Option<String>,
}

impl Publisher {
    pub fn new(bus: Bus) -> Self {
        Self { bus, epoch: rand::random(), sequences: [0; PARTITIONS], blindness: None }
    }

    /// Makes every differ forget what it knows, and ask for a replay.
    pub fn start_epoch(&mut self) {
        self.epoch = rand::random();
    }

    pub async fn publish_updates(&mut self, updates: Vec<(BundleId, Vec<Update>)>, seen_at: Option<Timestamp>) {
        for (bundle, updates) in updates {
            self.publish(bundle.partition(), Body::Updates(bundle, updates), seen_at).await;
        }
    }

    pub async fn publish_replay(&mut self, partition: usize, updates: Vec<(BundleId, Vec<Update>)>) {
        self.publish(partition, Body::ReplayBegins, None).await;
        if let Some(why) = self.blindness.clone() {
            self.publish(partition, Body::Blind(why), None).await;
        }
        self.publish_updates(updates, None).await;
        self.publish(partition, Body::ReplayEnds, None).await;
    }

    pub async fn publish_heartbeats(&mut self) {
        for partition in 0..PARTITIONS {
            self.publish(partition, self.blindness.clone().map_or(Body::Heartbeat, Body::Blind), None).await;
        }
    }

    /// A message that cannot be sent still takes its number, so the differ sees the gap and asks for a replay.
    async fn publish(&mut self, partition: usize, body: Body, seen_at: Option<Timestamp>) {
        self.sequences[partition] += 1;
        let state = State { epoch: self.epoch, sequence: self.sequences[partition], body, seen_at };
        let _ = self.bus.publish(&subject::state(partition), state.encode()).await;
    }
}
