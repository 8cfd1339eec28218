//! Takes a Bundle through rollouts with hooks, approval and a rollback, and judges them by the audit log.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use trueup_core::bundle::{API_VERSION, APPROVED, BundleStatus, HOOK, KIND, ROLLED_OUT};
use trueup_core::kubernetes::object::{Document, as_map};
use trueup_core::model::{revision, spec_patch};
use trueup_runtime::cluster::{Cluster, Request, Url};

use super::insist;
use crate::jobs::{self, CRASH, job};
use crate::space::reason;
use crate::{Audit, config_map, eventually};

/// Its ServiceAccount must have been granted.
pub const ROLLOUT_NAMESPACE: &str = "rollouts";
const BUNDLE: &str = "app";

/// The Jobs that one round creates, in their order.
const RUNS: [&str; 6] = ["before", "after", "before", "after", "alarm", "undo"];

pub struct Rollouts {
    cluster: Cluster,
    audit: Audit,
    /// The number of the revision that the Bundle should have.
    revision: u64,
    /// From when until when a revision has waited for approval.
    waits: Vec<(Timestamp, Timestamp)>,
    pub rounds: usize,
}

fn objects(revision: u64, is_broken: bool) -> Vec<Value> {
    let image = format!("task:{revision}");
    let after = if is_broken { format!("{CRASH}:{revision}") } else { image.clone() };
    vec![
        config_map("settings", json!({"revision": revision.to_string()})),
        job("before", &image, json!({HOOK: "pre-upgrade"})),
        job("after", &after, json!({"helm.sh/hook": "post-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"})),
        job("alarm", &image, json!({"argocd.argoproj.io/hook": "SyncFail"})),
        job("undo", &image, json!({HOOK: "pre-rollback"})),
    ]
}

impl Rollouts {
    pub async fn start(cluster: &Cluster, audit_log: &Path) -> Result<Self> {
        let audit = Audit::from_now(audit_log)?;
        let mut rollouts = Self { cluster: cluster.clone(), audit, revision: 0, waits: Vec::new(), rounds: 0 };
        rollouts.publish(false).await?;
        rollouts.reaches("Complete").await?;
        Ok(rollouts)
    }

    /// One good revision, and one that fails and is rolled back. `at_step` is called just after each step has begun.
    pub async fn round(&mut self, at_step: &mut impl AsyncFnMut() -> Result<()>) -> Result<()> {
        self.roll_out(false, at_step).await?;
        self.reaches("Complete").await?;
        let good = self.revision;

        self.roll_out(true, at_step).await?;
        self.run_hook("alarm", self.revision, at_step).await?;
        self.revision += 1;
        self.run_hook("undo", good, at_step).await?;
        self.has_settings(good).await?;
        self.reaches("RolledBack").await?;
        self.rounds += 1;
        self.verdict()
    }

    async fn roll_out(&mut self, is_broken: bool, at_step: &mut impl AsyncFnMut() -> Result<()>) -> Result<()> {
        self.publish(is_broken).await?;
        let published = Timestamp::now();
        at_step().await?;
        let status = self.reaches("AwaitingApproval").await?;
        self.waits.push((published, Timestamp::now()));
        let approval = json!({"metadata": {"annotations": {APPROVED: status["rollout"]["current"]["id"]}}});
        insist(&self.cluster, Request::merge_patch(bundle_url(), &approval)).await?;
        at_step().await?;
        self.run_hook("before", self.revision, at_step).await?;
        self.has_settings(self.revision).await?;
        self.run_hook("after", self.revision, at_step).await
    }

    async fn run_hook(&self, name: &str, revision: u64, at_step: &mut impl AsyncFnMut() -> Result<()>) -> Result<()> {
        let job = eventually(async || {
            let job = self.cluster.json(Request::get(jobs::url(ROLLOUT_NAMESPACE).join(name))).await?;
            let image = job["spec"]["template"]["spec"]["containers"][0]["image"].to_string();
            ensure!(image.ends_with(&format!(":{revision}\"")) && !jobs::has_finished(&job), "it has {image}");
            Ok(job)
        });
        let job = job.await.with_context(|| format!("the hook {name} of revision {revision} is skipped"))?;
        at_step().await?;
        jobs::finish(&self.cluster, &job).await?;
        at_step().await
    }

