//! Whether an object has become what its spec asks for. A status of any shape is never an error.
//!
//! ```
//! use serde_json::json;
//! use trueup_core::health::{HealthReason, custom};
//!
//! let mut pipeline = json!({"kind": "Pipeline", "spec": {}});
//! assert_eq!(custom(&pipeline).reason, HealthReason::NoStatusYet);
//!
//! pipeline["status"] = json!({"phase": "Running", "conditions": null});
//! let health = custom(&pipeline);
//! assert_eq!((health.reason, health.phase.as_deref()), (HealthReason::Healthy, Some("Running")));
//! ```

mod builtin;
mod cost;
mod custom;
mod rule;
mod signals;

use serde_json::Value;

pub use rule::Rule;
pub(crate) use {builtin::finished_at, signals::is_empty};

pub use crate::bundle::HealthReason;
use crate::crd::Version;
use crate::text::line;

/// An object's health, with its own account of it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Health {
    pub reason: HealthReason,
    /// The object's `status.phase`.
    pub phase: Option<String>,
    /// Why it is not healthy, in the words of its failing condition where it has one.
    pub message: String,
}

/// A reason, and why.
type Verdict = (HealthReason, String);

const HEALTHY: Verdict = (HealthReason::Healthy, String::new());

impl Health {
    fn of(object: &Value, (reason, message): Verdict) -> Self {
        let phase = object["status"]["phase"].as_str().filter(|phase| !phase.is_empty());
        Self { reason, phase: phase.map(|phase| line(phase, 64)), message }
    }

    pub(crate) fn new(reason: HealthReason, message: impl Into<String>) -> Self {
        Self { reason, phase: None, message: message.into() }
    }
}

/// The health of an object of a built-in kind. A kind with no rule is healthy.
pub fn builtin(object: &Value) -> Health {
    Health::of(object, builtin::assess(object))
}

/// The health of a custom object whose CRD is not at hand, and is taken to have a status subresource.
pub fn custom(object: &Value) -> Health {
    Health::of(object, custom::assess(object, None))
}

/// The health of a custom object. Where its CRD is why it has no status, the message says so and gives the fix.
pub fn custom_with_crd(object: &Value, crd: &Version) -> Health {
    Health::of(object, custom::assess(object, Some(crd)))
}
