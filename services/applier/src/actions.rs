//! Makes an Event of each action that is noted on a Bundle. Every replica tries, and they come to the same name.

use jiff::{SignedDuration, Timestamp};
use trueup_core::events::action::Taken;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::cluster::{Cluster, Request, Url};

/// An action that an applier finds as it starts is older than this only if another has told of it, or none has run since.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

pub fn tell(cluster: &Cluster, bundle: &BundleId, taken: &Taken) {
    if Timestamp::now().duration_since(taken.time) > RECENT {
        return;
    }
    let event = Document::new(&taken.record(bundle).to_event(0));
    let (cluster, request) = (cluster.clone(), Request::create(Url::new("v1", "events", &bundle.namespace), event));
    tokio::spawn(async move {
        if let Some(error) = cluster.send(request).await.err().filter(|error| error.code() != Some(409)) {
            tracing::warn!("the Event of an action cannot be made: {error}");
        }
    });
}
