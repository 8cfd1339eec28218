//! `trueup uninstall`.

use std::io::IsTerminal;

use anyhow::ensure;
use serde_json::json;
use trueup_client::installation::{self, Uninstalled};
use trueup_core::model::seal;
use trueup_core::text::counted;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output;

pub async fn run(global: &Global, is_confirmed: bool) -> anyhow::Result<Exit> {
    let cluster = global.connect().await?;
    let count = installation::count_bundles(&cluster).await?;
    let bundles = counted(count, "Bundle");
    if count > 0 && !is_confirmed && std::io::stdin().is_terminal() {
        output::note(format_args!("This deletes {bundles} and all revisions, and no workload. Go on? [y/N]"));
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(answer.trim().to_lowercase().starts_with('y'), "nothing was changed");
    }
    let Uninstalled { kept_namespace, warnings } = installation::uninstall(&cluster).await?;
    output::warn(&warnings);
    if kept_namespace {
        output::note(format_args!("the namespace {} stays, since it holds workloads", seal::NAMESPACE));
    }
    let text = format!(
        "trueup is uninstalled, with {bundles}. Their objects, and the ServiceAccounts from `trueup grant`, stay."
    );
    output::result(global, &json!({"bundles": count, "namespaceKept": kept_namespace}), text);
    Ok(Exit::Success)
}
