//! Tells when an object or its Events change.

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trueup_core::bundle::ObjectRef;
use trueup_core::kubernetes::object::ObjectKey;
use trueup_runtime::cluster::{Cluster, Error, Event, Url, Watch};

use super::object::events_at;
use super::permission::until_allowed;

/// Why the Events, and why the object, are not being watched.
type Failures = [Option<String>; 2];

pub struct Pulse {
    failures: watch::Receiver<Failures>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

struct Followed {
    watch: Watch,
    /// What a message calls it.
    subject: String,
    /// Its group, its kind's name in paths, and its namespace.
    place: [String; 3],
}

impl Pulse {
    pub async fn of(cluster: &Cluster, object: &ObjectRef) -> Result<Self, Error> {
        let key = ObjectKey::from(object);
        let (sender, failures) = watch::channel(Failures::default());
        let (namespace, fields) = events_at(&key);
        let events = Followed {
            watch: Watch::new(cluster, Url::new("v1", "events", namespace)).only_with(&fields).metadata_only(),
            subject: "its Events".into(),
            place: ["", "events", namespace].map(Into::into),
        };
        let itself = cluster.discover(&key.at_version("")).await?.map(|resource| Followed {
            watch: Watch::new(cluster, Url::of(&resource, &key.namespace)).only_named(&key.name).metadata_only(),
            subject: key.to_string(),
            place: [&key.group, &resource.plural, &key.namespace].map(String::clone),
        });
        let start = |(index, followed)| {
            AbortOnDropHandle::new(tokio::spawn(beat(cluster.clone(), followed, index, sender.clone())))
        };
        Ok(Self { failures, _tasks: std::iter::once(events).chain(itself).enumerate().map(start).collect() })
    }

    /// Waits for a change, and says what is not being watched.
    pub async fn next(&mut self) -> Vec<String> {
        if self.failures.changed().await.is_err() {
            std::future::pending().await
        }
        self.failures.borrow_and_update().iter().flatten().cloned().collect()
    }
}

async fn beat(cluster: Cluster, followed: Followed, index: usize, failures: watch::Sender<Failures>) {
    let Followed { mut watch, subject, place: [group, plural, namespace] } = followed;
    loop {
        match watch.next().await {
            Event::Listing | Event::Found(_) => {}
            Event::Failing(error) => {
                let failure = format!("Changes to {subject} are not shown as they happen: {error}");
                failures.send_modify(|failures| failures[index] = Some(failure));
                if error.code() == Some(403) {
                    until_allowed(&cluster, &group, &plural, &namespace).await;
                }
            }
            _ => failures.send_modify(|failures| failures[index] = None),
        }
    }
}
