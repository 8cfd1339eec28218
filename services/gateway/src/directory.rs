//! The gateway's own view of Bundles. It keeps their status, and nothing of what they declare.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, watch};
use tonic::Status;
use trueup_core::bundle::{BundleStatus, Condition, Counts, HealthReason, Mode, ObjectStatus, READY, SyncReason};
use trueup_core::events::{BundleName, Record};
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Item, Mirrored, Need, Url, Watch};

use crate::events::History;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Problem,
    Progressing,
    Ready,
}

/// One Bundle, in the form that the web page gets.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub name: BundleName,
    pub uid: String,
    pub generation: i64,
    pub observed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    pub mode: Mode,
    pub suspend: bool,
    pub deleting: bool,
    pub created_at: Timestamp,
    pub state: State,
    pub conditions: Vec<Condition>,
    pub counts: Counts,
    pub repairs: u64,
    /// Those that the status lists.
    #[serde(skip)]
    pub objects: Vec<ObjectStatus>,
}

impl Summary {
    pub fn id(&self) -> BundleId {
        BundleId { namespace: self.name.namespace.clone(), name: self.name.name.clone(), uid: self.uid.clone() }
    }
}

type Bundles = BTreeMap<BundleName, Arc<Summary>>;

pub struct Directory {
    /// Absent until the first complete list.
    bundles: watch::Sender<Option<Bundles>>,
    pub changes: broadcast::Sender<BundleName>,
}

impl Default for Directory {
    fn default() -> Self {
        Self { bundles: watch::Sender::new(None), changes: broadcast::Sender::new(1024) }
    }
}

impl Directory {
    pub fn read<T>(&self, read: impl FnOnce(&Bundles) -> T) -> Result<T, Status> {
        let unknown = || Status::unavailable("the gateway has not read the Bundles yet; its /readyz says why");
        self.bundles.borrow().as_ref().map(read).ok_or_else(unknown)
    }

    pub async fn follow(&self, cluster: &Cluster, readiness: &Readiness, history: &History) {
        // The repairs in a status are the part of the history that outlasts the loss of every process.
        let take = |item: &Item| {
            let (summary, mut repairs) = read(item);
            let known =
                self.read(|all| all.get(&summary.name).filter(|old| old.uid == summary.uid).map(|old| old.repairs));
            let new = summary.repairs.saturating_sub(known.ok().flatten().unwrap_or(0));
            repairs.drain(..repairs.len().saturating_sub(new.try_into().unwrap_or(usize::MAX)));
            history.add(repairs);
            (summary.name.clone(), Arc::new(summary))
        };
        let apply = async |change: Mirrored<(BundleName, Arc<Summary>)>| match change {
            Mirrored::All(all) => {
                let names: Vec<BundleName> = all.iter().map(|(name, _)| name.clone()).collect();
                let before = self.bundles.send_replace(Some(all.into_iter().collect())).unwrap_or_default();
                names.into_iter().chain(before.into_keys()).for_each(|name| drop(self.changes.send(name)));
            }
            Mirrored::Put((name, summary)) => self.put(name, Some(summary)),
            Mirrored::Remove(item) => self.put((&item.bundle_id()).into(), None),
        };
        Need::BUNDLES.mirror(Watch::new(cluster, Url::bundles("")), readiness, take, &apply).await
    }

    /// Whether a record is of a Bundle that exists, or is so recent that its Bundle may have only just come or gone.
    /// Names are used again, so an older one could be of a namespace's last tenant.
    pub fn vouches_for(&self, record: &Record) -> bool {
        let exists = self.read(|all| all.get(&record.bundle).is_some_and(|bundle| bundle.uid == record.bundle_uid));
        exists.unwrap_or(false) || Timestamp::now().duration_since(record.time).as_secs() < 5
    }

    fn put(&self, name: BundleName, summary: Option<Arc<Summary>>) {
        self.bundles.send_modify(|bundles| {
            let bundles = bundles.get_or_insert_default();
            bundles.remove(&name);
            bundles.extend(summary.map(|summary| (name.clone(), summary)));
        });
        let _ = self.changes.send(name);
    }
}

/// A part that cannot be read counts as empty, so that a malformed Bundle is still listed.
fn read(item: &Item) -> (Summary, Vec<Record>) {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        mode: Option<Mode>,
        suspend: bool,
        packed: Option<Packed>,
    }
    #[derive(Deserialize)]
    struct Packed {
        revision: u64,
    }
    let (spec, status) = item.spec_and_status();
    let spec: Spec = serde_json::from_str(spec).unwrap_or_default();
    let status: BundleStatus = serde_json::from_str(status).unwrap_or_default();
    let (id, generation) = (item.bundle_id(), item.metadata.generation);
    let is_problem = |Condition { reason, .. }: &Condition| {
        SyncReason::named(reason).is_some_and(SyncReason::is_problem)
            || HealthReason::named(reason).is_some_and(HealthReason::is_problem)
    };
    let state = match () {
        () if status.conditions.iter().any(is_problem) => State::Problem,
        () if status.is(READY, generation) && !item.is_deleting() => State::Ready,
        () => State::Progressing,
    };
    let repairs = status.repairs.recent.iter().rev().map(|repair| Record::of_repair(&id, repair)).collect();
    let summary = Summary {
        name: (&id).into(),
        uid: id.uid,
        generation,
        observed: status.observed_generation == generation,
        revision: spec.packed.map(|packed| packed.revision),
        mode: spec.mode.unwrap_or(Mode::Enforce),
        suspend: spec.suspend,
        deleting: item.is_deleting(),
        created_at: item.metadata.creation_timestamp.as_deref().and_then(|time| time.parse().ok()).unwrap_or_default(),
        state,
        conditions: status.conditions,
        counts: status.counts,
        repairs: status.repairs.count,
        objects: status.objects,
    };
    (summary, repairs)
}
