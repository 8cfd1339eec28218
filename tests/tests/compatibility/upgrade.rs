//! Today's services open a cluster that a release has written.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{Space, World, config_map, eventually, project, restart, yaml};

use crate::releases::{expect_kept, recorded};
use crate::snapshot::{self, Snapshot};

const BUNDLES: [&str; 2] = ["packed", "inline"];

#[derive(Serialize, Deserialize)]
pub struct Recording {
    /// What the release's `trueup history packed` printed.
    history: Value,
    /// What the release's `trueup events` printed.
    events: Value,
    pub objects: Snapshot,
}

impl Recording {
    pub fn of_each_release() -> Result<Vec<Self>> {
        recorded("cluster.json")?.iter().map(|(_, text)| Ok(serde_json::from_str(text)?)).collect()
    }
}

fn secret(name: &str, password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": password}})
}

/// A revision of the Bundle `packed`.
fn revision(number: usize) -> Result<Vec<Value>> {
    let mut objects = yaml(
        "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: 'web:1', env: [{name: A, value: a}], resources: {limits: {cpu: 0.5}}}]}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, imagePullSecrets: [{name: depot}]}
---
{apiVersion: demo.trueup.dev/v1, kind: Pipeline, metadata: {name: orders}, spec: {steps: [read, write]}}
",
    )?;
    objects.push(secret("login", &format!("word-{number}")));
    objects.push(config_map("prices", json!({"tea": number.to_string(), format!("only-in-{number}"): "yes"})));
    objects.push(config_map(&format!("only-in-{number}"), json!({})));
    Ok(objects)
}

fn inline_objects() -> Vec<Value> {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "run", "image": "migrate:1"}]});
    let job = |name: &str| {
        let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
    };
    vec![
        job("finished"),
        job("running"),
        secret("inline", "word"),
        config_map("notes", json!({"text": "declared", "ignored": "declared"})),
        config_map("spare", json!({})),
    ]
}

fn inline_options() -> Value {
    json!({
        "ignore": [{"kind": "ConfigMap", "name": "notes", "paths": ["/data/ignored"]}],
        "health": [{"kind": "ConfigMap", "healthy": "true", "degraded": "false"}],
        "holds": [{"kind": "ConfigMap", "name": "other", "namespace": "shop", "until": "2999-01-01T00:00:00Z"}],
    })
}

/// Has the binaries that are being recorded write a cluster.
pub async fn record() -> Result<Recording> {
    let mut world = World::start().await?;
    let space = world.space("shop").await?;
    space.kubectl(&format!("create -f {}", project("examples/no-status/crd.yaml"))).ok().await?;
    space.kubectl("wait crd --all --for=condition=Established").ok().await?;
    space.kubectl("create configmap prices --from-literal=foreign=kept --field-manager=helm").ok().await?;
    for number in 1..=3 {
        space.trueup("apply packed -f -").objects(&revision(number)?).ok().await?;
    }
    space.trueup("rollback packed").ok().await?;
    let autoscale = r#"patch deployment web --subresource=scale --type=merge -p '{"spec":{"replicas":5}}'"#;
    space.kubectl(&format!("{autoscale} --field-manager=kube-controller-manager")).ok().await?;
    space
        .has("bundles.trueup.dev/packed", "/status/objects/kind=Deployment/yielded", json!(["/spec/replicas"]))
        .await?;
    space.edit("configmap/prices", json!({"data": {"tea": "0"}})).await?;
    space.has("bundles.trueup.dev/packed", "/status/repairs/count", 1).await?;

    space.declare("inline", &json!(inline_objects()), &inline_options()).await?;
    space.reports("inline", "Synced", "InSync").await?;
    space.edit("configmap/notes", json!({"data": {"ignored": "edited"}})).await?;
    finish_and_delete_job(&space).await?;
    for bundle in BUNDLES {
        space.quiet(bundle).await?;
    }
    world.stop_services().await?;
    Ok(Recording {
        history: space.trueup("history packed -o json").ok().await?.json()?,
        events: space.trueup("events -o json").ok().await?.json()?,
        objects: snapshot::take(&world).await?,
    })
}

