//! Preflight, approval and rollback, through the command line.

use anyhow::Result;
use serde_json::{Value, json};
use trueup_core::bundle::HOOK;
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::jobs::{CRASH, job, while_they_finish};
use trueup_e2e::{Space, World, config_map, config_maps};

const FRAGILE: &str = "--healthy ConfigMap=self.data.v!=\"'slow'\" --degraded ConfigMap=self.data.v==\"'broken'\"";

fn settings(value: &str) -> Value {
    config_map("settings", json!({"v": value}))
}

fn deployment(replicas: i64, image: &str) -> Value {
    let pod =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": image}]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": pod});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

async fn outcomes(space: &Space) -> Result<Vec<String>> {
    let history = space.trueup("history app -o json").ok().await?.json()?;
    Ok(items(&history).iter().map(|revision| text(&revision["outcome"]).into()).collect())
}

#[tokio::test]
async fn what_a_refused_revision_has_not_reached_is_defended_also_after_a_restart() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("shop").await?;
    let first = [settings("one"), deployment(2, "web:1"), config_map("dropped", json!({"v": "one"}))];
    space.trueup("apply app -f -").objects(&first).ok().await?;
    let invalid = [settings("two"), deployment(-2, "web:2")];
    space.trueup("diff app -f -").objects(&invalid).exits(2).await?.says(&["would fail at Deployment shop/web"])?;
    space.trueup("apply app -f -").objects(&invalid).exits(1).await?.says(&["Invalid", "spec.replicas"])?;
    space.has("configmap/settings", "/data/v", "two").await?;

    for _ in ["as it is", "after a restart"] {
        space.kubectl("set image deployment/web app=evil").ok().await?;
        space.has("deployment/web", "/spec/template/spec/containers/0/image", "web:1").await?;
        space.kubectl("delete deployment/web configmap/dropped --wait=false").ok().await?;
        space.has("deployment/web", "/spec/replicas", 2).await?;
        space.has("configmap/dropped", "/data/v", "one").await?;
        world.stop_services().await?;
        world.start_services().await?;
        space.confirmed("app").await?;
    }
    space.trueup("rollback app").ok().await?.says(&["revision 3"])?;
    space.trueup("rollback app").ok().await?;
    space.has("configmap/settings", "/data/v", "one").await?;
    assert_eq!(outcomes(&space).await?[1], "Failed");
    Ok(())
}

#[tokio::test]
async fn the_wrong_overlay_waits_for_an_approval_of_that_very_revision() -> Result<()> {
    let mut world = World::start().await?;
    let space = world.space("shop").await?;
    space.trueup("apply app -f - --prune-limit 50%").objects(&config_maps(24)).ok().await?;
    space.trueup("approve app").exits(2).await?.says(&["nothing of shop/app waits"])?;
    let why = "it would delete 23 of 24 objects, and pruneLimit is 50%";
    space.trueup("diff app -f -").objects(&config_maps(1)).exits(1).await?.says(&[why])?;
    let waiting = space.trueup("apply app -f -").objects(&config_maps(1)).exits(1).await?;
    waiting.says(&["AwaitingApproval", why, "trueup approve app -n shop"])?;

    world.stop_services().await?;
    space.kubectl("delete configmap/map-7").ok().await?;
    world.start_services().await?;
    space.is_right(7).await?;

    space.trueup("apply app -f -").objects(&config_maps(2)).exits(1).await?;
    space.trueup("approve app --revision 2").exits(2).await?.says(&["declares revision 3"])?;
    space.trueup("rollback app --to-revision 2").exits(1).await?.says(&["AwaitingApproval"])?;
    space.trueup("approve app --revision 4").ok().await?.says(&["23 pruned"])?;
    space.trueup("rollback app").ok().await?.says(&["23 created"])?;
    space.trueup("apply app -f -").objects(&config_maps(1)).exits(1).await?.says(&["AwaitingApproval"])?;
    assert_eq!(
        outcomes(&space).await?,
        ["Complete", "NotApproved", "NotApproved", "Complete", "Complete", "AwaitingApproval"]
    );
    space.trueup("apply app -f - --prune-limit none").objects(&config_maps(1)).ok().await?;
    Ok(())
}

