//! The three processes, the bus between them, and what happens when any of those fails.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::object::{Document, Gvk, Resource, text};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::message::{Action, Command, Lane, Reply, Write};
use trueup_e2e::{Run, SERVICES, Service, Space, World, binary, config_map, eventually, project};
use trueup_proto::{Wire, subject};
use trueup_runtime::Readiness;
use trueup_runtime::bus::{Bus, Settings};
use trueup_sandbox::{Folder, Signal};

pub async fn bus(world: &World) -> Result<Bus> {
    let bus = Bus::connect(
        "test",
        &Settings { nats_url: Some(world.nats.url.clone()), ..Default::default() },
        &Readiness::default(),
    )
    .await?;
    bus.connected().await;
    Ok(bus)
}

#[tokio::test]
async fn a_repair_is_one_request_and_rest_is_none() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    space.trueup(&format!("apply shop -f {}", project("examples/drift"))).ok().await?;
    space.quiet("shop").await?;
    let env = "/spec/template/spec/containers/0/env";
    let declared = space.field("deployment/shop", env).await?;
    let listener = bus(&world).await?;
    let (mut states, mut commands) =
        (listener.subscribe("trueup.state.*").await?, listener.subscribe(subject::command(Lane::Repair)).await?);
    listener.flush().await;

    let mut audit = world.audit()?;
    space.kubectl("set env deployment/shop CURRENCY-").ok().await?;
    space.has("deployment/shop", env, declared).await?;
    space
        .has(
            "bundles.trueup.dev/shop",
            "/status/repairs/recent/0/paths",
            json!(["/spec/template/spec/containers/name=app/env/name=CURRENCY"]),
        )
        .await?;
    space.quiet("shop").await?;
    let calls: Vec<_> = audit
        .calls()?
        .iter()
        .filter(|call| !call.uri.contains("/bundles/shop/status") && !call.uri.contains("/events?"))
        .collect();
    ensure!(
        matches!(&calls[..], [call] if call.verb == "patch" && call.account == "system:serviceaccount:shop:trueup"),
        "{calls:#?}"
    );

    let command = commands.next().await.context("there was no command")?;
    let Action::Object { write: Write::Patch(patch), .. } = Command::decode(command.payload)?.action else {
        anyhow::bail!("it was no patch")
    };
    assert_eq!(
        patch.parse()?[0],
        json!({"op": "add", "path": format!("{env}/1"), "value": {"name": "CURRENCY", "value": "EUR"}})
    );
    let trace_id = |context: &trueup_runtime::telemetry::TraceContext| {
        Some(context.0.get("traceparent")?.split('-').nth(1)?.to_owned())
    };
    let observed = loop {
        if let Some(id) = trace_id(&states.next().await.context("the bus has closed")?.trace) {
            break id;
        }
    };
    assert_eq!(Some(observed), trace_id(&command.trace));

    space.kubectl("delete service shop").ok().await?;
    space.has("service/shop", "/spec/ports/0/port", 80).await?;
    space.quiet("shop").await?;
    world.audit()?.expect_none(|_| true).await
}

/// Declares a revision with no wait, and meddles with an object that it keeps.
pub async fn disturb(space: &Space, round: usize) -> Result<()> {
    let objects = [config_map("kept", json!({"value": "right"})), config_map(&format!("round-{round}"), json!({}))];
    space.trueup("apply app -f - --wait=none").objects(&objects).ok().await?;
    space.edit("configmap/kept", json!({"data": {"value": "wrong"}})).await
}

pub async fn recovered(space: &Space, round: usize) -> Result<()> {
    space.has("configmap/kept", "/data/value", "right").await?;
    space.has(&format!("configmap/round-{round}"), "/kind", "ConfigMap").await?;
    space.lacks(&format!("configmap/round-{}", round - 1)).await
}

pub async fn seeded(world: &World) -> Result<(Space, Option<Value>)> {
    let space = world.space("app").await?;
    space
        .trueup("apply app -f -")
        .objects(&[config_map("kept", json!({"value": "right"})), config_map("round-0", json!({}))])
        .ok()
        .await?;
    let uid = space.field("configmap/kept", "/metadata/uid").await?;
    Ok((space, uid))
}

#[tokio::test]
async fn killing_any_service_the_bus_or_the_api_server_loses_nothing() -> Result<()> {
    let mut world = World::start().await?;
    let (space, uid) = seeded(&world).await?;
    for round in 1..=4 {
        let victim = world.services.get_mut(round - 1).map_or(&mut world.nats.server, |service| &mut service.server);
        victim.kill();
        disturb(&space, round).await?;
        victim.restart()?;
        recovered(&space, round).await.with_context(|| format!("round {round}"))?;
    }
    world.control_plane.api_server.restart()?;
    eventually(async || disturb(&space, 5).await).await?;
    recovered(&space, 5).await?;
    assert_eq!(space.field("configmap/kept", "/metadata/uid").await?, uid);
    ensure!(world.services.iter_mut().all(|service| service.server.exit_status().is_none()), "a service has exited");
    Ok(())
}

