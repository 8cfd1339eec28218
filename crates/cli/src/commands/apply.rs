//! `trueup apply`.

use std::time::Instant;

use anyhow::ensure;
use serde_json::json;
use trueup_client::publish::{self, MissingServiceAccount, OptionChanges};
use trueup_client::{Handle, source, upgrades};
use trueup_core::bundle::DEFAULT_ACCOUNT;

use crate::exit::Exit;
use crate::flags::{Global, InputFlags, OptionFlags, SourceFlags, WaitFlags};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").args(["files", "kustomize", "git", "oci", "chart"]).multiple(true).required(true))]
pub struct Arguments {
    /// The Bundle
    name: String,
    #[command(flatten)]
    input: InputFlags,
    /// Accept input with no objects, which prunes all that the Bundle has
    #[arg(long)]
    allow_empty: bool,
    /// Adopt Secrets that Helm wrote even if that changes their values
    #[arg(long)]
    overwrite_secrets: bool,
    /// Stop following the Bundle's source, and declare the input instead
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    options: OptionFlags,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { name, input, allow_empty, overwrite_secrets, detach, mut wait, source, options } = arguments;
    let started = Instant::now();
    if let Some(source) = source.changes(allow_empty)? {
        source.check()?;
        let handle = global.bundle(&name).await?;
        let options = options.changes(&handle, &[]).await?;
        if handle.find().await?.is_none() && !may_create(global, &handle, &options, &mut wait).await? {
            return Ok(Exit::Failure);
        }
        let written = source::declare(&handle, &source, &options).await?;
        return output::published::follow_and_print(global, &handle, written, wait, started).await;
    }
    let from = format!("apply {input}");
    let input = input.read()?;
    output::input_notes(&input);
    ensure!(
        allow_empty || !input.objects.is_empty(),
        "there are no objects in the input (in a folder, only .yaml, .yml and .json files are read); to declare nothing and prune all, pass --allow-empty"
    );
    let handle = global.bundle(&name).await?;
    let mut options = options.changes(&handle, &input.objects).await?;
    options.detach = detach;
    let seen = handle.find().await?;
    publish::check_detached(seen.as_ref(), &options)?;
    if !overwrite_secrets {
        output::warn(&publish::check_helm_secrets(&handle, seen.as_ref(), &input.objects, &options).await?);
    }
    output::warn(&upgrades::warnings(&handle.cluster, &input.objects).await);
    if seen.is_none() && !may_create(global, &handle, &options, &mut wait).await? {
        return Ok(Exit::Failure);
    }
    let published = publish::publish(&handle, seen.as_ref(), &input.objects, &options, &from).await?;
    output::published::wait_and_print(global, &handle, published, wait, started).await
}

/// Checks a new Bundle, and waits for its ServiceAccount. If that does not come, this says so.
async fn may_create(
    global: &Global,
    handle: &Handle,
    options: &OptionChanges,
    wait: &mut WaitFlags,
) -> anyhow::Result<bool> {
    publish::check_create(handle, options).await?;
    if wait.goal().is_some() {
        let account = options.service_account_name.as_deref().unwrap_or(DEFAULT_ACCOUNT);
        let waiting_since = Instant::now();
        if let Err(missing) = publish::wait_for_service_account(handle, account, wait.timeout, note_wait).await {
            let result = json!({"namespace": handle.namespace, "name": handle.name, "failure": missing.to_string()});
            output::result(global, &result, format_args!("{handle} was not applied. {missing}"));
            return Ok(false);
        }
        wait.spend(waiting_since.elapsed());
    }
    Ok(true)
}

fn note_wait(missing: &MissingServiceAccount) {
    output::note(format_args!("{missing}. Waiting for that; nothing has been written."));
}
