//! Bundles of a newer trueup, whose CRD has fields and whose status has reasons that this version does not know.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::bundle::REFRESH;
use trueup_core::events::{EventType, Record};
use trueup_core::kubernetes::object::{Document, text};
use trueup_core::model::bundle_id::BundleId;
use trueup_e2e::browser::Browser;
use trueup_e2e::{GATEWAY, Run, Space, World, config_map, eventually};
use trueup_runtime::cluster::{Request, Url};
use trueup_sandbox::tool;

const BUNDLE: &str = "bundles.trueup.dev/web";

/// Installs trueup with a CRD that has a field `newer` at every level of the spec and the status.
async fn newer_cluster() -> Result<(World, Space)> {
    fn add_field(schema: &mut Value) {
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            for property in properties.values_mut() {
                add_field(property);
            }
            properties.insert("newer".into(), json!({"type": "string"}));
        } else if let Some(items) = schema.get_mut("items") {
            add_field(items);
        }
    }
    let world = World::bare().await?;
    world.trueup("install").ok().await?;
    let mut crd = trueup_core::bundle::definition();
    for part in ["spec", "status"] {
        add_field(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part]);
    }
    world.kubectl("apply --server-side --force-conflicts -f -").stdin(crd.to_string()).ok().await?;
    let space = world.space("shop").await?;
    let probe = json!({
        "apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": "probe"},
        "spec": {"resources": [], "newer": "yes"},
    });
    eventually(async || {
        space.kubectl("create --dry-run=server --validate=strict -f -").stdin(probe.to_string()).ok().await
    })
    .await?;
    Ok((world, space))
}

fn apply(space: &Space, value: &str, flags: &str) -> Run {
    space.trueup(&format!("apply web -f - {flags}")).objects(&[config_map("settings", json!({"key": value}))])
}

async fn write_status(space: &Space, status: &Value) -> Result<()> {
    let url = Url::bundles(&space.namespace).join("web").join("status");
    space.cluster.send(Request::merge_patch(url, &json!({"status": status})).manager("newer-trueup")).await?;
    Ok(())
}

#[tokio::test]
async fn every_write_keeps_unknown_fields_and_the_services_refuse_them_by_name() -> Result<()> {
    let (mut world, space) = newer_cluster().await?;
    world.add_services()?;
    world.ready().await?;
    apply(&space, "one", "").ok().await?;
    apply(&space, "two", "").ok().await?;

    // A field of the status that another writer has added outlasts the next status.
    write_status(&space, &json!({"newer": "status"})).await?;
    let mut packed = space.get(BUNDLE).await?["spec"]["packed"].take();
    packed["newer"] = "second".into();
    packed["earlier"][0]["newer"] = "first".into();
    let hold = json!({"kind": "Job", "name": "other", "until": "2999-01-01T00:00:00Z", "newer": "hold"});
    let ignore = json!({"kind": "Service", "paths": ["/spec/ports"], "newer": "ignore"});
    let spec = json!({"newer": "spec", "packed": packed, "holds": [hold], "ignore": [ignore]});
    space.edit(BUNDLE, json!({"spec": spec})).await?;
    let status = space.reports("web", "Synced", "Invalid").await?;
    assert_eq!(status["newer"], "status");
    let names = ["spec.newer", "spec.packed.newer", "spec.holds[].newer", "spec.ignore[].newer", "upgrade trueup"];

    apply(&space, "three", "--ignore Secret:/data --ignore Service:/spec/ports").exits(1).await?.says(&names)?;
    space.trueup("rollback web --to-revision 1").exits(1).await?.says(&names)?;
    for command in ["hold configmap/settings", "hold configmap/settings --release", "suspend web", "resume web"] {
        space.trueup(command).ok().await?;
    }
    let spec = space.get(BUNDLE).await?["spec"].take();
    assert_eq!(spec["newer"], "spec");
    assert_eq!(spec["holds"], json!([hold]));
    assert_eq!(spec["ignore"], json!([{"kind": "Secret", "paths": ["/data"]}, ignore]));
    for (pointer, revision, newer) in
        [("", 4, "first"), ("/earlier/0", 3, "second"), ("/earlier/1", 2, "second"), ("/earlier/2", 1, "first")]
    {
        let kept = spec["packed"].pointer(pointer).context("a revision is missing")?;
        ensure!(kept["revision"] == revision && kept["newer"] == newer, "{}", spec["packed"]);
    }

    // Nothing was written for the refused generations. Without the unknown fields, the last one takes effect.
    assert_eq!(space.field("configmap/settings", "/data/key").await?, Some(json!("two")));
    let known = json!({"newer": null, "packed": {"newer": null}, "holds": null, "ignore": null});
    space.edit(BUNDLE, json!({"spec": known})).await?;
    space.has("configmap/settings", "/data/key", "one").await
}

