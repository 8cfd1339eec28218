//! The numbered messages that the watcher sends for each partition.

use crate::model::bundle_id::BundleId;
use crate::protocol::message::Update;

/// The place of a message in its partition's stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    /// A random number that a watcher picks when it becomes active.
    pub epoch: u64,
    pub sequence: u64,
}

impl Position {
    pub fn next(self) -> Self {
        Self { epoch: self.epoch, sequence: self.sequence.wrapping_add(1) }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    Heartbeat,
    /// A heartbeat of a watcher that has lost sight of Bundles, CRDs or namespaces, with the cause.
    Blind(String),
    /// All that was observed is to be forgotten. Every Bundle of the partition follows.
    ReplayBegins,
    ReplayEnds,
    Updates(BundleId, Vec<Update>),
}

/// Why a differ can no longer trust what it knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplayCause {
    /// A message is missing, repeated or out of order.
    Gap,
    /// Another watcher has taken over.
    NewEpoch,
    Silence,
}

impl ReplayCause {
    pub const ALL: [Self; 3] = [Self::Gap, Self::NewEpoch, Self::Silence];

    /// Its label in metrics and logs.
    pub fn label(self) -> &'static str {
        match self {
            Self::Gap => "gap",
            Self::NewEpoch => "epoch",
            Self::Silence => "silence",
        }
    }
}
