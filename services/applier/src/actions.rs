//! Makes an Event of each action that is noted on a Bundle. Every replica tries, and they come to the same name.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use trueup_core::events::action::Taken;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::cluster::{Cluster, Request, Url};

/// An action that an applier finds as it starts is older than this only if another has told of it, or none has run since.
const RECENT: SignedDuration = SignedDuration::from_mins(10);
const ATTEMPTS: u32 = 8;

pub fn write_event(cluster: &Cluster, bundle: &BundleId, taken: &Taken) {
    if Timestamp::now().duration_since(taken.time) > RECENT {
        return;
    }
    let event = Document::new(&taken.record(bundle).to_event(0));
    let cluster = cluster.clone();
    let request = Request::create(Url::new("v1", "events", &bundle.namespace), event);
    tokio::spawn(async move {
        for attempt in 0..ATTEMPTS {
            let Some(error) = cluster.send(request.clone()).await.err().filter(|it| it.code() != Some(409)) else {
                return;
            };
            tracing::warn!("the Event of an action cannot be made yet: {error}");
            tokio::time::sleep(Duration::from_secs(1 << attempt)).await;
        }
    });
}
