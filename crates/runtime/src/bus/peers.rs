//! Lets the replicas of a service divide their work, by telling each who else is there.
//!
//! For a moment two replicas may disagree and do the same work. That is only waste: the guards on writes give the safety.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;
use trueup_proto::v1::Presence;
use trueup_proto::{Wire, subject};

use super::connection::{Bus, Messages};
use super::error::Error;

const HEARTBEAT: Duration = Duration::from_secs(1);
const GONE_AFTER: Duration = Duration::from_millis(3500);
/// How long a newcomer listens for the others, who answer at once.
const LISTEN: Duration = Duration::from_millis(200);

/// The replicas that are there, as one of them sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct View {
    me: u64,
    members: Vec<Presence>,
}

impl View {
    /// Whether this is the one replica to be active: the one that already is, or else the oldest.
    pub fn leads(&self) -> bool {
        self.members
            .iter()
            .min_by_key(|member| (!member.active, member.since, member.id))
            .is_some_and(|leader| leader.id == self.me)
    }

    /// Whether this replica has one of several shares, which are assigned round-robin.
    pub fn has(&self, share: usize) -> bool {
        share.checked_rem(self.members.len()).is_some_and(|index| self.members[index].id == self.me)
    }

    /// A name that all who see these members agree on. It changes whenever one comes, goes or comes back.
    pub(super) fn name(&self) -> String {
        let mark = |member: &Presence| member.id.wrapping_add_signed(member.since);
        format!("trueup-{:x}", self.members.iter().map(mark).fold(0, u64::wrapping_add))
    }
}

pub struct Peers {
    bus: Bus,
    subject: String,
    id: u64,
    view: watch::Receiver<Option<View>>,
    active: watch::Sender<bool>,
    task: AbortOnDropHandle<()>,
}

impl Peers {
    pub async fn join(bus: &Bus, service: &str) -> Result<Self, Error> {
        let subject = subject::presence(service);
        let id = rand::random();
        let (views, view) = watch::channel(None);
        let active = watch::Sender::new(false);
        let member = Member { bus: bus.clone(), subject: subject.clone(), id, active: active.subscribe(), views };
        let task = AbortOnDropHandle::new(tokio::spawn(member.run(bus.subscribe(&subject).await?)));
        Ok(Self { bus: bus.clone(), subject, id, view, active, task })
    }

    /// The next view. There is none while the bus is down, so every replica then keeps what it has.
    pub async fn changed(&mut self) -> View {
        loop {
            if self.view.changed().await.is_err() {
                return std::future::pending().await;
            }
            if let Some(view) = self.view.borrow_and_update().clone() {
                return view;
            }
        }
    }

    pub(super) fn views(&self) -> watch::Receiver<Option<View>> {
        self.view.clone()
    }

    pub fn set_active(&self, active: bool) {
        self.active.send_replace(active);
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
    active: watch::Receiver<bool>,
    views: watch::Sender<Option<View>>,
}

impl Member {
    async fn run(self, mut messages: Messages) {
        loop {
            self.bus.connected().await;
            self.take_part(&mut messages).await;
        }
    }

    /// Returns when this replica has not heard itself for too long. It was cut off or frozen, and joins as a newcomer.
    async fn take_part(&self, messages: &mut Messages) {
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
                let presence = Presence { id: self.id, since, active: *self.active.borrow(), leaving: false };
                let _ = self.bus.publish(&self.subject, presence.encode()).await;
            }
            members.retain(|_, (_, heard)| heard.elapsed() < GONE_AFTER);
            listened_until = listened_until.or(heard.map(|heard| heard + LISTEN));
            if listened_until.is_some_and(|until| until <= Instant::now()) {
                let view = Some(View { me: self.id, members: members.values().map(|(member, _)| *member).collect() });
                self.views.send_if_modified(|last| {
                    let changed = *last != view;
                    *last = view;
                    changed
                });
            }
        }
    }
}