#[tokio::test]
async fn a_failed_rollout_is_rolled_back_once_and_stays_so_until_the_next_revision() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let apply = |value: &str, flags: &str| {
        space.trueup(&format!("apply app -f - --wait=ready {flags}")).objects(&[settings(value)])
    };
    apply("one", &format!("{FRAGILE} --on-failure Rollback")).ok().await?;
    apply("broken", "")
        .exits(1)
        .await?
        .says(&["RolledBack", "revision 2 failed: ConfigMap shop/settings is Degraded"])?;
    assert_eq!(space.field("configmap/settings", "/data/v").await?, Some("one".into()));
    space.reports("app", "Ready", "RolledBack").await?;
    space.quiet("app").await?;

    apply("slow", "--rollout-timeout 1s").exits(1).await?.says(&["RolledBack", "not complete within 1s"])?;
    space.has("bundles.trueup.dev/app", "/status/rollout/current/step", "Done").await?;
    apply("one", "").ok().await?;
    assert_eq!(outcomes(&space).await?, ["Complete", "Failed", "Complete", "Failed", "Complete", "Complete"]);
    space.trueup("history app").ok().await?.says(&["automatic rollback", "apply -f -, by admin", "(restores 3)"])?;
    space.trueup("events app").ok().await?.says(&["RolledBack"])?;

    space.trueup("apply app -f - --on-failure Stay").objects(&[settings("broken")]).ok().await?;
    for number in 0..10 {
        space
            .trueup("apply app -f -")
            .objects(&[settings("broken"), config_map("more", json!({"v": number.to_string()}))])
            .ok()
            .await?;
    }
    space.trueup("show app --revision 6").ok().await?.says(&["v: one"])?;
    Ok(())
}

#[tokio::test]
async fn preflight_costs_one_request_for_each_change_and_two_for_a_recreation() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let revision = |number: usize| {
        let mut objects = config_maps(20);
        objects.extend((0..3).map(|index| config_map(&format!("changed-{index}"), json!({"v": number.to_string()}))));
        objects.push(config_map(&format!("new-{number}"), json!({})));
        objects.push(job("task", &format!("task:{number}"), json!({"trueup.dev/recreate": "true"})));
        objects
    };
    space.trueup("apply app -f -").objects(&revision(0)).ok().await?;
    let mut requests = Vec::new();
    for (number, has_preflight) in [(1, false), (2, true)] {
        let mut audit = world.audit()?;
        space.trueup(&format!("apply app -f - --preflight={has_preflight}")).objects(&revision(number)).ok().await?;
        let job = space.get("job/task").await?;
        trueup_e2e::jobs::finish(&world.cluster, &job).await?;
        space.quiet("app").await?;
        let calls = audit.calls()?.iter();
        requests.push(calls.filter(|call| !call.account.is_empty() && !matches!(call.verb.as_str(), "list")).count());
    }
    assert_eq!(requests[1] - requests[0], 3 + 1 + 2);
    Ok(())
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_writes_nothing() -> Result<()> {
    let world = World::start().await?;
    let space = world.space_with_maps("shop", 2).await?;
    space.trueup("apply base -f - --depends-on app").objects(&[settings("one")]).ok().await?;
    let mut audit = world.audit()?;
    let misspelt = [job("migrate", "task:1", json!({HOOK: "pre-instal"}))];
    space
        .trueup("apply app -f -")
        .objects(&misspelt)
        .exits(2)
        .await?
        .says(&["unknown phase \"pre-instal\"", "pre-install"])?;
    for (flags, cause) in [
        ("--prune-limit 150%", "a share up to 100%"),
        ("--prune-limit -1", "a number of objects"),
        ("--rollout-timeout 10", "with its unit"),
        ("--rollout-timeout 0s", "at least a second"),
        ("--depends-on base", "it depends on shop/base, which depends on shop/app"),
        ("--depends-on shop/app", "cycle"),
        ("--depends-on a/b/c", "NAMESPACE/NAME"),
        ("-o markdown", "only `trueup diff`"),
    ] {
        space.trueup(&format!("apply app -f - {flags}")).objects(&config_maps(1)).exits(2).await?.says(&[cause])?;
    }
    for (rollout, cause) in [
        (json!({"pruneLimit": "half"}), "a share up to 100%"),
        (json!({"pruneLimit": -1}), "a share up to 100%"),
        (json!({"timeout": "10"}), "with its units"),
        (json!({"timeout": "0s"}), "at least a second"),
        (json!({"approval": "Sometimes"}), "Manual"),
        (json!({"onFailure": "Rollback"}), "inline resources have none"),
    ] {
        let error = space.declare("inline", &json!(config_maps(1)), &json!({"rollout": rollout})).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{rollout}: {error}");
    }
    space.declare("inline", &json!([]), &json!({"rollout": {"pruneLimit": "0%", "timeout": "1h30m"}})).await?;
    space.reports("inline", "RolledOut", "Complete").await?;
    audit.expect_none(|call| call.is_object_write()).await
}

