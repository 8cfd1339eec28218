//! What one Bundle must not delete because of another.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_e2e::{FailingApi, Space, World, config_map, eventually, yaml};

const WATCHER: usize = 0;

fn config_map_in(namespace: &str, name: &str) -> Value {
    let mut object = config_map(name, json!({}));
    object["metadata"]["namespace"] = namespace.into();
    object
}

/// Waits until the Bundle's status says why it keeps an object, and fails at once if that is deleted instead.
async fn keeps(space: &Space, bundle: &str, object: &str, why: &str) -> Result<()> {
    let name = object.split_once('/').unwrap_or_default().1;
    let is_there = async || {
        let found = space.find(object).await?;
        anyhow::Ok(found.is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null()))
    };
    eventually(async || {
        if !is_there().await? {
            return Ok(());
        }
        let listed =
            space.field(&format!("bundles.trueup.dev/{bundle}"), &format!("/status/objects/name={name}")).await?;
        let listed = listed.unwrap_or_default();
        ensure!(listed["sync"] == "Waiting" && listed.to_string().contains(why), "{object} should wait: {listed}");
        Ok(())
    })
    .await?;
    ensure!(is_there().await?, "{object} was deleted");
    Ok(())
}

/// An object in the namespace `home`, which the Bundle `holder-NAME` there has, and `heir` in a namespace declares too.
struct Shared {
    name: &'static str,
    heir_space: Space,
    uid: Option<Value>,
}

impl Shared {
    /// One whose heir is in the same namespace, and one whose heir is not.
    async fn near_and_far(world: &World, home: &Space) -> Result<[Self; 2]> {
        let near = Self::new("near", home, world.existing_space("home")).await?;
        let far = Self::new("far", home, world.space("elsewhere").await?).await?;
        Ok([near, far])
    }

    async fn new(name: &'static str, home: &Space, heir_space: Space) -> Result<Self> {
        let mut shared = Self { name, heir_space, uid: None };
        home.declare(&shared.holder(), &json!([config_map_in("home", name)]), &json!({})).await?;
        home.reports(&shared.holder(), "Synced", "InSync").await?;
        shared.uid = home.field(&shared.object(), "/metadata/uid").await?;
        shared.apply_heir().await?;
        shared.heir_space.reports("heir", "Synced", "OwnedElsewhere").await?;
        Ok(shared)
    }

    fn holder(&self) -> String {
        format!("holder-{}", self.name)
    }

    fn object(&self) -> String {
        format!("configmap/{}", self.name)
    }

    async fn apply_heir(&self) -> Result<()> {
        let objects = [config_map_in("home", self.name)];
        self.heir_space.trueup("apply heir -f - --wait=none").objects(&objects).ok().await?;
        Ok(())
    }

    async fn outlasts_deleting_its_holder(&self, home: &Space) -> Result<()> {
        home.kubectl(&format!("delete bundle {} --wait=false", self.holder())).ok().await?;
        let why = format!("{}/heir, which may declare it", self.heir_space.namespace);
        keeps(home, &self.holder(), &self.object(), &why).await
    }

    async fn goes_to_its_heir(&self, home: &Space) -> Result<()> {
        self.heir_space.reports("heir", "Synced", "InSync").await?;
        home.lacks(&format!("bundles.trueup.dev/{}", self.holder())).await?;
        assert_eq!(home.field(&self.object(), "/metadata/uid").await?, self.uid);
        Ok(())
    }
}

async fn restart_watcher(world: &mut World) -> Result<()> {
    world.services[WATCHER].stop().await?;
    world.services[WATCHER].server.restart()
}

async fn lose_revisions(space: &Space) -> Result<()> {
    space.kubectl("delete secrets --field-selector type=trueup.dev/revision").ok().await?;
    Ok(())
}

