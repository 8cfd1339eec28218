//! What a restart must neither forget nor take for a change.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::model::seal::SealingKey;
use trueup_e2e::{Call, Space, World, config_map, eventually, yaml};

const DIFFER: usize = 1;
const APPLIER: usize = 2;

const REWRITE_IMAGES_AT_CREATION: &str = r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: mirror}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [apps, batch], apiVersions: [v1], resources: [deployments, jobs], operations: [CREATE]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "replace", path: "/spec/template/spec/containers/0/image", value: "mirror.test/app:1"}]'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: mirror}
spec: {policyName: mirror}
"#;

const WORKLOADS: &str = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {trueup.dev/recreate: "true"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}
"#;

async fn restart_differ(world: &mut World) -> Result<()> {
    world.services[DIFFER].stop().await?;
    world.services[DIFFER].server.restart()?;
    world.ready().await
}

#[tokio::test]
async fn what_admission_rewrote_at_creation_is_not_written_after_a_restart() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("mirrored").await?;
    world.kubectl("create -f -").stdin(REWRITE_IMAGES_AT_CREATION).ok().await?;
    eventually(async || {
        let created = space.kubectl("create -f - --dry-run=server -o json").stdin(WORKLOADS).ok().await?;
        created.says(&["mirror.test/app:1"])?.hides(&["\"app:1\""])
    })
    .await?;
    space.declare("app", &json!(yaml(WORKLOADS)?), &json!({})).await?;
    space.quiet("app").await?;
    let before = [space.get("job/migrate").await?, space.get("deployment/web").await?];

    let mut audit = world.audit()?;
    restart_differ(&mut world).await?;
    space.confirmed("app").await?;
    audit.expect_none(Call::is_object_write).await?;
    space.quiet("app").await?;
    assert_eq!([space.get("job/migrate").await?, space.get("deployment/web").await?], before);
    Ok(())
}

/// Declares the protected ConfigMap `precious`, and `plain`, which shows when pruning has happened.
async fn declare_protected(space: &Space) -> Result<()> {
    let mut precious = config_map("precious", json!({"a": "b"}));
    precious["metadata"]["annotations"] = json!({"trueup.dev/prune": "false"});
    space.declare("app", &json!([precious, config_map("plain", json!({}))]), &json!({})).await?;
    space.reports("app", "Synced", "InSync").await?;
    Ok(())
}

async fn strip_mark_and_drop(space: &Space) -> Result<()> {
    space.edit("configmap/precious", json!({"metadata": {"annotations": {"trueup.dev/prune": null}}})).await?;
    space.edit("bundles.trueup.dev/app", json!({"spec": {"resources": []}})).await
}

