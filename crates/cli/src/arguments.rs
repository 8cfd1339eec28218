//! The commands and their help.

use crate::commands::*;
use crate::flags::Global;

/// Keeps Kubernetes objects of any kind as they were declared.
#[derive(clap::Parser)]
#[command(name = "trueup", version, max_term_width = 110)]
#[command(after_help = "Exit status: 0 success; 1 a difference, a finding or a wait that failed; 2 an error.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

macro_rules! example {
    ($($line:literal),+) => {
        concat!("Example:", $("\n  ", $line),+)
    };
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show drift and four well-known faults being dealt with, and a push arriving, on a throwaway cluster
    #[command(after_help = example!("trueup demo --stay"))]
    Demo {
        /// Keep the cluster and the web page running afterwards, until Ctrl-C
        #[arg(long)]
        stay: bool,
    },
    /// Put the Bundle CRD, its admission policy, the trueup-system namespace and the sealing key in the cluster
    #[command(after_help = example!("trueup install --context staging"))]
    Install,
    /// Remove the CRD, its admission policy, every Bundle and the sealing key, and delete no workload
    #[command(after_help = example!("trueup uninstall --context staging"))]
    Uninstall {
        /// Do not ask first. It asks only on a terminal
        #[arg(short, long)]
        yes: bool,
    },
    /// Run all services in one process
    ///
    /// Without --nats-url it starts a private nats-server on loopback.
    #[command(after_help = example!("trueup run --admin-addr 127.0.0.1:8080"))]
    Run(Box<run::Arguments>),
    /// Create the ServiceAccount as which a namespace's Bundles write, and grant it RBAC permissions
    #[command(after_help = example!("trueup grant -n shop", "trueup grant -n platform --cluster"))]
    Grant(grant::Arguments),
    /// Declare objects as a Bundle, or have it follow a Git repository, an artifact or a chart, and wait until they are in sync
    ///
    /// The input is all that the Bundle holds: what an earlier apply had and this one lacks is pruned. Options that
    /// are not given stay as they are.
    #[command(after_help = example!("trueup apply shop -f manifests/", "trueup apply shop --git https://git.example.com/acme/deploy --path apps/shop", "trueup apply shop --chart oci://registry.example.com/charts/shop --version 1.x --set replicas=3 --wait=ready"))]
    Apply(Box<apply::Arguments>),
    /// Show what would change in the cluster, deletions included
    ///
    /// Without input it compares the cluster with what the Bundle declares now. It exits with 2 where `apply` would
    /// fail at once.
    #[command(after_help = example!("trueup diff shop -f manifests/", "trueup diff shop -k overlays/prod -o markdown", "trueup diff shop --checkout ."))]
    Diff(Box<diff::Arguments>),
    /// Print the objects that a Bundle's source gives, as YAML, with the values of Secrets
    ///
    /// It needs a cluster only for the Secrets and ConfigMaps that the source names, for the types of variables, and for
    /// what a chart looks up.
    #[command(after_help = example!("trueup render -f clusters/prod/shop.yaml --checkout ."))]
    Render(render::Arguments),
    /// Print the Bundles that match what Flux, Argo CD or Helm deploys, or with --apply move to them
    ///
    /// It names each setting that it cannot carry over. With --apply it makes the Bundles in Observe mode, and goes on
    /// only if they would change and delete nothing: it detaches the other tool, enforces, and says how to go back. It
    /// can be run again after any interruption.
    #[command(after_help = example!("trueup import flux -A", "trueup import argocd shop -n argocd --apply", "trueup import helm shop --chart oci://registry.example.com/charts/shop --apply"))]
    Import(import::Arguments),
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
    /// Open the web page, signed in as the user of the kubeconfig
    ///
    /// It serves the page on loopback until Ctrl-C. The browser is $BROWSER, or the system's.
    #[command(after_help = example!("trueup open shop"))]
    Open(open::Arguments),
    /// Show what trueup has repaired, pruned and found
    ///
    /// It reads the Kubernetes Events of Bundles, which are rate-limited and expire, or else the full feed of a gateway.
    #[command(after_help = example!("trueup events shop --follow", "TRUEUP_TOKEN=$(kubectl create token viewer) trueup events -A --gateway http://127.0.0.1:7783"))]
    Events(events::Arguments),
    /// List the revisions of a Bundle, each with its origin and how its rollout ended
    #[command(after_help = example!("trueup history shop"))]
    History {
        /// The Bundle
        name: String,
    },
    /// Print the objects of a revision as YAML, with the values of Secrets hidden
    #[command(after_help = example!("trueup show shop --revision 3"))]
    Show(show::Arguments),
    /// Let a revision go on that waits for approval, and wait as `apply` does
    ///
    /// For a Bundle that is being deleted, it gives up the remaining hooks.
    #[command(after_help = example!("trueup approve shop --revision 4"))]
    Approve(approve::Arguments),
    /// Poll and render the source, run a failed hook again, try at once whatever is being put off, and wait as `apply` does
    ///
    /// It succeeds only on a status that the running services have confirmed.
    #[command(after_help = example!("trueup sync shop --wait=ready"))]
    Sync(sync::Arguments),
    /// Declare an earlier revision again, and pin a Bundle that has a source
    #[command(after_help = example!("trueup rollback shop --to-revision 3"))]
    Rollback(rollback::Arguments),
    /// Stop writing to one object for a while, to protect a hot fix
    ///
    /// It returns once the hold is in force.
    #[command(after_help = example!("trueup hold deployment/checkout --for 30m", "trueup hold deployment/checkout --release"))]
    Hold(hold::Arguments),
    /// Stop writing to all objects of a Bundle
    #[command(after_help = example!("trueup suspend shop"))]
    Suspend(suspend::Arguments),
    /// End a suspension, and have a pinned Bundle follow its source again
    #[command(after_help = example!("trueup resume shop"))]
    Resume(suspend::Arguments),
    /// Delete a Bundle and, unless they are to be orphaned, its objects
    ///
    /// It waits until the objects are gone, and lists those that are kept.
    #[command(after_help = example!("trueup delete shop --orphan"))]
    Delete(delete::Arguments),
    /// List the objects that carry tracking, and that no Bundle looks after
    ///
    /// It reads only metadata, and changes nothing.
    #[command(after_help = example!("trueup strays -A"))]
    Strays(strays::Arguments),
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
    /// Print the admission policy of Bundles, and its binding
    #[command(hide = true)]
    Policy,
    /// Ask whether the service on this host is ready, for the health check of a container
    #[command(hide = true)]
    Probe(probe::Arguments),
}
