//! The web page, in headless Chromium. `SCREENSHOTS=FOLDER` keeps pictures of it.

use anyhow::{Result, ensure};
use serde_json::json;
use trueup_e2e::browser::Browser;
use trueup_e2e::sources::bundle;
use trueup_e2e::{GATEWAY, World, config_map, project};

const MARKUP: &str = "<script>window.hacked = true</script><img src=x onerror='window.hacked = true'>";

#[tokio::test]
async fn the_page_shows_a_repair_as_it_happens_and_markup_as_text() -> Result<()> {
    let mut world = World::start().await?;
    let port = world.add_service(GATEWAY, &[("TRUEUP_TRACE_URL", "http://127.0.0.1:1/trace/{traceId}")])?.gateway_port;
    let (shop, data, hidden) = (world.space("shop").await?, world.space("data").await?, world.space("hidden").await?);
    let example = |path: &str| project(&format!("examples/{path}"));
    shop.kubectl(&format!("apply -f {} -f {}", example("no-status/crd.yaml"), example("pruned-field/crd.yaml")))
        .ok()
        .await?;
    shop.trueup(&format!("apply storefront -f {}", example("drift"))).ok().await?;
    data.trueup(&format!("apply orders -f {}", example("no-status/pipeline.yaml"))).ok().await?;
    data.trueup(&format!("apply harbour -f {} --wait=none", example("pruned-field/site.yaml"))).ok().await?;
    let flags: Vec<_> =
        (0..120).map(|number| config_map(&format!("flag-{number:03}"), json!({"enabled": "yes"}))).collect();
    shop.trueup("apply feature-flags -f -").objects(&flags).ok().await?;
    hidden.trueup("apply private -f - --allow-empty").ok().await?;
    let token = world.reader_of("shop").await?;
    data.kubectl("create rolebinding reader --clusterrole=cluster-admin --serviceaccount=shop:reader").ok().await?;
    world.ready().await?;

    let browser = Browser::start().await?;
    browser.open(&format!("http://127.0.0.1:{port}/#token=not-a-token")).await?;
    browser.shows("#sign-in-error", &["does not accept this token"]).await?;
    browser.errors().await?;
    browser.act("#token", "value", &token).await?;
    browser.click("#sign-in").await?;
    browser.shows("[data-bundle]:first-of-type", &["harbour", "FieldsDropped", "providerConfig"]).await?;
    browser.shows("#connection[data-state=live]", &[]).await?;
    browser.evaluate("window.loadedOnce = true").await?;

    shop.kubectl("set env deployment/shop CURRENCY-").ok().await?;
    browser.shows("#timeline [data-type=Repaired]", &["name=CURRENCY", " ms"]).await?;
    shop.kubectl("scale deployment/shop --replicas=9").ok().await?;
    browser.shows("#timeline [data-type=Repaired]", &["/spec/replicas", "kubectl"]).await?;
    shop.has("bundles.trueup.dev/storefront", "/status/repairs/count", 2).await?;
    let trace = shop.status("storefront").await?["repairs"]["recent"][0]["traceId"].take();
    let link = browser.evaluate("document.querySelector('#timeline [data-type=Repaired] a.trace').href").await?;
    assert_eq!(link, format!("http://127.0.0.1:1/trace/{}", trueup_core::kubernetes::object::text(&trace)));
    let repairs = "document.querySelector(\"[data-bundle='shop/storefront'] [data-label=Repairs]\").textContent";
    browser.finds(repairs, "2").await?;
    browser.screenshots("bundles").await?;

    let failed = json!({"status": {"conditions": [{"type": "Failed", "status": "True", "message": MARKUP}]}});
    data.kubectl("patch pipeline orders --subresource=status --type=merge --patch-file /dev/stdin")
        .stdin(failed.to_string())
        .ok()
        .await?;
    for place in ["[data-bundle='data/orders']", "#timeline [data-type=Problem]"] {
        browser.shows(place, &["Degraded", MARKUP]).await?;
    }
    browser.click("[data-bundle='data/orders'] a").await?;
    for place in ["[data-condition=Healthy]", "[data-object='Pipeline/orders']"] {
        browser.shows(place, &[MARKUP]).await?;
    }
    browser.screenshots("markup").await?;

    browser.go("/shop/feature-flags").await?;
    browser.shows("#range", &["100 of 120"]).await?;
    browser.click("#next").await?;
    browser.shows("[data-object='ConfigMap/flag-119']", &["InSync"]).await?;
    browser.act("#filter", "value", "flag-00").await?;
    browser.shows("[data-object='ConfigMap/flag-009']", &[]).await?;
    assert_eq!(browser.evaluate("document.querySelectorAll('[data-object]').length").await?, 10);
    browser.shows("[data-condition=RolledOut] .badge.ready", &["Complete"]).await?;
    browser.screenshots("objects").await?;

    browser.go("/").await?;
    shop.trueup("apply feature-flags -f - --approval Manual").objects(&flags[1..]).exits(1).await?;
    browser.shows("[data-bundle='shop/feature-flags'] .badge.problem", &["AwaitingApproval"]).await?;
    data.trueup("hold pipeline/orders --for 1h").ok().await?;
    browser.shows("[data-bundle='data/orders'] .message", &["Failed is True", "Also, "]).await?;
    browser.shows("[data-bundle='data/orders'] .badge", &["Degraded"]).await?;
    browser.shows("[data-bundle='shop/storefront']", &[]).await?;
    ensure!(!browser.evaluate("document.body.textContent").await?.to_string().contains("private"));
    assert_eq!(browser.evaluate("[window.loadedOnce, window.hacked]").await?, json!([true, null]));
    assert_eq!(browser.errors().await?, json!([]));
    browser.close().await
}

