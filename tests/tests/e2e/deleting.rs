//! What is kept when objects are dropped or their Bundle is deleted, and what the user is told of it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{Document, items};
use trueup_e2e::{Space, World, config_map, eventually, yaml};
use trueup_runtime::cluster::{Request, Url};

use crate::mistakes::fixture;

const FINALIZER: &str = "example.com/cleanup";

fn marked(name: &str, annotation: &str, value: &str) -> Value {
    let mut object = config_map(name, json!({}));
    object["metadata"]["annotations"] = json!({annotation: value});
    object
}

async fn is_terminating(space: &Space, object: &str) -> Result<()> {
    eventually(async || {
        ensure!(space.field(object, "/metadata/deletionTimestamp").await?.is_some(), "{object} is not terminating");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_keep_marks_of_other_tools_protect_and_draw_no_warning() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    let others = [
        marked("argo", "argocd.argoproj.io/sync-options", "Prune=false"),
        marked("flux", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
        config_map("unmarked", json!({})),
    ];
    let first =
        space.trueup(&format!("apply app -f {} -", fixture("keep-marks/v1.yaml"))).objects(&others).ok().await?;
    space.trueup(&format!("apply app -f {}", fixture("keep-marks/v2.yaml"))).ok().await?.says(&["1 pruned"])?;
    space.lacks("configmap/unmarked").await?;
    space.quiet("app").await?;
    for name in ["precious", "argo", "flux"] {
        assert_eq!(
            space.field(&format!("configmap/{name}"), "/metadata/annotations/trueup.dev~1tracking").await?,
            None
        );
    }
    first.hides(&["warning"])?;
    Ok(())
}

#[tokio::test]
async fn delete_waits_for_finalizers_and_lists_what_it_kept() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    let objects = [config_map("slow", json!({})), marked("precious", "helm.sh/resource-policy", "keep")];
    space.trueup("apply app -f -").objects(&objects).ok().await?;
    space.edit("configmap/slow", json!({"metadata": {"finalizers": [FINALIZER]}})).await?;
    let waiting = format!("ConfigMap app/slow is still terminating, and waits for the finalizer {FINALIZER}");
    space.trueup("delete app --timeout 2s").exits(1).await?.says(&["still being deleted"])?;
    is_terminating(&space, "configmap/slow").await?;
    space.trueup("delete app --timeout 1s").exits(1).await?.says(&[&waiting])?;
    let result = space.trueup("delete app --timeout 1s -o json").exits(1).await?.json()?;
    assert_eq!(result["terminating"][0]["finalizers"], json!([FINALIZER]));
    space.edit("configmap/slow", json!({"metadata": {"finalizers": null}})).await?;
    space.lacks("bundle/app").await?;

    space.trueup("apply app -f -").objects(&objects).ok().await?;
    let kept = "ConfigMap app/precious is kept: it is not deleted, since helm.sh/resource-policy protects it";
    space.trueup("delete app").ok().await?.says(&[kept, "1 object deleted and 1 kept"])?;
    ensure!(space.find("configmap/slow").await?.is_none());

    space.trueup("apply app -f -").objects(&objects).ok().await?;
    let result = space.trueup("delete app -o json").ok().await?.json()?;
    assert_eq!(json!([result["deleted"], result["orphaned"], result["unchecked"]]), json!([1, false, []]));
    assert_eq!(result["kept"][0]["object"], json!({"kind": "ConfigMap", "namespace": "app", "name": "precious"}));
    Ok(())
}

#[tokio::test]
async fn delete_claims_no_deletion_for_a_bundle_that_does_not_write() -> Result<()> {
    let mut world = World::bare().await?;
    world.trueup("install").ok().await?;
    let space = world.space("app").await?;
    let spec_schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    let patch = json!([{"op": "add", "path": format!("{spec_schema}/properties/newer"), "value": {"type": "string"}}]);
    world.cluster.send(Request::json_patch(Url::crds().join("bundles.trueup.dev"), Document::new(&patch))).await?;
    // A watch that began under the old schema would not show the new field, so the services start afterwards.
    eventually(async || {
        space.declare("probe", &json!([]), &json!({"newer": "field"})).await?;
        ensure!(space.field("bundle/probe", "/spec/newer").await?.is_some(), "the new schema is not in force");
        Ok(())
    })
    .await?;
    world.add_services()?;
    world.ready().await?;
    let table = [
        ("refused", "newer", json!("field"), "refuses"),
        ("suspended", "suspend", json!(true), "was suspended"),
        ("observing", "mode", json!("Observe"), "Observe mode"),
    ];
    for (name, field, value, why) in table {
        space.trueup(&format!("apply {name} -f -")).objects(&[config_map(name, json!({}))]).ok().await?;
        space.edit(&format!("bundle/{name}"), json!({"spec": {field: value}})).await?;
        let kept = format!("ConfigMap app/{name} is kept");
        space.trueup(&format!("delete {name}")).ok().await?.says(&["Its objects stay", why, &kept])?;
        space.get(&format!("configmap/{name}")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_owner_that_is_deleted_in_the_foreground_outlasts_the_objects_of_its_bundle() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    space.kubectl("create configmap owner").ok().await?;
    let uid = space.field("configmap/owner", "/metadata/uid").await?;
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid, "blockOwnerDeletion": true});
    space.declare("app", &json!([config_map("slow", json!({}))]), &json!({})).await?;
    space.reports("app", "Synced", "InSync").await?;
    space.edit("configmap/slow", json!({"metadata": {"finalizers": [FINALIZER]}})).await?;
    space.edit("bundle/app", json!({"metadata": {"ownerReferences": [owner]}})).await?;
    space.await_garbage_collector().await?;

    space.kubectl("delete configmap owner --cascade=foreground --wait=false").ok().await?;
    is_terminating(&space, "configmap/slow").await?;
    let status = space.reports("app", "Synced", "Waiting").await?;
    ensure!(status["conditions"].to_string().contains(FINALIZER), "{status}");
    is_terminating(&space, "configmap/owner").await?;
    space.edit("configmap/slow", json!({"metadata": {"finalizers": null}})).await?;
    space.lacks("configmap/owner").await?;
    ensure!(space.find("bundle/app").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn strays_lists_the_objects_that_no_bundle_looks_after() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("app").await?;
    let role = yaml("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: left}}")?;
    let account = yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: unwatched}}")?;
    space.declare("gone", &json!([config_map("left", json!({})), role[0]]), &json!({})).await?;
    space.declare("reborn", &json!([config_map("older", json!({}))]), &json!({})).await?;
    space.declare("alive", &json!([config_map("managed", json!({})), account[0]]), &json!({})).await?;
    for bundle in ["gone", "reborn", "alive"] {
        space.reports(bundle, "Synced", "InSync").await?;
    }
    space.trueup("strays -A").ok().await?.says(&["no strays in the cluster."])?;

    world.stop_services().await?;
    for bundle in ["gone", "reborn"] {
        space.edit(&format!("bundle/{bundle}"), json!({"metadata": {"finalizers": null}})).await?;
        space.kubectl(&format!("delete bundle {bundle}")).ok().await?;
    }
    space.declare("reborn", &json!([]), &json!({})).await?;
    let kinds = json!({"status": {"kinds": [{"kind": "ConfigMap"}]}});
    space.kubectl(&format!("patch bundle alive --subresource status --type merge -p '{kinds}'")).ok().await?;
    let annotations = space.field("configmap/left", "/metadata/annotations").await?;
    space.kubectl("create configmap copy").ok().await?;
    space.edit("configmap/copy", json!({"metadata": {"annotations": annotations}})).await?;

    let found = async |flags: &str| {
        let result = space.trueup(&format!("strays -o json {flags}")).exits(1).await?.json()?;
        let strays = items(&result["strays"]).iter();
        anyhow::Ok(strays.map(|stray| json!([stray["object"]["name"], stray["cause"]])).collect::<Vec<_>>())
    };
    let mut expected =
        vec![json!(["left", "BundleGone"]), json!(["older", "BundleGone"]), json!(["unwatched", "KindNotWatched"])];
    assert_eq!(found("").await?, expected);
    expected.push(json!(["left", "BundleGone"]));
    assert_eq!(found("-A").await?, expected);
    space.trueup("strays").exits(1).await?.says(&["ConfigMap app/left", "app/gone", "Declare it in a Bundle"])?;

    // Somebody who may list ConfigMaps and not read Bundles is told so, and of no stray.
    space.kubectl("create serviceaccount lister").ok().await?;
    space.kubectl("create role lister --verb=list --resource=configmaps").ok().await?;
    space.kubectl("create rolebinding lister --role=lister --serviceaccount=app:lister").ok().await?;
    let mut config: Value = serde_json::from_str(&std::fs::read_to_string(&world.control_plane.kubeconfig)?)?;
    config["users"][0]["user"] = json!({"token": space.kubectl("create token lister").ok().await?.stdout.trim()});
    let strays = format!("strays --kubeconfig {}", world.folder.write("lister", config.to_string())?.display());
    let gaps = ["Secret (v1) could not be looked at", "the Bundle app/gone could not", "as far as it could"];
    eventually(async || space.trueup(&strays).ok().await?.says(&gaps)).await?;
    Ok(())
}
