//! Bundles that share a repository.

use anyhow::{Result, ensure};
use serde_json::json;
use trueup_e2e::sources::{FETCHER, Following, bundle, call_hook, map, source};
use trueup_e2e::{Space, eventually};
use trueup_sandbox::Repository;

fn move_file(repository: &Repository, from: &str, to: &str) -> Result<()> {
    repository.write(to, std::fs::read(repository.checkout.join(from))?)?;
    repository.remove(from)
}

async fn belongs_to(space: &Space, object: &str, bundle: &str) -> Result<()> {
    eventually(async || {
        let tracking = space.get(object).await?["metadata"]["annotations"]["trueup.dev/tracking"].to_string();
        ensure!(tracking.contains(&format!("shop/{bundle}\\")), "{object} should be {bundle}'s: {tracking}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_object_that_a_commit_moves_keeps_its_uid_whatever_holds_up_the_bundle_that_gains_it() -> Result<()> {
    let following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("deploy")?);
    let declare = |name: &str| {
        repository.write(&format!("{name}/own.yaml"), map(name, "v"))?;
        let declared = bundle(name, json!({"source": source(&repository.url, name)}));
        repository.write(&format!("root/{name}.json"), declared.to_string())
    };
    ["a", "b"].into_iter().try_for_each(declare)?;
    for (folder, name) in [("a", "moved"), ("a", "dropped"), ("b", "swapped")] {
        repository.write(&format!("{folder}/{name}.yaml"), map(name, "v"))?;
    }
    repository.push("First")?;
    space.trueup(&format!("apply root --git {} --path root --interval 1h --wait=ready", repository.url)).ok().await?;
    let mut audit = following.world.audit()?;

    move_file(&repository, "a/moved.yaml", "b/moved.yaml")?;
    move_file(&repository, "b/swapped.yaml", "a/swapped.yaml")?;
    let swapped = following.push(&repository, "Swap").await?;
    tokio::try_join!(space.is_at("a", &swapped), space.is_at("b", &swapped))?;

    // The gainer is broken. That holds up the pruning of what it mentions, and of nothing else.
    move_file(&repository, "b/moved.yaml", "a/moved.yaml")?;
    repository.write("a/own.yaml", "broken: [")?;
    following.push(&repository, "Move to a broken folder").await?;
    space.is_not_ready("b", "the Bundle a follows the same repository, and cannot read its source").await?;
    space.edit("configmap/moved", json!({"data": {"value": "drifted"}})).await?;
    space.has("configmap/moved", "/data/value", "v").await?;
    declare("a")?;
    following.push(&repository, "Mend").await?;
    belongs_to(&space, "configmap/moved", "a").await?;
    repository.write("b/own.yaml", "broken: [")?;
    repository.remove("a/dropped.yaml")?;
    following.push(&repository, "Drop beside a broken folder").await?;
    space.lacks("configmap/dropped").await?;

    // The gainer is pinned.
    repository.write("b/own.yaml", map("b", "new"))?;
    space.is_at("b", &following.push(&repository, "Mend").await?).await?;
    space.trueup("rollback b").ok().await?;
    move_file(&repository, "a/moved.yaml", "b/moved.yaml")?;
    following.push(&repository, "Move to a pinned Bundle").await?;
    space.is_not_ready("a", "the Bundle b follows the same repository, and is pinned").await?;
    space.trueup("resume b").ok().await?;
    belongs_to(&space, "configmap/moved", "b").await?;

    // A revision that is refused has dropped it, and the commit that mends that gives it to a broken folder.
    repository.remove("b/moved.yaml")?;
    repository.write("b/invalid.yaml", map("Not_A_Name", "v"))?;
    following.push(&repository, "Drop, with a mistake").await?;
    space.reports("b", "RolledOut", "Refused").await?;
    repository.remove("b/invalid.yaml")?;
    repository.write("a/moved.yaml", map("moved", "v") + "broken: [")?;
    following.push(&repository, "Mend that, and break the gainer").await?;
    space.is_not_ready("b", "the Bundle a follows the same repository").await?;
    repository.remove("a/moved.yaml")?;
    repository.write("b/moved.yaml", map("moved", "v"))?;
    space.is_at("b", &following.push(&repository, "Put it back").await?).await?;

    // The gainer is made by the same commit, and then removed by one.
    declare("c")?;
    move_file(&repository, "b/moved.yaml", "c/moved.yaml")?;
    following.push(&repository, "Move to a new Bundle").await?;
    belongs_to(&space, "configmap/moved", "c").await?;
    move_file(&repository, "c/moved.yaml", "a/moved.yaml")?;
    ["c", "root/c.json"].into_iter().try_for_each(|path| repository.remove(path))?;
    space.is_at("root", &following.push(&repository, "Remove that").await?).await?;
    space.lacks("bundle/c").await?;
    belongs_to(&space, "configmap/moved", "a").await?;

    let deletes = audit.calls()?.iter().filter(|call| call.verb == "delete" && call.target.resource == "configmaps");
    let deleted: Vec<&str> = deletes.map(|call| call.target.name.as_str()).collect();
    ensure!(deleted == ["dropped", "c"], "{deleted:?}");
    Ok(())
}

#[tokio::test]
async fn a_dependent_takes_a_commit_after_its_dependency_also_when_a_standby_gets_the_hook_or_takes_over() -> Result<()>
{
    let mut following = Following::start().await?;
    let standby = following.add(FETCHER, &[])?;
    standby.ready().await?;
    let hook = standby.hook_port;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("deploy")?);
    repository.write("base/kustomization.yaml", "resources: [map.yaml]")?;
    let push = async |base: &str, app: &str| {
        repository.write("base/map.yaml", base)?;
        repository.write("app/map.yaml", map("app", app))?;
        let commit = repository.push("Both")?;
        call_hook(hook).await.map(|()| commit)
    };
    let first = push(&map("base", "ready-1"), "1").await?;
    let health = json!([{"kind": "ConfigMap", "healthy": "self.data.value.startsWith('ready')"}]);
    space.follow("base", json!({"source": source(&repository.url, "base"), "health": health})).await?;
    space.follow("app", json!({"source": source(&repository.url, "app"), "dependsOn": [{"name": "base"}]})).await?;
    space.is_at("app", &first).await?;

    push("broken: [", "2").await?;
    space.source_says("app", "Fetching", "the Bundle base follows the same repository").await?;
    push(&map("base", "starting"), "3").await?;
    space.is_not_ready("app", "waits until these Bundles exist and are Ready: base").await?;
    space.has("configmap/app", "/data/value", "1").await?;

    following.world.services[4].server.kill();
    push(&map("base", "ready-4"), "4").await?;
    space.has("configmap/app", "/data/value", "4").await?;
    ensure!(following.world.services[5].metric("trueup_fetcher_active").await? == 1.0);
    Ok(())
}
