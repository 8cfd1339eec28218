//! A service that cannot do its job hands over, or says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::items;
use trueup_e2e::https::{Https, pair_of};
use trueup_e2e::{Clock, World, config_maps, eventually, webhook, yaml};

#[tokio::test]
async fn replicas_that_are_cut_off_hand_over_and_with_no_watcher_left_nothing_is_ready() -> Result<()> {
    let mut world = World::installed().await?;
    let (first_kubeconfig, first_path) = world.proxied_kubeconfig().await?;
    world.start_services_using(&first_kubeconfig).await?;
    let space = world.space_with_maps("app", 3).await?;
    let (second_kubeconfig, second_path) = world.proxied_kubeconfig().await?;
    world.add_service_using("trueup-watcher", &second_kubeconfig)?;
    world.add_service("trueup-applier", &[])?;
    world.ready().await?;

    first_path.cut();
    space.repairs(0).await?;
    for service in [&world.services[0], &world.services[2]] {
        service.readyz_says("cannot reach the cluster").await?;
        assert_eq!(service.metric(r#"trueup_lacking{need="Bundles"}"#).await?, 1.0);
        ensure!(service.server.log().contains("cannot reach the cluster"));
    }
    space.trueup("sync app --wait=ready").ok().await?;

    second_path.cut();
    space.spoil(1).await?;
    space.is_not_ready("app", "cannot be watched").await?;
    space.trueup("sync app --timeout=2s").exits(1).await?.says(&["cannot be watched"])?;

    first_path.reopen();
    space.is_right(1).await?;
    space.reports("app", "Ready", "Ready").await?;
    second_path.reopen();
    world.ready().await
}

#[tokio::test]
async fn with_no_watcher_running_nothing_is_ready() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space_with_maps("app", 1).await?;
    world.services[0].server.kill();
    space.is_not_ready("app", "no watcher is active").await?;
    world.services[0].server.restart()?;
    space.reports("app", "Ready", "Ready").await.map(drop)
}

#[tokio::test]
async fn a_differ_whose_clock_is_wrong_says_so_and_leaves_its_work_to_another() -> Result<()> {
    let mut world = World::installed().await?;
    let clock = Clock::new(&world.folder)?;
    let environment = clock.environment()?;
    world.add_service("trueup-differ", &environment.each_ref().map(|(name, value)| (*name, value.as_str())))?;
    world.add_service("trueup-watcher", &[])?;
    world.add_service("trueup-applier", &[])?;
    let space = world.space_with_maps("app", 3).await?;

    for seconds in [-7, 3600] {
        clock.skew(seconds)?;
        world.services[0].readyz_says("clock").await?;
        space.is_not_ready("app", "clock").await?;
        space.spoil(0).await?;
        clock.skew(0)?;
        space.is_right(0).await?;
        space.reports("app", "Ready", "Ready").await?;
    }
    // The retry of a write that is refused meanwhile is timed by the wrong clock.
    clock.skew(3600)?;
    world.services[2].readyz_says("clock").await?;
    space.spoil(0).await?;
    space.is_not_ready("app", "clock").await?;
    clock.skew(0)?;
    space.is_right(0).await?;
    space.reports("app", "Ready", "Ready").await?;

    world.add_service("trueup-differ", &[])?.ready().await?;
    clock.skew(60)?;
    eventually(async || {
        ensure!(world.services[3].metric("trueup_partitions").await? == 16.0, "the other has not taken over");
        Ok(())
    })
    .await?;
    space.repairs(1).await?;
    space.trueup("sync app --wait=ready").ok().await.map(drop)
}

/// Converts between versions that differ in nothing, while it is alive.
fn converter(is_alive: Arc<AtomicBool>) -> axum::Router {
    axum::Router::new().fallback(move |Json(mut review): Json<Value>| async move {
        let request = review["request"].take();
        let mut objects = items(&request["objects"]).to_vec();
        objects.iter_mut().for_each(|object| object["apiVersion"] = request["desiredAPIVersion"].clone());
        review["response"] =
            json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
        if is_alive.load(Ordering::Relaxed) { Ok(Json(review)) } else { Err(StatusCode::BAD_GATEWAY) }
    })
}

#[tokio::test]
async fn a_kind_whose_conversion_webhook_dies_is_reported_and_stops_no_other() -> Result<()> {
    let world = World::start().await?;
    let is_alive = Arc::new(AtomicBool::new(true));
    let server = Https::start(&pair_of(&world.control_plane), None, converter(is_alive.clone())).await?;
    let mut crd = yaml(include_str!("inputs/plain-crd.yaml"))?.remove(0);
    let mut second = crd["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    crd["spec"]["versions"].as_array_mut().context("it has no versions")?.push(second);
    let client_config = webhook::client_config(&world.control_plane, &server)?;
    crd["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"clientConfig": client_config, "conversionReviewVersions": ["v1"]}});
    world.kubectl("create -f -").objects(&[crd]).ok().await?;

    let space = world.space_with_maps("app", 1).await?;
    let custom = |version: &str, name: &str| json!({"apiVersion": format!("example.com/{version}"), "kind": "Ok", "metadata": {"name": name}, "spec": {"a": "b"}});
    space.trueup("apply custom -f - --wait=ready").objects(&[custom("v2", "declared")]).ok().await?;
    is_alive.store(false, Ordering::Relaxed);
    space.kubectl("create -f -").objects(&[custom("v1", "unconvertible")]).ok().await?;
    space.is_not_ready("custom", "its kind cannot be watched").await?;
    ensure!(world.services[0].server.log().contains("Ok (example.com/v2) cannot be watched"));
    space.repairs(0).await?;
    space.reports("app", "Ready", "Ready").await?;

    space.kubectl("delete oks.v1.example.com declared --wait=false").ok().await?;
    is_alive.store(true, Ordering::Relaxed);
    space.has("oks.example.com/declared", "/spec/a", "b").await?;
    space.reports("custom", "Ready", "Ready").await?;
    world.ready().await
}

#[tokio::test]
async fn no_command_succeeds_on_the_status_of_services_that_have_stopped() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space_with_maps("app", 2).await?;
    space.quiet("app").await?;
    world.stop_services().await?;
    space.kubectl("delete configmap map-0").ok().await?;
    for command in ["apply app -f - --wait=ready", "apply app -f -", "sync app", "resume app"] {
        let run = space.trueup(&format!("{command} --timeout=1s")).objects(&config_maps(2));
        run.exits(1).await?.says(&["no service has answered yet"])?;
    }
    world.start_services().await?;
    space.trueup("sync app").ok().await?;
    space.get("configmap/map-0").await?;
    let bundle = space.get("bundles.trueup.dev/app").await?;
    assert_eq!(bundle["status"]["refreshed"], bundle["metadata"]["annotations"]["trueup.dev/refresh"]);
    Ok(())
}

#[tokio::test]
async fn a_refresh_ends_a_back_off() -> Result<()> {
    let world = World::start().await?;
    let space = world.existing_space("default");
    let mut audit = world.audit()?;
    space.declare("app", &json!(config_maps(1)), &json!({})).await?;
    space.reports("app", "Synced", "Forbidden").await?;
    space.comes_to_rest().await?;
    let mut tries = || anyhow::Ok(audit.calls()?.iter().filter(|call| call.code == 403).count());
    for _ in 0..5 {
        let before = tries()?;
        space.confirmed("app").await?;
        ensure!(tries()? > before, "the status was confirmed with no new try");
    }
    Ok(())
}
