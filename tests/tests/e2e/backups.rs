//! The steps of the guide to backups.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{as_map, items};
use trueup_e2e::{Space, World, config_map, config_maps, etcd, eventually};

#[tokio::test]
async fn after_a_restore_of_etcd_what_was_declared_then_is_defended() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space_with_maps("app", 3).await?;
    space.quiet("app").await?;
    let uid = space.field("configmap/map-2", "/metadata/uid").await?;
    etcd::save(&world.control_plane)?;
    for round in 0..20 {
        let objects = [config_maps(2), vec![config_map("undone", json!({"round": round.to_string()}))]].concat();
        space.trueup("apply app -f -").objects(&objects).ok().await?;
    }

    etcd::restore(&mut world.control_plane)?;
    eventually(async || space.spoil(2).await).await?;
    space.is_right(2).await?;
    space.trueup("sync app --wait=ready").ok().await?;
    assert_eq!(space.field("configmap/map-2", "/metadata/uid").await?, uid);
    assert_eq!(space.find("configmap/undone").await?, None);
    space.trueup("apply app -f -").objects(&config_maps(1)).ok().await?;
    space.lacks("configmap/map-2").await?;
    world.services.iter_mut().try_for_each(|service| service.is_unharmed())
}

/// What a backup tool keeps of objects: all but what the server assigns.
async fn backup(space: &Space, selection: &str) -> Result<Vec<Value>> {
    let listed = space.kubectl(&format!("get {selection} -o json")).ok().await?.json()?;
    let mut objects = items(&listed["items"]).to_vec();
    for object in &mut objects {
        as_map(&mut object["metadata"]).retain(|field, _| field != "uid" && field != "resourceVersion");
    }
    Ok(objects)
}

#[tokio::test]
async fn a_backup_of_bundles_and_their_revisions_restores_into_another_cluster() -> Result<()> {
    const REVISIONS: &str = "secrets --field-selector type=trueup.dev/revision";
    let first = World::start().await?;
    let space = first.space_with_maps("app", 2).await?;
    space.trueup("apply app -f -").objects(&config_maps(3)).ok().await?;
    let (bundles, mut revisions) = (backup(&space, "bundles").await?, backup(&space, REVISIONS).await?);
    let mut maps = backup(&space, "configmaps").await?;
    ensure!(revisions.len() == 2 && maps.pop().is_some());
    drop(first);

    let mut second = World::start().await?;
    let space = second.space("app").await?;
    space.kubectl("create -f -").objects(&[maps, revisions.clone(), bundles].concat()).ok().await?;
    let uid = space.field("configmap/map-0", "/metadata/uid").await?;
    eventually(async || backup(&space, REVISIONS).await?.is_empty().then_some(()).context("none is collected")).await?;
    // The watcher may have read them before that.
    second.services[0].server.restart()?;
    space.is_not_ready("app", "without its ownerReferences").await?;

    revisions.iter_mut().for_each(|secret| secret["metadata"]["ownerReferences"] = Value::Null);
    space.kubectl("create -f -").objects(&revisions).ok().await?;
    space.trueup("sync app --wait=ready").ok().await?;
    space.repairs(0).await?;
    space.is_right(2).await?;
    assert_eq!(space.field("configmap/map-0", "/metadata/uid").await?, uid);
    space.trueup("rollback app").ok().await?;
    space.lacks("configmap/map-2").await?;

    space.trueup("delete app").ok().await?;
    eventually(async || backup(&space, REVISIONS).await?.is_empty().then_some(()).context("a revision stays")).await
}
