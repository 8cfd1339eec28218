use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{World, cases, project};
use trueup_runtime::cluster::{Request, Url};

const AT_ONCE: usize = 10;

fn files() -> Result<Vec<PathBuf>> {
    let filter = std::env::var("CASES").unwrap_or_default();
    let mut files = Vec::new();
    for group in std::fs::read_dir(project("tests/cases"))?.flatten().filter(|group| group.path().is_dir()) {
        files.extend(
            std::fs::read_dir(group.path())?
                .flatten()
                .map(|file| file.path())
                .filter(|path| path.to_string_lossy().contains(&filter)),
        );
    }
    files.sort();
    ensure!(!files.is_empty(), "no case matches CASES={filter}");
    Ok(files)
}

#[tokio::test]
async fn every_case_passes_with_the_charts_accounts_and_a_restart_after_them_writes_nothing() -> Result<()> {
    let (files, mut world) = (files()?, World::from_chart().await?);
    let play = async |(number, file): (usize, &PathBuf)| {
        let played = async { cases::play(&world.space(&format!("case-{number:03}")).await?, file).await };
        played.await.err().map(|error| format!("{} in case-{number:03}: {error:#}", file.display()))
    };
    let failures: Vec<String> = stream::iter(files.iter().enumerate())
        .map(play)
        .buffer_unordered(AT_ONCE)
        .filter_map(async |failure| failure)
        .collect()
        .await;
    ensure!(failures.is_empty(), "{} of {} cases failed:\n{}", failures.len(), files.len(), failures.join("\n"));
    ensure!(!world.logs().contains("ERROR") && !world.logs().contains("panicked"), "a service has logged an error");

    // A case may end with a problem, which is rightly retried.
    let bundles = world.cluster.json(Request::get(Url::bundles(""))).await?;
    let troubled =
        items(&bundles["items"]).iter().filter(|bundle| bundle["status"]["conditions"][1]["reason"] != "InSync");
    let troubled: Vec<&str> = troubled.map(|bundle| text(&bundle["metadata"]["namespace"])).collect();
    let anchor = world.space("anchor").await?;
    anchor.trueup("apply anchor -f -").objects(&[trueup_e2e::config_map("anchor", serde_json::json!({}))]).ok().await?;
    let is_discovery = |call: &trueup_e2e::Call| call.verb == "get" && call.account.is_empty();
    world
        .restart_writes_nothing(|call| {
            !is_discovery(call) && !troubled.iter().any(|namespace| call.concerns(namespace))
        })
        .await
}
