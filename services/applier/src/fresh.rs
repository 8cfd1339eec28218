//! Reads a Bundle from the server itself, for the writes that must not trust a watch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::cluster::{Cluster, Error, Item, Url};

type Read = Result<Option<Item>, Error>;
/// The last read of one Bundle, with the time when it began.
type Last = tokio::sync::Mutex<Option<(Instant, Read)>>;

#[derive(Default)]
pub struct FreshReads(Mutex<HashMap<BundleId, Weak<Last>>>);

impl FreshReads {
    /// The Bundle of that name, by a read that begins after this call. Calls that overlap share one.
    pub async fn bundle(&self, cluster: &Cluster, id: &BundleId) -> Read {
        let (asked, last) = (Instant::now(), self.last_of(id));
        let mut last = last.lock().await;
        if let Some((_, read)) = last.as_ref().filter(|(began, _)| *began > asked) {
            return read.clone();
        }
        let (began, read) = (Instant::now(), cluster.find_metadata(Url::bundles(&id.namespace).join(&id.name)).await);
        last.insert((began, read)).1.clone()
    }

    fn last_of(&self, id: &BundleId) -> Arc<Last> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, last| last.strong_count() > 0);
        let last = all.get(id).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(id.clone(), Arc::downgrade(&last));
        last
    }
}
