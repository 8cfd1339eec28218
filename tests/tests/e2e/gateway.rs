//! The gRPC API, as `grpcurl` sees it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{GATEWAY, Ran, Run, World, config_map, eventually, project};
use trueup_sandbox::{Server, tool};

pub struct Client {
    flags: String,
    port: u16,
}

impl Client {
    pub fn new(port: u16, token: &str) -> Self {
        let header = if token.is_empty() { String::new() } else { format!("-H 'authorization: Bearer {token}'") };
        Self { flags: format!("-plaintext {header}"), port }
    }

    fn grpcurl(&self, flags: &str, what: &str) -> Result<Run> {
        Ok(Run::new(
            tool("grpcurl")?,
            Path::new("/nonexistent"),
            &format!("{} {flags} 127.0.0.1:{} {what}", self.flags, self.port),
        ))
    }

    /// Follows all events, which go to the log.
    pub fn follow(&self, world: &World) -> Result<Server> {
        let follow = self.grpcurl(r#"-d '{"follow": true}'"#, "trueup.gateway.v1.GatewayService/StreamEvents")?;
        Server::start(follow.command, world.folder.path().join("stream.log"))
    }

    pub async fn run(&self, method: &str, request: &Value) -> Result<Ran> {
        self.grpcurl("-d @", &format!("trueup.gateway.v1.GatewayService/{method}"))?
            .stdin(request.to_string())
            .run()
            .await
    }

    pub async fn call(&self, method: &str, request: Value) -> Result<Value> {
        self.run(method, &request).await?.json()
    }

    pub async fn is_refused(&self, method: &str, request: Value, with: &[&str]) -> Result<()> {
        let ran = self.run(method, &request).await?.says(with)?;
        ensure!(ran.stdout.is_empty() && ran.code != Some(0), "{ran:?}");
        Ok(())
    }

    /// The names on all pages.
    async fn pages(&self, method: &str, mut request: Value, list: &str, name: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        loop {
            let page = self.call(method, request.clone()).await?;
            names.extend(
                items(&page[list]).iter().filter_map(|item| item.pointer(name)).map(|name| text(name).to_owned()),
            );
            request["pageToken"] = page["nextPageToken"].clone();
            if request["pageToken"].is_null() {
                return Ok(names);
            }
        }
    }
}

#[tokio::test]
async fn a_caller_gets_all_of_its_own_bundles_and_nothing_of_anothers() -> Result<()> {
    let mut world = World::from_chart().await?;
    let (shop, other) = (world.space("shop").await?, world.space("other").await?);
    let mut objects: Vec<_> =
        (0..130).map(|number| config_map(&format!("map-{number:03}"), json!({"key": "right"}))).collect();
    shop.trueup("apply large -f -").objects(&objects).ok().await?;
    objects.push(config_map("zebra", json!({"not a key": ""})));
    shop.trueup("apply large -f -").objects(&objects).exits(1).await?;
    shop.trueup("apply small -f - --allow-empty").ok().await?;
    other.trueup("apply theirs -f -").objects(&[config_map("theirs", json!({"key": "right"}))]).ok().await?;
    let (port, token) = (world.services[3].gateway_port, world.reader_of("shop").await?);
    let (owner, stranger) = (Client::new(port, &token), Client::new(port, &world.reader_of("other").await?));

    owner.grpcurl("", "list")?.ok().await?.says(&["trueup.gateway.v1.GatewayService", "grpc.health.v1.Health"])?;
    Client::new(port, "").grpcurl("", "grpc.health.v1.Health/Check")?.ok().await?.says(&["\"SERVING"])?;
    assert_eq!(owner.pages("ListBundles", json!({"pageSize": 1}), "bundles", "/name").await?, ["large", "small"]);
    assert_eq!(owner.pages("ListBundles", json!({"filter": "invalid"}), "bundles", "/name").await?, ["large"]);
    let large = json!({"namespace": "shop", "name": "large"});
    for (problems_first, place) in [(false, 130), (true, 0)] {
        let request = json!({"namespace": "shop", "name": "large", "pageSize": 50, "problemsFirst": problems_first});
        let names = owner.pages("GetBundle", request, "objects", "/object/name").await?;
        assert_eq!(
            (names.len(), names.iter().collect::<BTreeSet<_>>().len(), names[place].as_str()),
            (131, 131, "zebra")
        );
    }
    owner.is_refused("GetBundle", json!({"namespace": "shop", "name": "none"}), &["NotFound"]).await?;
    owner.is_refused("ListBundles", json!({"pageToken": "junk"}), &["InvalidArgument"]).await?;

    for method in ["ListBundles", "GetBundle", "StreamEvents", "Diff", "CheckCrd"] {
        for token in ["", "not-a-token"] {
            Client::new(port, token).is_refused(method, json!({}), &["Unauthenticated"]).await?;
        }
    }
    for (method, request) in [
        ("GetBundle", large.clone()),
        ("GetBundle", json!({"namespace": "shop", "name": "none"})),
        ("ListBundles", json!({"namespace": "shop"})),
        ("StreamEvents", large.clone()),
    ] {
        stranger.is_refused(method, request, &["PermissionDenied"]).await?;
    }
    let listed = stranger.call("ListBundles", json!({})).await?;
    assert_eq!((&listed["bundles"][0]["name"], &listed["totalSize"]), (&json!("theirs"), &json!(1)));

    // The stranger's own repair comes last, so by then its stream would have had the other.
    let mut stream = stranger.follow(&world)?;
    eventually(async || stream.log().contains("Synced").then_some(()).with_context(|| stream.log())).await?;
    shop.edit("configmap/map-000", json!({"data": {"key": "wrong"}})).await?;
    eventually(async || {
        owner.run("StreamEvents", &large).await?.says(&["Repaired", "/data/key", "meddler", "traceId"])
    })
    .await?;
    other.edit("configmap/theirs", json!({"data": {"key": "wrong"}})).await?;
    eventually(async || stream.log().contains("Repaired").then_some(()).with_context(|| stream.log())).await?;
    ensure!(!stream.log().contains("shop"), "{}", stream.log());

    other.kubectl("delete serviceaccount reader").ok().await?;
    eventually(async || stranger.is_refused("ListBundles", json!({}), &["Unauthenticated"]).await).await?;
    other.edit("configmap/theirs", json!({"data": {"key": "wrong"}})).await?;
    eventually(async || stream.exit_status().context("a stream outlasts its token")).await?;
    ensure!(stream.log().matches("Repaired").count() == 1 && stream.log().contains("Unauthenticated"));

    let small = json!({"namespace": "shop", "name": "small"});
    owner.run("StreamEvents", &small).await?.says(&["Synced"])?;
    shop.trueup("delete small").ok().await?;
    eventually(async || owner.run("StreamEvents", &small).await?.hides(&["Synced", "ERROR"])).await?;
    shop.trueup("apply small -f - --allow-empty").ok().await?;

    // The differ still has the history, and without it the status still has the repairs.
    let mut events = async |wanted: &[&str], stopped: &[usize]| {
        stopped.iter().for_each(|service| world.services[*service].server.kill());
        world.services[3].server.restart()?;
        eventually(async || {
            let mut events = shop.trueup(&format!("events large --gateway http://127.0.0.1:{port} -o json"));
            events.command.env("TRUEUP_TOKEN", &token);
            let events = events.ok().await?.json()?;
            ensure!(items(&events).iter().map(|event| text(&event["type"])).eq(wanted.iter().copied()), "{events}");
            Ok(())
        })
        .await
    };
    events(&["Synced", "Problem", "Repaired"], &[]).await?;
    events(&["Repaired"], &[1]).await?;
    owner.is_refused("GetBundle", large, &["Unavailable", "no differ"]).await?;
    assert_eq!(
        owner.call("GetBundle", json!({"namespace": "shop", "name": "small"})).await?["bundle"]["revision"],
        "1"
    );
    ensure!(
        !world.logs().contains(&token) && !world.nats.server.log().contains("Violation"),
        "{}",
        world.nats.server.log()
    );
    Ok(())
}

#[tokio::test]
async fn documents_are_compared_and_checked_over_tls_and_within_limits() -> Result<()> {
    let mut world = World::bare().await?;
    world.trueup("install").ok().await?;
    // The API server's own certificate is valid for loopback, and comes with its authority.
    let certificates = world.control_plane.kubeconfig.with_file_name("certs").join("apiserver");
    let [certificate, key] = ["crt", "key"].map(|ending| certificates.with_extension(ending).display().to_string());
    let port = world.add_service(GATEWAY, &[("TRUEUP_TLS_CERT", &certificate), ("TRUEUP_TLS_KEY", &key)])?.gateway_port;
    world.ready().await?;
    let mut silent = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    let mut client = Client::new(port, &world.control_plane.token);
    client.grpcurl("-connect-timeout 2", "list")?.exits(1).await?;
    client.flags = client.flags.replace("-plaintext", &format!("-cacert {certificate}"));
    let mut events = world.trueup(&format!("events -A --gateway https://127.0.0.1:{port} --gateway-ca {certificate}"));
    events.command.env("TRUEUP_TOKEN", &world.control_plane.token);
    events.ok().await?;

    let patch =
        async |request| anyhow::Ok(serde_json::from_str::<Value>(text(&client.call("Diff", request).await?["patch"]))?);
    assert_eq!(
        patch(json!({"actual": "[0, 1, 2, 3]", "desired": "- 0\n- 2\n- 3"})).await?,
        json!([{"op": "remove", "path": "/1"}])
    );
    let space = world.existing_space("default");
    let desired = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "a"}, "spec": {"hard": {"cpu": 0.5, "pods": 3}}});
    let applied = space
        .kubectl("apply --server-side -o json --show-managed-fields -f -")
        .stdin(desired.to_string())
        .ok()
        .await?
        .stdout;
    space.edit("resourcequota/a", json!({"spec": {"hard": {"pods": "9", "secrets": "1"}}})).await?;
    let actual = space.get("resourcequota/a").await?.to_string();
    assert_eq!(
        patch(json!({"actual": actual, "desired": desired.to_string(), "applied": applied})).await?,
        json!([{"op": "replace", "path": "/spec/hard/pods", "value": "3"}])
    );
    let [crd, site] =
        ["crd", "site"].map(|name| std::fs::read_to_string(project(&format!("examples/pruned-field/{name}.yaml"))));
    let (crd, site) = (crd?, site?);
    let finding = client.call("CheckCrd", json!({"documents": [crd, site]})).await?["findings"][0].take();
    ensure!(finding["severity"] == "error" && text(&finding["patch"]).contains("preserve-unknown-fields"), "{finding}");

    let bomb: String = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for (method, request, with) in [
        ("Diff", json!({"actual": "a: [", "desired": "{}"}), "actual, line"),
        ("Diff", json!({"actual": "{}"}), "desired holds 0 documents"),
        ("Diff", json!({"actual": "{}", "desired": format!("a0: &a0 x\n{bomb}")}), "16 MiB"),
        ("Diff", json!({"actual": "[".repeat(1000) + &"]".repeat(1000), "desired": "{}"}), "nested"),
        ("Diff", json!({"actual": "x".repeat(5 << 20), "desired": "{}"}), "too large"),
        ("Diff", json!({"actual": json!(vec![0; 200_000]).to_string(), "desired": "[]"}), "200000 values"),
        ("CheckCrd", json!({"documents": [site]}), "no CustomResourceDefinition"),
    ] {
        client.is_refused(method, request, &[with]).await?;
    }
    tokio::time::timeout(trueup_e2e::PATIENCE, tokio::io::copy(&mut silent, &mut tokio::io::sink())).await??;
    world.services[0].stop().await
}
