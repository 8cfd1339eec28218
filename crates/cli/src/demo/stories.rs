//! The stories of the demo. Every message and figure that they show comes from the running services.

use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use trueup_core::bundle::{HEALTHY, READY, SYNCED};
use trueup_core::crd::Crd;
use trueup_core::diff;
use trueup_core::kubernetes::object::{Document, items, text};
use trueup_runtime::cluster::{Request, Url};

use super::stage::{Stage, objects};

macro_rules! example {
    ($path:literal) => {
        include_str!(concat!("../../../../examples/", $path))
    };
}

const ENV: &str = "/spec/template/spec/containers/0/env";

pub async fn play(stage: &mut Stage) -> anyhow::Result<()> {
    let shop = objects(example!("drift/shop.yaml"))?;
    drift(stage, &shop).await?;
    no_status(stage).await?;
    pruned_field(stage).await?;
    lost_status(stage).await?;
    removed_entry(stage, shop).await
}

fn env_names(deployment: &Value) -> String {
    deployment
        .pointer(ENV)
        .map_or(&[][..], items)
        .iter()
        .map(|entry| text(&entry["name"]))
        .collect::<Vec<_>>()
        .join(", ")
}

fn spec_patch(before: &Value, after: &Value) -> diff::Patch {
    diff::patch(&json!({"spec": before["spec"]}), &json!({"spec": after["spec"]}))
}

async fn drift(stage: &mut Stage, shop: &[Value]) -> anyhow::Result<()> {
    stage.begin("Drift is repaired as it happens");
    stage.declare("shop", shop).await?;
    stage.say("declared", format_args!("a Service, and a Deployment with the env entries {}", env_names(&shop[0])));
    stage.show_reason("shop", SYNCED, "InSync").await?;
    let (edited, repaired, took) =
        stage.edit(&shop[0], json!([{"op": "remove", "path": format!("{ENV}/1")}]), "kubectl-edit").await?;
    stage.say("happens", format_args!("somebody deletes one by hand, which leaves {}", env_names(&edited)));
    stage.say("trueup", format_args!("sends the patch {}", json!(spec_patch(&edited, &repaired))));
    stage.say(
        "result",
        format_args!("{}, repaired {:.1} ms after the edit", env_names(&repaired), took.as_secs_f64() * 1000.0),
    );
    Ok(())
}

async fn no_status(stage: &mut Stage) -> anyhow::Result<()> {
    stage.begin("Fault 1: a child has no status yet");
    stage.install_crd(example!("no-status/crd.yaml")).await?;
    let pipeline = objects(example!("no-status/pipeline.yaml"))?;
    stage.declare("orders", &pipeline).await?;
    stage
        .say("happens", "a Pipeline is created before its controller runs, so it has no status for a wrapper to parse");
    stage.show_reason("orders", HEALTHY, "NoStatusYet").await?;
    stage.say("fix", "its controller starts, and writes a phase");
    write_status(stage, "orders", &pipeline[0], json!({"phase": "Running"})).await
}

async fn pruned_field(stage: &mut Stage) -> anyhow::Result<()> {
    stage.begin("Fault 2: a CRD drops free-form content");
    let crd = stage.install_crd(example!("pruned-field/crd.yaml")).await?;
    let site = objects(example!("pruned-field/site.yaml"))?;
    stage.declare("harbour", &site).await?;
    stage.wait_for_reason("harbour", SYNCED, "FieldsDropped").await?;
    let stored = stage.read(&site[0]).await?;
    stage.say(
        "happens",
        format_args!(
            "the server accepts a Site without a word, and stores its providerConfig as {}",
            stored["spec"]["providerConfig"]
        ),
    );
    stage.show_reason("harbour", SYNCED, "FieldsDropped").await?;
    fix_crd(stage, &crd, &site).await?;
    stage.wait_for_reason("harbour", SYNCED, "InSync").await?;
    let stored = stage.read(&site[0]).await?;
    stage.say("result", format_args!("InSync, and providerConfig is {}", stored["spec"]["providerConfig"]));
    Ok(())
}