/// Does what the controllers of Jobs and of their time to live would.
async fn finish_and_delete_job(space: &Space) -> Result<()> {
    let end = "2024-03-01T10:01:00Z";
    let conditions = ["SuccessCriteriaMet", "Complete"]
        .map(|name| json!({"type": name, "status": "True", "lastTransitionTime": end}));
    let status = json!({"startTime": end, "completionTime": end, "succeeded": 1, "conditions": conditions});
    let patch = space.kubectl("patch job finished --subresource=status --type=merge --patch-file=/dev/stdin");
    patch.stdin(json!({"status": status}).to_string()).ok().await?;
    space.has("bundles.trueup.dev/inline", "/status/jobs/name=finished/health", "Healthy").await?;
    space.kubectl("delete job finished").ok().await?;
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_a_release_wrote_opens_with_no_write_and_goes_on_working() -> Result<()> {
    for recording in Recording::of_each_release()? {
        let mut world = World::bare().await?;
        snapshot::restore(&world, &recording.objects).await?;
        eventually(async || expect_objects_as_recorded(&world, &recording).await).await?;

        let space = world.existing_space("shop");
        let audit = RefCell::new(world.audit()?);
        world.trueup("install").ok().await?;
        world.add_services()?;
        world.ready().await?;
        for bundle in BUNDLES {
            restart::expect_no_write(&space, bundle, &audit, 0).await?;
        }
        expect_objects_as_recorded(&world, &recording).await?;
        expect_history_as_recorded(&space, &recording).await?;
        expect_repairs_rollback_and_pruning(&space).await?;
        ensure!(!world.logs().contains("ERROR"), "{}", world.logs());
    }
    Ok(())
}

/// Only the Bundle CRD, and the wording in the status of a Bundle, may differ.
async fn expect_objects_as_recorded(world: &World, recording: &Recording) -> Result<()> {
    let today = snapshot::take(world).await?;
    for (key, stored) in &recording.objects {
        let found = today.get(key).with_context(|| format!("{key} is gone"))?;
        match text(&stored["kind"]) {
            "CustomResourceDefinition" => {}
            "Bundle" => {
                expect_kept(key, &stored["spec"], &found["spec"])?;
                for field in ["observedGeneration", "counts", "changes", "repairs", "kinds", "jobs"] {
                    expect_kept(&format!("{key} {field}"), &stored["status"][field], &found["status"][field])?;
                }
            }
            "Namespace" => expect_kept(key, &stored["metadata"]["uid"], &found["metadata"]["uid"])?,
            _ => ensure!(found == stored, "{key} has changed: {}", json!(trueup_core::diff::patch(stored, found))),
        }
    }
    Ok(())
}

async fn expect_history_as_recorded(space: &Space, recording: &Recording) -> Result<()> {
    expect_kept("history", &recording.history, &space.trueup("history packed -o json").ok().await?.json()?)?;
    ensure!(!items(&recording.events).is_empty(), "no event is recorded");
    expect_kept("events", &recording.events, &space.trueup("events -o json").ok().await?.json()?)?;
    for bundle in BUNDLES {
        space.trueup(&format!("diff {bundle}")).ok().await?;
    }
    let applied = space.trueup("apply packed -f - -o json").objects(&revision(2)?).ok().await?.json()?;
    ensure!(applied["revision"] == 4, "the same objects have made a new revision: {applied}");
    Ok(())
}

async fn expect_repairs_rollback_and_pruning(space: &Space) -> Result<()> {
    space.edit("secret/login", json!({"stringData": {"password": "guess"}})).await?;
    space.has("secret/login", "/data/password", "d29yZC0y").await?;
    space.edit("pipelines/orders", json!({"spec": {"steps": []}})).await?;
    space.has("pipelines/orders", "/spec/steps", json!(["read", "write"])).await?;
    space.has("bundles.trueup.dev/packed", "/status/repairs/count", 3).await?;

    space.trueup("rollback packed --to-revision 1").ok().await?;
    space.has("configmap/prices", "/data", json!({"tea": "1", "only-in-1": "yes", "foreign": "kept"})).await?;
    space.has("secret/login", "/data/password", "d29yZC0x").await?;
    space.get("configmap/only-in-1").await?;
    space.lacks("configmap/only-in-2").await?;

    let mut fewer = inline_objects();
    fewer.retain(|object| object["metadata"]["name"] != "spare");
    space.declare("inline", &json!(fewer), &inline_options()).await?;
    space.lacks("configmap/spare").await?;
    space.quiet("inline").await?;

    ensure!(space.find("job/finished").await?.is_none(), "a Job that had run was started again");
    assert_eq!(space.get("deployment/web").await?["spec"]["replicas"], 5);
    assert_eq!(space.get("configmap/notes").await?["data"]["ignored"], "edited");
    Ok(())
}
