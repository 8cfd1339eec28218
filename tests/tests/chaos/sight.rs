//! The faults that blind a replica, and the judge of a Ready that rests on stale knowledge.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use rand::Rng;
use rand::rngs::StdRng;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use trueup_e2e::churn::{Churn, Judge};
use trueup_e2e::{Proxy, RevocableToken, Space, config_maps, etcd, eventually};

use crate::rig::{Replica, Rig, SENTINEL_NAMESPACE, SERVICES_NAMESPACE};

/// What the contract allows a replica for handing over, or for saying that it cannot see.
const GRACE: Duration = Duration::from_secs(15);
/// How long a process may take to read a clock's new offset.
const CLOCK_LAG: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub enum Blindness {
    ActiveWatcherCutOff,
    AllWatchersCutOff,
    OneApplierCutOff,
    CredentialsExpired,
    OneClockSkewed,
    AllDiffersSkewed,
    EtcdRestored,
}

impl Blindness {
    pub const ALL: [Self; 7] = [
        Self::ActiveWatcherCutOff,
        Self::AllWatchersCutOff,
        Self::OneApplierCutOff,
        Self::CredentialsExpired,
        Self::OneClockSkewed,
        Self::AllDiffersSkewed,
        Self::EtcdRestored,
    ];

    /// Has the fault last, under churn, until trueup has answered it. Then it undoes the fault, and tells of the answers.
    pub async fn inflict(
        self,
        rig: &Rig,
        sentinel: &Sentinel,
        churn: &mut Churn,
        judge: &mut Judge,
        rng: &mut StdRng,
    ) -> Result<String> {
        eventually(async || sentinel.is_at_rest(rig).await).await?;
        let skew = if rng.random() { -7 } else { 3600 };
        let afflicted: Vec<&Replica> = match self {
            Self::ActiveWatcherCutOff => vec![active_watcher(rig).await?],
            Self::AllWatchersCutOff => rig.replicas_of("watcher").collect(),
            Self::OneApplierCutOff => rig.replicas_of("applier").take(1).collect(),
            Self::CredentialsExpired => rig.watching_replicas().collect(),
            Self::OneClockSkewed => rig.replicas_of("differ").take(1).collect(),
            Self::AllDiffersSkewed => rig.replicas_of("differ").collect(),
            Self::EtcdRestored => Vec::new(),
        };
        let cause = match self {
            Self::ActiveWatcherCutOff | Self::AllWatchersCutOff | Self::OneApplierCutOff => {
                cut(afflicted.iter().copied());
                "cannot reach the cluster"
            }
            Self::CredentialsExpired => expire_credentials(rig).await.map(|()| "credentials")?,
            Self::OneClockSkewed | Self::AllDiffersSkewed => skew_clocks(&afflicted, skew).await.map(|()| "clock")?,
            Self::EtcdRestored => restore_etcd(rig, churn, judge).await.map(|()| "")?,
        };
        // One edit comes before trueup has noticed the fault, and one after.
        let judged = async {
            let (early, ()) = tokio::try_join!(sentinel.judge(rig, self.due()), all_say(&afflicted, cause))?;
            let late = sentinel.judge(rig, self.due()).await?;
            Ok(format!("{early}, then {late}"))
        };
        let outcome = under_churn(churn, judged).await?;

        rig.replicas.iter().flat_map(|replica| &replica.to_api).for_each(Proxy::reopen);
        rig.replicas.iter().flat_map(|replica| &replica.clock).try_for_each(|clock| clock.skew(0))?;
        rig.plugin.give(json!({"token": rig.token.borrow().text}))?;
        Ok(outcome)
    }

    /// The best that trueup can do.
    fn due(self) -> Answer {
        match self {
            Self::AllWatchersCutOff | Self::AllDiffersSkewed => Answer::NotReady,
            Self::CredentialsExpired => Answer::ProbesFail,
            _ => Answer::Repaired,
        }
    }
}

fn cut<'a>(replicas: impl IntoIterator<Item = &'a Replica>) {
    replicas.into_iter().flat_map(|replica| &replica.to_api).for_each(Proxy::cut);
}

async fn active_watcher(rig: &Rig) -> Result<&Replica> {
    for watcher in rig.replicas_of("watcher") {
        if watcher.probe("/metrics").await?.contains("\ntrueup_watcher_active 1") {
            return Ok(watcher);
        }
    }
    anyhow::bail!("no watcher is active")
}

