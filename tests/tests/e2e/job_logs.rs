//! A Job that fails in a lower wave, with a stand-in for the kubelet that has its log.

use anyhow::Result;
use serde_json::json;
use trueup_e2e::jobs::{CRASH, job, while_they_finish};
use trueup_e2e::{World, config_map};

#[tokio::test]
async fn apply_ends_at_once_with_the_cause_and_the_last_lines_of_the_log() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let _kubelet = world.kubelet("applying 0042\n\u{1b}[2Jcolumn \"price\" does not exist\n").await?;
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "migrate-x", "labels": {"job-name": "migrate"}},
        "spec": {"nodeName": "node", "restartPolicy": "Never", "containers": [{"name": "run", "image": CRASH}]},
    });
    space.kubectl("create -f -").objects(&[pod]).ok().await?;
    space
        .kubectl(r#"patch pod migrate-x --subresource=status --type=merge -p '{"status":{"phase":"Failed"}}'"#)
        .ok()
        .await?;

    let objects = [job("migrate", CRASH, json!({"trueup.dev/wave": "-1"})), config_map("settings", json!({}))];
    let apply = space.trueup("apply app -f -").objects(&objects).exits(1);
    let failed = while_they_finish(&world.cluster, "shop", apply).await?;
    let told = [
        "Job shop/migrate is Degraded",
        "BackoffLimitExceeded",
        "to run it again",
        "| applying 0042",
        "\"price\" does not exist",
    ];
    failed.says(&told)?.hides(&["timed out", "\u{1b}"])?;

    let first = space.field("job/migrate", "/metadata/uid").await?;
    space.kubectl("delete job/migrate --wait=false").ok().await?;
    space.reports("app", "RolledOut", "Progressing").await?;
    space.has("job/migrate", "/kind", "Job").await?;
    assert_ne!(space.field("job/migrate", "/metadata/uid").await?, first);
    Ok(())
}