#[tokio::test]
async fn replicas_take_over_from_frozen_killed_and_stopped_ones() -> Result<()> {
    let mut world = World::start().await?;
    let (space, uid) = seeded(&world).await?;
    world.add_services()?;
    world.ready().await?;
    ensure!(world.services[3].server.log().contains("standing by"), "two watchers are active");
    eventually(async || {
        world.services[4].server.log().contains("8 of 16").then_some(()).context("the differs do not share")
    })
    .await?;

    world.services[..3].iter().try_for_each(|service| service.server.signal(Signal::STOP))?;
    disturb(&space, 1).await?;
    recovered(&space, 1).await?;
    world.services[..3].iter().try_for_each(|service| service.server.signal(Signal::CONT))?;
    disturb(&space, 2).await?;
    recovered(&space, 2).await?;

    world.services[3..].iter_mut().for_each(|service| service.server.kill());
    disturb(&space, 3).await?;
    recovered(&space, 3).await?;

    world.services[3..].iter_mut().try_for_each(|service| service.server.restart())?;
    world.ready().await?;
    for service in &mut world.services[..3] {
        service.stop().await?;
    }
    disturb(&space, 4).await?;
    recovered(&space, 4).await?;
    assert_eq!(space.field("configmap/kept", "/metadata/uid").await?, uid);
    space.lacks("configmap/round-0").await
}

#[tokio::test]
async fn services_wait_for_what_they_lack_and_say_what_it_is() -> Result<()> {
    let mut world = World::bare().await?;
    world.nats.server.kill();
    world.add_services()?;
    for service in &world.services {
        service.readyz_says("cannot connect to NATS").await?;
        ensure!(
            service.probe("/readyz").await?.starts_with("503 ") && service.probe("/healthz").await?.contains("200 OK")
        );
    }
    world.nats.server.restart()?;
    world.services[1].ready().await?;
    for service in [&world.services[0], &world.services[2]] {
        service.readyz_says("trueup install").await?;
    }
    world.trueup("install").ok().await?;
    world.ready().await?;
    ensure!(
        !world.logs().contains(world.nats.url.split([':', '@']).nth(2).context("no password")?),
        "a log shows the password of the bus"
    );

    let folder = Folder::new()?;
    let mut run = Run::new(binary(SERVICES[0])?, Path::new("/nonexistent"), "--log-format json");
    run.command.env("TRUEUP_NATS_URL", &world.nats.url);
    let mut lost = Service::start(run, &folder)?;
    lost.readyz_says("there is no kubeconfig at /nonexistent").await?;
    lost.stop().await?;
    let log = lost.server.log();
    ensure!(log.contains("/nonexistent"), "the log does not say what is lacking: {log}");
    for line in log.lines() {
        serde_json::from_str::<Value>(line)?;
    }

    world.control_plane.api_server.kill();
    world.services[0].readyz_says("cannot reach the cluster").await?;
    world.services[2].readyz_says("cannot reach the cluster").await
}

