//! The example operator.

use anyhow::{Result, ensure};
use serde_json::json;
use trueup_e2e::{Run, World, binary, config_map, project};
use trueup_sandbox::Server;

const BUNDLE: &str = "bundles.trueup.dev/orders";

#[tokio::test]
async fn it_leaves_a_strangers_bundle_alone_and_keeps_its_child_from_creation_to_deletion() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("default").await?;
    let crds = ["no-status", "operator"].map(|example| project(&format!("examples/{example}/crd.yaml")));
    space.kubectl(&format!("apply -f {}", crds.join(" -f "))).ok().await?;
    space.kubectl("wait crd --all --for=condition=Established").ok().await?;
    let operator = Run::new(binary("trueup-example-operator")?, &world.control_plane.kubeconfig, "");
    let _operator = Server::start(operator.command, world.folder.path().join("operator.log"))?;
    let create = async || space.kubectl(&format!("apply -f {}", project("examples/operator/rollout.yaml"))).ok().await;

    space.declare("orders", &json!([config_map("precious", json!({}))]), &json!({})).await?;
    space.reports("orders", "Ready", "Ready").await?;
    create().await?;
    space.has("rollouts/orders", "/status/reason", "NameTaken").await?;
    let strangers = space.get(BUNDLE).await?;
    ensure!(
        strangers["metadata"]["generation"] == 1 && strangers["metadata"]["ownerReferences"].is_null(),
        "{strangers}"
    );
    space.get("configmap/precious").await?;

    space.trueup("delete orders").ok().await?;
    space.has("rollouts/orders", "/status/reason", "NoStatusYet").await?;
    let status = json!({"status": {"phase": "Running", "readySteps": 3}});
    space.kubectl(&format!("patch pipeline orders --subresource=status --type=merge -p '{status}'")).ok().await?;
    for (field, value) in [("childPhase", json!("Running")), ("readySteps", json!(3)), ("reason", json!("Ready"))] {
        space.has("rollouts/orders", &format!("/status/{field}"), value).await?;
    }

    space.edit("rollouts/orders", json!({"spec": {"pipeline": {"steps": ["read", "write"]}}})).await?;
    space.has("pipelines/orders", "/spec/steps", json!(["read", "write"])).await?;

    space.await_garbage_collector().await?;
    space.kubectl("delete rollout orders --cascade=orphan").ok().await?;
    create().await?;
    space.has("rollouts/orders", "/status/reason", "NameTaken").await?;
    assert_eq!(space.field("pipelines/orders", "/spec/steps").await?, Some(json!(["read", "write"])));

    space.trueup("delete orders --orphan").ok().await?;
    space.has("pipelines/orders", "/spec/steps", json!(["read", "enrich", "write"])).await?;
    space.kubectl("delete rollout orders").ok().await?;
    space.lacks("pipelines/orders").await?;
    space.lacks(BUNDLE).await
}
