//! What real API servers do that a quiet one does not.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{Document, items};
use trueup_e2e::{FailingApi, Space, World, config_map, config_maps, eventually, yaml};
use trueup_runtime::cluster::{Request, Url};

const NO_VERSION_AT_CREATION: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-version}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  validations: [{expression: "!has(object.metadata.resourceVersion)", message: not like that}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-version}
spec: {policyName: no-version, validationActions: [Deny]}
"#;

const PRIVILEGED: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {hostNetwork: true, containers: [{name: app, image: "app:1"}]}}
"#;

const KILNS: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Kiln, plural: kilns}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties: {status: {type: object, properties: {phase: {type: string}}}}
"#;

async fn create_all(space: &Space, plural: &str, objects: Vec<Value>) -> Result<()> {
    let create = |object| Request::create(Url::new("v1", plural, &space.namespace), Document::new(&object));
    let replies = stream::iter(objects).map(|object| space.cluster.send(create(object))).buffer_unordered(8);
    Ok(replies.try_for_each(async |_| Ok(())).await?)
}

#[tokio::test]
async fn an_object_is_created_where_a_create_may_have_no_resource_version() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    world.kubectl("create -f -").stdin(NO_VERSION_AT_CREATION).ok().await?;
    let mut versioned = config_map("trial", json!({}));
    versioned["metadata"]["resourceVersion"] = "1".into();
    let trial = || space.kubectl("apply --server-side --dry-run=server -f -").objects(std::slice::from_ref(&versioned));
    eventually(async || trial().exits(1).await?.says(&["not like that"])).await?;

    let declare = |data| space.trueup("apply app -f -").objects(&[config_map("map-0", data)]).ok();
    declare(json!({"value": "right", "later": "dropped"})).await?;
    space.quiet("app").await?;
    declare(json!({"value": "right"})).await?;
    space.has("configmap/map-0", "/data", json!({"value": "right"})).await?;
    space.kubectl("delete configmap map-0 --wait=false").ok().await?;
    space.is_right(0).await
}

#[tokio::test]
async fn a_server_that_keeps_sending_goaway_fails_no_command() -> Result<()> {
    let mut world = World::servers_with(false, "--goaway-chance=0.02").await?;
    world.trueup("install").ok().await?;
    world.add_services()?;
    let space = world.space_with_maps("app", 300).await?;
    for _ in 0..4 {
        space.trueup("diff app -f -").objects(&config_maps(300)).ok().await?;
    }
    space.repairs(0).await
}

#[tokio::test]
async fn a_throttled_request_waits_as_it_is_told_and_a_list_goes_on_with_its_page() -> Result<()> {
    const DELAY: Duration = Duration::from_secs(2);
    let mut world = World::installed().await?;
    let api = FailingApi::start(&world).await?;
    let has_waited = |text: &str| {
        let times = api.times_of(|uri| uri.contains(text));
        ensure!(times.len() == 2 && times[1] - times[0] >= DELAY, "{text} was asked for at {times:?}");
        Ok(())
    };
    api.throttle_once("/namespaces/default/bundles", DELAY);
    world.trueup("status").env("KUBECONFIG", &api.kubeconfig).ok().await?;
    has_waited("/namespaces/default/bundles")?;

    create_all(&world.space("crowd").await?, "configmaps", config_maps(300)).await?;
    api.throttle_once("continue=", DELAY);
    world.start_services_using(&api.kubeconfig).await?;
    world.space_with_maps("app", 1).await?;
    has_waited("continue=")?;
    assert_eq!(api.times_of(|uri| uri == "/api/v1/configmaps?limit=250").len(), 1);
    Ok(())
}

