//! Lets the replicas of a service divide their work, by telling each who else is there.
//!
//! For a moment two replicas may disagree and do the same work. That is only waste: the guards on writes give the safety.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;
use trueup_core::protocol::replicas::{self, Replica};
use trueup_proto::v1::Presence;
use trueup_proto::{Wire, subject};

use super::connection::{Bus, Messages};
use super::error::Error;
use crate::Readiness;

const HEARTBEAT: Duration = Duration::from_secs(1);
const GONE_AFTER: Duration = Duration::from_millis(3500);
/// How long a newcomer listens for the others, who answer at once.
const LISTEN: Duration = Duration::from_millis(200);

/// How long a replica may lack something before it hands its work over.
const UNWELL_AFTER: Duration = Duration::from_millis(1500);

/// The replicas that are there, as one of them sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct View {
    me: u64,
    members: Vec<Replica>,
}

impl View {
    /// Whether this is the one replica to be active.
    pub fn leads(&self) -> bool {
        replicas::leader(&self.members) == Some(self.me)
    }

    /// The partitions that this replica is to have, one bit for each.
    pub fn partitions(&self) -> u32 {
        replicas::partitions_of(self.me, &self.members)
    }

    /// A name that all who are to take requests agree on, if this replica is one of them. It changes whenever one comes,
    /// goes or comes back.
    pub(super) fn group(&self) -> Option<String> {
        let serving = replicas::serving(&self.members);
        let mark = |member: &Replica| member.id.wrapping_add_signed(member.since);
        let name = format!("trueup-{:x}", serving.iter().map(mark).fold(0, u64::wrapping_add));
        serving.iter().any(|member| member.id == self.me).then_some(name)
    }
}

/// The work that a replica has taken on.
#[derive(Clone, Copy, Default, PartialEq)]
struct Duties {
    is_active: bool,
    partitions: u32,
}

pub struct Peers {
    bus: Bus,
    subject: String,
    id: u64,
    view: watch::Receiver<Option<View>>,
    duties: watch::Sender<Duties>,
    task: AbortOnDropHandle<()>,
}

impl Peers {
    pub async fn join(bus: &Bus, service: &str, readiness: &Readiness) -> Result<Self, Error> {
        let subject = subject::presence(service);
        let id = rand::random();
        let (views, view) = watch::channel(None);
        let duties = watch::Sender::default();
        let member = Member {
            bus: bus.clone(),
            subject: subject.clone(),
            id,
            duties: duties.subscribe(),
            readiness: readiness.clone(),
            views,
        };
        let task = AbortOnDropHandle::new(tokio::spawn(member.run(bus.subscribe(&subject).await?)));
        Ok(Self { bus: bus.clone(), subject, id, view, duties, task })
    }

    /// The next view. There is none while the bus is down, so every replica then keeps what it has.
    pub async fn changed(&mut self) -> anyhow::Result<View> {
        loop {
            self.view.changed().await.context("the task that tells the other replicas of this one has ended")?;
            if let Some(view) = self.view.borrow_and_update().clone() {
                return Ok(view);
            }
        }
    }

    pub(super) fn views(&self) -> watch::Receiver<Option<View>> {
        self.view.clone()
    }

    pub fn set_active(&self, is_active: bool) {
        self.duties.send_if_modified(|duties| std::mem::replace(&mut duties.is_active, is_active) != is_active);
    }

    pub fn set_partitions(&self, partitions: u32) {
        self.duties.send_if_modified(|duties| std::mem::replace(&mut duties.partitions, partitions) != partitions);
    }

    /// Tells the others to take over at once.
    pub async fn leave(self) {
        self.task.abort();
        let _ = self.task.await;
        let _ = self
            .bus
            .publish(&self.subject, Presence { id: self.id, leaving: true, ..Presence::default() }.encode())
            .await;
        self.bus.flush().await;
    }
}

struct Member {
    bus: Bus,
    subject: String,
    id: u64,
    duties: watch::Receiver<Duties>,
    readiness: Readiness,
    views: watch::Sender<Option<View>>,
}

impl Member {
    async fn run(mut self, mut messages: Messages) {
        loop {
            self.bus.connected().await;
            self.take_part(&mut messages).await;
        }
    }

    /// Returns when this replica has not heard itself for too long. It was cut off or frozen, and joins as a newcomer.
    async fn take_part(&mut self, messages: &mut Messages) {
        let since = jiff::Timestamp::now().as_millisecond();
        let joined = Instant::now();
        let mut members: BTreeMap<u64, (Presence, Instant)> = BTreeMap::new();
        let mut heartbeats = tokio::time::interval(HEARTBEAT);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut listened_until = None;
        loop {
            let listening = listened_until.filter(|until| *until > Instant::now());
            let must_announce = tokio::select! {
                _ = heartbeats.tick() => true,
                Ok(()) = self.duties.changed() => true,
                () = tokio::time::sleep_until(listening.unwrap_or(joined)), if listening.is_some() => false,
                Some(message) = messages.next() => match Presence::decode(message.payload) {
                    Ok(peer) if peer.leaving => {
                        members.remove(&peer.id);
                        false
                    }
                    Ok(peer) if peer.id == self.id && peer.since != since => false,
                    Ok(peer) => {
                        let known = members.insert(peer.id, (peer, Instant::now()));
                        peer.id != self.id && known.is_none_or(|(known, _)| known.since != peer.since)
                    }
                    Err(_) => false,
                },
            };
            let heard = members.get(&self.id).map(|(_, heard)| *heard);
            // It gives up before the others do, so that after a pause it never takes all of them for gone.
            if heard.unwrap_or(joined).elapsed() > GONE_AFTER - HEARTBEAT || !self.bus.is_connected() {
                return;
            }
            if must_announce {
                let _ = self.bus.publish(&self.subject, self.presence(since).encode()).await;
            }
            members.retain(|_, (_, heard)| heard.elapsed() < GONE_AFTER);
            listened_until = listened_until.or(heard.map(|heard| heard + LISTEN));
            if listened_until.is_some_and(|until| until <= Instant::now()) {
                let view =
                    Some(View { me: self.id, members: members.values().map(|(member, _)| replica(member)).collect() });
                self.views.send_if_modified(|last| {
                    let changed = *last != view;
                    *last = view;
                    changed
                });
            }
        }
    }

    fn presence(&self, since: i64) -> Presence {
        let Duties { is_active, partitions } = *self.duties.borrow();
        Presence {
            id: self.id,
            since,
            active: is_active,
            leaving: false,
            unwell: self.readiness.is_failing(UNWELL_AFTER),
            partitions: Some(partitions),
            now: Some(jiff::Timestamp::now().as_millisecond()),
        }
    }
}

fn replica(&Presence { id, since, active, unwell, partitions, .. }: &Presence) -> Replica {
    Replica { id, since, is_active: active, is_unwell: unwell, partitions }
}
