//! Follows one partition's stream. There is one way to recover from anything: stop, and have it replayed.

use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, info_span};
use trueup_core::message::{BundleId, Outcome};
use trueup_core::reconcile::Dispatch;
use trueup_core::refusal::{Category, Refusal};
use trueup_proto::{Body, State, Wire, subject};
use trueup_runtime::bus::{Bus, Message};

use crate::fleet::{Fleet, Sent};

/// The watcher sends a heartbeat every two seconds.
const SILENCE: Duration = Duration::from_secs(5);
const ASK_AGAIN: Duration = Duration::from_millis(200);

/// A fault in one partition costs a replay of it, and touches no other.
pub async fn run(bus: Bus, number: usize) {
    loop {
        let ended = AbortOnDropHandle::new(tokio::spawn(follow(bus.clone(), number))).await;
        tracing::error!(partition = number, "a partition has ended, and starts over: {ended:?}");
        sleep(SILENCE).await;
    }
}

async fn follow(bus: Bus, number: usize) {
    let Ok(mut messages) = bus.subscribe(&subject::state(number)).await else { return };
    let mut partition = Partition {
        bus,
        number,
        fleet: Fleet::default(),
        position: None,
        commands: JoinSet::new(),
        resync: JoinSet::new(),
    };
    partition.lose_track("it is starting");
    let mut heard = Instant::now();
    loop {
        let wake = partition
            .fleet
            .next_wake()
            .map(|wake| Timestamp::now().duration_until(wake).try_into().unwrap_or_default());
        tokio::select! {
            biased;
            Some(Ok((sent, outcome, span))) = partition.commands.join_next() => span.in_scope(|| {
                partition.fleet.finish(sent, outcome, Timestamp::now());
                partition.dispatch();
            }),
            () = std::future::ready(()), if wake == Some(Duration::ZERO) => partition.dispatch(),
            Some(message) = messages.next() => {
                partition.receive(message);
                heard = Instant::now();
            }
            () = sleep(wake.unwrap_or_default()), if wake.is_some() => partition.dispatch(),
            () = sleep_until(heard + SILENCE) => {
                partition.lose_track("the watcher is silent");
                heard = Instant::now();
            }
        }
    }
}

struct Partition {
    bus: Bus,
    number: usize,
    fleet: Fleet,
    /// The epoch and sequence of the last message, while none has been missed since a replay began.
    position: Option<(u64, u64)>,
    commands: JoinSet<(Sent, Outcome, Span)>,
    resync: JoinSet<()>,
}

impl Partition {
    fn receive(&mut self, message: Message) {
        let State { epoch, sequence, body } = match State::decode(message.payload) {
            Ok(state) => state,
            // If it was the watcher's, the next message shows the gap.
            Err(error) => return tracing::warn!(partition = self.number, "{error}"),
        };
        match self.position {
            _ if body == Body::ReplayBegins => {
                self.resync = JoinSet::new();
                self.fleet.forget_observations();
            }
            Some(last) if last == (epoch, sequence.wrapping_sub(1)) => {}
            Some((last, _)) => {
                return self.lose_track(if last == epoch { "a message was lost" } else { "another watcher is active" });
            }
            None => return,
        }
        self.position = Some((epoch, sequence));
        match body {
            Body::Heartbeat | Body::ReplayBegins => {}
            Body::ReplayEnds => self.fleet.drop_untold(),
            Body::News(bundle, updates) => {
                message.trace.parent_of(info_span!("diff", trueup.bundle = %bundle)).in_scope(|| {
                    self.fleet.update(bundle, updates);
                    self.dispatch();
                })
            }
        }
    }

    fn lose_track(&mut self, why: &str) {
        if self.position.take().is_some() {
            tracing::debug!(partition = self.number, "resyncing, since {why}");
            self.fleet.forget_observations();
        } else if !self.resync.is_empty() {
            return;
        }
        let (bus, subject) = (self.bus.clone(), subject::resync(self.number));
        // It asks until the replay begins, which ends it.
        self.resync.spawn(async move {
            loop {
                let answered = bus.request(&subject, Default::default()).await.is_ok();
                sleep(if answered { SILENCE } else { ASK_AGAIN }).await;
            }
        });
    }

    fn dispatch(&mut self) {
        for (bundle, dispatch) in self.fleet.poll(Timestamp::now()) {
            self.commands.spawn(send(self.bus.clone(), bundle, dispatch).in_current_span());
        }
    }
}

async fn send(bus: Bus, bundle: BundleId, Dispatch { ticket, lane, command }: Dispatch) -> (Sent, Outcome, Span) {
    let unanswered = |why: String| Err(Refusal::new(Category::Unavailable, format!("no applier has answered: {why}")));
    let outcome = match bus.request(subject::command(lane), command.encode()).await {
        Ok(reply) => Outcome::decode(reply).unwrap_or_else(|error| unanswered(error.to_string())),
        Err(error) => unanswered(error.to_string()),
    };
    (Sent { bundle, ticket, lane }, outcome, Span::current())
}
