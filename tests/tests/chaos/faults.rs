//! The faults. Each undoes itself, and says whether it really took place.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use trueup_core::crd::Crd;
use trueup_core::kubernetes::object::Document;
use trueup_e2e::churn::{WIDGET_CRD, insist, widget_crd};
use trueup_e2e::webhook::Mood;
use trueup_e2e::{Audit, Proxy, eventually, throttling};
use trueup_runtime::cluster::{Request, Url};
use trueup_sandbox::Signal;

use crate::rig::{Replica, Rig};

/// How long a fault goes on waiting for trueup to run into it.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Freeze,
    NatsRestart,
    NatsNodeLost,
    SilentNats,
    SilentApi,
    Compaction,
    Throttling,
    SlowWebhook,
    FailingWebhook,
    CrdRemade,
    ApiRestart,
}

impl Fault {
    /// Every fault, with how many of it a burst has.
    pub const MIX: [(Self, usize); 12] = [
        (Self::Kill, 12),
        (Self::Freeze, 6),
        (Self::NatsRestart, 2),
        (Self::NatsNodeLost, 7),
        (Self::SilentNats, 5),
        (Self::SilentApi, 5),
        (Self::Compaction, 2),
        (Self::Throttling, 3),
        (Self::SlowWebhook, 4),
        (Self::FailingWebhook, 4),
        (Self::CrdRemade, 2),
        (Self::ApiRestart, 0),
    ];

    pub async fn inflict(self, rig: &Rig, mut rng: StdRng) -> Result<bool> {
        let length = Duration::from_millis(rng.random_range(200..1200));
        let mut replicas: Vec<&Replica> = rig.replicas.iter().collect();
        replicas.shuffle(&mut rng);
        match self {
            Self::Kill | Self::Freeze => {
                let idle = replicas.iter().find(|replica| replica.process.try_lock().is_ok()).unwrap_or(&replicas[0]);
                let _turn = idle.process.lock().await;
                idle.service.borrow_mut().is_unharmed()?;
                if self == Self::Kill { kill(idle, length).await } else { freeze(idle, length).await }
            }
            Self::NatsRestart | Self::NatsNodeLost => {
                let mut nodes = rig.nodes.lock().await;
                nodes.shuffle(&mut rng);
                let lost = if self == Self::NatsRestart { &mut nodes[..] } else { &mut nodes[..1] };
                lost.iter_mut().for_each(|node| node.server.kill());
                sleep(length).await;
                for node in lost {
                    let address = ("127.0.0.1", node.port);
                    node.server.restart()?;
                    node.server.wait_until(async || tokio::net::TcpStream::connect(address).await.is_ok()).await?;
                }
                Ok(true)
            }
            Self::SilentNats => Ok(replicas.iter().flat_map(|replica| &replica.to_nodes).any(Proxy::silence)),
            Self::SilentApi => Ok(replicas.iter().flat_map(|replica| &replica.to_api).any(Proxy::silence)),
            Self::Compaction => compact(rig).await,
            Self::Throttling => throttle(rig, 2 * length).await,
            Self::SlowWebhook | Self::FailingWebhook => {
                let fails = self == Self::FailingWebhook;
                // The longest outlasts both the deadline of a command and the time after which a replica counts as gone.
                let seconds = if fails { 0 } else { *[1, 2, 3, 6].choose(&mut rng).unwrap_or(&1) };
                let mood = Mood { delay: Duration::from_secs(seconds), fails };
                Ok(rig.webhook.lock().await.misbehave(mood, length, PATIENCE).await)
            }
            Self::CrdRemade => remake_crd(rig, length).await,
            Self::ApiRestart => {
                rig.control_plane.borrow_mut().api_server.restart()?;
                rig.api_server_answers().await?;
                Ok(true)
            }
        }
    }
}

async fn kill(replica: &Replica, length: Duration) -> Result<bool> {
    replica.service.borrow_mut().server.kill();
    sleep(length).await;
    replica.service.borrow_mut().server.restart()?;
    Ok(true)
}

/// A replica counts as gone after 3.5 s.
async fn freeze(replica: &Replica, length: Duration) -> Result<bool> {
    replica.service.borrow().server.signal(Signal::STOP)?;
    sleep(Duration::from_secs(4) + 2 * length).await;
    replica.service.borrow().server.signal(Signal::CONT)?;
    Ok(true)
}

/// Waits briefly for a sign that trueup has run into a fault.
async fn is_noticed(mut sign: impl FnMut() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE && !sign()? {
        sleep(Duration::from_millis(250)).await;
    }
    sign()
}

/// An open watch does not expire, so the services are cut off. That must end before their first retry, since a failed
/// one makes them list anew.
async fn compact(rig: &Rig) -> Result<bool> {
    let _turn = rig.etcd.lock().await;
    let (port, expired) = (rig.control_plane.borrow().etcd_port, rig.expired_watches());
    let proxies = || rig.replicas.iter().flat_map(|replica| &replica.to_api);
    let revision = ask_etcd(port, "range", json!({"key": "AA=="})).await?["header"]["revision"].take();
    let is_compacted = ask_etcd(port, "compaction", json!({"revision": revision})).await?["error"].is_null();
    proxies().for_each(Proxy::cut);
    sleep(Duration::from_millis(20)).await;
    proxies().for_each(Proxy::reopen);
    Ok(is_compacted && is_noticed(|| Ok(rig.expired_watches() > expired)).await?)
}

async fn ask_etcd(port: u16, operation: &str, request: Value) -> Result<Value> {
    let (mut stream, body) = (tokio::net::TcpStream::connect(("127.0.0.1", port)).await?, request.to_string());
    let request = format!("POST /v3/kv/{operation} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    serde_json::from_str(reply.split_once("\r\n\r\n").unwrap_or_default().1)
        .with_context(|| format!("etcd says {reply}"))
}

async fn throttle(rig: &Rig, length: Duration) -> Result<bool> {
    let _turn = rig.throttle.lock().await;
    let mut audit = Audit::from_now(&rig.control_plane.borrow().audit_log)?;
    let throttling = throttling::start(&rig.cluster, "*").await?;
    sleep(length).await;
    let is_throttled = is_noticed(|| Ok(audit.calls()?.iter().any(|call| call.code == 429))).await?;
    throttling.end(&rig.cluster).await?;
    Ok(is_throttled)
}

async fn remake_crd(rig: &Rig, length: Duration) -> Result<bool> {
    let (_turn, url) = (rig.crd.lock().await, Url::crds().join(WIDGET_CRD));
    insist(&rig.cluster, Request::delete(url.clone(), json!({}))).await?;
    eventually(async || {
        ensure!(rig.cluster.find(url.clone()).await?.is_none(), "the CRD does not go away");
        Ok(())
    })
    .await?;
    sleep(length).await;
    insist(&rig.cluster, Request::create(Url::crds(), Document::new(&widget_crd()))).await?;
    // A server that is killed before it has established a CRD goes back to that only when the CRD changes.
    eventually(async || {
        let nudge = json!({"metadata": {"annotations": {"nudged": jiff::Timestamp::now()}}});
        let crd = rig.cluster.send(Request::merge_patch(url.clone(), &nudge)).await?;
        ensure!(Crd::from_slice(&crd)?.established, "the CRD is not established");
        Ok(())
    })
    .await?;
    Ok(true)
}
