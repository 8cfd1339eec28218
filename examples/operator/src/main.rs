//! An operator that never reads or writes its child.
//!
//! For each Rollout it declares a Pipeline in a Bundle, and copies what the Bundle says into the Rollout's status.
//! trueup does the diffing, the repairing and the reading of a status that may not be there.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchEvent, WatchParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use trueup_core::bundle::{self, BundleStatus};

const MANAGER: &str = "rollout-operator";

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
        let child = json!({"apiVersion": "demo.trueup.dev/v1", "kind": "Pipeline", "metadata": {"name": name}, "spec": rollout.data["spec"]["pipeline"]});
        // With this owner, deleting the Rollout deletes the Bundle, and that deletes the Pipeline.
        let owner = json!({"apiVersion": "demo.trueup.dev/v1", "kind": "Rollout", "name": name, "uid": rollout.uid(), "controller": true});
        let declared = json!({
            "apiVersion": bundle::API_VERSION,
            "kind": bundle::KIND,
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"resources": [child]},
        });
        let stored = self.bundles.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(declared)).await?;

        // A status from an earlier generation says nothing of what was just declared.
        let status: BundleStatus = serde_json::from_value(stored.data["status"].clone()).unwrap_or_default();
        if Some(status.observed_generation) != stored.metadata.generation {
            return Ok(());
        }
        let Some(ready) = status.condition(bundle::READY) else { return Ok(()) };
        let phase = status.objects.first().and_then(|child| child.phase.as_deref());
        let report = json!({"status": {"childPhase": phase, "reason": ready.reason, "message": ready.message}});
        self.rollouts.patch_status(name, &PatchParams::default(), &Patch::Merge(report)).await?;
        Ok(())
    }
}
