//! Takes over from Flux, Argo CD or Helm.
//!
//! [`Import`] has one method for each step. Every step can be repeated, and none deletes anything.

mod check;
mod gather;
mod handover;
mod observe;
mod records;

use std::collections::BTreeSet;

use trueup_core::import::Translation;
use trueup_core::kubernetes::object::ObjectKey;
use trueup_runtime::cluster::Cluster;

pub use self::check::check_overlaps;
pub use self::gather::{Tool, gather};
use crate::Handle;

const MANAGER: &str = "trueup-import";

pub struct Import {
    pub translation: Translation,
    pub handle: Handle,
    /// The digest of the revision that has been found to change nothing.
    checked: Option<String>,
    /// The objects of that revision, as the cluster names them.
    live: BTreeSet<ObjectKey>,
}

impl Import {
    pub fn new(cluster: &Cluster, translation: Translation) -> Self {
        let namespace = translation.original.namespace.clone();
        let name = translation.name.clone();
        Self {
            handle: Handle { cluster: cluster.clone(), namespace, name },
            translation,
            checked: None,
            live: BTreeSet::new(),
        }
    }
}