async fn all_say(replicas: &[&Replica], cause: &str) -> Result<()> {
    let started = Instant::now();
    for replica in replicas {
        while !replica.probe("/readyz").await?.contains(cause) {
            ensure!(started.elapsed() < GRACE, "the promise is broken: {} does not say {cause:?}", replica.name);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(())
}

async fn skew_clocks(replicas: &[&Replica], seconds: i64) -> Result<()> {
    replicas.iter().flat_map(|replica| &replica.clock).try_for_each(|clock| clock.skew(seconds))?;
    tokio::time::sleep(CLOCK_LAG).await;
    Ok(())
}

/// The server lets an open watch outlive its credentials, so the connections are broken too.
async fn expire_credentials(rig: &Rig) -> Result<()> {
    let admin = rig.control_plane.borrow().kubeconfig.clone();
    let expired = rig.token.replace(RevocableToken::new(&admin, SERVICES_NAMESPACE).await?);
    rig.plugin.log_out()?;
    expired.revoke().await?;
    cut(&rig.replicas);
    tokio::time::sleep(Duration::from_millis(200)).await;
    rig.replicas.iter().flat_map(|replica| &replica.to_api).for_each(Proxy::reopen);
    Ok(())
}

async fn restore_etcd(rig: &Rig, churn: &mut Churn, judge: &mut Judge) -> Result<()> {
    etcd::save(&rig.control_plane.borrow())?;
    let saved = churn.clone();
    under_churn(churn, async {
        tokio::time::sleep(Duration::from_secs(6)).await;
        Ok(())
    })
    .await?;
    judge.verdict(churn).await?;
    etcd::restore(&mut rig.control_plane.borrow_mut())?;
    judge.note_restore(&rig.cluster, churn.go_back_to(saved));
    rig.api_server_answers().await
}

async fn under_churn<T>(churn: &mut Churn, work: impl Future<Output = Result<T>>) -> Result<T> {
    let stop = CancellationToken::new();
    let work = async {
        let _stops = stop.drop_guard_ref();
        work.await
    };
    Ok(tokio::try_join!(work, churn.run(&stop))?.0)
}

/// What trueup does about an edit that it may not see, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Answer {
    Repaired,
    NotReady,
    /// No status can be written, and every replica that needs the cluster fails `/readyz`.
    ProbesFail,
    StaleReady,
}

struct Outcome(Answer, Duration);

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} after {:.1?}", self.0, self.1)
    }
}

/// A Bundle that nothing else disturbs, so that its Ready is wrong exactly while its one object is spoilt.
pub struct Sentinel(Space);

impl Sentinel {
    pub async fn start(rig: &Rig) -> Result<Self> {
        let space = Space::new(SENTINEL_NAMESPACE, &rig.cluster, &rig.control_plane.borrow());
        space.declare("sentinel", &json!(config_maps(1)), &json!({})).await?;
        Ok(Self(space))
    }

    async fn is_at_rest(&self, rig: &Rig) -> Result<()> {
        ensure!(self.is_ready().await? && self.is_right().await?, "the sentinel is not at rest");
        let probes = try_join_all(rig.replicas.iter().map(|replica| replica.probe("/readyz"))).await?;
        ensure!(probes.iter().all(|probe| probe.starts_with("200")), "not all replicas are ready: {probes:?}");
        Ok(())
    }

    /// Spoils the object, and expects an answer as good as `due` in time.
    async fn judge(&self, rig: &Rig, due: Answer) -> Result<Outcome> {
        let started = Instant::now();
        self.0.spoil(0).await?;
        loop {
            let (waited, answer) = (started.elapsed(), self.answer(rig).await?);
            if answer <= due {
                return Ok(Outcome(answer, waited));
            }
            ensure!(waited < GRACE, "the promise is broken: after {GRACE:?} there is {answer:?}, and not {due:?}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn answer(&self, rig: &Rig) -> Result<Answer> {
        if self.is_right().await? {
            return Ok(Answer::Repaired);
        }
        if !self.is_ready().await? {
            return Ok(Answer::NotReady);
        }
        let clients = rig.watching_replicas();
        let probes = try_join_all(clients.map(|replica| replica.probe("/readyz"))).await?;
        Ok(if probes.iter().all(|probe| probe.starts_with("503")) { Answer::ProbesFail } else { Answer::StaleReady })
    }

    async fn is_right(&self) -> Result<bool> {
        Ok(self.0.field("configmap/map-0", "/data/value").await?.context("it has no value")? == "right")
    }

    async fn is_ready(&self) -> Result<bool> {
        let ready = self.0.field("bundles.trueup.dev/sentinel", "/status/conditions/type=Ready/status").await?;
        Ok(ready.is_some_and(|status| status == "True"))
    }
}
