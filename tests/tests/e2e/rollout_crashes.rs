//! Kills one service at each step of a rollout, and of its rollback.

use anyhow::Result;
use trueup_e2e::churn::{ROLLOUT_NAMESPACE, Rollouts};
use trueup_e2e::{SERVICES, World};

async fn kill_at_each_step(name: &str) -> Result<()> {
    let mut world = World::start().await?;
    world.space(ROLLOUT_NAMESPACE).await?;
    let mut rollouts = Rollouts::start(&world.cluster, &world.control_plane.audit_log).await?;
    let service = &mut world.services[SERVICES.iter().position(|service| *service == name).unwrap()];
    let mut kills = 0;
    let mut kill = async || {
        kills += 1;
        service.server.kill();
        service.server.restart()
    };
    rollouts.round(&mut kill).await?;
    assert_eq!(kills, 16);
    Ok(())
}

#[tokio::test]
async fn a_rollout_outlasts_the_watcher() -> Result<()> {
    kill_at_each_step("trueup-watcher").await
}

#[tokio::test]
async fn a_rollout_outlasts_the_differ() -> Result<()> {
    kill_at_each_step("trueup-differ").await
}

#[tokio::test]
async fn a_rollout_outlasts_the_applier() -> Result<()> {
    kill_at_each_step("trueup-applier").await
}
