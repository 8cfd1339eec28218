//! `trueup grant`.

use serde_json::json;
use trueup_client::installation::{self, GrantScope};
use trueup_core::bundle::DEFAULT_ACCOUNT;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Grant RBAC permissions in the whole cluster. Whoever can write a Bundle in the namespace then has them too
    #[arg(long = "cluster", id = "cluster-wide")]
    cluster_wide: bool,
}

pub async fn run(global: &Global, Arguments { cluster_wide }: Arguments) -> anyhow::Result<Exit> {
    let cluster = global.connect().await?;
    let namespace = global.namespace(&cluster);
    let scope = if cluster_wide { GrantScope::Cluster } else { GrantScope::Namespace };
    let granted = installation::grant(&cluster, &namespace, scope).await?;
    if granted.created_namespace {
        output::note(format_args!("created the namespace {namespace}"));
    }
    let place = if cluster_wide { "the cluster".into() } else { format!("the namespace {namespace}") };
    let result = json!({"namespace": namespace, "serviceAccount": DEFAULT_ACCOUNT, "clusterWide": cluster_wide});
    let text = format!(
        "Bundles in {namespace} write as the ServiceAccount {DEFAULT_ACCOUNT}, which may do anything in {place}."
    );
    output::result(global, &result, text);
    Ok(Exit::Success)
}
