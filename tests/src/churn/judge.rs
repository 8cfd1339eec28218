//! Judges the promise from the API server's side alone: by watches and lists of its own, and by the audit log.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use trueup_core::kubernetes::object::{annotation, items, text};
use trueup_core::model::tracking;
use trueup_core::reconcile::DEADLINE;
use trueup_runtime::cluster::{Cluster, Event, Request, Url, Watch};

use super::objects::{Kind, NAMESPACE, revision_of};
use super::{Churn, ROLLOUT_NAMESPACE, SURVIVOR_NAMESPACES};
use crate::space::{confirmed, reason};
use crate::{Audit, Call};

/// How long after the last disturbance all must be in sync.
const RECOVERY: Duration = Duration::from_secs(30);
/// One that takes longer is explained.
pub const EXPECTED_RECOVERY: Duration = Duration::from_secs(8);

pub struct Judge {
    audit: Audit,
    history: History,
    /// The revisions that restores have undone.
    undone: Vec<RangeInclusive<u64>>,
    /// How many states of objects, and how many of trueup's deletes, have been judged.
    pub states: usize,
    pub deletes: usize,
}

/// What has become of the objects since the start, or since the last restore.
struct History {
    /// The name and revision of every state that an object was seen in, in order.
    seen: mpsc::UnboundedReceiver<(String, u64)>,
    newest: HashMap<String, u64>,
    _watches: JoinSet<()>,
}

impl History {
    fn start(cluster: &Cluster) -> Self {
        let (sender, seen) = mpsc::unbounded_channel();
        let watches = Kind::all().map(|kind| follow(Watch::new(cluster, kind.collection()), sender.clone())).collect();
        Self { seen, newest: HashMap::new(), _watches: watches }
    }
}

impl Judge {
    pub fn start(cluster: &Cluster, audit_log: &Path) -> anyhow::Result<Self> {
        let audit = Audit::from_now(audit_log)?;
        Ok(Self { audit, history: History::start(cluster), undone: Vec::new(), states: 0, deletes: 0 })
    }

    /// From now on the objects may be as they were before these revisions, and none of these may come back.
    pub fn note_restore(&mut self, cluster: &Cluster, undone: RangeInclusive<u64>) {
        self.history = History::start(cluster);
        self.undone.push(undone);
    }

    /// Waits until all is in sync, and says how long that took. The error lists every promise that is broken.
    pub async fn verdict(&mut self, churn: &Churn) -> anyhow::Result<Duration> {
        let started = Instant::now();
        let mut broken = Vec::new();
        let mut last_obstacle = String::new();
        while let Err(error) = in_sync(churn).await {
            last_obstacle = format!("{error:#}");
            if started.elapsed() > RECOVERY {
                broken.push(format!("not in sync: {error:#}"));
                break;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        let took = started.elapsed();
        if took > EXPECTED_RECOVERY {
            println!("recovery has taken {took:.1?}, until {}, since {last_obstacle}", Timestamp::now());
        }
        if took > RECOVERY {
            broken.push(format!("recovery takes more than {RECOVERY:?}"));
        }
        broken.extend(self.steps_back());
        broken.extend(self.wrong_deletes(churn)?);
        ensure!(broken.is_empty(), "the promise is broken:\n{}", broken.join("\n"));
        Ok(took)
    }

    /// Expects that services which all started after `since` check every declared object, and write to no object.
    pub async fn verdict_on_restart(&mut self, churn: &Churn, since: Timestamp) -> anyhow::Result<()> {
        let is_later = |call: &Call| call.received > since;
        for bundle in &churn.bundles {
            confirmed(&churn.cluster, Url::bundles(NAMESPACE).join(&bundle.name)).await?;
        }
        let is_silent = self.audit.expect_none(|call| is_later(call) && call.is_object_write()).await;
        is_silent.context("the promise is broken: a restart alone has caused a write")
    }

    fn steps_back(&mut self) -> Vec<String> {
        let mut found = Vec::new();
        while let Ok((name, revision)) = self.history.seen.try_recv() {
            self.states += 1;
            if self.undone.iter().any(|undone| undone.contains(&revision)) {
                found.push(format!("{name} has got the revision {revision}, which a restore had undone"));
            }
            if let Some(last) = self.history.newest.insert(name.clone(), revision)
                && last > revision
            {
                found.push(format!("{name} went back from revision {last} to {revision}"));
            }
        }
        found
    }

    /// No request can guard a delete against a change of the Bundle, so one that was decided just before the object
    /// was declared again may still arrive, until its deadline.
    fn wrong_deletes(&mut self, churn: &Churn) -> anyhow::Result<Vec<String>> {
        let deletes = self.audit.calls()?.iter().filter(|call| call.verb == "delete" && call.is_write());
        let deletes = deletes.filter(|call| {
            let namespace = call.target.namespace.as_str();
            !SURVIVOR_NAMESPACES.contains(&namespace)
                && ![ROLLOUT_NAMESPACE, super::PUSH_NAMESPACE].contains(&namespace)
        });
        let mut found = Vec::new();
        for call in deletes.skip(self.deletes) {
            self.deletes += 1;
            let name = call.uri.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
            let mut absences = churn.absences.iter().filter(|absence| absence.name == name);
            if !absences.any(|absence| absence.from <= call.received && call.received - DEADLINE <= absence.until) {
                found.push(format!("trueup deleted {name} at {}, when it was declared or foreign", call.received));
            }
        }
        Ok(found)
    }
}

async fn follow(mut watch: Watch, seen: mpsc::UnboundedSender<(String, u64)>) {
    loop {
        if let Event::Found(item) | Event::Changed(item) | Event::Deleted(item) = watch.next().await
            && let Some(revision) = serde_json::from_slice(&item.json).ok().as_ref().and_then(revision_of)
        {
            let _ = seen.send((item.metadata.name, revision));
        }
    }
}

/// Every Bundle says that it is in sync, and the namespace holds the declared objects, the copies and no others.
async fn in_sync(churn: &Churn) -> anyhow::Result<()> {
    let list = async |collection| churn.cluster.json(Request::get(collection)).await;
    let bundles = list(Url::bundles(NAMESPACE)).await?;
    for bundle in items(&bundles["items"]) {
        let metadata = &bundle["metadata"];
        let status = &bundle["status"];
        ensure!(
            status["observedGeneration"] == metadata["generation"] && reason(status, "Synced") == "InSync",
            "{} has generation {}, and the conditions {}",
            metadata["name"],
            metadata["generation"],
            status["conditions"]
        );
    }
    let mut live = BTreeMap::<String, Value>::new();
    for kind in Kind::all() {
        let objects = list(kind.collection()).await?;
        let ours = items(&objects["items"]).iter().filter(|object| revision_of(object).is_some());
        live.extend(ours.map(|object| (text(&object["metadata"]["name"]).into(), object.clone())));
    }
    for (bundle, object) in churn.declared() {
        let found = live.remove(&object.name).with_context(|| format!("{} is missing", object.name))?;
        let wanted = object.manifest();
        let is_tracked = annotation(&found, tracking::ANNOTATION).is_some_and(|note| note.contains(&bundle.name));
        ensure!(
            is_tracked
                && found["metadata"]["labels"] == wanted["metadata"]["labels"]
                && found["data"] == wanted["data"],
            "{} declares {wanted}, and there is {found}",
            bundle.name
        );
    }
    for copy in &churn.copies {
        live.remove(&copy.name).with_context(|| format!("the foreign object {} is gone", copy.name))?;
    }
    ensure!(live.is_empty(), "these are not pruned: {:?}", live.keys());
    Ok(())
}
