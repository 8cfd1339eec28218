//! `trueup apply`.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;
use trueup_client::publish::{self, MissingServiceAccount};
use trueup_client::upgrades;
use trueup_core::bundle::DEFAULT_ACCOUNT;

use crate::exit::Exit;
use crate::flags::{Global, InputFlags, OptionFlags, WaitFlags};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").args(["files", "kustomize"]).multiple(true).required(true))]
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
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    options: OptionFlags,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { name, input, allow_empty, overwrite_secrets, mut wait, options } = arguments;
    let started = Instant::now();
    let from = format!("apply {input}");
    let input = input.read()?;
    output::input_notes(&input);
    ensure!(
        allow_empty || !input.objects.is_empty(),
        "there are no objects in the input (in a folder, only .yaml, .yml and .json files are read); to declare nothing and prune all, pass --allow-empty"
    );
    let handle = global.bundle(&name).await?;
    let options = options.changes(&handle, &input.objects).await?;
    let seen = handle.find().await?;
    if !overwrite_secrets {
        output::warn(&publish::check_helm_secrets(&handle, seen.as_ref(), &input.objects, &options).await?);
    }
    output::warn(&upgrades::warnings(&handle.cluster, &input.objects).await);
    if seen.is_none() {
        publish::check_create(&handle, &options).await?;
    }
    if seen.is_none() && wait.goal().is_some() {
        let account = options.service_account_name.as_deref().unwrap_or(DEFAULT_ACCOUNT);
        let waiting_since = Instant::now();
        if let Err(missing) = publish::wait_for_service_account(&handle, account, wait.timeout, note_wait).await {
            let result = json!({"namespace": handle.namespace, "name": name, "failure": missing.to_string()});
            output::result(global, &result, format_args!("{handle} was not applied. {missing}"));
            return Ok(Exit::Failure);
        }
        wait.timeout = wait.timeout.saturating_sub(Duration::from_secs(waiting_since.elapsed().as_secs()));
    }
    let published = publish::publish(&handle, seen.as_ref(), &input.objects, &options, &from).await?;
    output::published::wait_and_print(global, &handle, published, wait, started).await
}

fn note_wait(missing: &MissingServiceAccount) {
    output::note(format_args!("{missing}. Waiting for that; nothing has been written."));
}
