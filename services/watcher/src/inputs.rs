//! The queue through which all watches feed the one task that has the index.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use trueup_core::index::{Input, KindEvent};
use trueup_runtime::telemetry::TraceContext;

const CAPACITY: usize = 256;
/// For the objects in the queue, most of which are nobody's and are only to be skipped.
const CAPACITY_BYTES: usize = 4 << 20;

#[expect(clippy::large_enum_variant, reason = "nearly all are inputs, and a box would cost each an allocation")]
pub enum Queued {
    /// With its part of the queue's bytes.
    Input(Received, Option<OwnedSemaphorePermit>),
    /// A differ has asked for a replay of this partition.
    Replay(usize),
}

pub struct Received {
    pub input: Input,
    pub seen_at: Timestamp,
    /// For a Bundle, the trace that its author has started for this generation.
    pub trace: TraceContext,
}

/// Sending waits while the queue is full, which holds up the watch that sends.
#[derive(Clone)]
pub struct Inputs {
    sender: mpsc::Sender<Queued>,
    bytes: Arc<Semaphore>,
}

impl Inputs {
    pub fn channel() -> (Self, mpsc::Receiver<Queued>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self { sender, bytes: Arc::new(Semaphore::new(CAPACITY_BYTES)) }, receiver)
    }

    pub async fn send(&self, input: Input) {
        self.send_traced(input, TraceContext::default()).await;
    }

    pub async fn send_traced(&self, input: Input, trace: TraceContext) {
        let seen_at = Timestamp::now();
        let size = match &input {
            Input::Kind(
                _,
                KindEvent::ListItem(object)
                | KindEvent::Changed(object)
                | KindEvent::Deleted(object)
                | KindEvent::Fetched(object),
            ) => object.json.0.len().min(CAPACITY_BYTES),
            _ => 0,
        };
        let bytes = self.bytes.clone().acquire_many_owned(size as u32).await.ok();
        self.enqueue(Queued::Input(Received { input, seen_at, trace }, bytes)).await;
    }

    pub async fn request_replay(&self, partition: usize) {
        self.enqueue(Queued::Replay(partition)).await;
    }

    async fn enqueue(&self, queued: Queued) {
        // The receiver goes only when this watcher stops being active, and that ends the sender's task too.
        let _ = self.sender.send(queued).await;
    }
}
