//! `trueup demo`: a throwaway cluster and bus, all services, and some stories played on them.

mod stage;
mod stories;

use anyhow::bail;
use tokio_util::sync::CancellationToken;
use trueup_runtime::cluster::{self, Cluster};
use trueup_runtime::{Readiness, bus, stop_signal};
use trueup_sandbox::{ControlPlane, Nats};

use self::stage::Stage;
use crate::arguments::Global;
use crate::commands::{grant, install, run};
use crate::{Ending, output};

pub async fn run(global: &Global) -> anyhow::Result<Ending> {
    // Dropping the future stops every server and removes its files.
    match stop_signal()?.run_until_cancelled(play(global.is_json())).await {
        Some(played) => played.map(|()| Ending::Fine),
        None => {
            output::note("Stopped. Nothing is left running.");
            Ok(Ending::NotFine)
        }
    }
}

async fn play(is_json: bool) -> anyhow::Result<()> {
    output::note("Starting etcd, an API server, NATS and trueup on 127.0.0.1. Your own clusters are not touched.");
    let (control_plane, nats) = tokio::try_join!(ControlPlane::start(false), Nats::start())?;
    let settings = cluster::Settings { kubeconfig: Some(control_plane.kubeconfig.clone().into()), context: None };
    let cluster = Cluster::new(&settings, "trueup").await?;
    install::put(&cluster).await?;
    grant::grant(&cluster, stage::NAMESPACE, false).await?;

    let (bus, readiness, never) = (
        bus::Settings { nats_url: Some(nats.url.clone()), ..Default::default() },
        Readiness::default(),
        CancellationToken::new(),
    );
    let mut stage = Stage::new(cluster, is_json);
    tokio::select! {
        ended = run::services(&settings, &bus, &readiness, &never) => {
            ended?;
            bail!("the services have stopped")
        }
        told = stories::tell(&mut stage) => told?,
    }
    stage.close();
    Ok(())
}
