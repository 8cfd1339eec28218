//! The applier's own view of Bundles. What a command may do, and as whom, comes from here and never from the bus.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::watch;
use trueup_core::bundle::Options;
use trueup_core::message::BundleId;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Event, Item, Url, Watch, explain_bundle_error};

pub const NEED: &str = "Bundles";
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
        let (mut events, mut listed) = (Watch::new(cluster, Url::bundles("")), HashMap::new());
        loop {
            match events.next().await {
                Event::Listing => listed.clear(),
                Event::Found(item) => drop(listed.insert(item.bundle_id(), read(&item))),
                Event::Listed(_) => {
                    self.0.send_replace(std::mem::take(&mut listed));
                    readiness.has(NEED);
                }
                Event::Changed(item) => {
                    self.0.send_modify(|bundles| drop(bundles.insert(item.bundle_id(), read(&item))))
                }
                Event::Deleted(item) => self.0.send_modify(|bundles| drop(bundles.remove(&item.bundle_id()))),
                Event::Failing(error) => readiness.lacks(NEED, explain_bundle_error(&error)),
                Event::Resumed => readiness.has(NEED),
            }
        }
    }
}

fn read(item: &Item) -> Bundle {
    #[derive(Deserialize)]
    struct Stored {
        spec: Options,
    }
    // A Bundle whose options cannot be read still gets its status.
    let options = serde_json::from_slice::<Stored>(&item.json).map_or_else(|_| Options::inert(), |stored| stored.spec);
    Bundle { generation: item.metadata.generation, writes: options.writes(), account: options.service_account_name }
}
