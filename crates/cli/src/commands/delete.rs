//! `trueup delete`.

use std::time::Duration;

use serde_json::json;
use trueup_client::actions::{self, Deletion};
use trueup_client::wait::Goal;
use trueup_core::bundle::DeletionPolicy;

use crate::exit::Exit;
use crate::flags::{Global, duration};
use crate::output;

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

pub async fn run(global: &Global, Arguments { name, orphan, timeout }: Arguments) -> anyhow::Result<Exit> {
    let handle = global.bundle(&name).await?;
    let policy = if orphan { Some(DeletionPolicy::Orphan) } else { None };
    let Deletion { bundle, orphans } = actions::delete(&handle, policy).await?;
    let waited = output::progress::wait(&handle, bundle, Goal::Deleted, timeout).await?;
    let failure = waited.failure.map(|failure| failure.to_string());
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
    Ok(Exit::success_if(failure.is_none()))
}
