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
mod verdict;

use serde_json::Value;

pub use rule::Rule;
pub use verdict::Health;
pub(crate) use {builtin::finished_at, signals::is_empty};

pub use crate::bundle::HealthReason;
use crate::crd::Version;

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
