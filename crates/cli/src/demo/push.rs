//! The story of the demo in which a push arrives.

use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use trueup_client::Bundle;
use trueup_client::source::{SourceChanges, declare};
use trueup_core::bundle::{SOURCE_READY, SYNCED};
use trueup_core::kubernetes::object::text;
use trueup_sandbox::{GitServer, Repository};

use super::stage::Stage;

const BUNDLE: &str = "greeter";

/// `hook` is the address of the fetcher's hook. The repository is returned, for the user to push to.
pub async fn play(stage: &mut Stage, server: &GitServer, hook: &str) -> anyhow::Result<Repository> {
    stage.begin("A push arrives");
    let repository = server.repository("deploy")?;
    let manifest = |greeting: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: greeter\ndata:\n  greeting: {greeting}\n")
    };
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "greeter"}});
    repository.write("greeter/settings.yaml", manifest("hello"))?;
    repository.push("Add the greeter")?;
    let source = SourceChanges { url: repository.url.clone(), path: Some("greeter".into()), ..Default::default() };
    declare(&stage.handle(BUNDLE), &source, &Default::default()).await?;
    stage.say("declared", format_args!("trueup apply {BUNDLE} --git {} --path greeter", repository.url));
    stage.wait_for_reason(BUNDLE, SYNCED, "InSync").await?;
    stage.show_reason(BUNDLE, SOURCE_READY, "Current").await?;

    repository.write("greeter/settings.yaml", manifest("[unclosed"))?;
    repository.push("Break the greeter")?;
    call(hook).await?;
    stage.say("happens", "a commit with broken YAML is pushed, and the server calls the hook");
    stage.show_reason(BUNDLE, SOURCE_READY, "RenderFailed").await?;

    repository.write("greeter/settings.yaml", manifest("good morning"))?;
    let commit = repository.push("Say good morning")?;
    stage.say("fix", "another commit is pushed");
    let started = Instant::now();
    call(hook).await?;
    let has_commit = |bundle: &Bundle| bundle.status.source.as_ref().is_some_and(|it| it.resolved == commit);
    let bundle = stage.wait_until(BUNDLE, |bundle| has_commit(bundle) && bundle.is(SYNCED)).await?;
    let took = started.elapsed().as_millis();
    stage.say("trueup", format_args!("InSync with {}", bundle.status.source.context("the status names no commit")?));
    let greeting = stage.read(&object).await?["data"]["greeting"].take();
    stage.say("result", format_args!("the greeting is {:?}, {took} ms after the hook", text(&greeting)));
    Ok(repository)
}

async fn call(hook: &str) -> anyhow::Result<()> {
    let mut stream = TcpStream::connect(hook).await?;
    stream.write_all(b"POST /hook HTTP/1.0\r\nContent-Length: 0\r\n\r\n").await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    ensure!(reply.contains(" 202 "), "the hook has answered {reply}");
    Ok(())
}
