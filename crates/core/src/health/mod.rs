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
mod by_conditions;
mod by_fields;
#[doc(hidden)]
pub mod cause;
mod condition;
mod cost;
mod custom;
mod expression;
mod pods;
mod rule;
mod status;
#[doc(hidden)]
pub mod tree;
mod values;
mod verdict;
mod vocabulary;
mod workloads;

use serde_json::Value;

pub use rule::Rule;
#[doc(hidden)]
pub use values::{Reported, Reporter};
pub use verdict::Health;
pub(crate) use {custom::Past, workloads::finished_at};

pub use crate::bundle::HealthReason;
use crate::crd::Version;
use crate::diff::Owners;

/// The health of an object of a built-in kind. A kind with no rule is healthy.
pub fn builtin(object: &Value) -> Health {
    Health::of(object, builtin::assess(object))
}

/// The health of a custom object whose CRD is not at hand, and is taken to have a status subresource.
pub fn custom(object: &Value) -> Health {
    Health::of(object, custom::assess(object, None, Past::Unknown))
}

/// The health of a custom object. Where its CRD is why it has no status, the message says so and gives the fix.
///
/// Its `managedFields` tell whether it had a status, before its CRD lost the place for one.
pub fn custom_with_crd(object: &Value, crd: &Version) -> Health {
    custom_with_past(object, crd, past(&Owners::parse(&object["metadata"]["managedFields"])))
}

pub(crate) fn custom_with_past(object: &Value, crd: &Version, past: Past) -> Health {
    Health::of(object, custom::assess(object, Some(crd), past))
}

/// Whoever wrote a status stays its owner when the CRD begins to prune it.
pub(crate) fn past(owners: &Owners) -> Past {
    let wrote_status = owners.iter().any(|owner| !owner.is_trueup() && owner.fields.field("status").has_parts());
    if wrote_status { Past::HadStatus } else { Past::Unknown }
}
