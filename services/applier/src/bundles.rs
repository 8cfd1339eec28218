//! The applier's own watch of Bundles. What a command may do, and as whom, comes from here and never from the bus.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;
use trueup_core::bundle::{Options, read_options};
use trueup_core::events::action::Taken;
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Item, Mirrored, Need, Url, Watch};

use crate::actions;

/// How far this watch may be behind the watcher's before a command is taken to be for a Bundle that is gone.
const MAX_LAG: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Bundle {
    pub generation: i64,
    pub service_account: String,
    /// Whether its options allow writing objects.
    pub writes: bool,
    last_action: Option<Box<Taken>>,
}

#[derive(Default)]
pub struct Bundles(watch::Sender<HashMap<BundleId, Bundle>>);

impl Bundles {
    /// The Bundle, once this watch has reached `generation`.
    pub async fn get(&self, id: &BundleId, generation: i64) -> Option<Bundle> {
        let mut receiver = self.0.subscribe();
        let caught_up =
            receiver.wait_for(|bundles| bundles.get(id).is_some_and(|bundle| bundle.generation >= generation));
        let Ok(Ok(bundles)) = tokio::time::timeout(MAX_LAG, caught_up).await else { return None };
        bundles.get(id).cloned()
    }

    pub async fn watch(&self, cluster: &Cluster, readiness: &Readiness) {
        let read = |item: &Item| {
            let (id, bundle) = read(item);
            let is_new =
                |taken: &&Taken| self.0.borrow().get(&id).and_then(|it| it.last_action.as_deref()) != Some(taken);
            if let Some(taken) = bundle.last_action.as_deref().filter(is_new) {
                actions::write_event(cluster, &id, taken);
            }
            (id, bundle)
        };
        let apply = async |change: Mirrored<(BundleId, Bundle)>| {
            self.0.send_modify(|bundles| match change {
                Mirrored::All(all) => *bundles = all.into_iter().collect(),
                Mirrored::Put((id, bundle)) => {
                    bundles.insert(id, bundle);
                }
                Mirrored::Remove(item) => {
                    bundles.remove(&item.bundle_id());
                }
            })
        };
        Need::BUNDLES.mirror(Watch::new(cluster, Url::bundles("")), readiness, read, &apply).await
    }
}

fn read(item: &Item) -> (BundleId, Bundle) {
    let (spec, _) = item.spec_and_status();
    // A Bundle whose options cannot be read still gets its status.
    let options = read_options(spec).unwrap_or_else(|_| Options::inert());
    let bundle = Bundle {
        generation: item.metadata.generation,
        writes: options.writes(),
        last_action: item.last_action().map(Box::new),
        service_account: options.service_account_name,
    };
    (item.bundle_id(), bundle)
}
