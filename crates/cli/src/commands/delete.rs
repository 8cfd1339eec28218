//! `trueup delete`.

use std::time::Duration;

use serde_json::json;
use trueup_client::actions::{self, Deletion};
use trueup_client::inventory::{Kept, Remains, Terminating};
use trueup_client::wait::{Goal, Waited};
use trueup_core::bundle::DeletionPolicy;
use trueup_core::text::{counted, some_of};

use crate::exit::Exit;
use crate::flags::{Global, duration};
use crate::output::{self, dim, plain, styled};

const MOST_LINES: usize = 100;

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
    let Deletion { bundle, inventory } = actions::delete(&handle, policy).await?;
    let Waited { bundle, failure } = output::progress::wait(&handle, bundle, Goal::Deleted, timeout).await?;
    let mut remains = inventory.remains(&bundle).await;
    if failure.is_some() {
        // What is still there may only be waiting for its turn.
        remains.kept.clear();
    }
    let exit = Exit::success_if(failure.is_none());
    if global.is_json() {
        output::json(&json!({
            "namespace": handle.namespace,
            "name": name,
            "orphaned": bundle.orphaning().is_some(),
            "failure": failure.map(|failure| failure.to_string()),
            "deleted": remains.deleted,
            "kept": remains.kept,
            "terminating": remains.terminating,
            "unchecked": remains.unchecked,
        }));
        return Ok(exit);
    }
    print_remains(&remains);
    let text = match (failure, bundle.orphaning()) {
        (Some(why), _) => format!("{handle} is still being deleted: {why}"),
        (None, Some(why)) if remains.deleted == 0 => format!("{handle} is deleted. Its objects stay, since {why}."),
        (None, _) => format!("{handle} is deleted. {}", totals(&remains)),
    };
    plain(text).print();
    Ok(exit)
}

fn totals(remains: &Remains) -> String {
    let limit = if remains.unchecked.is_empty() { "" } else { ", of those that could be looked at" };
    format!("{} deleted and {} kept{limit}.", counted(remains.deleted, "object"), remains.kept.len())
}

fn print_remains(Remains { kept, terminating, unchecked, .. }: &Remains) {
    for gap in unchecked {
        output::note(format_args!("warning: {gap}"));
    }
    print_some(kept, |Kept { object, reason }| format!("{object} is kept: {reason}"));
    print_some(terminating, |Terminating { object, finalizers }| match finalizers.as_slice() {
        [] => format!("{object} is still terminating"),
        [finalizer] => format!("{object} is still terminating, and waits for the finalizer {finalizer}"),
        _ => format!("{object} is still terminating, and waits for the finalizers {}", some_of(finalizers)),
    });
}

fn print_some<T>(items: &[T], describe: impl Fn(&T) -> String) {
    for item in items.iter().take(MOST_LINES) {
        plain(describe(item)).print();
    }
    if items.len() > MOST_LINES {
        styled(dim(), format_args!("and {} more", items.len() - MOST_LINES)).print();
    }
}