#[tokio::test]
async fn an_object_stays_while_reads_of_a_revision_that_declares_it_fail() -> Result<()> {
    let mut world = World::bare().await?;
    world.trueup("install").ok().await?;
    let api = FailingApi::start(&world).await?;
    world.add_service("trueup-watcher", &[("KUBECONFIG", &api.kubeconfig.to_string_lossy())])?;
    world.add_service("trueup-differ", &[])?;
    world.add_service("trueup-applier", &[])?;
    world.ready().await?;
    let home = world.space("home").await?;

    for shared in Shared::near_and_far(&world, &home).await? {
        let failures = api.failures();
        api.fail(&format!("/api/v1/namespaces/{}/secrets/", shared.heir_space.namespace));
        restart_watcher(&mut world).await?;
        shared.outlasts_deleting_its_holder(&home).await?;
        ensure!(api.failures() > failures, "no read has failed");
        api.recover();
        shared.goes_to_its_heir(&home).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_object_stays_while_a_revision_that_declared_it_is_lost() -> Result<()> {
    let mut world = World::start().await?;
    let home = world.space("home").await?;
    for shared in Shared::near_and_far(&world, &home).await? {
        lose_revisions(&shared.heir_space).await?;
        restart_watcher(&mut world).await?;
        shared.heir_space.reports("heir", "Synced", "Invalid").await?;
        // The heir's status has now been written without its declaration, and no process remembers that either.
        world.stop_services().await?;
        world.start_services().await?;
        shared.outlasts_deleting_its_holder(&home).await?;
        shared.apply_heir().await?;
        shared.goes_to_its_heir(&home).await?;
    }

    // An unreadable Bundle whose ServiceAccount may not write the object holds nothing up.
    let objects = [config_map("unwanted", json!({}))];
    let space = world.space("third").await?;
    space.declare("holder", &json!(objects), &json!({})).await?;
    space.reports("holder", "Synced", "InSync").await?;
    space.trueup("apply powerless -f - --wait=none").objects(&objects).ok().await?;
    space.edit("bundles.trueup.dev/powerless", json!({"spec": {"serviceAccountName": "nobody"}})).await?;
    lose_revisions(&space).await?;
    restart_watcher(&mut world).await?;
    space.reports("powerless", "Synced", "Invalid").await?;
    space.kubectl("delete bundle holder --timeout=60s").ok().await?;
    space.lacks("configmap/unwanted").await
}

#[tokio::test]
async fn a_namespace_or_crd_is_not_pruned_while_another_bundle_declares_something_in_it() -> Result<()> {
    let world = World::start().await?;
    let platform = world.space("platform").await?;
    let shop = world.space("shop").await?;
    let mut containers = yaml(include_str!("inputs/plain-crd.yaml"))?;
    containers.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "rented"}}));
    for container in &mut containers {
        container["metadata"]["annotations"] = json!({"trueup.dev/prune": "true"});
    }
    platform.trueup("apply base -f -").objects(&containers).ok().await?;
    let custom = json!({"apiVersion": "example.com/v1", "kind": "Ok", "metadata": {"name": "one"}, "spec": {"a": "b"}});
    shop.declare("app", &json!([config_map_in("rented", "stock"), custom]), &json!({})).await?;
    shop.reports("app", "Synced", "InSync").await?;

    platform.trueup("apply base -f - --allow-empty --wait=none").ok().await?;
    keeps(&platform, "base", "namespace/rented", "the Bundle shop/app").await?;
    keeps(&platform, "base", "crd/oks.example.com", "the Bundle shop/app").await?;
    world.existing_space("rented").get("configmap/stock").await?;

    shop.declare("app", &json!([custom]), &json!({})).await?;
    platform.lacks("namespace/rented").await?;
    keeps(&platform, "base", "crd/oks.example.com", "the Bundle shop/app").await?;
    shop.get("oks.example.com/one").await?;

    shop.declare("app", &json!([]), &json!({})).await?;
    platform.lacks("crd/oks.example.com").await?;
    platform.reports("base", "Synced", "InSync").await?;
    Ok(())
}
