//! `./dev test-pods`: trueup from its chart, and its workloads, as real pods on one node.

mod node;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::browser::Browser;
use trueup_e2e::{Run, Space, World, config_map, config_maps, eventually, project};
use trueup_sandbox::{GitServer, Repository, Server, free_port};

use self::node::{ADDRESS, Node};

const CHART_FLAGS: &str = "--create-namespace --wait --timeout 2m --set nats.image=trueup-stand-in/nats:local \
    --set image.tag=latest,image.pullPolicy=Never";
const SERVE: &str = "echo serving $GREETING; trap exit TERM; touch /tmp/ready; sleep 9999 & wait";
const CRASH: &str = "echo 'reading the settings'; echo 'DATABASE_URL is not set' >&2; exit 3";

#[tokio::test]
async fn trueup_is_upgraded_under_load_and_takes_pushes_to_real_pods() -> Result<()> {
    let folder = std::env::var("TRUEUP_PODS").context("run ./dev test-pods")?;
    let node = Node::start(&folder).await?;
    let story = async {
        upgrade_under_load(&node.world, &Path::new(&folder).join("first")).await?;
        follow_pushes(&node.world).await
    };
    let Err(error) = story.await else { return Ok(()) };
    let state = node.world.kubectl("get pods -A").run().await?.stdout;
    Err(error.context(format!("{}\n{state}", node.logs())))
}

async fn helm(world: &World, chart: &Path, flags: &str) -> Result<()> {
    world.helm(&format!("upgrade --install trueup {} {CHART_FLAGS} {flags}", chart.display()))?.ok().await.map(drop)
}

/// `first` has the source and the binaries of the first release.
async fn upgrade_under_load(world: &World, first: &Path) -> Result<()> {
    helm(world, &first.join("deploy/helm/trueup"), "--set image.repository=trueup-stand-in/first").await?;
    let old = |line: &str| Run::new(first.join("target/debug/trueup"), &world.control_plane.kubeconfig, line);
    old("grant -n load").ok().await?;
    old("apply load -n load -f -").objects(&config_maps(100)).ok().await?;
    let space = world.existing_space("load");
    let uids = async || space.kubectl("get configmaps -o jsonpath={..uid}").ok().await.map(|ran| ran.stdout);
    let (before, done) = (uids().await?, CancellationToken::new());

    let upgrade = async {
        let _done = done.drop_guard_ref();
        let images =
            "--set image.repository=trueup-stand-in/services,renderer.image.repository=trueup-stand-in/renderer";
        helm(world, Path::new(&project("deploy/helm/trueup")), images).await
    };
    let meddle = async {
        let mut repairs = 0;
        while !done.is_cancelled() {
            space.repairs(repairs % 100).await?;
            repairs += 1;
        }
        anyhow::Ok(repairs)
    };
    let ((), repairs) = tokio::try_join!(upgrade, meddle)?;
    println!("{repairs} edits were repaired during the upgrade");
    space.confirmed("load").await?;
    space.repairs(0).await?;
    ensure!(repairs > 1 && uids().await? == before, "an object has been made anew");
    Ok(())
}

fn pod(script: &str, settings: &str) -> Value {
    let container = json!({
        "name": "app",
        "image": "trueup-stand-in/shell",
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", script],
        "envFrom": [{"configMapRef": {"name": settings, "optional": true}}],
    });
    json!({"containers": [container], "automountServiceAccountToken": false})
}

