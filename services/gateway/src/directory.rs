//! The gateway's own view of Bundles. It keeps their status, and nothing of what they declare.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::{broadcast, watch};
use tonic::Status;
use trueup_client::Bundle;
use trueup_core::bundle::rollout_status::Rollout;
use trueup_core::bundle::{
    Condition, Counts, HealthReason, Hold, Mode, ObjectStatus, READY, ROLLED_OUT, Resolved, RolloutReason,
    SOURCE_READY, SourceReason, SyncReason,
};
use trueup_core::events::{BundleName, Record};
use trueup_core::health::tree::State;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::source::upstream::Upstream;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Item, Mirrored, Need, Url, Watch};

use crate::events::History;

fn state_of(bundle: &Bundle) -> State {
    if bundle.status.conditions.iter().any(is_problem) {
        State::Problem
    } else if bundle.is(READY) && !bundle.metadata.is_deleting {
        State::Ready
    } else {
        State::Progressing
    }
}

/// A reason that this version does not know is a problem if it keeps the Bundle from being Ready.
fn is_problem(condition: &Condition) -> bool {
    if condition.name == ROLLED_OUT {
        return RolloutReason::named(&condition.reason).is_some_and(RolloutReason::is_problem);
    }
    if condition.name == SOURCE_READY {
        return SourceReason::named(&condition.reason).is_some_and(SourceReason::is_problem);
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
    pub source: Option<Source>,
    /// Those that the status lists.
    #[serde(skip)]
    pub objects: Vec<ObjectStatus>,
    #[serde(skip)]
    pub details: Details,
}

#[derive(Debug, Serialize)]
pub struct Source {
    pub repository: String,
    pub description: String,
    pub commit: Option<Resolved>,
    pub pinned: bool,
}

/// What only the view of one Bundle shows.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(skip)]
    pub depends_on: Vec<BundleName>,
    pub rollout: Option<Rollout>,
    pub holds: Vec<Hold>,
    pub warnings: Vec<String>,
    pub has_earlier_revision: bool,
}

impl Summary {
    /// That of its source, or `-`.
    pub fn repository(&self) -> &str {
        self.source.as_ref().map_or("-", |source| &source.repository)
    }

    fn of(bundle: Bundle) -> Self {
        let dependencies = bundle.spec.options.depends_on.iter().map(|it| it.target(&bundle.metadata.namespace));
        Self {
            source: bundle.spec.source.as_ref().map(|source| Source {
                repository: Upstream::of(source).map_or("-".into(), |upstream| upstream.url.repository()),
                description: trueup_client::source::describe(source),
                commit: bundle.status.source.as_deref().cloned(),
                pinned: bundle.followed_as(source).pinned.is_some(),
            }),
            details: Details {
                depends_on: dependencies
                    .map(|(namespace, name)| BundleName { namespace: namespace.into(), name: name.into() })
                    .collect(),
                rollout: bundle.rollout().cloned(),
                holds: bundle.spec.options.holds.clone(),
                warnings: bundle.status.warnings.clone(),
                has_earlier_revision: bundle.spec.packed.as_ref().is_some_and(|packed| !packed.earlier.is_empty()),
            },
            name: (&bundle.id()).into(),
            generation: bundle.metadata.generation,
            observed: bundle.is_observed(),
            revision: bundle.revision().map(|current| current.revision),
            mode: bundle.spec.options.mode,
            suspend: bundle.spec.options.suspend,
            deleting: bundle.metadata.is_deleting,
            created_at: bundle.metadata.creation_timestamp,
            state: state_of(&bundle),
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

    pub fn get(&self, name: &BundleName) -> Option<Arc<Summary>> {
        self.read(|all| all.get(name).cloned()).ok()?
    }

    pub fn namespaces(&self) -> Result<BTreeSet<String>, Status> {
        self.read(|all| all.keys().map(|name| &name.namespace).collect::<BTreeSet<_>>().into_iter().cloned().collect())
    }

    pub fn has_sources(&self) -> bool {
        self.read(|all| all.values().any(|bundle| bundle.source.is_some())).unwrap_or(false)
    }

    /// An empty namespace stands for all.
    pub async fn follow(&self, cluster: &Cluster, namespace: &str, readiness: &Readiness, history: &History) {
        // The repairs in a status are the part of the history that outlasts the loss of every process.
        let summarize = |item: &Item| {
            let bundle = Bundle::read_for_display(item);
            history.add(self.new_repairs(&bundle));
            history.add(Vec::from_iter(item.last_action().map(|taken| taken.record(&bundle.id()))));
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
        Need::BUNDLES.mirror(Watch::new(cluster, Url::bundles(namespace)), readiness, summarize, &apply).await
    }

    /// The repairs that the Bundle's status has gained since it was last seen, oldest first.
    fn new_repairs(&self, bundle: &Bundle) -> Vec<Record> {
        let id = bundle.id();
        let last_seen = self.get(&BundleName::from(&id));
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
