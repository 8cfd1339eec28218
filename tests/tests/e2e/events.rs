//! Kubernetes Events, and `trueup events` with no gateway.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{World, config_map, eventually};
use trueup_sandbox::Server;

#[tokio::test]
async fn events_tell_a_bundles_story_and_a_storm_of_repairs_hides_no_problem() -> Result<()> {
    let world = World::from_chart().await?;
    let space = world.space("story").await?;
    space.trueup("events").ok().await?.says(&["no recent events"])?;
    let follower = Server::start(space.trueup("events app --follow").command, world.folder.path().join("events.log"))?;
    let (kept, broken) =
        (config_map("kept", json!({"key": "right"})), config_map("broken", json!({"no key\u{1b}[2J": ""})));
    space.trueup("apply app -f -").objects(&[kept.clone(), config_map("old", json!({}))]).ok().await?;
    space.edit("configmap/kept", json!({"data": {"key": "wrong"}})).await?;
    space.has("bundles.trueup.dev/app", "/status/repairs/count", 1).await?;
    space.trueup("apply app -f -").objects(&[kept.clone(), broken.clone()]).exits(1).await?;
    space.trueup("apply app -f -").objects(&[kept, config_map("broken", json!({}))]).ok().await?;

    let story = [
        "put back /data/key",
        "a change by meddler",
        "Invalid",
        "ConfigMap story/old: deleted it",
        "no longer Invalid",
    ];
    eventually(async || space.kubectl("describe bundles.trueup.dev app").ok().await?.says(&story)?.says(&["Warning"]))
        .await?;
    eventually(async || {
        story.iter().all(|part| follower.log().contains(part)).then_some(()).with_context(|| follower.log())
    })
    .await?;
    ensure!(!follower.log().contains('\u{1b}'));
    let listed = world.trueup("events -A -o json").ok().await?.hides(&["right", "wrong"])?.json()?;
    let types: Vec<_> = items(&listed).iter().map(|record| text(&record["type"])).collect();
    ensure!(types.len() == 4 && types[..2] == ["Repaired", "Problem"], "{listed}");
    assert_eq!(space.trueup("events another -o json").ok().await?.json()?, json!([]));

    let mut many: Vec<_> = (0..150).map(|number| config_map(&format!("many-{number}"), json!({}))).collect();
    space.trueup("apply storm -f -").objects(&many).ok().await?;
    let delete_all = trueup_runtime::cluster::Request::delete(
        trueup_runtime::cluster::Url::new("v1", "configmaps", "story"),
        json!({}),
    );
    space.cluster.send(delete_all).await?;
    space.has("bundles.trueup.dev/storm", "/status/repairs/count", 150).await?;
    many.push(broken);
    many[150]["metadata"]["name"] = "worse".into();
    space.trueup("apply storm -f -").objects(&many).exits(1).await?;
    eventually(async || {
        space.kubectl("events --for bundle/storm --types Warning").ok().await?.says(&["worse", "left out"])
    })
    .await?;
    let written = items(&space.trueup("events storm -o json").ok().await?.json()?).len();
    ensure!((20..60).contains(&written), "150 repairs have made {written} Events");
    Ok(())
}
