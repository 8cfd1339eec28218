//! Connections that go silent without being closed.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trueup_core::kubernetes::object::Document;
use trueup_e2e::{Proxy, Run, Service, World, binary, config_map, eventually};
use trueup_runtime::cluster::{Cluster, Event, Request, Settings, Url, Watch};
use trueup_sandbox::Signal;

#[tokio::test]
async fn a_watch_and_writes_get_past_silent_connections() -> Result<()> {
    let world = World::bare().await?;
    let (kubeconfig, proxy) = world.proxied_kubeconfig().await?;
    let cluster = Cluster::new(&Settings { kubeconfig: Some(kubeconfig.into()), context: None }, "test").await?;

    let maps = Url::new("v1", "configmaps", "default");
    let create = |name| Request::create(maps.clone(), Document::new(&config_map(name, json!({}))));
    let mut watch = Watch::new(&cluster, maps.clone());
    while !matches!(watch.next().await, Event::Listed(_)) {}
    cluster.send(create("before")).await?;
    ensure!(matches!(watch.next().await, Event::Changed(_)) && proxy.silence());

    world.cluster.send(create("unseen")).await?;
    let mut write = std::pin::pin!(cluster.send(create("lost")));
    ensure!(futures::poll!(&mut write).is_pending());
    let mut next = async || tokio::time::timeout(trueup_e2e::PATIENCE, watch.next()).await;
    ensure!(matches!(next().await?, Event::Failing(_)) && matches!(next().await?, Event::Resumed));
    let event = next().await?;
    ensure!(matches!(&event, Event::Changed(item) if item.metadata.name == "unseen"), "{event:?}");
    ensure!(matches!(futures::poll!(write), std::task::Poll::Ready(Err(_))), "the lost write is still awaited");
    Ok(cluster.send(create("after")).await.map(drop)?)
}

#[tokio::test]
async fn a_request_gets_past_a_connection_that_goes_silent_in_its_handshake() -> Result<()> {
    let world = World::bare().await?;
    let (kubeconfig, proxy) = world.proxied_kubeconfig().await?;
    let cluster = Cluster::new(&Settings { kubeconfig: Some(kubeconfig.into()), context: None }, "test").await?;

    world.control_plane.api_server.signal(Signal::STOP)?;
    let silence = async {
        eventually(async || {
            ensure!(proxy.bytes() > 0, "no handshake has begun");
            Ok(())
        })
        .await?;
        ensure!(proxy.silence());
        world.control_plane.api_server.signal(Signal::CONT)
    };
    let create = Request::create(Url::new("v1", "configmaps", "default"), Document::new(&config_map("map", json!({}))));
    let (written, silenced) = tokio::join!(cluster.send(create), silence);
    silenced?;
    Ok(written.map(drop)?)
}

#[tokio::test]
async fn no_command_is_left_to_the_silent_connection_of_an_applier() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("app").await?;
    world.services[2].stop().await?;
    let proxy = Proxy::start(world.nats.port).await?;
    let mut run = Run::new(binary("trueup-applier")?, &world.control_plane.kubeconfig, "");
    let host = world.nats.url.rsplit_once(':').context("it has no port")?.0;
    run.command.env("TRUEUP_NATS_URL", format!("{host}:{}", proxy.port));
    let applier = Service::start(run, &world.folder)?;
    let apply = |round: usize, flags: &str| {
        let objects: Vec<_> =
            (0..40).map(|n| config_map(&format!("map-{n}"), json!({"round": round.to_string()}))).collect();
        space.trueup(&format!("apply app -f - {flags}")).objects(&objects).ok()
    };
    apply(0, "").await?;

    // While it is frozen it cannot reconnect, so these commands are sure to be lost.
    applier.server.signal(Signal::STOP)?;
    ensure!(proxy.silence());
    apply(1, "--wait=none").await?;
    let lost = || world.logs().matches("has gone silent").count();
    eventually(async || {
        ensure!(lost() > 0, "no log tells of a lost command");
        Ok(())
    })
    .await?;
    applier.server.signal(Signal::CONT)?;
    eventually(async || {
        ensure!(applier.server.log().contains("available again"), "it is cut off");
        Ok(())
    })
    .await?;

    // It leaves its silent connection behind a moment after it has a new one. NATS alone would take minutes.
    let mut round = 1;
    eventually(async || {
        let before = lost();
        round += 1;
        apply(round, "").await?;
        ensure!(lost() == before, "commands still go to the silent connection");
        Ok(())
    })
    .await
}