#[tokio::test]
async fn every_reader_shows_an_unknown_reason_by_its_name() -> Result<()> {
    // With no watcher, differ or applier, the test alone writes the status.
    let (mut world, space) = newer_cluster().await?;
    let port = world.add_service(GATEWAY, &[])?.gateway_port;
    apply(&space, "one", "--wait=none").ok().await?;
    let condition = |name: &str, reason: &str| {
        json!({
            "type": name, "status": "False", "reason": reason, "message": "ask the newer version", "newer": "condition",
            "observedGeneration": 1, "lastTransitionTime": "2030-01-01T00:00:00Z",
        })
    };
    let object = |name: &str, sync: &str| json!({"kind": "ConfigMap", "name": name, "sync": sync, "health": "Flapping", "newer": "object"});
    let status = json!({
        "observedGeneration": 1,
        "newer": "status",
        "conditions": [
            condition("Ready", "Quarantined"),
            condition("Synced", "Quarantined"),
            condition("Healthy", "Flapping"),
            condition("Fetched", "Unreachable"),
        ],
        "counts": {"objects": 2, "synced": 0, "healthy": 0, "newer": "counts"},
        "changes": {"created": 0, "changed": 0, "adopted": 0, "pruned": 0},
        "objects": [object("first", "Quarantined"), object("second", "Embargoed")],
        "repairs": {"count": 0},
        "jobs": [{"kind": "Job", "name": "once", "digest": "d", "health": "Flapping"}],
    });
    write_status(&space, &status).await?;

    space.trueup("status").ok().await?.says(&["Quarantined", "Flapping"])?;
    let detail = space.trueup("status web").ok().await?;
    detail
        .says(&["Synced:    Quarantined", "Fetched:   Unreachable", "Embargoed     Flapping"])?
        .hides(&["Progressing"])?;
    assert_eq!(space.trueup("status web -o json").ok().await?.json()?["status"], status);
    let confirm = eventually(async || {
        let bundle = space.get(BUNDLE).await?;
        let asked = bundle["metadata"]["annotations"][REFRESH].as_str().context("apply has not asked yet")?;
        write_status(&space, &json!({"refreshed": asked})).await
    });
    let (applied, ()) = tokio::try_join!(apply(&space, "one", "--timeout 5s").exits(1), confirm)?;
    applied.says(&["timed out after 5s: Quarantined: ask the newer version", "Embargoed: ConfigMap second"])?;

    let uid = text(&space.get(BUNDLE).await?["metadata"]["uid"]).to_owned();
    let id = BundleId { namespace: "shop".into(), name: "web".into(), uid };
    let mut record = Record::new(&id, EventType::Problem, None, "ask the newer version", jiff::Timestamp::now());
    record.reason = "Quarantined".into();
    space.cluster.send(Request::create(Url::new("v1", "events", "shop"), Document::new(&record.to_event(0)))).await?;
    space.trueup("events web").ok().await?.says(&["Quarantined"])?;

    let token = world.reader_of("shop").await?;
    let call = format!(
        "-plaintext -H 'authorization: Bearer {token}' -d @ 127.0.0.1:{port} trueup.gateway.v1.GatewayService/GetBundle"
    );
    let reply = eventually(async || {
        let request = json!({"namespace": "shop", "name": "web"}).to_string();
        Run::new(tool("grpcurl")?, Path::new("/nonexistent"), &call)
            .stdin(request)
            .ok()
            .await?
            .says(&["Unreachable"])?
            .json()
    })
    .await?;
    assert_eq!(reply["objects"][1]["sync"], "Embargoed");
    assert_eq!(reply["objects"][1]["health"], "Flapping");

    let browser = Browser::start().await?;
    browser.open(&format!("http://127.0.0.1:{port}/#token={token}")).await?;
    browser.shows("[data-bundle='shop/web'].problem", &["Quarantined"]).await?;
    browser.act("[data-bundle='shop/web'] a", "click", "").await?;
    browser.shows("[data-condition=Fetched]", &["Unreachable"]).await?;
    browser.shows("[data-object='ConfigMap/second']", &["Embargoed", "Flapping"]).await?;
    browser.close().await
}
