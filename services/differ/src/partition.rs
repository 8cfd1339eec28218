//! Follows one partition's stream. There is one way to recover from anything: stop, and have it replayed.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::info_span;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::message::{Origin, Outcome, Update};
use trueup_core::protocol::sequence::{self, Order, Position};
use trueup_proto::{Body, State, Wire, subject};
use trueup_runtime::bus::{Bus, Message};
use trueup_runtime::metrics;
use trueup_runtime::telemetry::TraceContext;

use crate::fleet::{Fleet, InFlight};
use crate::gauges::Gauges;
use crate::journal::Journal;
use crate::{command, queries};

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
    let (asker, mut queries) = mpsc::channel(1);
    let _relay = AbortOnDropHandle::new(tokio::spawn(queries::relay(bus.clone(), number, asker)));
    let mut partition = Partition {
        fleet: Fleet::new(Journal::new(bus.clone(), number)),
        gauges: Gauges::new(),
        bus,
        number,
        position: None,
        commands: FuturesUnordered::new(),
        resync: JoinSet::new(),
    };
    partition.lose_track("start");
    let mut heard = Instant::now();
    loop {
        let wake = partition
            .fleet
            .next_wake()
            .map(|wake| Timestamp::now().duration_until(wake).try_into().unwrap_or_default());
        tokio::select! {
            biased;
            Some(first) = partition.commands.next() => {
                let rest = std::iter::from_fn(|| partition.commands.next().now_or_never()?);
                for (sent, outcome) in std::iter::once(first).chain(rest) {
                    partition.fleet.finish(sent, outcome, Timestamp::now());
                }
                partition.let_commands_leave().await;
                partition.dispatch();
            }
            () = std::future::ready(()), if wake == Some(Duration::ZERO) => {
                partition.let_commands_leave().await;
                partition.dispatch();
            }
            Some(message) = messages.next() => {
                partition.let_commands_leave().await;
                partition.receive(message);
                heard = Instant::now();
            }
            Some((query, reply)) = queries.recv() => drop(reply.send(partition.fleet.answer(&query))),
            () = sleep(wake.unwrap_or_default()), if wake.is_some() => partition.dispatch(),
            () = sleep_until(heard + SILENCE) => {
                partition.lose_track("silence");
                heard = Instant::now();
            }
        }
    }
}

struct Partition {
    bus: Bus,
    number: usize,
    fleet: Fleet,
    gauges: Gauges,
    /// The epoch and sequence of the last message, while none has been missed since a replay began.
    position: Option<Position>,
    /// They run in the partition's own task, so that those which are made together leave in one write.
    commands: FuturesUnordered<BoxFuture<'static, (InFlight, Outcome)>>,
    resync: JoinSet<()>,
}

impl Partition {
    fn receive(&mut self, message: Message) {
        let State { epoch, sequence, body, seen_at } = match State::decode(message.payload) {
            Ok(state) => state,
            // If it was the watcher's, the next message shows the gap.
            Err(error) => return tracing::warn!(partition = self.number, "{error}"),
        };
        match sequence::order(self.position, (epoch, sequence), body == Body::ReplayBegins) {
            Order::Restart => {
                self.resync = JoinSet::new();
                self.fleet.forget_observations();
            }
            Order::Next => {}
            Order::Gap(why) => return self.lose_track(why),
            Order::Adrift => return,
        }
        self.position = Some((epoch, sequence));
        match body {
            Body::ReplayBegins => {}
            Body::Heartbeat => self.gauges.set(true, &self.fleet.census()),
            Body::ReplayEnds => self.fleet.drop_untold(),
            Body::News(bundle, updates) => self.hear(bundle, updates, &message.trace, seen_at),
        }
    }

    fn hear(&mut self, bundle: BundleId, updates: Vec<Update>, trace: &TraceContext, seen_at: Option<Timestamp>) {
        let provisional = !updates.iter().any(|update| matches!(update, Update::Desired(_)));
        let span = trace.child(|| info_span!("diff", otel.kind = "consumer", provisional, trueup.bundle = %bundle));
        let _entered = span.enter();
        let trace = TraceContext::current();
        let origin =
            |seen_at| Origin { seen_at, trace_id: trace.trace_id(), trace: trace.0, is_provisional: provisional };
        self.fleet.update(bundle, updates, seen_at.map(origin).map(Arc::new));
        self.dispatch();
    }

    fn lose_track(&mut self, cause: &str) {
        if self.position.take().is_some() {
            tracing::debug!(partition = self.number, cause, "resyncing");
            metrics::RESYNCS.with_label_values(&[cause]).inc();
            self.gauges.set(false, &self.fleet.census());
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

    /// The task that writes them to the bus may be waiting for this very thread, and a large Bundle can take seconds.
    async fn let_commands_leave(&mut self) {
        if !self.commands.is_empty() {
            tokio::task::yield_now().await;
        }
    }

    fn dispatch(&mut self) {
        for (bundle, dispatch) in self.fleet.poll(Timestamp::now()) {
            let (ticket, lane, origin) = (dispatch.ticket.clone(), dispatch.lane, dispatch.origin.clone());
            let (bus, sent) = (self.bus.clone(), InFlight { bundle, ticket, lane, origin });
            self.commands.push(Box::pin(async move { (sent, command::send(&bus, dispatch).await) }));
        }
    }
}
