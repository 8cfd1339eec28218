//! The gateway's calls that go to the API server as the caller, and the server behind `trueup open`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::text;
use trueup_e2e::browser::Browser;
use trueup_e2e::{World, config_map, eventually, http};
use trueup_sandbox::Server;

use crate::gateway::Client;

const ACTIONS: [&str; 7] = ["sync", "approve", "rollback", "suspend", "resume", "hold", "endHold"];

fn secret(value: &str) -> Value {
    let copy = json!({"stringData": {"password": value}}).to_string();
    let metadata =
        json!({"name": "login", "annotations": {"example.com/copy": copy, "example.com/packed": value.repeat(12)}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": value}})
}

/// Each call as a method with its request, and as a path with what is posted to it.
fn calls() -> Vec<(&'static str, Value, String, Option<Value>)> {
    let login = json!({"kind": "Secret", "namespace": "shop", "name": "login"});
    let pod = json!({"namespace": "shop", "name": "web"});
    let mut calls = vec![
        ("GetObject", json!({"object": login}), "object?kind=Secret&namespace=shop&name=login".into(), None),
        ("GetLog", json!({"pod": pod, "container": "app"}), "log?namespace=shop&pod=web&container=app".into(), None),
        ("GetChanges", json!({"fromRevision": 1, "toRevision": 2}), "changes?from=1&to=2".into(), None),
        ("GetChanges", json!({}), "changes".into(), None),
    ];
    for name in ACTIONS {
        let mut action = json!({"type": format!("ACTION_TYPE_{}", name.replace("endH", "end_H").to_uppercase())});
        let mut posted = json!({"name": name});
        if name.ends_with("old") {
            (action["object"], posted["object"]) = (login.clone(), login.clone());
        }
        if name == "hold" {
            (action["minutes"], posted["minutes"]) = (5.into(), 5.into());
        }
        for (method, path) in [("PlanAction", "plan"), ("TakeAction", "action")] {
            calls.push((method, json!({"action": action}), path.into(), Some(json!({"action": posted}))));
        }
    }
    calls
}

fn of_app(mut request: Value) -> Value {
    (request["namespace"], request["name"]) = ("shop".into(), "app".into());
    request
}

async fn fetch(port: u16, token: &str, path: &str, posted: Option<&Value>) -> Result<(u16, String)> {
    let url = format!("http://127.0.0.1:{port}/api/{path}");
    let request = match posted {
        Some(body) => http()?.post(url).header("content-type", "application/json").body(body.to_string()),
        None => http()?.get(url),
    };
    let mut reply = request.bearer_auth(token).send().await?;
    let mut body = String::new();
    while let Some(chunk) = reply.chunk().await? {
        body += &String::from_utf8_lossy(&chunk);
        if body.contains("\"branches\"") && body.contains("\"touched\"") {
            break;
        }
    }
    Ok((reply.status().as_u16(), body))
}

#[tokio::test]
async fn rbac_decides_each_read_and_action_and_no_route_shows_a_secret() -> Result<()> {
    let world = World::from_chart().await?;
    let (shop, port) = (world.space("shop").await?, world.services[3].gateway_port);
    world.space("other").await?;
    let pods = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "app", "image": "web"}]}});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pods});
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    for value in ["canary-one", "canary-two"] {
        shop.trueup("apply app -f - --overwrite-secrets").objects(&[secret(value), workload.clone()]).ok().await?;
    }
    let (reader, stranger) = (world.reader_of("shop").await?, world.reader_of("other").await?);
    let before = shop.get("bundle/app").await?["metadata"].take();
    for (token, user) in [(&reader, "shop:reader"), (&stranger, "other:reader")] {
        for (method, request, path, posted) in calls() {
            Client::new(port, token).is_refused(method, of_app(request), &["PermissionDenied", user, "RBAC"]).await?;
            let (status, body) = fetch(port, token, &format!("bundles/shop/app/{path}"), posted.as_ref()).await?;
            ensure!(status == 403 && body.contains(user), "{path}: {status} {body}");
        }
    }
    for method in ["GetTree", "ListRevisions"] {
        Client::new(port, &stranger).is_refused(method, of_app(json!({})), &["PermissionDenied"]).await?;
        Client::new(port, "").is_refused(method, of_app(json!({})), &["Unauthenticated"]).await?;
    }
    let tree = Client::new(port, &reader).call("GetTree", of_app(json!({}))).await?;
    ensure!(text(&tree["unseen"][0]).contains("cannot list resource \"pods\""), "{tree}");
    let after = shop.get("bundle/app").await?["metadata"].take();
    ensure!(["generation", "annotations"].iter().all(|field| before[field] == after[field]), "{after}");

    shop.trueup("hold secret/login --for 1h").ok().await?;
    shop.edit("secret/login", json!({"stringData": {"password": "canary-three"}})).await?;
    shop.trueup("apply app -f - --approval Manual").objects(&[secret("canary-four"), workload]).exits(1).await?;
    let (admin, mut shown) = (&world.control_plane.token, String::new());
    let object = r#"{"kind":"Secret","namespace":"shop","name":"login"}"#;
    let stream = format!("stream?namespace=shop&name=app&tree=true&object={object}");
    for path in ["session", "bundles", "bundles/shop/app", "bundles/shop/app/revisions", &stream] {
        let (status, body) = fetch(port, admin, path, None).await?;
        ensure!(status == 200, "{path}: {body}");
        shown += &body;
    }
    for method in ["GetBundle", "StreamEvents", "GetTree", "ListRevisions"] {
        shown += &format!("{:?}", Client::new(port, admin).run(method, &of_app(json!({}))).await?.hides(&["ERROR"])?);
    }
    for (method, request, path, posted) in calls() {
        shown += &fetch(port, admin, &format!("bundles/shop/app/{path}"), posted.as_ref()).await?.1;
        shown += &format!("{:?}", Client::new(port, admin).run(method, &of_app(request)).await?);
    }
    shown += &world.logs();
    ensure!(
        ["/data/password", "has approved revision 3", "has rolled back"].iter().all(|it| shown.contains(it)),
        "{shown}"
    );
    // The second is "canary" in base64.
    let leak = ["canary", "Y2FuYXJ5"].iter().find_map(|secret| shown.find(secret));
    ensure!(leak.is_none(), "{}", &shown[leak.unwrap_or(0).saturating_sub(300)..]);
    ensure!(!world.nats.server.log().contains("Violation"), "{}", world.nats.server.log());
    Ok(())
}

