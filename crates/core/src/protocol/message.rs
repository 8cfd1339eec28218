//! What the services send each other. The crate `trueup-proto` gives these their form on the bus.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::bundle::{BundleStatus, Options, Packed};
use crate::events::Record;
use crate::health::cause::Workload;
use crate::kubernetes::api_error::ApiError;
use crate::kubernetes::object::{Document, Gvk, ObjectKey, Resource};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::Content;
use crate::model::kind::Kind;
use crate::model::live::Snapshot;
use crate::source::state::SourceState;

/// A change that concerns one Bundle, from the watcher.
#[derive(Debug, Clone, PartialEq)]
pub enum Update {
    Desired(Desired),
    BundleMeta(BundleMeta),
    Kind(Gvk, KindState),
    Observed(Observed),
    Gone,
}

/// The watch event that an update comes from. The commands that follow from it carry it on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Origin {
    /// When the watcher saw it.
    pub seen_at: Timestamp,
    /// Absent where the trace is not sampled.
    pub trace_id: Option<String>,
    /// The trace context, as headers.
    pub trace: HashMap<String, String>,
    /// Whether its spans are held back until a command follows from it.
    pub is_provisional: bool,
}

/// One generation of a Bundle's spec.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Desired {
    pub generation: i64,
    pub deleting: bool,
    pub options: Options,
    pub content: Content,
    /// Absent for inline resources.
    pub revisions: Option<Revisions>,
    /// Only where a differ may not know it, as in a replay: what was declared before and may still be on some objects, oldest first.
    pub earlier: Vec<Content>,
}

/// The numbers in `spec.packed`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Revisions {
    pub current: u64,
    pub restores: Option<u64>,
    pub earlier: Vec<u64>,
}

impl From<&Packed> for Revisions {
    fn from(packed: &Packed) -> Self {
        let earlier = packed.earlier.iter().map(|kept| kept.revision).collect();
        Self { current: packed.current.revision, restores: packed.current.restores, earlier }
    }
}

/// What changes about a Bundle while its spec does not.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BundleMeta {
    pub resource_version: String,
    pub finalizers: Vec<String>,
    pub status: BundleStatus,
    /// The Bundles in `dependsOn` that are missing or not Ready.
    pub unready: Vec<String>,
    /// If `dependsOn` leads back to the Bundle: the Bundles on the way, as `NAMESPACE/NAME`, and last itself.
    pub cycle: Vec<String>,
    pub namespace_terminating: bool,
    /// Whether the CRD of Bundles is being deleted.
    pub uninstalling: bool,
    /// Whether it has been seen with the finalizer that `--cascade=orphan` adds.
    pub orphaning: bool,
    /// The value of its annotation `trueup.dev/refresh`.
    pub refresh: Option<String>,
    /// The value of its annotation `trueup.dev/approved`.
    pub approved: Option<String>,
    pub source: Option<Box<SourceState>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum KindState {
    /// Nothing is known, so nothing follows from an object's not having been observed.
    #[default]
    Pending,
    /// The cluster does not serve it.
    Unknown,
    /// The cluster serves it, but with no watch.
    Unwatchable,
    Failing(String),
    /// Every object of it that the Bundle declares or tracks has been sent.
    Listed(Kind),
}

/// The state of an object that the Bundle declares or tracks.
#[derive(Debug, Clone, PartialEq)]
pub struct Observed {
    pub key: ObjectKey,
    pub presence: Presence,
    /// Another Bundle that exists and tracks the object.
    pub owner: Option<BundleId>,
    /// The other Bundles that declare it.
    pub claimants: Vec<BundleId>,
    /// If the Bundle does not declare it: the other Bundles that cannot be read, and may well declare it.
    pub unreadable: Vec<BundleId>,
    /// If the Bundle does not declare it, and it is a Namespace or CRD: something of another Bundle's that is in it.
    pub occupant: Option<Box<Occupant>>,
}

impl Observed {
    /// An object with which no other Bundle has to do.
    pub fn new(key: ObjectKey, presence: Presence) -> Self {
        Self { key, presence, owner: None, claimants: Vec::new(), unreadable: Vec::new(), occupant: None }
    }
}

/// An object that would be deleted along with a Namespace or CRD.
#[derive(Debug, Clone, PartialEq)]
pub struct Occupant {
    /// The Bundle that declares the object, or that is the object.
    pub bundle: BundleId,
    pub object: ObjectKey,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Presence {
    /// It did not exist when the watch of its kind was at this resourceVersion.
    Absent {
        as_of: String,
    },
    Present(Snapshot),
    /// It was deleted, in this last state.
    Deleted(Snapshot),
    /// It exists, but cannot be read.
    Unreadable(String),
}

/// One request to the API server, from the differ.
#[derive(Debug, Clone, PartialEq)]
pub struct Command {
    /// The Bundle as whose ServiceAccount, or to which, the request is made.
    pub bundle: BundleId,
    /// The generation that it was planned from.
    pub generation: i64,
    /// It must not be started after this.
    pub deadline: Timestamp,
    /// For a write to a hook, the resourceVersion that the Bundle must still have, since its status says what is due.
    pub bundle_version: Option<String>,
    pub action: Action,
}

impl Command {
    /// Whether it changes an object, as opposed to asking about one or writing the Bundle itself.
    pub fn writes_object(&self) -> bool {
        matches!(self.action, Action::Object { dry_run: false, .. })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Object {
        resource: Resource,
        namespace: String,
        name: String,
        write: Write,
        dry_run: bool,
        /// That of the object as it was seen, once its guard has failed repeatedly. See [`super::rebase`].
        fingerprint: Option<String>,
    },
    Status {
        resource_version: String,
        status: Box<BundleStatus>,
    },
    Finalizers {
        resource_version: String,
        finalizers: Vec<String>,
    },
    /// A Kubernetes Event on the Bundle, after so many records that got none.
    Event {
        record: Box<Record>,
        left_out: u64,
    },
    /// Reads why a workload's pods do not run. The reply has the cause as a JSON string, or null.
    Inquiry(Workload),
    /// Reads one object.
    Read {
        resource: Resource,
        namespace: String,
        name: String,
    },
    /// Declares an earlier revision again, if the Bundle is still at this version.
    Restore {
        resource_version: String,
        revision: u64,
    },
}

/// The resourceVersion of an apply that may only create. No object has it, and a create ignores the field.
pub(crate) const NO_VERSION: &str = "1";

/// Each carries its own guards.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    /// A forced server-side apply.
    Apply(Document),
    /// An RFC 6902 patch.
    Patch(Document),
    Create(Document),
    Delete {
        uid: String,
        resource_version: String,
        /// Whether the objects that it owns stay.
        orphan: bool,
    },
}

/// Repairs have a queue of their own, so that they never wait behind a large rollout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Repair,
    Bulk,
}

/// The applier's reply. After a delete the snapshot is empty; after a write to a Bundle it has only the version.
pub type Outcome = Result<Snapshot, ApiError>;

/// An outcome, with what the server has warned of.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub outcome: Outcome,
    pub warnings: Vec<String>,
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, warnings: Vec::new() }
    }
}
