//! The demo.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use trueup_e2e::eventually;
use trueup_sandbox::{Folder, Server, Signal};

use crate::command_line::offline;

/// The processes that have a file or their working folder below `folder`.
fn processes_in(folder: &Path) -> Result<usize> {
    let is_inside = |process: &std::fs::DirEntry| {
        ["cwd", "fd/1"]
            .iter()
            .any(|link| process.path().join(link).read_link().is_ok_and(|target| target.starts_with(folder)))
    };
    Ok(std::fs::read_dir("/proc")?.flatten().filter(is_inside).count())
}

fn leaves_nothing(folder: &Path) -> Result<()> {
    ensure!(
        processes_in(folder)? == 0 && std::fs::read_dir(folder)?.count() == 0,
        "something is left in {}",
        folder.display()
    );
    Ok(())
}

#[tokio::test]
async fn the_demo_plays_every_story_and_leaves_nothing_however_it_ends() -> Result<()> {
    let (scratch, logs) = (Folder::new()?, Folder::new()?);
    let demo = || {
        let mut run = offline("demo")?;
        run.command.env("TMPDIR", scratch.path());
        anyhow::Ok(run)
    };
    demo()?.ok().await?.says(&[
        r#""path":"/spec/template/spec/containers/0/env/1""#,
        "ms after the edit",
        "NoStatusYet: Pipeline default/orders",
        "FieldsDropped: Site default/harbour",
        r#"providerConfig is {"network""#,
        "has no status subresource",
        "shows the phase Running",
        r#"[{"op":"remove","path":"/spec/template/spec/containers/0/env/2"}]"#,
        "REGION, CURRENCY, THEME, TRACING",
        "greeter/settings.yaml:",
        "by Developer: Say good morning",
        r#"the greeting is "good morning""#,
    ])?;
    leaves_nothing(scratch.path())?;

    let mut staying = demo()?;
    staying.command.arg("--stay");
    let mut staying = Server::start(staying.command, logs.path().join("stay.log"))?;
    let link = eventually(async || {
        staying.log().lines().find_map(|line| Some(line.strip_prefix("Open ")?.to_owned())).context("no link")
    })
    .await?;
    let (page, token) = link.split_once("#token=").context("no token")?;
    let bundles = trueup_e2e::http()?.get(format!("{page}api/bundles")).bearer_auth(token).send().await?.text().await?;
    ensure!(bundles.contains(r#""name":"shop""#), "{bundles}");
    staying.signal(Signal::INT)?;
    ensure!(eventually(async || staying.exit_status().context("it has not stopped")).await?.success());
    leaves_nothing(scratch.path())?;

    for signal in [Signal::INT, Signal::KILL] {
        let mut server = Server::start(demo()?.command, logs.path().join("demo.log"))?;
        eventually(async || (processes_in(scratch.path())? >= 3).then_some(()).context("the servers have not started"))
            .await?;
        server.signal(signal)?;
        eventually(async || server.exit_status().context("it has not stopped")).await?;
        eventually(async || leaves_nothing(scratch.path())).await?;
    }
    Ok(())
}