#[tokio::test]
async fn a_dependency_in_another_namespace_counts_once_the_account_may_get_it() -> Result<()> {
    let world = World::start().await?;
    let platform = world.space_with_maps("platform", 1).await?;
    world.trueup("grant -n shop").ok().await?;
    let shop = world.existing_space("shop");
    shop.trueup("apply app -f - --depends-on platform/app --wait=none").objects(&[settings("one")]).ok().await?;
    assert!(shop.reports("app", "Synced", "Forbidden").await?.to_string().contains("platform/app"));
    shop.lacks("configmap/settings").await?;

    platform.kubectl("create role get --verb=get --resource=bundles.trueup.dev").ok().await?;
    platform.kubectl("create rolebinding get --role=get --serviceaccount=shop:trueup").ok().await?;
    shop.trueup("sync app --wait=ready").ok().await?;
    shop.quiet("app").await?;

    platform.trueup("suspend app").ok().await?;
    shop.trueup("apply app -f - --wait=none").objects(&[settings("two")]).ok().await?;
    shop.reports("app", "Synced", "Waiting").await?;
    platform.trueup("resume app").ok().await?;
    shop.has("configmap/settings", "/data/v", "two").await
}

#[tokio::test]
async fn a_hold_stops_only_an_apply_that_changes_its_object() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let later = |value: &str| {
        let mut later = config_map("later", json!({"v": value}));
        later["metadata"]["annotations"] = json!({"trueup.dev/wave": "1"});
        later
    };
    space.trueup("apply app -f -").objects(&[settings("one"), later("one")]).ok().await?;
    space.trueup("hold configmap/settings --for 1h").ok().await?;
    space.edit("configmap/settings", json!({"data": {"v": "fix"}})).await?;
    let unrelated = space.trueup("apply app -f - --wait=ready").objects(&[settings("one"), later("two")]).ok().await?;
    unrelated.says(&["but for the hold on ConfigMap shop/settings", "1 changed"])?;
    space
        .trueup("apply app -f -")
        .objects(&[settings("two"), later("two")])
        .exits(1)
        .await?
        .says(&["Held"])?
        .hides(&["timed out"])?;
    space.has("configmap/settings", "/data/v", "fix").await
}

#[tokio::test]
async fn only_sync_runs_a_failed_hook_again_and_approve_gives_up_one_for_a_deletion() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let objects = |image: &str| {
        [
            settings("one"),
            job("migrate", image, json!({HOOK: "pre-install"})),
            job("drain", CRASH, json!({HOOK: "pre-delete"})),
        ]
    };
    let story = async {
        let failed = space.trueup("apply app -f -").objects(&objects(CRASH)).exits(1).await?;
        failed.says(&[
            "pre-install hook Job shop/migrate failed",
            "BackoffLimitExceeded",
            "trueup sync app -n shop",
        ])?;
        let first = space.field("job/migrate", "/metadata/uid").await?;
        space.trueup("apply app -f -").objects(&objects(CRASH)).exits(1).await?;
        assert_eq!(space.field("job/migrate", "/metadata/uid").await?, first);
        space.trueup("sync app").exits(1).await?;
        assert_ne!(space.field("job/migrate", "/metadata/uid").await?, first);
        space.lacks("configmap/settings").await?;
        space.trueup("apply app -f -").objects(&objects("task:1")).ok().await?;

        space
            .trueup("delete app")
            .exits(1)
            .await?
            .says(&["pre-delete hook Job shop/drain failed", "trueup approve app"])?;
        space.get("configmap/settings").await?;
        space.trueup("approve app").ok().await?;
        space.lacks("bundles.trueup.dev/app").await?;
        space.lacks("configmap/settings").await
    };
    while_they_finish(&world.cluster, "shop", story).await
}
