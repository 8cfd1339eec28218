//! Holds today's programs to what each release offered and stored. `tests/releases/README.md` has the overview.

mod flags;
mod hooks;
mod metrics;
mod output;
mod releases;
mod routes;
mod schema;
mod snapshot;
mod upgrade;

use anyhow::{Result, ensure};
use trueup_e2e::{eventually, project};

use crate::releases::{expect_released_facts, lines};

#[tokio::test]
async fn every_released_command_flag_variable_and_default_remains() -> Result<()> {
    expect_released_facts("flags.txt", &flags::facts().await?)
}

#[tokio::test]
async fn every_released_json_field_exit_code_route_and_metric_remains() -> Result<()> {
    let world = output::start_world().await?;
    let outcomes = [
        expect_released_facts("output.txt", &output::facts(&world).await?),
        expect_released_facts("routes.txt", &routes::facts(&world).await?),
        eventually(async || expect_released_facts("metrics.txt", &metrics::facts(&world).await?)).await,
    ];
    let errors: Vec<String> = outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

#[tokio::test]
#[ignore = "`./dev record` runs it, once for each release"]
async fn record() -> Result<()> {
    let version = flags::run("trueup", "--version").await?;
    let folder = project(&format!("tests/releases/{}", version.trim().trim_start_matches("trueup ")));
    ensure!(!std::fs::exists(&folder)?, "{folder} exists, and a release is recorded only once");

    let world = output::start_world().await?;
    let files = [
        ("flags.txt", lines(&flags::facts().await?)),
        ("crd.json", flags::run("trueup", "crd").await?),
        ("output.txt", lines(&output::facts(&world).await?)),
        ("routes.txt", lines(&routes::facts(&world).await?)),
        ("metrics.txt", lines(&metrics::facts(&world).await?)),
        ("cluster.json", serde_json::to_string_pretty(&upgrade::record().await?)? + "\n"),
    ];
    std::fs::create_dir(&folder)?;
    for (name, content) in files {
        std::fs::write(format!("{folder}/{name}"), content)?;
    }
    Ok(())
}