    async fn has_settings(&self, revision: u64) -> Result<()> {
        eventually(async || {
            let url = Url::new("v1", "configmaps", ROLLOUT_NAMESPACE).join("settings");
            let data = self.cluster.json(Request::get(url)).await?["data"].take();
            ensure!(
                data == json!({"revision": revision.to_string()}),
                "the settings are {data}, and not of {revision}"
            );
            Ok(())
        })
        .await
    }

    /// Waits until RolledOut has this reason, for the very revision that is expected.
    async fn reaches(&self, wanted: &str) -> Result<Value> {
        eventually(async || {
            let mut bundle = self.cluster.json(Request::get(bundle_url())).await?;
            let (declared, status) = (bundle["spec"]["packed"]["revision"].take(), bundle["status"].take());
            let is_current =
                declared == self.revision && status["observedGeneration"] == bundle["metadata"]["generation"];
            let is_in_force = wanted == "AwaitingApproval" || status["rollout"]["current"]["step"] == "Done";
            let is_reached = is_current && is_in_force && reason(&status, ROLLED_OUT) == wanted;
            ensure!(is_reached, "revision {} should be {wanted}, and {declared} has {status}", self.revision);
            Ok(status)
        })
        .await
    }

    async fn publish(&mut self, is_broken: bool) -> Result<()> {
        self.revision += 1;
        let documents: Vec<Document> = objects(self.revision, is_broken).iter().map(Document::new).collect();
        let upload = revision::pack(BUNDLE, &documents, self.revision.into(), Timestamp::now())?;
        insist(&self.cluster, Request::create(Url::secrets(ROLLOUT_NAMESPACE), Document::new(&upload.secrets[0])))
            .await?;
        let stored = eventually(async || Ok(self.cluster.find(bundle_url()).await?)).await?.unwrap_or_default();
        let status: BundleStatus = serde_json::from_value(stored["status"].clone()).unwrap_or_default();
        let mut spec = spec_patch::next_revision(&stored["spec"], &status, upload.revision)?;
        let guards = json!({"preflight": true, "approval": "Manual", "onFailure": "Rollback"});
        as_map(&mut spec).insert("rollout".into(), guards);
        let bundle = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": BUNDLE}, "spec": spec});
        let create = Request::create(Url::bundles(ROLLOUT_NAMESPACE), Document::new(&bundle));
        insist(&self.cluster, if stored.is_null() { create } else { Request::merge_patch(bundle_url(), &bundle) }).await
    }

    fn verdict(&mut self) -> Result<()> {
        let calls = self.audit.calls()?.iter();
        let writes: Vec<_> =
            calls.filter(|call| call.target.namespace == ROLLOUT_NAMESPACE && call.is_object_write()).collect();
        let is_unapproved = |received| self.waits.iter().any(|(from, until)| (*from..*until).contains(&received));
        let unapproved = writes.iter().find(|call| is_unapproved(call.received));
        ensure!(unapproved.is_none(), "this was written before its approval: {unapproved:?}");
        // A line is lost if the API server is killed, and `run_hook` has seen each run.
        let runs = writes.iter().filter(|call| call.target.resource == "jobs" && call.code == 201);
        let runs: Vec<&str> = runs.map(|call| call.target.name.as_str()).collect();
        let mut expected = std::iter::repeat_n(RUNS, self.rounds).flatten();
        ensure!(runs.iter().all(|run| expected.any(|name| name == *run)), "a hook has run twice: {runs:?}");
        Ok(())
    }
}

fn bundle_url() -> Url {
    Url::bundles(ROLLOUT_NAMESPACE).join(BUNDLE)
}
