//! What the index asks the watcher to do.

use super::input::WatchId;
use crate::kubernetes::object::{ObjectKey, Resource};
use crate::model::bundle_id::BundleId;
use crate::model::kind::Kind;
use crate::protocol::message::Update;

#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    /// To be carried out in this order.
    pub requests: Vec<Request>,
    /// To be published in this order, as one message for each Bundle.
    pub updates: Vec<(BundleId, Vec<Update>)>,
}

#[derive(Debug, PartialEq)]
pub enum Request {
    /// Lists and watches a kind, and reports its events under this id.
    StartWatch {
        watch: WatchId,
        /// The kind as its CRD defines it. Without a CRD, the watch finds it by discovery.
        from_crd: Option<Kind>,
    },
    /// Ends a watch and its fetches.
    StopWatch(WatchId),
    /// Reads an object of which only the name was kept.
    Fetch { watch: WatchId, resource: Resource, key: ObjectKey },
}
