//! What must stay hidden: the values of Secrets, and the objects of other tenants.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trueup_e2e::{Call, Space, World, config_map, eventually};

const CANARY: &str = "canary-of-the-coal-mine-";

fn secret(name: &str, fields: Value) -> Value {
    let mut secret = fields;
    (secret["apiVersion"], secret["kind"], secret["metadata"]) = ("v1".into(), "Secret".into(), json!({"name": name}));
    secret
}

async fn losing_the_key_rewrites_only_the_tracking_of_secrets(world: &World, space: &Space) -> Result<()> {
    let before = space.get("secret/adopted").await?;
    let mut audit = world.audit()?;
    world.kubectl("delete secret -n trueup-system trueup-sealing-key --wait=false").ok().await?;
    let after = eventually(async || {
        let after = space.get("secret/adopted").await?;
        ensure!(after["metadata"]["annotations"] != before["metadata"]["annotations"], "no new key is in use");
        Ok(after)
    })
    .await?;
    eventually(async || world.audit()?.expect_none(Call::is_object_write).await).await?;

    for change in trueup_core::diff::changes(&before, &after) {
        let path = change.path.to_string();
        let is_bookkeeping = path == "/metadata/resourceVersion" || path.starts_with("/metadata/managedFields");
        ensure!(is_bookkeeping || path == "/metadata/annotations/trueup.dev~1tracking", "{path} has changed");
    }
    let mut written = HashSet::new();
    for call in audit.calls()?.iter().filter(|call| call.is_object_write()) {
        ensure!(call.verb == "patch", "the loss of the key has cost {call:?}");
        match call.target.resource.as_str() {
            "secrets" => ensure!(written.insert(&call.target), "{:?} was written twice", call.target),
            // The inner Bundle holds a Secret, and so its tracking depends on the key too.
            "bundles" => assert_eq!(space.get("bundles.trueup.dev/inner").await?["metadata"]["generation"], 1),
            _ => bail!("the loss of the key has cost {call:?}"),
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_secret_value_is_on_no_bus_in_no_log_and_in_no_status() -> Result<()> {
    let world = World::start().await?;
    let (space, bus) = (world.space("vault").await?, crate::services::bus(&world).await?);
    let (mut messages, heard) = (bus.subscribe(">").await?, Arc::new(Mutex::new(String::new())));
    let transcript = heard.clone();
    tokio::spawn(async move {
        while let Some(message) = messages.next().await {
            *transcript.lock().unwrap() += &String::from_utf8_lossy(&message.payload);
        }
    });
    let encoded = STANDARD.encode(CANARY);
    space
        .kubectl("apply -f -")
        .stdin(secret("adopted", json!({"stringData": {"key": CANARY}})).to_string())
        .ok()
        .await?;
    space
        .kubectl("create -f -")
        .stdin(secret("frozen", json!({"immutable": true, "stringData": {"key": format!("{CANARY}old")}})).to_string())
        .ok()
        .await?;
    let objects = json!([
        config_map("plain", json!({"key": "public"})),
        secret("adopted", json!({"data": {"key": encoded}})),
        secret("frozen", json!({"immutable": true, "stringData": {"key": CANARY}})),
        secret("not-base64", json!({"data": {"key": format!("{CANARY}!")}})),
        secret("nested", json!({"stringData": {"key": {"inner": CANARY}}})),
        secret("misspelt", json!({"stringdata": {"key": CANARY}})),
        secret("not-json", json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": CANARY}})),
        {"apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": "inner"}, "spec": {"resources": [secret("inner", json!({"stringData": {"key": CANARY}}))]}},
    ]);
    space.declare("vault", &objects, &json!({})).await?;
    space.has("bundles.trueup.dev/vault", "/status/objects/name=frozen/sync", "Immutable").await?;
    space.has("bundles.trueup.dev/vault", "/status/objects/name=misspelt/sync", "FieldsDropped").await?;
    space.has("secret/inner", "/data/key", encoded.clone()).await?;

    // Neither a repair nor the loss of the key shows a value.
    for round in 1..=2 {
        space.edit("secret/adopted", json!({"stringData": {"key": format!("{CANARY}{round}")}})).await?;
        space.has("secret/adopted", "/data/key", encoded.clone()).await?;
        space.has("bundles.trueup.dev/vault", "/status/repairs/count", round).await?;
        losing_the_key_rewrites_only_the_tracking_of_secrets(&world, &space).await?;
        assert_eq!(space.status("vault").await?["repairs"]["count"], round);
    }
    space.edit("secret/adopted", json!({"immutable": true, "stringData": {"key": format!("{CANARY}stuck")}})).await?;
    space.has("bundles.trueup.dev/vault", "/status/objects/name=adopted/sync", "Immutable").await?;
    let status = space.reports("vault", "Synced", "Invalid").await?.to_string();
    let shown =
        space.trueup("diff vault").exits(2).await?.stdout + &space.trueup("status vault -o json").ok().await?.stdout;
    let events = space.kubectl("get events -o json").ok().await?.says(&["Repaired", "Invalid"])?.stdout;
    let heard = heard.lock().unwrap().clone();
    ensure!(heard.contains("adopted"), "the bus was not overheard");
    for (place, text) in [
        ("the bus", heard),
        ("a log", world.logs()),
        ("the status", status),
        ("the terminal", shown),
        ("an Event", events),
    ] {
        ensure!(!text.contains(CANARY) && !text.contains(&encoded), "{place} shows the value");
    }
    Ok(())
}

#[tokio::test]
async fn a_tenant_learns_nothing_of_another_and_cannot_disturb_it() -> Result<()> {
    let world = World::start().await?;
    for namespace in ["owner", "nosy"] {
        world.trueup(&format!("grant -n {namespace}")).ok().await?;
    }
    let (owner, nosy) = (world.existing_space("owner"), world.existing_space("nosy"));
    let theirs = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "owner"}, "data": {"a": "b"}});
    for mode in ["Enforce", "Observe"] {
        owner.trueup("apply private-name -f -").objects(&[config_map("there", json!({"a": "z"}))]).ok().await?;
        nosy.declare("probe", &json!([theirs("there"), theirs("ghost")]), &json!({"mode": mode})).await?;
        for name in ["there", "ghost"] {
            nosy.has("bundles.trueup.dev/probe", &format!("/status/objects/name={name}/sync"), "Forbidden").await?;
        }
        let status = nosy.reports("probe", "Synced", "Forbidden").await?;
        let objects = &status["objects"];
        assert_eq!(objects[0].to_string().replace("ghost", "there"), objects[1].to_string());
        ensure!(objects[0]["health"].is_null() && !status.to_string().contains("private-name"), "{status}");
        owner.trueup("apply private-name -f - --allow-empty").ok().await?;
        ensure!(
            owner.find("configmap/there").await?.is_none(),
            "a claim without rights has kept an object from being pruned"
        );
    }

    // A revision is read only from the Bundle's own namespace, and only if it is one.
    let packed = owner.field("bundles.trueup.dev/private-name", "/spec/packed").await?.unwrap_or_default();
    nosy.kubectl("create secret generic plain --from-literal=part=x").ok().await?;
    for name in [
        packed["secrets"][0].clone(),
        json!("plain"),
        json!(format!("../../owner/secrets/{}", packed["secrets"][0].as_str().unwrap_or_default())),
    ] {
        let mut forged = packed.clone();
        forged["secrets"] = json!([name]);
        let bundle = json!({"apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": "private-name"}, "spec": {"packed": forged}});
        nosy.kubectl("apply -f -").stdin(bundle.to_string()).ok().await?;
        let status = nosy.reports("private-name", "Synced", "Invalid").await?;
        ensure!(status.to_string().contains("is missing, or is not a revision of this Bundle"), "{status}");
    }
    Ok(())
}

#[tokio::test]
async fn the_groups_that_the_services_kubeconfig_impersonates_are_not_given_to_a_tenant() -> Result<()> {
    let mut world = World::bare().await?;
    world.trueup("install").ok().await?;
    let mut config: Value = serde_json::from_slice(&std::fs::read(&world.control_plane.kubeconfig)?)?;
    config["users"][0]["user"]["as"] = "operator".into();
    config["users"][0]["user"]["as-groups"] = json!(["system:masters"]);
    let kubeconfig = world.folder.write("impersonating", config.to_string())?;
    world.add_services_with(&[("KUBECONFIG", &kubeconfig.to_string_lossy())])?;
    world.ready().await?;

    let tenant = world.space("tenant").await?;
    tenant.declare("app", &json!([config_map("conf", json!({}))]), &json!({"serviceAccountName": "nobody"})).await?;
    tenant.reports("app", "Synced", "Forbidden").await?;
    ensure!(tenant.find("configmap/conf").await?.is_none(), "a ServiceAccount with no permission has written");
    Ok(())
}
