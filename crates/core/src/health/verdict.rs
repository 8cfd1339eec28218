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
    /// Why it is not healthy, in the words of its failing condition where it has one. For a healthy object it is
    /// empty, unless nothing in its status was recognised.
    pub message: String,
    /// The field that the verdict rests on, such as `/status/conditions/type=Ready`, if it rests on one.
    pub field: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) struct Verdict {
    pub reason: HealthReason,
    pub field: String,
    pub message: String,
}

impl Verdict {
    pub fn new(reason: HealthReason, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason, field: field.into(), message: message.into() }
    }

    pub fn healthy(field: impl Into<String>) -> Self {
        Self::new(HealthReason::Healthy, field, "")
    }

    pub fn progressing(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(HealthReason::Progressing, field, message)
    }

    /// The first of the worst.
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Option<Self> {
        verdicts.into_iter().min_by_key(|verdict| verdict.reason)
    }
}

impl Health {
    pub(super) fn of(object: &Value, Verdict { reason, field, message }: Verdict) -> Self {
        let phase = object["status"]["phase"].as_str().filter(|phase| !phase.is_empty());
        let field = (!field.is_empty()).then(|| line(&field, 200));
        Self { reason, phase: phase.map(|phase| line(phase, 64)), message: line(&message, 1500), field }
    }

    pub(crate) fn new(reason: HealthReason, message: impl Into<String>) -> Self {
        Self { reason, phase: None, message: message.into(), field: None }
    }
}
