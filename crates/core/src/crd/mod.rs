//! What a CustomResourceDefinition keeps, what it loses, and how to fix it.
//!
//! ```
//! use serde_json::json;
//! use trueup_core::crd::{Crd, Severity};
//!
//! let crd = Crd::from_json(&json!({
//!     "metadata": {"name": "kilns.example.com"},
//!     "spec": {"group": "example.com", "names": {"kind": "Kiln", "plural": "kilns"}, "versions": [{
//!         "name": "v1", "served": true,
//!         "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object"}}}},
//!     }]},
//! }))?;
//! let kiln = json!({"apiVersion": "example.com/v1", "kind": "Kiln", "metadata": {"name": "a"}, "spec": {"degrees": 900}});
//!
//! let findings = crd.check(&[kiln]);
//! assert_eq!((findings[0].severity, findings[0].field.as_str()), (Severity::Error, "/spec"));
//! assert_eq!(findings[0].marker, "+kubebuilder:pruning:PreserveUnknownFields");
//! # Ok::<(), serde_json::Error>(())
//! ```

mod check;
mod comparison;
mod definition;
mod document;
mod examination;
mod finding;
mod fix;
mod json_path;
mod refusals;
mod schema;
mod upgrade;
mod validation;

pub use definition::{Crd, Version};
pub use examination::{Examination, examine, is_definition};
pub use finding::{Finding, Rule, Severity};
pub use schema::{Pruned, Schema};
pub use upgrade::check_upgrade;
