//! Polls each repository once for all the Bundles that follow it with the same credentials.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};
use trueup_core::bundle::SourceReason;
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::source::Problem;
use trueup_core::source::order::Moment;
use trueup_core::source::reference::Reference;
use trueup_core::source::renderer_api::{Head, Location, PollRequest};
use trueup_runtime::telemetry::TraceContext;
use trueup_runtime::{WeakMap, metrics};

use crate::clock;
use crate::renderer::Renderer;

/// The least pause before a poll that no push has asked for, so that Bundles which come together share one.
const LEAST_PAUSE: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Remotes(WeakMap<Location, Remote>);

struct Remote {
    repository: String,
    wishes: Arc<watch::Sender<Wishes>>,
    polls: watch::Receiver<Option<Arc<Poll>>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Wishes {
    /// What each follower wants polled, and how often.
    members: HashMap<Moment, (Reference, Duration)>,
    /// A poll is wanted that begins after this.
    after: Moment,
    push: Option<TraceContext>,
}

type Polled = Result<Arc<Head>, Problem>;

pub struct Poll {
    pub began: Moment,
    pub ended: Moment,
    pub heads: HashMap<Reference, Polled>,
    /// That of the hook which caused it.
    pub trace: TraceContext,
}

/// One follower's part in a remote, which ends when this is dropped.
pub struct Subscription {
    pub location: Location,
    reference: Reference,
    member: Moment,
    remote: Arc<Remote>,
    polls: watch::Receiver<Option<Arc<Poll>>>,
}

impl Remotes {
    pub fn subscribe(
        &self,
        renderer: &Arc<Renderer>,
        repository: &str,
        location: Location,
        reference: Reference,
        interval: Duration,
    ) -> Subscription {
        let remote = self.0.get_or_make(location.clone(), || {
            let wishes = Arc::new(watch::Sender::default());
            let (sender, polls) = watch::channel(None);
            let task = tokio::spawn(keep_polling(renderer.clone(), location.clone(), wishes.clone(), sender));
            Remote { repository: repository.into(), wishes, polls, _task: AbortOnDropHandle::new(task) }
        });
        let member = clock::now();
        remote.wishes.send_modify(|wishes| {
            wishes.members.insert(member, (reference.clone(), interval));
        });
        Subscription { location, reference, member, polls: remote.polls.clone(), remote }
    }

    fn of(&self, repository: Option<&str>) -> impl Iterator<Item = Arc<Remote>> {
        self.0.values().into_iter().filter(move |remote| repository.is_none_or(|it| it == remote.repository))
    }

    /// Has a repository, or each, fetched at once.
    pub fn announce(&self, repository: Option<&str>, trace: &TraceContext) {
        for remote in self.of(repository) {
            remote.wishes.send_modify(|wishes| wishes.push = Some(trace.clone()));
        }
    }

    /// Has those who follow a repository with other credentials than `own` poll it after `moment`.
    pub fn catch_up(&self, own: &Subscription, moment: Moment) {
        for remote in self.of(Some(&own.remote.repository)).filter(|remote| !Arc::ptr_eq(remote, &own.remote)) {
            remote.ask(moment);
        }
    }
}

impl Remote {
    fn ask(&self, after: Moment) {
        self.wishes.send_if_modified(|wishes| {
            let is_later = after > wishes.after;
            wishes.after = wishes.after.max(after);
            is_later
        });
    }
}

impl Subscription {
    /// The last poll and its head, if that began after `moment`. Otherwise one is asked for.
    pub fn poll_after(&mut self, moment: Moment) -> Option<(Arc<Poll>, Polled)> {
        let last = self.polls.borrow_and_update().clone().filter(|poll| poll.began > moment);
        let head = last.as_ref().and_then(|poll| poll.heads.get(&self.reference).cloned());
        if head.is_none() {
            self.remote.ask(last.as_ref().map_or(moment, |poll| poll.ended));
        }
        last.zip(head)
    }

    pub async fn changed(&mut self) {
        if self.polls.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.remote.wishes.send_modify(|wishes| {
            wishes.members.remove(&self.member);
        });
    }
}

async fn keep_polling(
    renderer: Arc<Renderer>,
    location: Location,
    wishes: Arc<watch::Sender<Wishes>>,
    polls: watch::Sender<Option<Arc<Poll>>>,
) {
    let mut changes = wishes.subscribe();
    let mut commits: HashMap<Reference, String> = HashMap::new();
    let mut began = 0;
    let mut ended_at = Instant::now() - LEAST_PAUSE;
    let mut retry = None;
    let mut backoff = Backoff::default();
    loop {
        let due = {
            let wishes = changes.borrow_and_update();
            let interval = wishes.members.values().map(|(_, interval)| *interval).min();
            interval.map(|interval| match &wishes.push {
                Some(_) => ended_at,
                None if wishes.after > began => ended_at + LEAST_PAUSE,
                None => ended_at + retry.map_or(interval, |retry| interval.min(retry)),
            })
        };
        // A timer would add a millisecond to each push.
        if due.is_none_or(|due| due > Instant::now()) {
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(due.unwrap_or(ended_at)), if due.is_some() => {}
            }
            continue;
        }
        let mut references = BTreeSet::new();
        let mut push = None;
        wishes.send_if_modified(|wishes| {
            (began, push) = (clock::now(), wishes.push.take());
            references.extend(wishes.members.values().map(|(reference, _)| reference.clone()));
            false
        });
        commits.retain(|reference, _| references.contains(reference));
        let request = PollRequest {
            location: location.clone(),
            references: references.iter().map(|it| (it.clone(), commits.get(it).cloned())).collect(),
            expects_change: push.is_some(),
        };
        let trace = push.unwrap_or_default();
        let reply = renderer.poll(&request).instrument(trace.child(|| info_span!("poll"))).await;
        let heads: HashMap<_, _> =
            references.into_iter().zip(reply.into_iter().map(|head| head.map(Arc::new))).collect();
        let found = heads.iter().filter_map(|(reference, head)| Some((reference, head.as_ref().ok()?)));
        commits.extend(found.map(|(reference, head)| (reference.clone(), head.commit.resolved.clone())));

        let mut problems = heads.values().filter_map(|head| head.as_ref().err()).peekable();
        metrics::SOURCE_POLLS.with_label_values(&[if problems.peek().is_some() { "failed" } else { "ok" }]).inc();
        retry = problems.any(|it| it.reason == SourceReason::Unreachable).then(|| 4 * backoff.next_delay());
        if retry.is_none() {
            backoff.reset();
        }
        ended_at = Instant::now();
        polls.send_replace(Some(Arc::new(Poll { began, ended: clock::now(), heads, trace })));
    }
}