#[tokio::test]
async fn a_long_list_is_searched_and_filtered_and_keeps_its_place_and_its_repairs() -> Result<()> {
    let mut world = World::start().await?;
    let port = world.add_service(GATEWAY, &[])?.gateway_port;
    let (shop, data) = (world.space("shop").await?, world.space("data").await?);
    shop.trueup("apply health -f -").objects(&[config_map("settings", json!({"key": "right"}))]).ok().await?;
    shop.trueup("apply broken -f -").objects(&[config_map("broken", json!({"not a key": ""}))]).exits(1).await?;
    let browser = Browser::signed_in(port, &world.control_plane.token).await?;
    shop.edit("configmap/settings", json!({"data": {"key": "wrong"}})).await?;
    browser.shows("#timeline [data-type=Repaired]", &[]).await?;
    let many: Vec<_> = (0..260).map(|number| bundle(&format!("app-{number:03}"), json!({"resources": []}))).collect();
    data.kubectl("create -f -").objects(&many).ok().await?;
    browser.shows("[data-state=ready]", &["261"]).await?;
    browser.shows("#timeline [data-type=Folded]", &["200 syncs"]).await?;
    browser.has_in_view("#timeline [data-type=Repaired]").await?;

    let rows = "[...document.querySelectorAll('[data-bundle]')].map(row => row.dataset.bundle).join()";
    for (route, expected) in [
        ("q=health", "shop/health"),
        ("q=problem", "shop/broken"),
        ("source=-&namespace=shop", "shop/broken,shop/health"),
    ] {
        browser.go(&format!("/?{route}")).await?;
        browser.finds(rows, expected).await?;
    }
    browser.click("[data-state=ready]").await?;
    browser.finds(rows, "shop/health").await?;
    browser.finds("location.hash", "#/?source=-&namespace=shop&state=ready").await?;

    browser.go("/").await?;
    for range in ["1–100", "101–200"] {
        browser.shows("#range", &[range]).await?;
        browser.click("#next").await?;
    }
    let last = "[data-bundle='data/app-259'] a";
    for way_back in ["history.back()", "document.querySelector('.back').click()"] {
        browser.click(last).await?;
        browser.shows("#facts", &[]).await?;
        browser.evaluate(way_back).await?;
        browser.has_in_view(last).await?;
    }
    browser.evaluate("window.isOld = true, location.reload()").await?;
    browser.finds("window.isOld", json!(null)).await?;
    browser.has_in_view(last).await?;
    browser.shows("#timeline [data-type=Repaired]", &[]).await?;

    browser
        .evaluate("document.documentElement.style.fontSize = '200%', document.body.style.fontFamily = 'monospace'")
        .await?;
    browser.fits().await?;
    browser.go("/shop/broken").await?;
    browser.shows("[data-node]", &[]).await?;
    browser.screenshots("large-text").await?;
    browser.fits().await?;
    browser.close().await
}
