//! Objects whose declaration has `ownerReferences`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_e2e::{Call, Space, World, config_map};

const LOST_UID: &str = "11111111-2222-3333-4444-555555555555";

fn reference(kind: &str, name: &str, uid: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": uid})
}

fn owned(name: &str, owners: &[Value]) -> Value {
    let mut object = config_map(name, json!({"a": "b"}));
    object["metadata"]["ownerReferences"] = json!(owners);
    object
}

async fn new_owner(space: &Space, name: &str) -> Result<Value> {
    let created = space.kubectl(&format!("create configmap {name} -o json")).ok().await?.json()?;
    Ok(reference("ConfigMap", name, &created["metadata"]["uid"]))
}

#[tokio::test]
async fn a_child_keeps_its_uid_when_its_parent_is_deleted_with_cascade_orphan() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("family").await?;
    let parent = [new_owner(&space, "parent").await?];
    let bundle = json!({
        "apiVersion": "trueup.dev/v1alpha1",
        "kind": "Bundle",
        "metadata": {"name": "children", "ownerReferences": parent},
        "spec": {"resources": [owned("child", &parent)]},
    });
    space.kubectl("create -f -").objects(&[bundle]).ok().await?;
    space.quiet("children").await?;
    space.has("configmap/child", "/metadata/ownerReferences", json!(parent)).await?;
    let uid = space.field("configmap/child", "/metadata/uid").await?;

    let mut audit = world.audit()?;
    space.kubectl("delete configmap parent --cascade=orphan --timeout=60s").ok().await?;
    audit.expect_none(Call::is_object_write).await?;
    space.quiet("children").await?;
    assert_eq!(space.field("configmap/child", "/metadata/uid").await?, uid);
    assert_eq!(space.field("configmap/child", "/metadata/ownerReferences").await?, None);
    Ok(())
}

#[tokio::test]
async fn an_object_is_created_unless_each_of_its_owners_is_surely_gone() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("family").await?;
    let lost_uid = json!(LOST_UID);
    let living = new_owner(&space, "living").await?;
    let missing = reference("ConfigMap", "missing", &lost_uid);
    let namespace_uid = space.get("namespace/family").await?["metadata"]["uid"].take();
    let objects = json!([
        owned("of-missing", std::slice::from_ref(&missing)),
        owned("of-replaced", &[reference("ConfigMap", "living", &lost_uid)]),
        owned("of-one-living", &[missing, living]),
        owned("of-namespace", &[reference("Namespace", "family", &namespace_uid)]),
        owned("of-unknown-kind", &[reference("Unheard", "any", &lost_uid)]),
    ]);
    let mut audit = world.audit()?;
    space.declare("children", &objects, &json!({})).await?;
    for name in ["of-one-living", "of-namespace", "of-unknown-kind"] {
        space.has(&format!("configmap/{name}"), "/data/a", "b").await?;
    }
    for (name, owner) in [("of-missing", "missing"), ("of-replaced", "living")] {
        let listed = format!("/status/objects/name={name}");
        space.has("bundles.trueup.dev/children", &format!("{listed}/sync"), "Invalid").await?;
        let listed = json!(space.field("bundles.trueup.dev/children", &listed).await?).to_string();
        ensure!(listed.contains(&format!("owner ConfigMap {owner} is gone")), "{listed}");
        audit.expect_none(|call| call.is_object_write() && call.target.name == name).await?;
    }

    // A ServiceAccount that may not read the owner does not learn that it is missing.
    world.trueup("grant -n tenant").ok().await?;
    let tenant = world.existing_space("tenant");
    let objects = json!([owned("of-hidden", &[reference("Node", "missing", &lost_uid)])]);
    tenant.declare("children", &objects, &json!({})).await?;
    trueup_e2e::eventually(async || {
        let calls = audit.calls()?;
        ensure!(calls.iter().any(|call| call.target.resource == "nodes" && call.code == 403), "no read was forbidden");
        ensure!(
            calls.iter().any(|call| call.target.name == "of-hidden" && call.is_object_write()),
            "it is not created"
        );
        Ok(())
    })
    .await
}
