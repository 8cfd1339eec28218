//! The logic of trueup, with no I/O and no clock.
//!
//! Three parts are useful without the services, for example in an operator:
//!
//! - [`diff`] turns an actual document into a desired one, and tells drift from defaults and from others' additions.
//! - [`health`] reads a status of any shape.
//! - [`crd`] finds what a CustomResourceDefinition would lose.
//!
//! ```
//! use serde_json::json;
//!
//! let patch = trueup_core::diff::patch(&json!([0, 1, 2, 3]), &json!([0, 2, 3]));
//! assert_eq!(json!(patch), json!([{"op": "remove", "path": "/1"}]));
//! ```
//!
//! [`bundle`] has the types of the Bundle resource, and [`manifest`] reads YAML as kubectl does. The hidden modules
//! are what the services share, and are not an interface for other programs.

pub mod bundle;
pub mod crd;
pub mod diff;
pub mod health;
pub mod manifest;

// Each module may use only those before it in `tests/layers.rs`.
#[doc(hidden)]
pub mod events;
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod index;
#[doc(hidden)]
pub mod kubernetes;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod protocol;
#[doc(hidden)]
pub mod reconcile;
#[doc(hidden)]
pub mod rollout;
#[doc(hidden)]
pub mod scheduler;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod text;