async fn only_the_plain_one_is_pruned(space: &Space) -> Result<()> {
    space.lacks("configmap/plain").await?;
    space.quiet("app").await?;
    let precious = space.get("configmap/precious").await?;
    assert_eq!(precious["metadata"]["annotations"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn an_object_whose_mark_is_stripped_during_a_hold_stays_protected_after_a_restart() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("held").await?;
    declare_protected(&space).await?;
    space.trueup("hold configmap/precious --for 1h").ok().await?;
    strip_mark_and_drop(&space).await?;
    space.reports("app", "Synced", "Held").await?;
    restart_differ(&mut world).await?;
    space.edit("bundles.trueup.dev/app", json!({"spec": {"holds": null}})).await?;
    only_the_plain_one_is_pruned(&space).await
}

#[tokio::test]
async fn an_object_whose_mark_is_stripped_while_no_service_runs_stays_protected() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("down").await?;
    declare_protected(&space).await?;
    world.stop_services().await?;
    strip_mark_and_drop(&space).await?;
    world.start_services().await?;
    only_the_plain_one_is_pruned(&space).await
}

#[tokio::test]
async fn a_leftover_that_cannot_be_parsed_is_reported_and_pruned_once_it_can() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("deep").await?;
    let mut crd = yaml(include_str!("inputs/plain-crd.yaml"))?;
    crd[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = true.into();
    world.kubectl("create -f -").objects(&crd).ok().await?;
    let custom = json!({"apiVersion": "example.com/v1", "kind": "Ok", "metadata": {"name": "one"}, "spec": {"a": "b"}});
    space.declare("app", &json!([custom]), &json!({})).await?;
    space.reports("app", "Synced", "InSync").await?;

    world.stop_services().await?;
    let nested = format!("{}1{}", "[".repeat(200), "]".repeat(200));
    space.kubectl(&format!(r#"patch oks one --type=merge -p '{{"nested": {nested}}}'"#)).ok().await?;
    space.declare("app", &json!([]), &json!({})).await?;
    world.start_services().await?;
    let status = space.reports("app", "Synced", "Invalid").await?;
    let listed = &status["objects"][0];
    ensure!(listed["name"] == "one" && listed.to_string().contains("cannot be read"), "{status}");

    space.kubectl(r#"patch oks one --type=merge -p '{"nested": null}'"#).ok().await?;
    space.lacks("oks.example.com/one").await?;
    space.reports("app", "Synced", "InSync").await?;
    Ok(())
}

/// Waits until a Secret's tracking is no longer as it was, and expects that this has counted as no repair.
async fn follows_the_key_without_a_repair(space: &Space, before: &Value) -> Result<()> {
    eventually(async || {
        let after = space.get("secret/password").await?;
        ensure!(after["metadata"]["annotations"] != before["metadata"]["annotations"], "no new key is in use");
        Ok(())
    })
    .await?;
    eventually(async || space.quiet("app").await).await?;
    let status = space.status("app").await?;
    assert_eq!(status["repairs"]["count"].as_u64().unwrap_or(0), 0, "{status}");
    space.kubectl("get events -o json").ok().await?.hides(&["Repaired"])?;
    assert_eq!(space.get("secret/password").await?["data"], before["data"]);
    Ok(())
}

#[tokio::test]
async fn a_new_sealing_key_is_no_repair() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("vault").await?;
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "password"}, "stringData": {"a": "b"}});
    space.trueup("apply app -f -").objects(&[secret]).ok().await?;
    let delete_key = "delete secret -n trueup-system trueup-sealing-key --wait=false";

    let before = space.get("secret/password").await?;
    world.kubectl(delete_key).ok().await?;
    follows_the_key_without_a_repair(&space, &before).await?;

    let before = space.get("secret/password").await?;
    world.stop_services().await?;
    world.kubectl(delete_key).ok().await?;
    world.kubectl("create -n trueup-system -f -").objects(&[SealingKey::new([7; 64]).to_secret()]).ok().await?;
    world.start_services().await?;
    follows_the_key_without_a_repair(&space, &before).await
}

#[tokio::test]
async fn a_restart_with_the_applier_last_shows_in_no_status_and_costs_no_dry_run() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("settled").await?;
    for number in 0..20 {
        let mut objects = yaml(WORKLOADS)?;
        objects.push(config_map("", json!({"a": "b"})));
        objects.iter_mut().for_each(|object| object["metadata"]["name"] = format!("object-{number}").into());
        space.declare(&format!("bundle-{number}"), &json!(objects), &json!({})).await?;
    }
    space.reports("bundle-19", "Synced", "InSync").await?;
    space.comes_to_rest().await?;

    world.stop_services().await?;
    let mut audit = world.audit()?;
    world.services[..APPLIER].iter_mut().try_for_each(|service| service.server.restart())?;
    eventually(async || {
        ensure!(world.services[DIFFER].metric("trueup_partitions").await? == 16.0, "the differ is not up to date");
        Ok(())
    })
    .await?;
    world.services[APPLIER].server.restart()?;
    world.ready().await?;
    world.has_caught_up().await?;
    world.add_service("trueup-differ", &[])?.ready().await?;
    world.has_caught_up().await?;
    audit.expect_none(|call| call.is_write() || call.is_dry_run()).await
}
