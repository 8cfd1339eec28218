//! `trueup delete`.

use std::time::Duration;

use anyhow::anyhow;
use serde_json::json;
use trueup_client::Bundle;
use trueup_core::bundle::DeletionPolicy;
use trueup_runtime::cluster::{Request, explain_bundle_error};

use crate::arguments::{Global, duration};
use crate::wait::{Goal, wait};
use crate::{Ending, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    /// Leave its objects in the cluster
    #[arg(long)]
    orphan: bool,
    /// How long to wait until it is gone
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(global: &Global, Arguments { name, orphan, timeout }: Arguments) -> anyhow::Result<Ending> {
    let handle = global.bundle(&name).await?;
    let bundle = if orphan {
        handle.update(|_| Ok(json!({"deletionPolicy": DeletionPolicy::Orphan}))).await?
    } else {
        handle.get().await?
    };
    let options = &bundle.spec.options;
    let orphans = options.deletion_policy == DeletionPolicy::Orphan || !options.writes();
    let reply = handle.cluster.send(Request::delete(handle.url(), json!({"uid": bundle.metadata.uid}))).await;
    let reply = reply.map_err(|error| anyhow!(explain_bundle_error(&error)))?;
    // With no finalizer it is gone at once, and the reply is no Bundle.
    let failure = wait(&handle, Bundle::parse(&reply).unwrap_or(bundle), Goal::Gone, timeout).await?.failure;
    let text = match (&failure, orphans) {
        (Some(why), _) => format!("{handle} is still being deleted: {why}"),
        (None, true) => format!("{handle} is deleted. Its objects stay."),
        (None, false) => format!("{handle} is deleted, along with all of its objects that may be deleted."),
    };
    output::result(
        global,
        &json!({"namespace": handle.namespace, "name": name, "orphaned": orphans, "failure": failure}),
        text,
    );
    Ok(Ending::fine_if(failure.is_none()))
}
