//! Reads a Bundle from the server itself, for the writes that must not trust a watch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::cluster::{Cluster, Error, Item, Url};

struct Read {
    began: Instant,
    result: Result<Option<Item>, Error>,
}

/// The last read of one Bundle. It is locked while the next is under way.
type LastRead = tokio::sync::Mutex<Option<Read>>;

#[derive(Default)]
pub struct FreshReads(Mutex<HashMap<BundleId, Weak<LastRead>>>);

impl FreshReads {
    /// The Bundle of that name, by a read that begins after this call. Calls that overlap share one.
    pub async fn bundle(&self, cluster: &Cluster, id: &BundleId) -> Result<Option<Item>, Error> {
        let called_at = Instant::now();
        let last_read = self.last_read_of(id);
        let mut last_read = last_read.lock().await;
        if let Some(read) = &*last_read
            && read.began > called_at
        {
            return read.result.clone();
        }
        let began = Instant::now();
        let result = cluster.find_metadata(Url::bundles(&id.namespace).join(&id.name)).await;
        *last_read = Some(Read { began, result: result.clone() });
        result
    }

    fn last_read_of(&self, id: &BundleId) -> Arc<LastRead> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, last_read| last_read.strong_count() > 0);
        let last_read = all.get(id).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(id.clone(), Arc::downgrade(&last_read));
        last_read
    }
}
