//! Keeps the recent events, and streams them to those who may read them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::{broadcast, watch};
use tonic::Status;
use trueup_core::events::{ANNOTATION, BundleName, EventBuffer, Record};
use trueup_core::model::bundle_id::PARTITIONS;
use trueup_core::protocol::query::{Answer, Query};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::Bus;
use trueup_runtime::cluster::{Cluster, Event, Url, Watch};

use crate::Gateway;
use crate::access::Scope;
use crate::auth::Caller;

const KEPT: usize = 20_000;
/// The most records that a stream takes at once, and so holds on to while its reader is slow.
const BATCH: usize = 500;

pub struct History(watch::Sender<EventBuffer>);

impl Default for History {
    fn default() -> Self {
        Self(watch::Sender::new(EventBuffer::new(KEPT)))
    }
}

impl History {
    pub fn add(&self, records: Vec<Record>) {
        self.0.send_if_modified(|feed| {
            let mut is_modified = false;
            for record in records {
                is_modified |= feed.add(record);
            }
            is_modified
        });
    }

    /// Reads the records from Kubernetes Events, for want of a bus. It never returns.
    pub async fn follow_events(&self, cluster: &Cluster, namespace: &str) {
        let mut watch =
            Watch::new(cluster, Url::new("v1", "events", namespace)).only_labelled(ANNOTATION).metadata_only();
        loop {
            match watch.next().await {
                Event::Found(item) | Event::Changed(item) => {
                    self.add(Vec::from_iter(Record::from_event(
                        &serde_json::from_slice(&item.json).unwrap_or_default(),
                    )));
                }
                // The statuses still give the repairs.
                Event::Failing(error) if error.code() == Some(403) => std::future::pending().await,
                _ => {}
            }
        }
    }

    /// Listens for new records, and asks the differs for those that came while it could not.
    pub async fn follow(&self, bus: &Bus) -> anyhow::Result<()> {
        let mut messages = bus.subscribe(subject::ANY_EVENT).await?;
        let listen = async {
            while let Some(message) = messages.next().await {
                self.add(Wire::decode(message.payload).unwrap_or_default());
            }
        };
        let catch_up = async {
            let mut missing = Vec::new();
            let mut last_connection = None;
            loop {
                bus.connected().await;
                let connection = Some(bus.connections());
                if connection != last_connection {
                    last_connection = connection;
                    missing = (0..PARTITIONS).collect();
                }
                let asked = std::mem::take(&mut missing);
                let answers =
                    join_all(asked.iter().map(|partition| crate::bundles::ask_differ(bus, *partition, Query::History)))
                        .await;
                for (partition, answer) in asked.into_iter().zip(answers) {
                    if let Some(Answer::History(records)) = answer {
                        self.add(records)
                    } else {
                        missing.push(partition)
                    }
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            () = listen => Ok(()),
            () = catch_up => Ok(()),
        }
    }
}

/// One caller's place in the feed. Nothing is queued for it, so one that is slow misses records and holds up nobody.
pub struct Follower {
    pub subscription: Subscription,
    feed: watch::Receiver<EventBuffer>,
    position: u64,
}

/// A caller, and the Bundles that it has asked about.
#[derive(Clone)]
pub struct Subscription {
    gateway: Arc<Gateway>,
    caller: Caller,
    scope: Scope,
}

impl Follower {
    /// Returns the history too, oldest first.
    pub async fn start(
        gateway: Arc<Gateway>,
        caller: Caller,
        scope: Scope,
        since: Timestamp,
        limit: usize,
    ) -> Result<(Self, Vec<Arc<Record>>), Status> {
        let feed = gateway.history.0.subscribe();
        let (position, mut history): (u64, Vec<_>) = {
            let feed = feed.borrow();
            (feed.position(), feed.records().filter(|record| record.time >= since).cloned().collect())
        };
        let subscription = Subscription { gateway, caller, scope };
        subscription.gateway.access.check(&subscription.caller.user, &subscription.scope).await?;
        // This fails until the Bundles have been listed.
        subscription.gateway.directory.read(|_| ())?;
        history.retain(|record| subscription.gateway.directory.is_current(record));
        subscription.keep_readable(&mut history, |record| &record.bundle).await?;
        history.sort_by_key(|record| record.time);
        history.drain(..history.len().saturating_sub(limit));
        Ok((Self { subscription, feed, position }, history))
    }

    /// The next records, of which there is at least one.
    pub async fn next(&mut self) -> Result<Vec<Arc<Record>>, Status> {
        loop {
            let stop = &self.subscription.gateway.stop;
            let last = self.position;
            let mut records = Vec::new();
            match stop.run_until_cancelled(self.feed.wait_for(|feed| feed.position() > last)).await {
                Some(Ok(feed)) => {
                    for (number, record) in feed.after(last).take(BATCH) {
                        self.position = number;
                        records.push(record.clone());
                    }
                }
                _ => return Err(Status::unavailable("the gateway is stopping; call again")),
            }
            records.retain(|record| self.subscription.gateway.directory.is_current(record));
            self.subscription.keep_readable(&mut records, |record| &record.bundle).await?;
            if !records.is_empty() {
                return Ok(records);
            }
        }
    }
}

impl Subscription {
    /// Returns once a Bundle that the caller may read has changed.
    pub async fn changed(&self, changes: &mut broadcast::Receiver<BundleName>) -> Result<(), Status> {
        loop {
            let Ok(first) = changes.recv().await else {
                *changes = changes.resubscribe();
                return Ok(());
            };
            let mut names: Vec<_> =
                std::iter::once(first).chain(std::iter::from_fn(|| changes.try_recv().ok())).collect();
            // A Bundle is shown with the state of those that it depends on.
            let own = BundleName { namespace: self.scope.namespace.clone(), name: self.scope.name.clone() };
            let dependent =
                self.gateway.directory.get(&own).filter(|it| it.details.depends_on.iter().any(|it| names.contains(it)));
            names.extend(dependent.map(|_| own));
            self.keep_readable(&mut names, |name| name).await?;
            if !names.is_empty() {
                return Ok(());
            }
        }
    }

    /// A stream outlasts tokens and roles, so both are checked whenever there is something to send.
    async fn keep_readable<T>(&self, items: &mut Vec<T>, name: fn(&T) -> &BundleName) -> Result<(), Status> {
        items.retain(|item| self.scope.covers(&name(item).namespace, &name(item).name));
        let namespaces: BTreeSet<String> = items.iter().map(|item| name(item).namespace.clone()).collect();
        if !namespaces.is_empty() {
            let user = self.gateway.access.identify(&self.caller.token).await?;
            let readable = self.gateway.access.readable(&user, &self.scope, namespaces).await?;
            items.retain(|item| readable.contains(&name(item).namespace));
        }
        Ok(())
    }
}
