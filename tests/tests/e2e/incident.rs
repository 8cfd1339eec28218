//! From a red Bundle to the cause and to an action, in the browser. No pod runs, so the tests write what a kubelet would.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::text;
use trueup_e2e::browser::{Browser, ESCAPE};
use trueup_e2e::sources::{Following, source};
use trueup_e2e::{GATEWAY, Space, World, config_map, config_maps, eventually};

const MARKUP: &str = "<img src=x onerror='window.hacked = true'>";

fn deployment(image: &str) -> Value {
    let pod =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": image}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": pod});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

async fn set_status(space: &Space, object: &str, status: Value) -> Result<()> {
    let patch = space.kubectl(&format!("patch {object} --subresource=status --type=merge --patch-file /dev/stdin"));
    patch.stdin(json!({"status": status}).to_string()).ok().await.map(drop)
}

/// Does what the controllers and a kubelet would do for the Deployment's current template. Its pod is `web-HASH-x`.
async fn play_out(space: &Space, hash: &str, container: Value) -> Result<()> {
    let mut owner = space.get("deployment/web").await?;
    let (generation, mut spec) = (owner["metadata"]["generation"].clone(), owner["spec"].clone());
    spec["template"]["spec"]["nodeName"] = "node".into();
    let set_spec = json!({"replicas": 1, "selector": spec["selector"], "template": spec["template"]});
    let children = [
        ("apps/v1", "ReplicaSet", format!("web-{hash}"), set_spec),
        ("v1", "Pod", format!("web-{hash}-x"), spec["template"]["spec"].clone()),
    ];
    for (api_version, kind, name, spec) in children {
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"], "controller": true,
        });
        let metadata = json!({"name": name, "labels": {"app": "web"}, "ownerReferences": [reference]});
        let child = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        owner = space.kubectl("create -o json -f -").objects(&[child]).ok().await?.json()?;
    }
    let is_ready = container["ready"] == true;
    let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]);
    let pod = json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container]});
    set_status(space, &format!("pod/web-{hash}-x"), pod).await?;
    let ready = u8::from(is_ready);
    let mut counts =
        json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": ready, "availableReplicas": ready});
    let mut of_set = counts.clone();
    of_set["fullyLabeledReplicas"] = 1.into();
    set_status(space, &format!("replicaset/web-{hash}"), of_set).await?;
    let (status, reason) =
        if is_ready { ("True", "NewReplicaSetAvailable") } else { ("False", "ProgressDeadlineExceeded") };
    let conditions =
        json!([{"type": "Progressing", "status": status, "reason": reason}, {"type": "Available", "status": status}]);
    json_patch::merge(
        &mut counts,
        &json!({"observedGeneration": generation, "updatedReplicas": 1, "conditions": conditions}),
    );
    set_status(space, "deployment/web", counts).await
}

