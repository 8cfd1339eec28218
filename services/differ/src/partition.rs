//! The loop of one partition: messages, outcomes and the time go to the scheduler, and its effects are carried out.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::info_span;
use trueup_core::protocol::message::{Origin, Reply, Update};
use trueup_core::protocol::stream::{Body, Position};
use trueup_core::scheduler::{Effect, InFlight, Scheduler};
use trueup_proto::{State, Wire, subject};
use trueup_runtime::bus::{Bus, CLOCK, Message};
use trueup_runtime::telemetry::TraceContext;
use trueup_runtime::{Process, Readiness, metrics};

use crate::event_publisher::EventPublisher;
use crate::load::{LoadCounter, LoadShare};
use crate::reports::{self, Gauges};
use crate::{command, queries};

/// The watcher sends a heartbeat every two seconds.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// After this long with no watcher, the statuses say so. A watcher's restart or failover takes less.
const BLIND_AFTER: Duration = Duration::from_secs(12);
/// The same for a clock that is wrong. Another differ would have taken over by then.
const SKEWED_AFTER: Duration = Duration::from_secs(4);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The pause after a request for a replay that no watcher has answered.
const REPLAY_RETRY: Duration = Duration::from_millis(200);

/// The scheduler's timers go by the wall clock, so each would be late by as much as that is set back.
const LARGEST_SETBACK: Duration = Duration::from_secs(2);

#[derive(Debug)]
enum End {
    ClockSetBack,
    BusClosed,
}

/// A panic in one partition costs a replay of it, and touches no other.
pub async fn run(process: Process, load: Arc<LoadCounter>, number: usize) {
    loop {
        match AbortOnDropHandle::new(tokio::spawn(follow(process.clone(), load.clone(), number))).await {
            Ok(End::ClockSetBack) => {
                tracing::info!(partition = number, "the clock was set back, so a partition starts over")
            }
            ended => {
                tracing::error!(partition = number, "a partition has ended, and starts over: {ended:?}");
                sleep(MAX_SILENCE).await;
            }
        }
    }
}

async fn follow(Process { bus, readiness, .. }: Process, load: Arc<LoadCounter>, number: usize) -> End {
    let Ok(mut messages) = bus.subscribe(&subject::state(number)).await else { return End::BusClosed };
    let (query_sender, mut queries) = mpsc::channel(1);
    let mut relay = AbortOnDropHandle::new(tokio::spawn(queries::relay(bus.clone(), number, query_sender)));
    let mut partition = Partition {
        scheduler: Scheduler::default(),
        commands: FuturesUnordered::new(),
        replay_request: Some(request_replay(bus.clone(), number)),
        events: EventPublisher::new(bus.clone(), number),
        gauges: Gauges::new(),
        load_share: LoadShare::new(load),
        last_heard: Instant::now(),
        readiness,
        bus,
        number,
    };
    let mut checks = tokio::time::interval(CHECK_INTERVAL);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_message_at = Instant::now();
    let mut latest_time = Timestamp::now();
    loop {
        let until_wake = partition.until_wake();
        tokio::select! {
            biased;
            Some((command, outcome)) = partition.commands.next() => {
                partition.scheduler.finish(command, outcome, Timestamp::now());
                while let Some(Some((command, outcome))) = partition.commands.next().now_or_never() {
                    partition.scheduler.finish(command, outcome, Timestamp::now());
                }
                partition.let_commands_leave().await;
                partition.execute_effects();
            }
            // A timer that is already due goes before the messages, so that a flood of those cannot delay it.
            () = std::future::ready(()), if until_wake == Some(Duration::ZERO) => {
                partition.let_commands_leave().await;
                partition.execute_effects();
            }
            Some(message) = messages.next() => {
                partition.let_commands_leave().await;
                partition.on_message(message);
                last_message_at = Instant::now();
                partition.last_heard = last_message_at;
            }
            Some((query, reply)) = queries.recv() => {
                // The gateway may have stopped waiting.
                let _ = reply.send(partition.scheduler.answer(&query));
            }
            () = sleep(until_wake.unwrap_or_default()), if until_wake.is_some() => partition.execute_effects(),
            _ = checks.tick() => {
                latest_time = latest_time.max(Timestamp::now());
                if latest_time > Timestamp::now() + LARGEST_SETBACK {
                    return End::ClockSetBack;
                }
                if last_message_at.elapsed() >= MAX_SILENCE {
                    partition.scheduler.on_silence();
                    last_message_at = Instant::now();
                }
                partition.check_sight();
                partition.execute_effects();
            }
            _ = &mut relay => return End::BusClosed,
            () = tokio::task::yield_now(), if partition.scheduler.has_backlog() => partition.execute_effects(),
        }
    }
}

