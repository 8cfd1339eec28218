//! Version 0.1.0 applied hooks as ordinary objects. Upgrading trueup must not run them.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_e2e::jobs::{self, job, while_they_finish};
use trueup_e2e::{World, config_map, project, restart};

use crate::snapshot::{self, Snapshot};

const RECORDING: &str = "tests/releases/0.1.0/hooks.json";

fn revision(setting: &str, migration: &str) -> Vec<Value> {
    let mut token = config_map("token", json!({"v": "1"}));
    token["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install,pre-upgrade"});
    vec![
        config_map("settings", json!({"v": setting})),
        token,
        job("seed", "seed:1", json!({"argocd.argoproj.io/hook": "PostSync"})),
        job("migrate", migration, json!({"helm.sh/hook": "pre-upgrade"})),
    ]
}

#[tokio::test]
#[ignore = "it has been run once, with TRUEUP_BINARIES set to those of 0.1.0"]
async fn hooks_of_the_first_release() -> Result<()> {
    ensure!(!std::fs::exists(project(RECORDING))?, "{RECORDING} exists, and is recorded only once");
    let mut world = World::start().await?;
    let space = world.space("shop").await?;
    // A snapshot lists this kind too.
    space.kubectl(&format!("create -f {}", project("examples/no-status/crd.yaml"))).ok().await?;
    space.trueup("apply app -f -").objects(&revision("1", "migrate:1")).ok().await?;
    for name in ["job/seed", "job/migrate"] {
        jobs::finish(&world.cluster, &space.get(name).await?).await?;
    }
    space.reports("app", "Ready", "Ready").await?;
    world.stop_services().await?;
    Ok(std::fs::write(project(RECORDING), serde_json::to_string_pretty(&snapshot::take(&world).await?)? + "\n")?)
}

#[tokio::test]
async fn what_the_first_release_applied_stays_ordinary_until_its_declaration_changes() -> Result<()> {
    let recording: Snapshot = serde_json::from_str(&std::fs::read_to_string(project(RECORDING))?)?;
    let mut world = World::bare().await?;
    snapshot::restore(&world, &recording).await?;
    let space = world.existing_space("shop");
    space.has("configmap/token", "/data/v", "1").await?;
    let audit = RefCell::new(world.audit()?);
    world.trueup("install").ok().await?;
    world.add_services()?;
    world.ready().await?;
    restart::expect_no_write(&space, "app", &audit, 0).await?;

    space.edit("configmap/token", json!({"data": {"v": "edited"}})).await?;
    space.has("configmap/token", "/data/v", "1").await?;
    let uid = async |name| space.field(name, "/metadata/uid").await?.context("it is gone");
    let before = [uid("job/seed").await?, uid("job/migrate").await?, uid("configmap/token").await?];
    space.trueup("apply app -f - --wait=ready").objects(&revision("2", "migrate:1")).ok().await?.hides(&["hook"])?;
    assert_eq!([uid("job/seed").await?, uid("job/migrate").await?, uid("configmap/token").await?], before);

    let apply = space.trueup("apply app -f - --wait=ready").objects(&revision("3", "migrate:2")).ok();
    while_they_finish(&world.cluster, "shop", apply)
        .await?
        .says(&["pre-upgrade hook Job shop/migrate has succeeded"])?;
    assert_ne!(uid("job/migrate").await?, before[1]);
    assert_eq!(uid("job/seed").await?, before[0]);
    Ok(())
}