fn deployment(name: &str, replicas: u32, script: &str, settings: &str) -> Value {
    let (labels, mut spec) = (json!({"app": name}), pod(script, settings));
    spec["containers"][0]["readinessProbe"] = json!({"exec": {"command": ["ls", "/tmp/ready"]}, "periodSeconds": 1});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn push(repository: &Repository, subject: &str, script: &str, settings: &str) -> Result<()> {
    let mut migration = pod("echo migrated", settings);
    migration["restartPolicy"] = "Never".into();
    let metadata = json!({"name": "migrate", "annotations": {"trueup.dev/hook": "pre-install,pre-upgrade"}});
    let objects = [
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": migration}}}),
        config_map(settings, json!({"GREETING": settings})),
        deployment("checkout", 2, script, settings),
        deployment("catalog", 1, SERVE, "none"),
    ];
    repository.write("shop.yaml", objects.map(|object| object.to_string()).join("\n---\n"))?;
    repository.write("kustomization.yaml", "resources: [shop.yaml]")?;
    repository.push(subject).map(drop)
}

async fn follow_pushes(world: &World) -> Result<()> {
    let (git, shop) = (GitServer::start_on(ADDRESS.parse()?).await?, world.space("shop").await?);
    let repository = git.repository("shop")?;
    let apply = || shop.trueup(&format!("apply shop --git {} --wait=ready --timeout 30s", repository.url));
    push(&repository, "Open the shop", SERVE, "settings-1")?;
    apply().ok().await?;
    shop.kubectl("logs job/migrate").ok().await?.says(&["migrated"])?;
    let first_run = shop.uid("job/migrate").await?;

    push(&repository, "Change the greeting", SERVE, "settings-2")?;
    tokio::try_join!(apply().ok(), settings_outlive_their_pods(&shop))?;
    ensure!(shop.uid("job/migrate").await? != first_run, "the hook has not run again");
    shop.kubectl("logs deployment/checkout").ok().await?.says(&["serving settings-2"])?;

    push(&repository, "Move to the new database", CRASH, "settings-3")?;
    apply().exits(1).await?.says(&["Deployment shop/checkout", "exited with 3", "DATABASE_URL is not set"])?;
    shop.get("configmap/settings-2").await.context("the old pods still serve")?;
    let port = free_port()?;
    let forward = world.kubectl(&format!("port-forward -n trueup-system deployment/trueup-gateway {port}:7783"));
    let _forward = Server::start(forward.command, world.folder.path().join("forward.log"))?;
    let browser = Browser::signed_in(port, &world.control_plane.token).await?;
    browser.resize(1360, 960).await?;
    browser.click("[data-bundle='shop/shop'] a").await?;
    browser.shows(".node.problem[data-node^=Pod]", &["exited with 3"]).await?;
    browser.shows("#rollout .hooks", &["migrate", "Succeeded"]).await?;
    browser.screenshots("crash-loop").await?;
    browser.click(".node.problem[data-node^=Pod] a").await?;
    browser.shows("[data-container=app]", &["DATABASE_URL is not set"]).await?;
    browser.shows("#events", &["BackOff"]).await?;
    browser.screenshots("crash-loop-pod").await?;
    browser.click("[data-action=rollback]").await?;
    browser.click("#action-confirm").await?;
    browser.shows(".summary > header", &["Ready", "Pinned"]).await?;
    browser.close().await
}

/// Returns once the first ConfigMap is gone. Until then, two pods must be ready at all times.
async fn settings_outlive_their_pods(shop: &Space) -> Result<()> {
    let verdict = eventually(async || {
        let is_gone = shop.find("configmap/settings-1").await?.is_none();
        let pods = shop.kubectl("get pods -l app=checkout -o json").ok().await?.json()?;
        let is_running =
            |pod: &&Value| text(&pod["status"]["phase"]) == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
        let running: Vec<&Value> = items(&pods["items"]).iter().filter(is_running).collect();
        let ready = running.iter().filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true).count();
        let has_user = running.iter().any(|pod| pod["spec"].to_string().contains("settings-1"));
        ensure!(is_gone || ready < 2, "settings-1 is not pruned");
        Ok((ready, has_user))
    });
    let (ready, has_user) = verdict.await?;
    ensure!(ready >= 2, "the update has left only {ready} pods ready");
    ensure!(!has_user, "settings-1 has gone before a pod that uses it");
    Ok(())
}