#[tokio::test]
async fn a_pushed_commit_whose_pod_cannot_start_is_traced_and_rolled_back() -> Result<()> {
    let mut following = Following::start().await?;
    let port = following.world.add_service(GATEWAY, &[])?.gateway_port;
    let (world, repository) = (&following.world, following.git.repository("shop")?);
    let (shop, _kubelet) =
        (world.space("shop").await?, world.kubelet("<b>starting</b>\nno DATABASE_URL is set\n").await?);
    let running = json!({"name": "app", "image": "web", "imageID": "", "restartCount": 0, "ready": true, "state": {"running": {}}});
    let mut crashing = running.clone();
    (crashing["ready"], crashing["restartCount"]) = (false.into(), 4.into());
    crashing["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    crashing["lastState"] = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
    repository.write("web.yaml", deployment("web:1").to_string())?;
    repository.push("Open the shop")?;
    shop.follow("shop", json!({"source": source(&repository.url, "")})).await?;
    shop.has("deployment/web", "/kind", "Deployment").await?;
    play_out(&shop, "1", running.clone()).await?;
    let browser = Browser::signed_in(port, &world.control_plane.token).await?;
    browser.shows("[data-bundle='shop/shop'] .badge.ready", &["Ready"]).await?;

    repository.write("web.yaml", deployment("web:2").to_string())?;
    following.push(&repository, MARKUP).await?;
    shop.has("deployment/web", "/spec/template/spec/containers/0/image", "web:2").await?;
    play_out(&shop, "2", crashing).await?;
    browser.click("[data-bundle='shop/shop'].problem a").await?;
    browser.shows("#facts", &["Revision 2", &repository.url, MARKUP]).await?;
    browser.shows("[data-node='Pod/web-2-x']", &["CrashLoopBackOff"]).await?;
    browser.shows("[data-node='ReplicaSet/web-1'] [aria-expanded=false]", &[]).await?;
    browser.screenshots("overview").await?;
    browser.click("[data-node='Pod/web-2-x'] a").await?;
    browser
        .shows("[data-container=app]", &["CrashLoopBackOff", "4 restarts", "<b>starting</b>", "no DATABASE_URL"])
        .await?;
    browser.screenshots("pod").await?;

    browser.click("#to-history").await?;
    browser.shows("#comparison [data-effect=change]", &["web:1", "web:2"]).await?;
    browser.shows("[data-revision='2']", &[MARKUP, "Current"]).await?;
    browser.screenshots("history").await?;
    browser.click("[data-revision='1'] [data-action=rollback]").await?;
    browser.shows("#action-plan", &["Revision 1 will be declared again", "pinned", "web:1", "Restarts pods"]).await?;
    browser.screenshots("rollback").await?;
    shop.has("bundle/shop", "/spec/packed/revision", 2).await?;
    browser.click("#action-confirm").await?;
    shop.has("deployment/web", "/spec/template/spec/containers/0/image", "web:1").await?;
    shop.kubectl("delete pods,replicasets --all --force").ok().await?;
    play_out(&shop, "1", running).await?;
    browser.shows(".summary > header", &["Ready", "Pinned"]).await?;
    browser.shows("#timeline [data-type=Action]", &["has rolled back to revision 1"]).await?;
    browser.shows("#timeline", &["revision 3 is in sync"]).await?;

    // An open page asks the cluster for nothing but whether its user may still look.
    for view in ["", "/history", "/object?kind=Pod&namespace=shop&name=web-1-x"] {
        browser.go(&format!("/shop/shop{view}")).await?;
        browser.shows("#tree .node a, #comparison .changes, .log", &[]).await?;
        eventually(async || {
            let mut audit = world.audit()?;
            while audit.calls()?.iter().filter(|call| call.target.resource == "tokenreviews").count() < 2 {
                audit.expect_none(|call| !call.target.resource.ends_with("reviews")).await?;
            }
            Ok(())
        })
        .await?;
    }
    assert_eq!((browser.evaluate("window.hacked").await?, browser.errors().await?), (Value::Null, json!([])));
    browser.close().await
}

#[tokio::test]
async fn a_mass_deletion_is_approved_and_an_object_held_by_keyboard_at_a_phones_width() -> Result<()> {
    let mut world = World::start().await?;
    let port = world.add_service(GATEWAY, &[])?.gateway_port;
    let (shop, maps) = (world.space("shop").await?, config_maps(30));
    let name = |number: usize| text(&maps[number]["metadata"]["name"]);
    let mut hook = config_map("prepare", json!({}));
    hook["metadata"]["annotations"] = json!({"trueup.dev/hook": "pre-install"});
    shop.trueup("apply base -f -").objects(&[hook, config_map("base", json!({}))]).ok().await?;
    shop.trueup("apply app -f - --prune-limit 5 --depends-on base").objects(&maps).ok().await?;
    shop.kubectl("create serviceaccount oncall").ok().await?;
    shop.kubectl("create rolebinding oncall --clusterrole=cluster-admin --serviceaccount=shop:oncall").ok().await?;
    let token = shop.kubectl("create token oncall").ok().await?.stdout;
    shop.trueup("apply app -f - --wait=none").objects(&maps[..2]).run().await?;
    shop.reports("app", "RolledOut", "AwaitingApproval").await?;

    let reader = Browser::signed_in(port, &world.reader_of("shop").await?).await?;
    reader.go("/shop/base").await?;
    reader.shows("#rollout .hooks", &["Pre hook", "prepare", "Succeeded"]).await?;
    reader.go("/shop/app/history").await?;
    reader.shows("#comparison", &["shop:reader", "cannot get", "secrets"]).await?;
    reader.click("[data-action=approve]").await?;
    reader.shows("#action-plan", &["shop:reader", "cannot patch", "bundles"]).await?;
    reader.shows("dialog:has(#action-confirm[hidden])", &[]).await?;
    reader.press(ESCAPE).await?;
    reader.go("/shop/app/object?kind=ConfigMap&namespace=shop&name=map-0").await?;
    reader.shows("#object", &["cannot get", "configmaps"]).await?;
    shop.kubectl("create rolebinding viewer --clusterrole=view --serviceaccount=shop:reader").ok().await?;
    reader.shows("#fields", &["right"]).await?;
    shop.declare("inline", &json!([config_map("inline", json!({}))]), &json!({"rollout": {"approval": "Manual"}}))
        .await?;
    reader.go("/shop/inline/history").await?;
    reader.shows("#revisions", &["keeps no revisions"]).await?;
    reader.shows("#comparison", &["what is declared", "inline"]).await?;
    reader.close().await?;

    let browser = Browser::signed_in(port, token.trim()).await?;
    browser.resize(390, 800).await?;
    browser.enter("[data-bundle='shop/app'] a").await?;
    browser.shows("#dependencies", &["shop/base", "Ready"]).await?;
    browser.shows("#rollout [aria-current]", &["Approval"]).await?;
    browser.fits().await?;
    browser.screenshots("phone-overview").await?;
    browser.enter("#to-history").await?;
    browser.shows("#comparison", &["deletes 28 objects", name(29)]).await?;
    browser.fits().await?;
    browser.enter("[data-action=approve]").await?;
    browser.shows("#action-confirm", &["Approve, and delete 28"]).await?;
    browser.screenshots("phone-approve").await?;
    // What has been shown is no longer what would be approved.
    shop.trueup("apply app -f - --wait=none").objects(&maps[..1]).run().await?;
    browser.enter("#action-confirm").await?;
    browser.shows("#action-plan", &["has changed meanwhile"]).await?;
    browser.press(ESCAPE).await?;
    shop.has(&format!("configmap/{}", name(29)), "/kind", "ConfigMap").await?;
    shop.has("bundle/app", "/status/rollout/current/revision", 3).await?;
    shop.has("bundle/app", "/status/rollout/current/step", "Approve").await?;
    browser.enter("[data-action=approve]").await?;
    browser.shows("#action-confirm", &["delete 29"]).await?;
    browser.enter("#action-confirm").await?;
    shop.lacks(&format!("configmap/{}", name(29))).await?;
    shop.reports("app", "RolledOut", "Complete").await?;

    let take = async |action: &str, plan: &str| {
        browser.enter(&format!("[data-action={action}]")).await?;
        browser.shows("#action-plan", &[plan]).await?;
        browser.enter("#action-confirm").await?;
        browser.shows("body:not(:has(dialog[open])) #done", &["shop:oncall"]).await
    };
    browser.enter("#to-overview").await?;
    browser.enter("[data-object] a").await?;
    take("hold", "60 minutes").await?;
    browser.shows("#object", &["Held until"]).await?;
    shop.spoil(0).await?;
    browser.shows("[data-field='/data/value']", &["right", "wrong", "Drifted", "meddler"]).await?;
    browser.fits().await?;
    browser.screenshots("phone-object").await?;
    browser.resize(1360, 850).await?;
    browser.screenshots("object").await?;
    take("endHold", "repaired at once").await?;
    shop.is_right(0).await?;
    take("suspend", "until it is resumed").await?;
    shop.has("bundle/app", "/spec/suspend", true).await?;
    take("resume", "drift repaired").await?;
    take("sync", "tried at once").await?;
    let by = "system:serviceaccount:shop:oncall";
    let told = [
        "has approved revision 3",
        "holds",
        "has ended the hold",
        "has suspended",
        "has resumed",
        "has asked for a sync",
    ];
    let told = told.map(|what| format!("{by} {what}"));
    eventually(async || shop.kubectl("get events").ok().await?.says(&told.each_ref().map(String::as_str))).await?;
    browser.enter("#sign-out").await?;
    ensure!(browser.evaluate("sessionStorage.getItem('trueup.token')").await?.is_null());
    browser.close().await
}
