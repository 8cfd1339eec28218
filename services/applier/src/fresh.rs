//! Reads a Bundle from the server itself, for the writes that must not trust a watch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use trueup_core::message::BundleId;
use trueup_runtime::cluster::{Cluster, Error, Item, Metadata, Request, Url};

type Read = Result<Option<Metadata>, Error>;
/// The last read of one Bundle, with the time when it began.
type Last = tokio::sync::Mutex<Option<(Instant, Read)>>;

pub async fn metadata(cluster: &Cluster, url: Url) -> Read {
    match cluster.send(Request::get(url).metadata_only()).await {
        Err(error) if error.code() == Some(404) => Ok(None),
        reply => Ok(Item::new(reply?).ok().map(|item| item.metadata)),
    }
}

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
        let (began, read) = (Instant::now(), metadata(cluster, Url::bundles(&id.namespace).join(&id.name)).await);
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
