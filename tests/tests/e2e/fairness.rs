//! What one namespace, or one busy object, does must not stop the rest.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_e2e::webhook::{Mood, Webhook};
use trueup_e2e::{FailingApi, PATIENCE, Protocol, Proxy, World, config_map, config_maps, eventually};
use trueup_runtime::cluster::{Request, Url};

#[tokio::test]
async fn a_namespace_whose_webhook_hangs_holds_up_no_other() -> Result<()> {
    let world = World::start().await?;
    let (stuck, space) = (world.space("stuck").await?, world.space_with_maps("app", 1).await?);
    let webhook = Webhook::start(&world.cluster, &world.control_plane, "stuck").await?;
    let trial = "create configmap trial --dry-run=server --as system:serviceaccount:stuck:trueup";
    while !webhook.is_called(1, Duration::from_millis(100)).await {
        stuck.kubectl(trial).ok().await?;
    }
    webhook.set_mood(Mood::HANGING);
    let mut audit = world.audit()?;
    for bundle in 0..8 {
        let objects: Vec<_> = (0..50).map(|number| config_map(&format!("map-{bundle}-{number}"), json!({}))).collect();
        stuck.declare(&format!("bundle-{bundle}"), &json!(objects), &json!({})).await?;
    }
    ensure!(webhook.is_called(30, PATIENCE).await);

    space.repairs(0).await?;
    space.trueup("apply app -f -").objects(&config_maps(2)).ok().await?;
    let ended = audit.calls()?.iter().find(|call| call.account.contains(":stuck:"));
    ensure!(ended.is_none(), "the other namespace has had to wait for {ended:?}");
    Ok(())
}

#[tokio::test]
async fn an_object_whose_status_never_rests_is_changed_repaired_and_pruned_over_a_slow_link() -> Result<()> {
    let mut world = World::installed().await?;
    let proxy = Proxy::start_with(world.control_plane.api_port, Protocol::Tcp, Duration::from_millis(50)).await?;
    world.start_services_using(&world.kubeconfig_with(|cluster, _| cluster["server"] = proxy.url().into())?).await?;
    let space = world.space("app").await?;
    let quota = |pods: &str| json!([{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "busy"}, "spec": {"hard": {"pods": pods}}}]);
    space.declare("app", &quota("1"), &json!({})).await?;
    space.reports("app", "Synced", "InSync").await?;

    let churn = async {
        let status = Url::new("v1", "resourcequotas", "app").join("busy").join("status");
        for used in 0.. {
            let patch = json!({"status": {"used": {"pods": format!("{used}")}}});
            let _ = space.cluster.send(Request::merge_patch(status.clone(), &patch).manager("controller")).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let story = async {
        space.declare("app", &quota("2"), &json!({})).await?;
        space.has("resourcequota/busy", "/spec/hard/pods", "2").await?;
        space.edit("resourcequota/busy", json!({"spec": {"hard": {"pods": "9"}}})).await?;
        space.has("resourcequota/busy", "/spec/hard/pods", "2").await?;
        space.declare("app", &json!([]), &json!({})).await?;
        space.lacks("resourcequota/busy").await
    };
    tokio::select! {
        () = churn => unreachable!("it never ends"),
        ended = story => ended,
    }
}

#[tokio::test]
async fn a_namespace_past_its_share_of_memory_is_refused_until_it_has_room() -> Result<()> {
    let mut world = World::installed().await?;
    world.add_services_with(&[("TRUEUP_NAMESPACE_MIB", "1")])?;
    let (greedy, other) = (world.space("greedy").await?, world.space("other").await?);
    let large = |name: &str| [config_map(name, json!({"text": "x".repeat(600_000)}))];
    greedy.trueup("apply first -f -").objects(&large("first")).ok().await?;
    let second = greedy.trueup("apply second -f -").objects(&large("second"));
    second.exits(1).await?.says(&["over 1 MiB", "TRUEUP_NAMESPACE_MIB"])?;
    other.trueup("apply first -f -").objects(&large("first")).ok().await?;
    greedy.trueup("apply first -f -").objects(&[config_map("first", json!({}))]).ok().await?;
    greedy.trueup("sync second").ok().await.map(drop)
}

#[tokio::test]
async fn revisions_that_cannot_be_fetched_delay_no_other_bundle() -> Result<()> {
    let mut world = World::installed().await?;
    let api = FailingApi::start(&world).await?;
    world.start_services_using(&api.kubeconfig).await?;
    let (broken, space) = (world.space("broken").await?, world.space_with_maps("app", 1).await?);
    api.stall("/api/v1/namespaces/broken/secrets/");
    for bundle in 0..3 {
        broken.trueup(&format!("apply bundle-{bundle} -f - --wait=none")).objects(&config_maps(1)).ok().await?;
    }
    space.trueup("apply app -f - --timeout=30s").objects(&config_maps(2)).ok().await?;
    assert_eq!(api.times_of(|uri| uri.contains("/namespaces/broken/secrets/")).len(), 3);
    Ok(())
}

#[tokio::test]
async fn unknown_kinds_share_their_discovery_and_too_many_are_refused() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    let unknown = |count: usize| -> Value {
        let object =
            |number| json!({"apiVersion": "apps/v1", "kind": format!("Kind{number}"), "metadata": {"name": "a"}});
        (0..count).map(object).collect()
    };
    let mut audit = world.audit()?;
    space.declare("many", &unknown(500), &json!({})).await?;
    eventually(async || {
        let status = space.reports("many", "Synced", "KindUnknown").await?;
        ensure!(!status["objects"].to_string().contains("Progressing"), "some are still looked for");
        Ok(())
    })
    .await?;
    let requests = audit.calls()?.iter().filter(|call| call.uri.starts_with("/apis/apps")).count();
    ensure!(requests < 250, "500 kinds have cost {requests} requests");

    space.declare("too-many", &unknown(501), &json!({})).await?;
    space.is_not_ready("too-many", "a Bundle may have 500").await?;
    let paths: Vec<_> = (0..80_000).map(|number| format!("/{number}")).collect();
    space.declare("ignoring", &json!([]), &json!({"ignore": [{"kind": "ConfigMap", "paths": paths}]})).await?;
    space.is_not_ready("ignoring", "a Bundle may have 2000").await
}
