//! An operator that never reads or writes its child.
//!
//! For each Rollout it declares a Pipeline in a Bundle, and copies what the Bundle says into the Rollout's status.
//! trueup does the diffing, the repairing and the reading of a status that may not be there.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::{Map, Value, json};
use trueup_core::bundle::{self, BundleStatus};

const API_VERSION: &str = "demo.trueup.dev/v1";

struct Operator {
    rollouts: Api<DynamicObject>,
    bundles: Api<DynamicObject>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let api = |group, version, kind| {
        Api::default_namespaced_with(
            client.clone(),
            &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
        )
    };
    let operator = Operator {
        rollouts: api("demo.trueup.dev", "v1", "Rollout"),
        bundles: api(bundle::GROUP, bundle::VERSION, bundle::KIND),
    };
    loop {
        if let Err(error) = operator.watch().await {
            eprintln!("starting over: {error}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Operator {
    /// A Rollout and its Bundle have one name, so a change to either is handled alike.
    async fn watch(&self) -> anyhow::Result<()> {
        let mut watches = Vec::new();
        for api in [&self.rollouts, &self.bundles] {
            let list = api.list(&ListParams::default()).await?;
            for object in &list.items {
                self.reconcile(&object.name_any()).await?;
            }
            watches.push(
                api.watch(&WatchParams::default(), &list.metadata.resource_version.unwrap_or_default()).await?.boxed(),
            );
        }
        let mut events = futures::stream::select_all(watches);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                    self.reconcile(&object.name_any()).await?
                }
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(error) => anyhow::bail!(error.message),
            }
        }
        Ok(())
    }

    async fn reconcile(&self, name: &str) -> anyhow::Result<()> {
        let Some(rollout) = self.rollouts.get_opt(name).await? else { return Ok(()) };
        // An apply now would undo `--cascade=orphan`, by which Kubernetes takes the owner off the Bundle.
        if rollout.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let existing = self.bundles.get_opt(name).await?;
        let is_ours = |bundle: &DynamicObject| {
            bundle.owner_references().iter().any(|owner| Some(&owner.uid) == rollout.metadata.uid.as_ref())
        };
        // Declaring the child in somebody else's Bundle would prune all that it has.
        if existing.as_ref().is_some_and(|bundle| !is_ours(bundle)) {
            let message =
                format!("the Bundle {name} does not belong to this Rollout; delete it, or choose another name");
            return self.report(name, "NameTaken", &message, &Map::new()).await;
        }
        let stored = self.declare(&rollout, existing.as_ref()).await?;

        // A status from an earlier generation says nothing of what was just declared.
        let status: BundleStatus = serde_json::from_value(stored.data["status"].clone()).unwrap_or_default();
        if Some(status.observed_generation) != stored.metadata.generation {
            return Ok(());
        }
        let Some(ready) = status.condition(bundle::READY) else { return Ok(()) };
        let child = status.objects.iter().find(|listed| listed.object.kind == "Pipeline");
        let values = child.map(|child| child.values.clone()).unwrap_or_default();
        self.report(name, &ready.reason, &ready.message, &values).await
    }

    /// Either write fails if the Bundle is no longer as `existing` shows it, so none can hit a stranger's.
    async fn declare(
        &self,
        rollout: &DynamicObject,
        existing: Option<&DynamicObject>,
    ) -> anyhow::Result<DynamicObject> {
        let name = rollout.name_any();
        let child = json!({"apiVersion": API_VERSION, "kind": "Pipeline", "metadata": {"name": name}, "spec": rollout.data["spec"]["pipeline"]});
        let spec = json!({
            "resources": [child],
            "report": [{"kind": "Pipeline", "values": {"phase": "self.status.phase", "readySteps": "self.status.readySteps"}}],
        });
        if let Some(existing) = existing {
            let patch = json!({"metadata": {"resourceVersion": existing.resource_version()}, "spec": spec});
            return Ok(self.bundles.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?);
        }
        // With this owner, deleting the Rollout deletes the Bundle, and that deletes the Pipeline.
        let owner = json!({"apiVersion": API_VERSION, "kind": "Rollout", "name": name, "uid": rollout.uid(), "controller": true});
        let new = json!({
            "apiVersion": bundle::API_VERSION,
            "kind": bundle::KIND,
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": spec,
        });
        Ok(self.bundles.create(&PostParams::default(), &serde_json::from_value(new)?).await?)
    }

    async fn report(&self, name: &str, reason: &str, message: &str, values: &Map<String, Value>) -> anyhow::Result<()> {
        let status = json!({"childPhase": values.get("phase"), "readySteps": values.get("readySteps"), "reason": reason, "message": message});
        self.rollouts.patch_status(name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await?;
        Ok(())
    }
}
