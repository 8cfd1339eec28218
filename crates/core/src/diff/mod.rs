//! Differences between documents, and between an object and its declaration.
//!
//! [`patch`] compares two plain documents. To compare a live object with a declaration, apply the declaration
//! server-side once and make a [`Settled`] from the reply. From then on, drift is a local comparison:
//!
//! ```
//! use serde_json::json;
//! use trueup_core::diff::Settled;
//!
//! let declared = json!({"spec": {"cpu": 0.5, "paused": false}});
//! // The server spells the quantity its own way, leaves out the `false` and adds a default.
//! let reply = json!({"spec": {"cpu": "500m", "policy": "Always"}});
//! let settled = Settled::from_reply(&declared, &reply);
//! assert!(settled.repair(&reply).is_empty());
//!
//! let edited = json!({"spec": {"cpu": "500m", "policy": "Never", "paused": true}});
//! assert_eq!(json!(settled.repair(&edited)), json!([{"op": "remove", "path": "/spec/paused"}]));
//! ```

mod additions;
mod carry;
mod drift;
mod dropped;
mod encoding;
mod fields;
mod mask;
mod obstacles;
mod owned;
mod owners;
mod patch;
mod path;
mod reply;
mod retire;
mod settled;

pub use json_patch::Patch;
pub use patch::{Change, changes, patch};
pub use path::Path;
pub use reply::{Unusable, against_reply};
pub use settled::Settled;

#[doc(hidden)]
pub use {fields::FieldSet, owners::Owners};

pub(crate) use additions::{additions, notable};
pub(crate) use carry::carry;
pub(crate) use drift::{Enforced, enforce, enforce_within};
pub(crate) use dropped::dropped;
pub(crate) use mask::Mask;
pub(crate) use obstacles::{MOST_SUSPECTS, obstacles};
pub(crate) use owned::{Rewriting, keep_owned};
pub(crate) use patch::same;
pub(crate) use path::{Found, Trail};
pub(crate) use retire::retire;
