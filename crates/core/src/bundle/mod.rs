//! The Bundle resource: its spec, its status and the CRD generated from them.

mod definition;
mod helm;
#[doc(hidden)]
pub mod orphan_policy;
mod record;
mod rollout_options;
#[doc(hidden)]
pub mod rollout_status;
mod source;
mod spec;
mod status;
mod strict;
mod tolerant;

pub use definition::definition;
pub use helm::{Chart, Helm, ValuesFrom};
pub use record::{Facts, Keep, KeptField, ObjectRecord};
pub use rollout_options::{Approval, OnFailure, PruneLimit, RolloutOptions, Timeout};
pub use source::{Git, Keys, Oci, PatchTarget, Resolved, Source, SourcePatch, VariablesFrom};
pub use spec::*;
pub use status::*;
#[doc(hidden)]
pub use strict::{SpecError, read_options};

use crate::kubernetes::kinds;
pub use crate::kubernetes::object::GroupKind;

pub const GROUP: &str = kinds::BUNDLE_GROUP;
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "trueup.dev/v1alpha1";
pub const KIND: &str = kinds::BUNDLE_KIND;
pub const PLURAL: &str = "bundles";
pub const CRD_NAME: &str = "bundles.trueup.dev";
pub const FINALIZER: &str = "trueup.dev/objects";

/// The finalizer by which Kubernetes notes `--cascade=orphan`, until the garbage collector removes it.
pub(crate) const ORPHAN_FINALIZER: &str = "orphan";

/// The field manager of every write to a declared object.
pub const MANAGER: &str = "trueup";

/// The annotation that puts a declared object in a wave.
pub const WAVE: &str = "trueup.dev/wave";
/// The annotation that forbids or allows deleting an object.
pub const PRUNE: &str = "trueup.dev/prune";
/// The annotation that allows deleting and creating an object when an immutable field changes.
pub const RECREATE: &str = "trueup.dev/recreate";
/// The annotation that makes a declared object a hook, with the phases in which it runs.
pub const HOOK: &str = "trueup.dev/hook";
/// The annotation of a Bundle that approves the rollout whose `status.rollout.current.id` it holds.
pub const APPROVED: &str = "trueup.dev/approved";
/// The annotation of a Bundle that says, by digest, who made each revision and from what.
pub const ORIGINS: &str = "trueup.dev/origins";
/// The annotation of a Bundle in which the fetcher records what it has found of the source.
pub const SOURCE: &str = "trueup.dev/source";
/// The annotation of a Bundle that keeps it from following its source.
pub const PINNED: &str = "trueup.dev/pinned";
/// What starts a value of [`REFRESH`] that only asks for the status, and runs no failed hook again.
pub const CONFIRMING: &str = "confirm-";
/// The annotation of a Bundle whose new value ends every back-off, and is then echoed in `status.refreshed`.
pub const REFRESH: &str = "trueup.dev/refresh";
/// The annotation of a Bundle that holds `GENERATION TRACEPARENT`: the trace that its rollout is to continue.
pub const TRACE: &str = "trueup.dev/trace";
/// The annotation of a CRD that names the findings of `trueup doctor` to silence.
pub const DOCTOR_IGNORE: &str = "trueup.dev/doctor-ignore";
