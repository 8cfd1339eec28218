//! The gateway's own view of Bundles. It keeps their status, and nothing of what they declare.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::{broadcast, watch};
use tonic::Status;
use trueup_client::Bundle;
use trueup_core::bundle::{
    Condition, Counts, HealthReason, Mode, ObjectStatus, READY, ROLLED_OUT, RolloutReason, SyncReason,
};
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

impl State {
    fn of(bundle: &Bundle) -> Self {
        if bundle.status.conditions.iter().any(is_problem) {
            Self::Problem
        } else if bundle.is(READY) && !bundle.metadata.is_deleting {
            Self::Ready
        } else {
            Self::Progressing
        }
    }
}

/// A reason that this version does not know is a problem if it keeps the Bundle from being Ready.
fn is_problem(condition: &Condition) -> bool {
    if condition.name == ROLLED_OUT {
        return RolloutReason::named(&condition.reason).is_some_and(RolloutReason::is_problem);
    }
    match (SyncReason::named(&condition.reason), HealthReason::named(&condition.reason)) {
        (Some(sync), _) => sync.is_problem(),
        (None, Some(health)) => health.is_problem(),
        (None, None) => condition.name == READY && condition.status == "False",
    }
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
    fn of(bundle: Bundle) -> Self {
        Self {
            name: (&bundle.id()).into(),
            generation: bundle.metadata.generation,
            observed: bundle.is_observed(),
            revision: bundle.revision().map(|current| current.revision),
            mode: bundle.spec.options.mode,
            suspend: bundle.spec.options.suspend,
            deleting: bundle.metadata.is_deleting,
            created_at: bundle.metadata.creation_timestamp,
            state: State::of(&bundle),
            uid: bundle.metadata.uid,
            conditions: bundle.status.conditions,
            counts: bundle.status.counts,
            repairs: bundle.status.repairs.count,
            objects: bundle.status.objects,
        }
    }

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
        let summarize = |item: &Item| {
            let bundle = Bundle::read_for_display(item);
            history.add(self.new_repairs(&bundle));
            let summary = Summary::of(bundle);
            (summary.name.clone(), Arc::new(summary))
        };
        let apply = async |change: Mirrored<(BundleName, Arc<Summary>)>| match change {
            Mirrored::All(all) => {
                let names: Vec<BundleName> = all.iter().map(|(name, _)| name.clone()).collect();
                let before = self.bundles.send_replace(Some(all.into_iter().collect())).unwrap_or_default();
                for name in names.into_iter().chain(before.into_keys()) {
                    self.announce(name);
                }
            }
            Mirrored::Put((name, summary)) => self.put(name, Some(summary)),
            Mirrored::Remove(item) => self.put((&item.bundle_id()).into(), None),
        };
        Need::BUNDLES.mirror(Watch::new(cluster, Url::bundles("")), readiness, summarize, &apply).await
    }

    /// The repairs that the Bundle's status has gained since it was last seen, oldest first.
    fn new_repairs(&self, bundle: &Bundle) -> Vec<Record> {
        let id = bundle.id();
        let last_seen = self.read(|all| all.get(&BundleName::from(&id)).cloned()).unwrap_or_default();
        let known = last_seen.filter(|old| old.uid == id.uid).map_or(0, |old| old.repairs);
        let repairs = &bundle.status.repairs;
        let new = usize::try_from(repairs.count.saturating_sub(known)).unwrap_or(usize::MAX);
        repairs.recent.iter().take(new).rev().map(|repair| Record::of_repair(&id, repair)).collect()
    }

    /// Whether a record is of a Bundle that exists, or is so recent that its Bundle may have only just come or gone.
    /// Names are used again, so an older one could be of a namespace's last tenant.
    pub fn is_current(&self, record: &Record) -> bool {
        let exists = self.read(|all| all.get(&record.bundle).is_some_and(|bundle| bundle.uid == record.bundle_uid));
        exists.unwrap_or(false) || Timestamp::now().duration_since(record.time).as_secs() < 5
    }

    fn put(&self, name: BundleName, summary: Option<Arc<Summary>>) {
        self.bundles.send_modify(|bundles| {
            let bundles = bundles.get_or_insert_default();
            match summary {
                Some(summary) => bundles.insert(name.clone(), summary),
                None => bundles.remove(&name),
            };
        });
        self.announce(name);
    }

    fn announce(&self, name: BundleName) {
        // Sending fails only while nobody listens.
        let _ = self.changes.send(name);
    }
}