async fn lost_status(stage: &mut Stage) -> anyhow::Result<()> {
    stage.begin("Fault 3: a CRD has lost its status subresource");
    let crd = stage.install_crd(example!("lost-status/crd.yaml")).await?;
    let quorum = objects(example!("lost-status/quorum.yaml"))?;
    let status = json!({"phase": "Running", "readyMembers": 3});
    stage.declare("ledger", &quorum).await?;
    stage.wait_for_reason("ledger", HEALTHY, "NoStatusYet").await?;
    let refusal = stage
        .cluster
        .send(status_request(stage, &quorum[0], &status).await?)
        .await
        .err()
        .context("the faulty CRD took a status")?;
    stage.say(
        "happens",
        format_args!("the controller of a Quorum that exists writes its status, and is told: {refusal}"),
    );
    stage.show_reason("ledger", HEALTHY, "NoStatusYet").await?;
    fix_crd(stage, &crd, &[]).await?;
    write_status(stage, "ledger", &quorum[0], status).await
}

async fn removed_entry(stage: &mut Stage, mut shop: Vec<Value>) -> anyhow::Result<()> {
    stage.begin("Fault 4: an entry leaves the declaration, and somebody else's is beside it");
    let added = json!([{"op": "add", "path": format!("{ENV}/-"), "value": {"name": "TRACING", "value": "on"}}]);
    let before = stage
        .cluster
        .json(Request::json_patch(stage.url(&shop[0]).await?, Document::new(&added)).manager("injector"))
        .await?;
    stage.say("happens", format_args!("another controller adds TRACING, which makes {}", env_names(&before)));
    shop[0]
        .pointer_mut(ENV)
        .and_then(Value::as_array_mut)
        .context("the example has no env")?
        .retain(|entry| entry["name"] != "TRIAL");
    stage.say("declared", format_args!("a new revision without TRIAL: {}", env_names(&shop[0])));
    stage.declare("shop", &shop).await?;
    stage.wait_for_reason("shop", SYNCED, "InSync").await?;
    let after = stage.read(&shop[0]).await?;
    stage.say(
        "trueup",
        format_args!("owns TRIAL and not TRACING, so the whole change is {}", json!(spec_patch(&before, &after))),
    );
    stage.say("result", env_names(&after));
    Ok(())
}

/// Applies the patch that `trueup doctor` gives.
async fn fix_crd(stage: &mut Stage, crd: &Value, objects: &[Value]) -> anyhow::Result<()> {
    let finding = Crd::from_json(crd)?.check(objects).into_iter().next().context("doctor has missed the fault")?;
    stage.cluster.send(Request::json_patch(Url::crds().join(&finding.crd), Document::new(&finding.patch))).await?;
    stage.say(
        "fix",
        format_args!(
            "that patch is applied. `trueup doctor` finds it in the CRD's file too, with the marker {}",
            finding.marker
        ),
    );
    Ok(())
}

async fn status_request(stage: &Stage, object: &Value, status: &Value) -> anyhow::Result<Request> {
    Ok(Request::merge_patch(stage.url(object).await?.join("status"), &json!({"status": status}))
        .manager("demo-controller"))
}

/// Writes a status with retries, as a controller would, and shows what the Bundle makes of it.
async fn write_status(stage: &mut Stage, bundle: &str, object: &Value, status: Value) -> anyhow::Result<()> {
    let write = status_request(stage, object, &status).await?;
    let mut failures = 0;
    while let Err(error) = stage.cluster.send(write.clone()).await {
        failures += 1;
        if failures > 100 {
            return Err(error.into());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let bundle = stage.wait_for_reason(bundle, READY, READY).await?;
    let phase = bundle.status.objects.first().and_then(|object| object.phase.as_deref()).unwrap_or_default();
    stage.say("result", format_args!("the Bundle is Ready, and shows the phase {phase}"));
    Ok(())
}