#[tokio::test]
async fn large_and_odd_objects_pass_through_and_stop_no_other() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("odd").await?;
    // As JSON this is more than one message of the bus holds.
    let (large, odd) = ("\"quoted\"\n".repeat(100_000), "\u{7f}\u{85}\u{2028}\u{1b}[0m \u{1F600} \u{feff}\t");
    let objects = [config_map("large", json!({"text": large})), config_map("odd", json!({"text": odd}))];
    space.trueup("apply sizes -f -").objects(&objects).ok().await?;
    space.has("configmap/odd", "/data/text", odd).await?;
    space.edit("configmap/large", json!({"data": {"text": "small"}})).await?;
    space.has("configmap/large", "/data/text", large).await?;

    space.kubectl(&format!("apply -f {}", project("examples/no-status/crd.yaml"))).ok().await?;
    let pipeline = |name: &str, spec: &str| {
        format!(
            r#"{{"apiVersion":"demo.trueup.dev/v1","kind":"Pipeline","metadata":{{"name":"{name}"}},"spec":{spec}}}"#
        )
    };
    space.trueup("apply plain -f -").stdin(pipeline("plain", r#"{"lanes":1}"#)).ok().await?;
    let deep = pipeline("deep", &format!("{}1{}", r#"{"a":"#.repeat(1000), "}".repeat(1000)));
    space.kubectl("create -f -").stdin(deep.clone()).ok().await?;
    let bundle = format!(
        r#"{{"apiVersion":"trueup.dev/v1alpha1","kind":"Bundle","metadata":{{"name":"deep"}},"spec":{{"resources":[{deep}]}}}}"#
    );
    space.kubectl("create -f -").stdin(bundle).ok().await?;
    // The server takes this date, which is past the last that trueup can hold.
    let hold = json!({"kind": "ConfigMap", "name": "any", "until": "9999-12-31T23:59:59Z"});
    space.declare("malformed", &json!([config_map("unborn", json!({}))]), &json!({"holds": [hold]})).await?;
    let status = space.reports("malformed", "Synced", "Invalid").await?;
    ensure!(status.to_string().contains("the spec cannot be read"), "{status}");
    let forged = json!({"status": {"objects": [{"kind": "Pipeline", "name": "plain", "sync": "Nonsense"}]}});
    space.kubectl(&format!("patch bundle plain --subresource=status --type=merge -p '{forged}'")).ok().await?;
    space.has("bundles.trueup.dev/plain", "/status/objects/0/sync", "InSync").await?;

    // With its metadata this is close to the 1.5 MiB that etcd takes.
    let huge = "x".repeat(1_560_000);
    space
        .trueup("apply huge -f -")
        .stdin(pipeline("huge", &json!({"text": huge, "lanes": 1}).to_string()))
        .ok()
        .await?;
    space.edit("pipelines/huge", json!({"spec": {"lanes": 2}})).await?;
    space.has("pipelines/huge", "/spec/lanes", 1).await?;

    space.edit("pipelines/plain", json!({"spec": {"lanes": 2}})).await?;
    space.has("pipelines/plain", "/spec/lanes", 1).await?;
    space.kubectl("wait bundle/deep --for=jsonpath={.status.conditions[1].reason}=Invalid --timeout=60s").ok().await?;
    space.reports("plain", "Healthy", "NoStatusYet").await?;
    ensure!(!world.logs().contains("ERROR") && !world.logs().contains("WARN"), "{}", world.logs());
    Ok(())
}

#[tokio::test]
async fn the_applier_drops_commands_that_are_out_of_date() -> Result<()> {
    let world = World::start().await?;
    let (space, _) = seeded(&world).await?;
    space.kubectl("create configmap target").ok().await?;
    space.trueup("suspend app").ok().await?;
    space.trueup("resume app").ok().await?;
    let (bundle, target) = (
        space.get("bundles.trueup.dev/app").await?["metadata"].take(),
        space.get("configmap/target").await?["metadata"].take(),
    );
    let delete = |uid: &Value, resource_version: &str| Action::Object {
        fingerprint: None,
        resource: Resource { gvk: Gvk::new("v1", "ConfigMap"), plural: "configmaps".into(), namespaced: true },
        namespace: "app".into(),
        name: "target".into(),
        write: Write::Delete { uid: text(uid).into(), resource_version: resource_version.into(), orphan: false },
        dry_run: false,
    };
    let valid = Command {
        bundle_version: None,
        bundle: BundleId { namespace: "app".into(), name: "app".into(), uid: text(&bundle["uid"]).into() },
        generation: bundle["generation"].as_i64().context("no generation")?,
        deadline: jiff::Timestamp::MAX - jiff::SignedDuration::from_hours(1),
        action: delete(&target["uid"], text(&target["resourceVersion"])),
    };
    let bus = bus(&world).await?;
    let send = async |command: Command| {
        anyhow::Ok(Reply::decode(bus.request(subject::command(Lane::Bulk), command.encode()).await?)?.outcome)
    };
    for stale in [
        Command { generation: valid.generation - 1, ..valid.clone() },
        Command { bundle: BundleId { uid: "an-earlier-bundle".into(), ..valid.bundle.clone() }, ..valid.clone() },
        Command { deadline: jiff::Timestamp::UNIX_EPOCH, ..valid.clone() },
        Command { action: delete(&bundle["uid"], text(&target["resourceVersion"])), ..valid.clone() },
        Command { action: delete(&target["uid"], "1"), ..valid.clone() },
    ] {
        assert_eq!(
            send(stale.clone()).await?.map_err(|refusal| refusal.category),
            Err(Category::Conflict),
            "{stale:?}"
        );
    }
    ensure!(
        Reply::decode(bus.request(subject::command(Lane::Bulk), Document::new(&"junk").0).await?)?.outcome.is_err()
    );
    space.get("configmap/target").await?;
    ensure!(send(valid).await?.is_ok());
    space.lacks("configmap/target").await
}
