//! Watches Bundles, and keeps a follower running for each that has a source.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trueup_client::Bundle;
use trueup_core::bundle::{Dependency, Source, read_options};
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Item, Mirrored, Need, Url, Watch};

use crate::Context;
use crate::follower::{Follower, Lookups};

/// When any of this changes, the Bundle gets a new follower.
type Assignment = (Option<Source>, String, Vec<Dependency>);

struct Running {
    assignment: Assignment,
    updates: watch::Sender<Arc<Bundle>>,
    lookups: Lookups,
    task: AbortOnDropHandle<()>,
}

pub async fn run(context: Arc<Context>, readiness: Readiness) {
    let mut running: HashMap<BundleId, Running> = HashMap::new();
    let watch = Watch::new(&context.cluster, Url::bundles(""));
    let apply = |change: Mirrored<(BundleId, Option<Bundle>)>| {
        match change {
            // After a restore, all that a follower knows may be wrong. Each takes its seat before any of them starts.
            Mirrored::All(all) => {
                let followed = all.into_iter().filter_map(|(id, bundle)| Some((id, prepare(&context, bundle?, None))));
                running = followed.collect::<Vec<_>>().into_iter().map(|(id, start)| (id, start())).collect();
            }
            Mirrored::Put((id, Some(bundle))) => match running.get(&id) {
                Some(known) if known.assignment == assignment(&bundle) && !known.task.is_finished() => {
                    known.updates.send_replace(Arc::new(bundle));
                }
                known => {
                    let start = prepare(&context, bundle, known);
                    running.insert(id, start());
                }
            },
            Mirrored::Put((id, None)) => {
                running.remove(&id);
            }
            Mirrored::Remove(item) => {
                running.remove(&item.bundle_id());
            }
        }
        async {}
    };
    Need::BUNDLES.mirror(watch, &readiness, |item| (item.bundle_id(), if_followed(item)), apply).await
}

/// The differ reports a spec that this version refuses.
fn if_followed(item: &Item) -> Option<Bundle> {
    let (spec, _) = item.spec_and_status();
    let may_be_followed = spec.contains("\"source\"") && !item.is_deleting() && read_options(spec).is_ok();
    may_be_followed.then(|| Bundle::read(item).ok()).flatten().filter(|bundle| bundle.spec.source.is_some())
}

fn assignment(bundle: &Bundle) -> Assignment {
    let options = &bundle.spec.options;
    (bundle.spec.source.clone(), options.service_account_name.clone(), options.depends_on.clone())
}

/// Seats a follower, and returns what starts it.
fn prepare(context: &Arc<Context>, bundle: Bundle, before: Option<&Running>) -> impl FnOnce() -> Running + use<> {
    let assignment = assignment(&bundle);
    let updates = watch::Sender::new(Arc::new(bundle));
    let lookups = before.map(|before| before.lookups.clone()).unwrap_or_default();
    let follower = Follower::new(context.clone(), updates.subscribe(), lookups.clone());
    || Running { assignment, updates, lookups, task: AbortOnDropHandle::new(tokio::spawn(follower.run())) }
}
