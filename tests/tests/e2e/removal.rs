//! Taking trueup, or a whole namespace, away.

use anyhow::{Result, ensure};
use serde_json::json;
use trueup_e2e::{World, config_map, eventually};

async fn populate(world: &World, bundles: usize) -> Result<()> {
    let space = world.space("work").await?;
    for number in 0..bundles {
        space
            .declare(
                &format!("b{number}"),
                &json!([config_map(&format!("load-{number}"), json!({"a": "1", "b": "2"}))]),
                &json!({}),
            )
            .await?;
    }
    for number in 0..bundles {
        space.reports(&format!("b{number}"), "Synced", "InSync").await?;
    }
    Ok(())
}

async fn survivors(world: &World) -> Result<usize> {
    Ok(world.kubectl("get configmaps -n work -o name").ok().await?.stdout.matches("load-").count())
}

#[tokio::test]
async fn neither_deleting_the_crd_nor_uninstalling_deletes_a_workload() -> Result<()> {
    let mut world = World::start().await?;
    populate(&world, 20).await?;
    let mut audit = world.audit()?;
    world.kubectl("delete crd bundles.trueup.dev --timeout=60s").ok().await?;
    audit.expect_none(|call| call.verb == "delete").await?;
    assert_eq!(survivors(&world).await?, 20);
    let space = world.existing_space("work");
    assert_eq!(space.field("configmap/load-0", "/metadata/annotations").await?, None);

    world.trueup("install").ok().await?;
    populate(&world, 5).await?;
    for service in &mut world.services {
        service.stop().await?;
    }
    world.trueup("uninstall").ok().await?.says(&["5 Bundles"])?;
    world.trueup("uninstall").ok().await?;
    ensure!(space.find("crd/bundles.trueup.dev").await?.is_none());
    assert_eq!(survivors(&world).await?, 20);

    // What still carries the tracking of a vanished Bundle is adopted, and loses no field.
    world.trueup("install").ok().await?;
    world.services.iter_mut().try_for_each(|service| service.server.restart())?;
    for value in ["3", "4"] {
        space.trueup("apply b0 -f -").objects(&[config_map("load-0", json!({"a": value}))]).ok().await?;
        space.has("configmap/load-0", "/data", json!({"a": value, "b": "2"})).await?;
    }
    assert_eq!(survivors(&world).await?, 20);
    Ok(())
}

#[tokio::test]
async fn a_bundle_does_not_keep_its_namespace_and_an_unreadable_revision_prunes_nothing() -> Result<()> {
    let mut world = World::start().await?;
    world.trueup("grant -n doomed").ok().await?;
    let (space, objects) =
        (world.existing_space("doomed"), [config_map("one", json!({})), config_map("two", json!({}))]);
    space.trueup("apply app -f -").objects(&objects).ok().await?;
    space.kubectl("delete secrets --field-selector type=trueup.dev/revision").ok().await?;
    world.services[0].stop().await?;
    world.services[0].server.restart()?;
    let status = space.reports("app", "Synced", "Invalid").await?;
    ensure!(status.to_string().contains("run `trueup apply` again"), "{status}");
    world.audit()?.expect_none(|call| call.verb == "delete").await?;
    space.trueup("apply app -f -").objects(&objects).ok().await?.says(&["0 created, 0 changed, 0 pruned"])?;

    space.kubectl("delete rolebinding trueup").ok().await?;
    eventually(async || {
        space.kubectl("auth can-i delete configmaps --as system:serviceaccount:doomed:trueup").exits(1).await
    })
    .await?;
    eventually(async || space.trueup("delete app --timeout 1s").exits(1).await?.says(&["Forbidden", "trueup grant"]))
        .await?;
    world.kubectl("delete namespace doomed --timeout=90s").ok().await.map(drop)
}
