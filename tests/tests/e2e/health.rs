//! What a Bundle says first of several problems, and what finding their causes costs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::text;
use trueup_e2e::{Space, World, config_map, config_maps, eventually};

fn deployment() -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "web:1"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

async fn set_status(space: &Space, available: i64, progress: &str) -> Result<()> {
    let conditions =
        json!([{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": progress}]);
    let status = json!({"status": {
        "observedGeneration": 1, "replicas": 1, "updatedReplicas": 1,
        "readyReplicas": available, "availableReplicas": available, "conditions": conditions,
    }});
    space.kubectl(&format!("patch deployment web --subresource=status --type=merge -p '{status}'")).ok().await.map(drop)
}

#[tokio::test]
async fn a_failure_is_named_before_what_waits_or_is_held_and_health_costs_no_request() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let mut objects = config_maps(110);
    for object in &mut objects {
        object["metadata"]["annotations"] = json!({"trueup.dev/wave": "1"});
    }
    objects.extend([deployment(), config_map("notes", json!({}))]);
    space
        .trueup("apply shop -f - --wait=none --report deploy/web:ready=self.status.readyReplicas")
        .objects(&objects)
        .ok()
        .await?;
    space.has("deployment/web", "/metadata/generation", 1).await?;
    let names_failure_first = async |reason: &str| {
        let status = space.reports("shop", "Ready", reason).await?;
        let message = text(&status["conditions"][0]["message"]);
        ensure!(
            message.starts_with("Deployment shop/web: ") && message.contains("ProgressDeadlineExceeded"),
            "{message}"
        );
        ensure!(status["objects"][0]["name"] == "web", "{}", status["objects"][0]);
        Ok(())
    };
    set_status(&space, 0, "ProgressDeadlineExceeded").await?;
    eventually(async || names_failure_first("Waiting").await).await?;

    set_status(&space, 1, "NewReplicaSetAvailable").await?;
    let status = space.reports("shop", "Ready", "Ready").await?;
    assert_eq!(status["objects"][0]["values"], json!({"ready": 1}));
    space.trueup("status shop").ok().await?.says(&["ready=1"])?;
    space.comes_to_rest().await?;
    let mut audit = world.audit()?;
    for _ in 0..6 {
        audit.expect_none(|call| call.concerns("shop")).await?;
    }

    space.trueup("hold configmap/notes --for 1h").ok().await?;
    set_status(&space, 0, "ProgressDeadlineExceeded").await?;
    eventually(async || names_failure_first("Held").await).await
}
