//! What the watcher's watches report to the index.

use std::collections::{BTreeMap, HashSet};

use crate::bundle::{BundleStatus, Options};
use crate::crd::Crd;
use crate::kubernetes::object::{Document, Gvk};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::Content;
use crate::model::kind::Kind;
use crate::protocol::message::Revisions;
use crate::source::state::SourceState;

pub enum Input {
    /// A Bundle was created or changed.
    Bundle(Box<StoredBundle>),
    /// A Bundle has changed what it declares, and that is being read. Each of these is followed by one `Bundle`.
    BundleLoading(BundleId),
    BundleDeleted(BundleId),
    /// A list of Bundles is complete.
    BundlesListed {
        /// Every Bundle that was read since the list began, in that order.
        read: Vec<StoredBundle>,
        /// The Bundles that exist. Any other has been deleted.
        existing: HashSet<BundleId>,
    },
    /// The CRD of this name has changed. It is `None` if it was deleted or cannot be read.
    Crd(String, Option<StoredCrd>),
    /// All CRDs, by name.
    CrdsListed(BTreeMap<String, StoredCrd>),
    /// All namespaces that are terminating.
    TerminatingNamespaces(HashSet<String>),
    /// An event of a watch that the index has asked for.
    Kind(WatchId, KindEvent),
}

/// A Bundle as the cluster stores it.
#[derive(Debug, Clone, Default)]
pub struct StoredBundle {
    pub id: BundleId,
    pub generation: i64,
    pub deleting: bool,
    pub resource_version: String,
    pub finalizers: Vec<String>,
    /// The value of its annotation `trueup.dev/refresh`.
    pub refresh: Option<String>,
    /// The value of its annotation `trueup.dev/approved`.
    pub approved: Option<String>,
    pub source: Option<Box<SourceState>>,
    pub options: Options,
    pub revisions: Option<Revisions>,
    pub status: BundleStatus,
    /// `None` if it is the same as before.
    pub content: Option<Content>,
    /// When a watcher first reads it, and after a failed read: what [`crate::model::earlier::to_read`] names.
    pub earlier: Vec<Content>,
}

#[derive(Debug, Clone)]
pub struct StoredCrd {
    pub uid: String,
    pub deleting: bool,
    pub crd: Crd,
}

/// One watch of one kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId {
    pub gvk: Gvk,
    /// Tells it from an earlier watch of the same kind, whose events may still be queued.
    pub serial: u64,
}

#[derive(Debug)]
pub enum KindEvent {
    /// The cluster serves the kind. This comes before any object.
    Served(Kind),
    NotServed,
    /// The cluster serves the kind, but with no watch.
    Unwatchable,
    /// A list starts. An unfinished list proves nothing.
    ListStarted,
    /// An object of that list.
    ListItem(RawObject),
    /// The list is complete, so whatever it lacked is gone.
    ListEnded {
        resource_version: String,
    },
    /// An object was created or changed.
    Changed(RawObject),
    Deleted(RawObject),
    /// The answer to a fetch.
    Fetched(RawObject),
    /// A request has failed, and will be retried.
    Failed {
        /// The HTTP status, if the server has answered.
        code: Option<u16>,
        message: String,
    },
    /// It has been failing for too long for its last list to be trusted. With the last error.
    Lost(String),
    /// After a failure, the watch goes on from where it was.
    Resumed,
}

/// An object as the server sent it, with the metadata that says whether it is worth parsing.
#[derive(Debug, Clone, Default)]
pub struct RawObject {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// The text of its tracking annotation.
    pub tracking: Option<String>,
    pub json: Document,
}