struct Partition {
    bus: Bus,
    number: usize,
    scheduler: Scheduler,
    /// They run in the partition's own task, so that those which are made together leave in one write.
    commands: FuturesUnordered<BoxFuture<'static, (InFlight, Reply)>>,
    /// The task that asks for a replay, until one begins.
    replay_request: Option<AbortOnDropHandle<()>>,
    events: EventPublisher,
    gauges: Gauges,
    load_share: LoadShare,
    readiness: Readiness,
    /// When the watcher last spoke, or could not have been heard.
    last_heard: Instant,
}

impl Partition {
    fn check_sight(&mut self) {
        if !self.bus.is_connected() {
            self.last_heard = Instant::now();
        }
        let silence = (self.last_heard.elapsed() >= BLIND_AFTER)
            .then(|| "no watcher is active; check that one runs, and what its /readyz says".to_owned());
        let skew = self.readiness.failure(CLOCK, SKEWED_AFTER).map(|why| format!("in a differ, {why}"));
        self.scheduler.set_blindness(silence.or(skew));
    }

    fn on_message(&mut self, message: Message) {
        let State { epoch, sequence, body, seen_at } = match State::decode(message.payload) {
            Ok(state) => state,
            // If it was the watcher's, the next message shows the gap.
            Err(error) => return tracing::warn!(partition = self.number, "{error}"),
        };
        let position = Position { epoch, sequence };
        match &body {
            // Only updates that the scheduler will use are traced.
            Body::Updates(bundle, updates) if self.scheduler.expected_position() == Some(position) => {
                let provisional = !updates.iter().any(|update| matches!(update, Update::Desired(_)));
                let span = message
                    .trace
                    .child(|| info_span!("diff", otel.kind = "consumer", provisional, trueup.bundle = %bundle));
                let _entered = span.enter();
                let origin = seen_at.map(|seen_at| origin_in_current_span(seen_at, provisional));
                self.scheduler.receive(position, body, origin);
                self.execute_effects();
            }
            _ => {
                self.scheduler.receive(position, body, None);
                self.execute_effects();
            }
        }
    }

    fn execute_effects(&mut self) {
        self.scheduler.set_load(self.load_share.load());
        let effects = self.scheduler.poll(Timestamp::now(), self.events.backlog());
        self.load_share.set_busy(self.scheduler.is_busy());
        for effect in effects {
            match effect {
                Effect::Send(outgoing) => self.commands.push(Box::pin(command::send(self.bus.clone(), outgoing))),
                Effect::WriteEvent(command) => self.events.write_event(command),
                Effect::PublishRecords(records) => self.events.publish(records),
                Effect::RequestReplay(cause) => {
                    tracing::debug!(partition = self.number, cause = cause.label(), "resyncing");
                    metrics::RESYNCS.with_label_values(&[cause.label()]).inc();
                    self.replay_request = Some(request_replay(self.bus.clone(), self.number));
                }
                Effect::ReplayBegan => self.replay_request = None,
                Effect::Report(report) => reports::record(report, &mut self.gauges),
            }
        }
    }

    fn until_wake(&self) -> Option<Duration> {
        let wake = self.scheduler.next_wake()?;
        Some(Timestamp::now().duration_until(wake).try_into().unwrap_or(Duration::ZERO))
    }

    /// The task that writes them to the bus may be waiting for this very thread, and a large Bundle can take seconds.
    async fn let_commands_leave(&mut self) {
        if !self.commands.is_empty() {
            tokio::task::yield_now().await;
        }
    }
}

fn origin_in_current_span(seen_at: Timestamp, is_provisional: bool) -> Arc<Origin> {
    let trace = TraceContext::current();
    Arc::new(Origin { seen_at, trace_id: trace.trace_id(), trace: trace.0, is_provisional })
}

/// Asks the watcher for a replay, until the handle is dropped.
fn request_replay(bus: Bus, partition: usize) -> AbortOnDropHandle<()> {
    let subject = subject::resync(partition);
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let is_answered = bus.request(&subject, Default::default()).await.is_ok();
            sleep(if is_answered { MAX_SILENCE } else { REPLAY_RETRY }).await;
        }
    }))
}
