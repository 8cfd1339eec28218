//! Numbers and sends the messages of each partition.

use jiff::Timestamp;
use trueup_core::model::bundle_id::{BundleId, PARTITIONS};
use trueup_core::protocol::message::Update;
use trueup_proto::{Body, State, Wire, subject};
use trueup_runtime::bus::Bus;

pub type News = Vec<(BundleId, Vec<Update>)>;

pub struct Publisher {
    bus: Bus,
    epoch: u64,
    sequences: [u64; PARTITIONS],
}

impl Publisher {
    pub fn new(bus: Bus) -> Self {
        Self { bus, epoch: rand::random(), sequences: [0; PARTITIONS] }
    }

    pub async fn tell(&mut self, news: News, seen_at: Option<Timestamp>) {
        for (bundle, updates) in news {
            self.send(bundle.partition(), Body::News(bundle, updates), seen_at).await;
        }
    }

    pub async fn replay(&mut self, partition: usize, news: News) {
        self.send(partition, Body::ReplayBegins, None).await;
        self.tell(news, None).await;
        self.send(partition, Body::ReplayEnds, None).await;
    }

    pub async fn heartbeat(&mut self) {
        for partition in 0..PARTITIONS {
            self.send(partition, Body::Heartbeat, None).await;
        }
    }

    /// A message that cannot be sent still takes its number, so the differ sees the gap and asks for a replay.
    async fn send(&mut self, partition: usize, body: Body, seen_at: Option<Timestamp>) {
        self.sequences[partition] += 1;
        let state = State { epoch: self.epoch, sequence: self.sequences[partition], body, seen_at };
        let _ = self.bus.publish(&subject::state(partition), state.encode()).await;
    }
}
