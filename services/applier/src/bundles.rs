//! The applier's own view of Bundles. What a command may do, and as whom, comes from here and never from the bus.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;
use trueup_core::bundle::{Options, read_options};
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Item, Mirrored, Need, Url, Watch};

/// How far this watch may be behind the watcher's before a command is taken to be for a Bundle that is gone.
const LAG: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Bundle {
    pub generation: i64,
    pub account: String,
    pub writes: bool,
}

#[derive(Default)]
pub struct Bundles(watch::Sender<HashMap<BundleId, Bundle>>);

impl Bundles {
    /// The Bundle, once this view has reached `generation`.
    pub async fn get(&self, id: &BundleId, generation: i64) -> Option<Bundle> {
        let mut view = self.0.subscribe();
        let caught_up = view.wait_for(|bundles| bundles.get(id).is_some_and(|bundle| bundle.generation >= generation));
        tokio::time::timeout(LAG, caught_up).await.ok()?.ok()?.get(id).cloned()
    }

    pub async fn follow(&self, cluster: &Cluster, readiness: &Readiness) {
        let apply = async |change: Mirrored<(BundleId, Bundle)>| {
            self.0.send_modify(|bundles| match change {
                Mirrored::All(all) => *bundles = all.into_iter().collect(),
                Mirrored::Put(bundle) => bundles.extend([bundle]),
                Mirrored::Remove(item) => drop(bundles.remove(&item.bundle_id())),
            })
        };
        Need::BUNDLES.mirror(Watch::new(cluster, Url::bundles("")), readiness, read, &apply).await
    }
}

fn read(item: &Item) -> (BundleId, Bundle) {
    // A Bundle whose options cannot be read still gets its status.
    let options = read_options(item.spec_and_status().0).unwrap_or_else(|_| Options::inert());
    let (generation, writes) = (item.metadata.generation, options.writes());
    (item.bundle_id(), Bundle { generation, writes, account: options.service_account_name })
}
