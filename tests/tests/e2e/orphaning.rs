//! `kubectl delete --cascade=orphan` on a Bundle, and the admission policy that keeps that option from being lost.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::items;
use trueup_e2e::{Call, Run, Space, World, binary, config_map, eventually};
use trueup_sandbox::ControlPlane;

const POLICY: &str = "validatingadmissionpolicy/orphaning.trueup.dev";
const BINDING: &str = "validatingadmissionpolicybinding/orphaning.trueup.dev";
const DIFFER: usize = 1;

fn config_maps(prefix: &str, count: usize) -> Value {
    (0..count).map(|number| config_map(&format!("{prefix}-{number}"), json!({"a": "b"}))).collect()
}

/// How many ConfigMaps there are, and how many of them are tracked.
async fn census(space: &Space) -> Result<(usize, usize)> {
    let list = space.kubectl("get configmaps -o json").ok().await?.json()?;
    let all = items(&list["items"]);
    let tracked = all.iter().filter(|object| object["metadata"]["annotations"]["trueup.dev/tracking"].is_string());
    Ok((all.len(), tracked.count()))
}

fn set_finalizers(space: &Space, bundle: &str, finalizers: Value, flags: &str) -> Run {
    let patch = json!({"metadata": {"finalizers": finalizers}});
    space.kubectl(&format!("patch bundle {bundle} --type=merge -p '{patch}' {flags}"))
}

#[tokio::test]
async fn no_object_is_deleted_when_the_services_are_replaced_while_a_bundle_orphans() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("many").await?;
    let objects = config_maps("item", 300);
    space.declare("many", &objects, &json!({})).await?;
    space.reports("many", "Synced", "InSync").await?;
    // The hold keeps the Bundle from finishing, however fast the first differ is.
    space.trueup("hold configmap/item-0 --for 1h").ok().await?;
    space.await_garbage_collector().await?;

    let mut audit = world.audit()?;
    space.kubectl("delete bundle many --cascade=orphan --wait=false").ok().await?;
    eventually(async || {
        ensure!(audit.calls()?.iter().any(Call::is_object_write), "no object has been released");
        Ok(())
    })
    .await?;
    world.services[DIFFER].server.kill();
    world.services[DIFFER].server.restart()?;
    space.has("bundles.trueup.dev/many", "/metadata/finalizers", json!(["trueup.dev/objects"])).await?;
    let survivors = eventually(async || {
        let (all, tracked) = census(&space).await?;
        ensure!(tracked == 1, "{tracked} objects are tracked");
        Ok(all)
    });
    assert_eq!(survivors.await?, 300);

    // After this, only the status knows of the option.
    world.stop_services().await?;
    space.edit("bundles.trueup.dev/many", json!({"spec": {"holds": null}})).await?;
    world.start_services().await?;
    space.lacks("bundles.trueup.dev/many").await?;
    assert_eq!(census(&space).await?, (300, 0));
    Ok(())
}

#[tokio::test]
async fn no_object_is_deleted_when_no_service_runs_during_the_delete() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("down").await?;
    let bundles = ["plain", "suspended", "refused", "by-hand"];
    for bundle in bundles {
        space.declare(bundle, &config_maps(bundle, 3), &json!({})).await?;
        space.reports(bundle, "Synced", "InSync").await?;
    }
    space.trueup("suspend suspended").ok().await?;
    // An option of a newer version, which the services refuse.
    let add_option = json!([{
        "op": "add",
        "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/novelty",
        "value": {"type": "string"},
    }]);
    world.kubectl(&format!("patch crd bundles.trueup.dev --type=json -p '{add_option}'")).ok().await?;
    eventually(async || {
        space.edit("bundles.trueup.dev/refused", json!({"spec": {"novelty": "yes"}})).await?;
        ensure!(space.field("bundles.trueup.dev/refused", "/spec/novelty").await?.is_some(), "the option is dropped");
        Ok(())
    })
    .await?;
    world.stop_services().await?;

    space.kubectl(&format!("delete bundle {} --cascade=orphan --wait=false", bundles.join(" "))).ok().await?;
    // By the time that a later Bundle has gone, the garbage collector has tried these.
    space.await_garbage_collector().await?;
    set_finalizers(&space, "by-hand", Value::Null, "").ok().await?;
    space.lacks("bundles.trueup.dev/by-hand").await?;

    world.start_services().await?;
    for bundle in bundles {
        space.lacks(&format!("bundles.trueup.dev/{bundle}")).await?;
    }
    assert_eq!(census(&space).await?.0, 12);
    assert_eq!(space.field("configmap/plain-0", "/metadata/annotations").await?, None);
    Ok(())
}

