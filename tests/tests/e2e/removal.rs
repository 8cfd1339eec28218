//! Taking trueup, or a whole namespace, away.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use trueup_e2e::{World, config_map, eventually, throttling};
use trueup_runtime::cluster::{Request, Url};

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
    let mut audit = world.audit()?;
    space.kubectl("delete secrets --field-selector type=trueup.dev/revision").ok().await?;
    world.services[0].stop().await?;
    world.services[0].server.restart()?;
    let status = space.reports("app", "Synced", "Invalid").await?;
    ensure!(status.to_string().contains("run `trueup apply` again"), "{status}");
    audit.expect_none(|call| call.verb == "delete").await?;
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

#[tokio::test]
async fn an_object_that_moves_to_a_revision_which_cannot_be_read_yet_is_not_pruned() -> Result<()> {
    let world = World::from_chart().await?;
    let (space, moving) = (world.space("app").await?, [config_map("moving", json!({}))]);
    space.declare("old", &json!(moving), &json!({})).await?;
    space.reports("old", "Synced", "InSync").await?;
    let uid = space.field("configmap/moving", "/metadata/uid").await?;

    let throttling = throttling::start(&world.cluster, "secrets").await?;
    let account = "--as system:serviceaccount:app:trueup";
    let without_retries = world.cluster.for_service("test");
    // An upload that never ends is the one request that gets through.
    let _upload = eventually(async || {
        let upload = space.kubectl(&format!("create --raw /api/v1/namespaces/app/secrets -f - {account}")).command;
        let upload = tokio::process::Command::from(upload).stdin(Stdio::piped()).kill_on_drop(true).spawn()?;
        let url = Url::secrets("app").join("any");
        for _ in 0..10 {
            let reply = without_retries.send(Request::get(url.clone()).as_account("app", "trueup")).await;
            if reply.is_err_and(|error| error.code() == Some(429)) {
                return Ok(upload);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        bail!("nothing is throttled")
    })
    .await?;

    let mut audit = world.audit()?;
    space.trueup("apply new -f - --wait=none").objects(&moving).ok().await?;
    space.declare("old", &json!([]), &json!({})).await?;
    // A read that is refused, and not merely put off, is given up at its fourth try.
    eventually(async || {
        let tries = audit.calls()?.iter().filter(|call| call.code == 429).count();
        (tries > 4).then_some(()).context("the revision is not being read")
    })
    .await?;
    throttling.end(&world.cluster).await?;

    space.reports("new", "Synced", "InSync").await?;
    space.reports("old", "Synced", "InSync").await?;
    assert_eq!(space.field("configmap/moving", "/metadata/uid").await?, uid);
    Ok(())
}