#[tokio::test]
async fn the_servers_warnings_are_in_diff_apply_and_the_status() -> Result<()> {
    const WARNING: &str = "would violate PodSecurity";
    let mut world = World::start().await?;
    let space = world.space("app").await?;
    space.kubectl("label namespace app pod-security.kubernetes.io/warn=baseline").ok().await?;
    eventually(async || space.trueup("diff app -f -").stdin(PRIVILEGED).exits(1).await?.says(&[WARNING])).await?;
    space.trueup("apply app -f -").stdin(PRIVILEGED).ok().await?.says(&[WARNING])?;
    world.restart_writes_nothing(|call| call.is_write()).await?;
    space.trueup("status app").run().await?.says(&[WARNING])?;

    let mut mended = yaml(PRIVILEGED)?;
    mended[0]["spec"]["template"]["spec"]["hostNetwork"] = false.into();
    space.trueup("apply app -f -").objects(&mended).ok().await?.hides(&[WARNING])?;
    assert_eq!(space.status("app").await?["warnings"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn a_long_list_comes_compressed() -> Result<()> {
    const SIZE: usize = 200_000;
    let secret = |name: &str, value: String| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": value}});
    let mut world = World::installed().await?;
    let space = world.space("app").await?;
    let crowd = (0..30).map(|number| secret(&format!("other-{number}"), "x".repeat(SIZE))).collect();
    create_all(&space, "secrets", crowd).await?;
    let (kubeconfig, proxy) = world.proxied_kubeconfig().await?;
    world.start_services_using(&kubeconfig).await?;
    space.trueup("apply app -f -").objects(&[secret("declared", "a".into())]).ok().await?;
    ensure!(proxy.bytes() < 10 * SIZE, "it took {} bytes", proxy.bytes());
    Ok(())
}

#[tokio::test]
async fn old_revisions_make_room_in_a_full_quota() -> Result<()> {
    let world = World::start().await?;
    let space = world.space_with_maps("app", 1).await?;
    space.trueup("apply app -f -").objects(&config_maps(2)).ok().await?;
    space.kubectl("create quota few --hard=secrets=2").ok().await?;
    // No controller counts here, so the test does.
    let count = async |used: usize| {
        let status = json!({"status": {"hard": {"secrets": "2"}, "used": {"secrets": used.to_string()}}});
        space.kubectl(&format!("patch quota few --subresource=status --type=merge -p '{status}'")).ok().await
    };
    count(2).await?;
    eventually(async || {
        space.kubectl("create secret generic trial --dry-run=server").exits(1).await?.says(&["exceeded"])
    })
    .await?;
    let other = space.trueup("apply other -f -").objects(&[config_map("other", json!({}))]);
    other.exits(2).await?.says(&["the quota few", "raise it"])?.hides(&["RBAC"])?;

    let recount = async {
        eventually(async || {
            let secrets = space.kubectl("get secrets -o json").ok().await?.json()?;
            ensure!(items(&secrets["items"]).len() == 1, "no revision has made room");
            Ok(())
        })
        .await?;
        count(1).await
    };
    let (applied, _) = tokio::try_join!(space.trueup("apply app -f -").objects(&config_maps(3)).ok(), recount)?;
    applied.says(&["has lost its oldest 1 revision"])?;
    space.trueup("rollback app").ok().await?;
    space.lacks("configmap/map-2").await
}

#[tokio::test]
async fn a_kind_with_no_watch_and_a_bundle_with_no_room_for_a_status_are_explained() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    let unwatchable = json!({"apiVersion": "v1", "kind": "ComponentStatus", "metadata": {"name": "scheduler"}});
    space.declare("unwatchable", &json!([unwatchable]), &json!({})).await?;
    space.is_not_ready("unwatchable", "without the verb `watch`").await?;

    let name = |number: usize| format!("{}-{number}", "n".repeat(200));
    let large: Vec<_> = (0..200).map(|number| config_map(&name(number), json!({"text": "x".repeat(7480)}))).collect();
    ensure!(json!(large).to_string().len() >> 10 >= 1515);
    space.declare("large", &json!(large), &json!({})).await?;
    space.reports("large", "Ready", "Ready").await?;
    space.trueup("status large").ok().await?.says(&["too large to hold its whole status"]).map(drop)
}

#[tokio::test]
async fn a_list_that_is_served_by_the_earlier_schema_of_a_crd_is_not_believed() -> Result<()> {
    let mut world = World::installed().await?;
    let api = FailingApi::start(&world).await?;
    world.start_services_using(&api.kubeconfig).await?;
    let space = world.space("app").await?;
    world.kubectl("create -f -").stdin(KILNS).ok().await?;
    let kiln = json!({"apiVersion": "example.com/v1", "kind": "Kiln", "metadata": {"name": "north"}});
    space.declare("app", &json!([kiln]), &json!({})).await?;
    space.reports("app", "Synced", "InSync").await?;
    space
        .kubectl(r#"patch kiln north --subresource=status --type=merge -p '{"status": {"phase": "Running"}}'"#)
        .ok()
        .await?;
    space.reports("app", "Healthy", "Healthy").await?;

    api.edit_next_list("/apis/example.com/v1/kilns", |list| list["items"][0]["status"] = json!({"phase": "Running"}));
    world.kubectl("apply --server-side --force-conflicts -f -").stdin(KILNS.replace("phase", "state")).ok().await?;
    space.reports("app", "Healthy", "NoStatusYet").await.map(drop)
}
