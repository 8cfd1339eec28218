//! `trueup demo`: a throwaway cluster and bus, all services, and some stories played on them.

mod push;
mod stage;
mod stories;

use anyhow::{Context, bail};
use tokio_util::sync::CancellationToken;
use trueup_client::installation::{self, GrantScope};
use trueup_fetcher::Hook;
use trueup_gateway::Server;
use trueup_runtime::cluster::{self, Cluster};
use trueup_runtime::{Readiness, bus, stop_signal};
use trueup_sandbox::{ControlPlane, GitServer, Nats};

use self::stage::Stage;
use crate::commands::run;
use crate::exit::Exit;
use crate::flags::Global;
use crate::output;

pub async fn run(global: &Global, stay: bool) -> anyhow::Result<Exit> {
    let mut has_played = false;
    // Dropping the future stops every server and removes its files.
    let played = stop_signal()?.run_until_cancelled(play(global.is_json(), stay, &mut has_played)).await;
    match played {
        Some(played) => played.map(|()| Exit::Success),
        None => {
            output::note("Stopped. Nothing is left running.");
            Ok(Exit::success_if(has_played))
        }
    }
}

async fn play(is_json: bool, stay: bool, has_played: &mut bool) -> anyhow::Result<()> {
    output::note(
        "Starting etcd, an API server, NATS, a Git server and trueup on 127.0.0.1. Your own clusters are not touched.",
    );
    let (control_plane, nats) = tokio::try_join!(ControlPlane::start(false), Nats::start())?;
    let settings = cluster::Settings { kubeconfig: Some(control_plane.kubeconfig.clone().into()), context: None };
    let cluster = Cluster::new(&settings, "trueup").await?;
    installation::install(&cluster).await?;
    installation::grant(&cluster, stage::NAMESPACE, GrantScope::Namespace).await?;

    let bus = bus::Settings { nats_url: Some(nats.url.clone()), ..Default::default() };
    let readiness = Readiness::default();
    let never_stop = CancellationToken::new();
    let gateway = Server::bind(Default::default()).await?;
    let page = format!("{}/#token={}", gateway.url(), control_plane.token);
    let fetcher = trueup_fetcher::Settings { hook_addr: Some(([127, 0, 0, 1], 0).into()), ..Default::default() };
    let hook = Hook::bind(&fetcher).await?;
    let hook_address = hook.as_ref().context("there is no hook")?.address()?.to_string();
    let services = run::Services { watcher: Default::default(), gateway, fetcher, hook, renderer: Default::default() };
    let git = GitServer::start().await?;
    let show = async {
        let mut stage = Stage::new(cluster.clone(), is_json);
        stories::play(&mut stage).await?;
        let repository = push::play(&mut stage, &git, &hook_address).await?;
        stage.close();
        *has_played = true;
        if !stay {
            output::note("Nothing is left running. With --stay, the cluster and its web page are kept.");
            return Ok(());
        }
        output::note(format_args!("Open {page}"));
        output::note(format_args!(
            "and try: kubectl --kubeconfig {} scale deployment/shop --replicas=9",
            control_plane.kubeconfig.display()
        ));
        output::note(format_args!("or commit in {}, and run: git push origin main", repository.checkout.display()));
        output::note("Ctrl-C removes it all.");
        std::future::pending().await
    };
    tokio::select! {
        ended = run::services(&cluster, &bus, services, &readiness, &never_stop) => {
            ended?;
            bail!("the services have stopped")
        }
        shown = show => shown,
    }
}
