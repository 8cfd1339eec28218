//! The result of judging an object's health.

use serde_json::Value;

use crate::bundle::HealthReason;
use crate::text::line;

/// An object's health, with what the object itself says about it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Health {
    pub reason: HealthReason,
    /// The object's `status.phase`.
    pub phase: Option<String>,
    /// Why it is not healthy, in the words of its failing condition where it has one.
    pub message: String,
}

/// A reason and its message.
pub(super) type Verdict = (HealthReason, String);

pub(super) const HEALTHY: Verdict = (HealthReason::Healthy, String::new());

impl Health {
    pub(super) fn of(object: &Value, (reason, message): Verdict) -> Self {
        let phase = object["status"]["phase"].as_str().filter(|phase| !phase.is_empty());
        Self { reason, phase: phase.map(|phase| line(phase, 64)), message }
    }

    pub(crate) fn new(reason: HealthReason, message: impl Into<String>) -> Self {
        Self { reason, phase: None, message: message.into() }
    }
}