#[tokio::test]
async fn the_policy_of_the_chart_denies_only_losing_the_option_and_uninstall_removes_it() -> Result<()> {
    let world = World::bare().await?;
    world.install_chart("").await?;
    let space = world.existing_space("default");
    space.get(POLICY).await?;
    let ours = json!(["trueup.dev/objects"]);
    eventually(async || space.declare("living", &json!([]), &json!({})).await).await?;
    set_finalizers(&space, "living", json!(["trueup.dev/objects", "orphan"]), "").ok().await?;

    // A policy takes a moment to come into force, and until then the garbage collector may get through.
    let mut attempt = 0;
    let denied = eventually(async || {
        attempt += 1;
        let bundle = format!("try-{attempt}");
        space.declare(&bundle, &json!([]), &json!({})).await?;
        set_finalizers(&space, &bundle, ours.clone(), "").ok().await?;
        space.kubectl(&format!("delete bundle {bundle} --cascade=orphan --wait=false")).ok().await?;
        let removal = set_finalizers(&space, &bundle, ours.clone(), "--dry-run=server");
        removal.exits(1).await?.says(&["--cascade=orphan", "start trueup's services"])?;
        Ok(bundle)
    })
    .await?;
    space.kubectl(&format!("label bundle {denied} other=update")).ok().await?;
    set_finalizers(&space, "living", ours.clone(), "").ok().await?;
    let noted = r#"--subresource=status --type=merge -p '{"status": {"orphaning": true}}'"#;
    space.kubectl(&format!("patch bundle {denied} {noted}")).ok().await?;
    set_finalizers(&space, &denied, ours, "").ok().await?;

    world.trueup("uninstall").ok().await?.hides(&["warning"])?;
    space.lacks(POLICY).await?;
    space.lacks(BINDING).await
}

#[tokio::test]
async fn install_warns_where_the_policy_is_forbidden_or_not_served() -> Result<()> {
    let world = World::bare().await?;
    let resources = "customresourcedefinitions.apiextensions.k8s.io,namespaces,secrets";
    for command in [
        "create namespace people",
        "create serviceaccount installer -n people",
        &format!("create clusterrole installer --verb=* --resource={resources}"),
        "create clusterrolebinding installer --clusterrole=installer --serviceaccount=people:installer",
    ] {
        world.kubectl(command).ok().await?;
    }
    let kubeconfig = world.folder.write("installer", world.kubeconfig_of("people", "installer").await?)?;
    let installed = eventually(async || Run::new(binary("trueup")?, &kubeconfig, "install").ok().await).await?;
    installed.says(&["warning", "is forbidden", "trueup delete --orphan", "trueup is installed"])?;
    world.trueup("install").ok().await?.hides(&["warning"])?;
    drop(world);

    let flags = "--disable-admission-plugins=ValidatingAdmissionPolicy,MutatingAdmissionPolicy
        --runtime-config=admissionregistration.k8s.io/v1/validatingadmissionpolicies=false
        --runtime-config=admissionregistration.k8s.io/v1/validatingadmissionpolicybindings=false";
    let older = ControlPlane::start_with(false, flags).await?;
    let installed = Run::new(binary("trueup")?, &older.kubeconfig, "install").ok().await?;
    installed.says(&["warning", "does not serve such policies", "trueup is installed"])?;
    Run::new(binary("trueup")?, &older.kubeconfig, "uninstall").ok().await?.hides(&["warning"])?;
    Ok(())
}
