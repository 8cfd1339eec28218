//! The queue through which all watches feed the one task that has the index.

use jiff::Timestamp;
use tokio::sync::mpsc;
use trueup_core::index::Input;
use trueup_runtime::telemetry::TraceContext;

const CAPACITY: usize = 256;

#[expect(clippy::large_enum_variant, reason = "nearly all are inputs, and a box would cost each an allocation")]
pub enum Queued {
    Input(Received),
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
pub struct Inputs(mpsc::Sender<Queued>);

impl Inputs {
    pub fn channel() -> (Self, mpsc::Receiver<Queued>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender), receiver)
    }

    pub async fn send(&self, input: Input) {
        self.send_traced(input, TraceContext::default()).await;
    }

    pub async fn send_traced(&self, input: Input, trace: TraceContext) {
        self.enqueue(Queued::Input(Received { input, seen_at: Timestamp::now(), trace })).await;
    }

    pub async fn request_replay(&self, partition: usize) {
        self.enqueue(Queued::Replay(partition)).await;
    }

    async fn enqueue(&self, queued: Queued) {
        // The receiver goes only when this watcher stops being active, and that ends the sender's task too.
        let _ = self.0.send(queued).await;
    }
}