#[tokio::test]
async fn open_serves_the_page_only_on_its_own_host_and_to_its_own_secret() -> Result<()> {
    let world = World::start().await?;
    let shop = world.space("shop").await?;
    shop.trueup("apply app -f -").objects(&[config_map("settings", json!({"key": "right"}))]).ok().await?;
    shop.trueup("open missing --no-browser").exits(2).await?.says(&["there is no"])?;
    let log = world.folder.path().join("open.log");
    let server = Server::start(shop.trueup("open app").env("BROWSER", "/bin/false").command, log)?;
    let printed =
        async || server.log().lines().find(|line| line.contains("#token=")).map(String::from).context("no link");
    let link = eventually(printed).await?;
    let (origin, fragment) = link.split_once("/#token=").context("it has no secret")?;
    let (secret, host) = (fragment.split('&').next().unwrap_or_default(), origin.trim_start_matches("http://"));
    let table = [(host, secret, 200), (host, &world.control_plane.token, 401), ("attacker.test", secret, 403)];
    for (host, token, status) in table {
        let reply = http()?.get(format!("{origin}/api/session")).header("host", host).bearer_auth(token).send().await?;
        assert_eq!(reply.status().as_u16(), status, "{host}");
    }
    let page = http()?.get(origin).send().await?;
    ensure!(page.headers()["content-security-policy"].to_str()?.contains("frame-ancestors 'none'"));
    let asked = http()?.request(reqwest::Method::OPTIONS, format!("{origin}/api/bundles/shop/app/action"));
    let answer = asked.header("origin", "http://attacker.test").send().await?;
    ensure!(!answer.headers().contains_key("access-control-allow-origin"));

    let browser = Browser::start().await?;
    browser.open(&link).await?;
    browser.shows("[data-object='ConfigMap/settings']", &["InSync"]).await?;
    ensure!(browser.evaluate("location.hash").await? == "#/shop/app");
    shop.edit("configmap/settings", json!({"data": {"key": "wrong"}})).await?;
    browser.shows("#timeline [data-type=Repaired]", &["meddler"]).await?;
    browser.click("[data-action=suspend]").await?;
    browser.click("#action-confirm").await?;
    shop.has("bundle/app", "/spec/suspend", true).await?;
    browser.close().await
}
