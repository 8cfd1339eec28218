//! The commands, and the flags that they share.

use std::time::Duration;

use anyhow::ensure;
use trueup_client::Handle;
use trueup_runtime::cluster::{self, Cluster};

use crate::commands::*;

/// Keeps Kubernetes objects of any kind as they were declared.
#[derive(clap::Parser)]
#[command(name = "trueup", version, max_term_width = 110)]
#[command(
    after_help = "Exit status: 0 fine; 1 a difference, a finding or a Bundle that did not get there; 2 an error."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The Bundle's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The form of the result on standard output
    #[arg(short, long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub cluster: cluster::Settings,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Global {
    pub fn is_json(&self) -> bool {
        self.output == Format::Json
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        Cluster::new(&self.cluster, "trueup").await
    }

    /// The Bundle of that name in the chosen namespace.
    pub async fn bundle(&self, name: &str) -> anyhow::Result<Handle> {
        let name = name.strip_prefix("bundle/").unwrap_or(name);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        ensure!(
            name.len() <= 253 && name.split('.').all(is_label),
            "{name:?} cannot name a Bundle; use lower-case letters, digits, - and ."
        );
        let cluster = self.connect().await?;
        let handle = Handle { namespace: self.namespace(&cluster), cluster, name: name.into() };
        tracing::Span::current().record("trueup.bundle", handle.to_string());
        Ok(handle)
    }

    pub fn namespace(&self, cluster: &Cluster) -> String {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(cluster.default_namespace()).into()
    }
}

macro_rules! example {
    ($($line:literal),+) => {
        concat!("Example:", $("\n  ", $line),+)
    };
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show drift and four well-known faults being dealt with, on a throwaway cluster
    #[command(after_help = example!("trueup demo --stay"))]
    Demo {
        /// Keep the cluster and the web page running afterwards, until Ctrl-C
        #[arg(long)]
        stay: bool,
    },
    /// Put the Bundle CRD, the trueup-system namespace and the sealing key in the cluster
    #[command(after_help = example!("trueup install --context staging"))]
    Install,
    /// Remove the CRD, every Bundle and the sealing key, and delete no workload
    #[command(after_help = example!("trueup uninstall --context staging"))]
    Uninstall {
        /// Do not ask first. It asks only on a terminal
        #[arg(short, long)]
        yes: bool,
    },
    /// Run the watcher, the differ, the applier and the gateway in one process
    ///
    /// Without --nats-url it starts a private nats-server on loopback.
    #[command(after_help = example!("trueup run --admin-addr 127.0.0.1:8080"))]
    Run(Box<run::Arguments>),
    /// Make the account as which a namespace's Bundles write, and give it rights
    #[command(after_help = example!("trueup grant -n shop", "trueup grant -n platform --cluster"))]
    Grant(grant::Arguments),
    /// Declare objects as a Bundle, and wait until they are in sync
    ///
    /// The input is all that the Bundle holds: what an earlier apply had and this one lacks is pruned. Options that
    /// are not given stay as they are.
    #[command(after_help = example!("trueup apply shop -f manifests/", "helm template shop ./chart | trueup apply shop -f - --wait=ready"))]
    Apply(Box<apply::Arguments>),
    /// Show what would change in the cluster, deletions included
    ///
    /// Without input it compares the cluster with what the Bundle declares now.
    #[command(after_help = example!("trueup diff shop -f manifests/"))]
    Diff(diff::Arguments),
    /// Compare any two JSON or YAML files, with no cluster
    ///
    /// With -o json it prints the RFC 6902 patch that turns ACTUAL into DESIRED.
    #[command(after_help = example!("trueup compare live.yaml wanted.yaml -o json"))]
    Compare(compare::Arguments),
    /// Find what CRDs would lose, with the patch that fixes it
    ///
    /// Without input it checks the cluster's CRDs. Objects in the input are checked against the CRDs in it, or
    /// against the cluster's if it has none.
    #[command(after_help = example!("trueup doctor -f config/crd -f config/samples"))]
    Doctor(doctor::Arguments),
    /// List Bundles, or show one in detail
    #[command(after_help = example!("trueup status -A", "trueup status shop --watch"))]
    Status(status::Arguments),
    /// Show what trueup has repaired, pruned and found
    ///
    /// It reads the Kubernetes Events of Bundles, which are rate-limited and expire, or else the full feed of a gateway.
    #[command(after_help = example!("trueup events shop --follow", "TRUEUP_TOKEN=$(kubectl create token viewer) trueup events -A --gateway http://127.0.0.1:7783"))]
    Events(events::Arguments),
    /// List the revisions of a Bundle
    #[command(after_help = example!("trueup history shop"))]
    History {
        /// The Bundle
        name: String,
    },
    /// Declare an earlier revision again
    #[command(after_help = example!("trueup rollback shop --to-revision 3"))]
    Rollback(history::Arguments),
    /// Stop writing to one object for a while, to protect a hot fix
    ///
    /// It returns once the hold is in force.
    #[command(after_help = example!("trueup hold deployment/checkout --for 30m", "trueup hold deployment/checkout --release"))]
    Hold(hold::Arguments),
    /// Stop writing to all objects of a Bundle
    #[command(after_help = example!("trueup suspend shop"))]
    Suspend(suspend::Arguments),
    /// End a suspension
    #[command(after_help = example!("trueup resume shop"))]
    Resume(suspend::Arguments),
    /// Delete a Bundle and, unless they are to be orphaned, its objects
    #[command(after_help = example!("trueup delete shop --orphan"))]
    Delete(delete::Arguments),
    /// Print the completions for a shell
    #[command(after_help = example!("source <(trueup completions bash)"))]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the command reference
    #[command(hide = true)]
    Reference,
    /// Print the Bundle CRD
    #[command(hide = true)]
    Crd,
    /// Ask whether the service on this host is ready, for the health check of a container
    #[command(hide = true)]
    Probe(probe::Arguments),
}

/// Reads a duration such as `90s`, `5m` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    let span = text.parse::<jiff::Span>().ok().or((text == "0").then(jiff::Span::new));
    let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    let duration =
        duration.and_then(|duration| Duration::try_from(duration).ok()).filter(|duration| *duration <= LONGEST);
    duration.ok_or_else(|| "give a number with its unit, such as 90s, 5m or 1h30m".into())
}
