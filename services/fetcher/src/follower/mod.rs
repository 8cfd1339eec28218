//! Follows the source of one Bundle.
//!
//! Whatever has changed, a follower takes the same step: it reads its inputs, takes the last poll, has `finding` and
//! `comparison` work out what the commit gives, and has `writing` store what is new.

mod charts;
mod comparison;
mod finding;
mod writing;

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, Span, info_span};
use trueup_client::source::{Basis, Input, Inputs};
use trueup_client::{Bundle, Handle};
use trueup_core::bundle::{Source, SourceReason};
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::backoff::{self, Backoff};
use trueup_core::kubernetes::object::is_older;
use trueup_core::source::mentions::Mentions;
use trueup_core::source::order::{Moment, Outlook, Poll};
use trueup_core::source::renderer_api::Location;
use trueup_core::source::state::Stored;
use trueup_core::source::upstream::Upstream;
use trueup_core::source::{Problem, allowed};
use trueup_runtime::telemetry::TraceContext;

pub use self::charts::Lookups;
use self::finding::{Finding, Found};
use crate::boards::Seat;
use crate::inputs::{Followed, REFUSAL_LASTS};
use crate::remotes::Subscription;
use crate::{Context, clock};

const AT_ONCE_PER_NAMESPACE: usize = 16;
/// After so many failures in a row, the cause is no short outage.
const LASTING_FAILURES: u32 = 10;

/// A namespace's share of the renderer, and of the API server.
pub struct Turns {
    renders: Semaphore,
    writes: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        Self { renders: Semaphore::new(AT_ONCE_PER_NAMESPACE), writes: Semaphore::new(AT_ONCE_PER_NAMESPACE) }
    }
}

pub struct Follower {
    context: Arc<Context>,
    handle: Handle,
    source: Source,
    updates: watch::Receiver<Arc<Bundle>>,
    /// As the watch or a write has last shown it.
    bundle: Arc<Bundle>,
    stored: Stored,
    /// When somebody else was last seen to have changed the [`Basis`]. Only a poll that began later counts.
    seen: Moment,
    seat: Seat,
    turns: Arc<Turns>,
    inputs: Vec<Followed>,
    subscription: Option<Subscription>,
    last_poll: Moment,
    finding: Option<Finding>,
    lookups: Lookups,
    /// The poll with which the other Bundles must have dealt before a hold on pruning ends.
    hold_poll: Option<Poll>,
    backoff: Backoff,
    wait: Wait,
}

/// What a follower waits for, besides its Bundle, its inputs and the next poll.
#[derive(Default)]
struct Wait {
    until: Option<Instant>,
    for_board: bool,
}

impl Follower {
    pub fn new(context: Arc<Context>, mut updates: watch::Receiver<Arc<Bundle>>, lookups: Lookups) -> Self {
        let bundle = updates.borrow_and_update().clone();
        let namespace = bundle.metadata.namespace.clone();
        let name = bundle.metadata.name.clone();
        let source = bundle.spec.source.clone().unwrap_or_default();
        let account = &bundle.spec.options.service_account_name;
        Self {
            inputs: Input::all_of(&source)
                .into_iter()
                .map(|it| context.inputs.follow(&context.cluster, &namespace, account, it))
                .collect(),
            seat: context.boards.seat(&bundle),
            turns: context.turns.get_or_make(namespace.clone(), Turns::default),
            handle: Handle { cluster: context.cluster.clone(), namespace, name },
            stored: bundle.followed_as(&source),
            seen: clock::now(),
            subscription: None,
            last_poll: 0,
            finding: None,
            hold_poll: None,
            backoff: Backoff::default(),
            wait: Wait::default(),
            lookups,
            context,
            source,
            updates,
            bundle,
        }
    }

    pub async fn run(mut self) {
        loop {
            self.wait = Wait::default();
            // Each stage is boxed as it begins, so that a follower which waits is small.
            match Box::pin(self.step()).await {
                Ok(()) if self.finding.is_some() => self.backoff.reset(),
                Ok(()) => {}
                Err(error) => Box::pin(self.put_off(error)).await,
            }
            self.await_change().await;
        }
    }

    async fn put_off(&mut self, error: anyhow::Error) {
        let why = trueup_core::text::line(&format!("{error:#}"), 1000);
        let failures = self.backoff.failures();
        if failures >= 2 {
            tracing::warn!(bundle = %self.handle, "its source is put off: {why}");
            let _ = self.report(SourceReason::Fetching, &why, None).await;
        }
        self.start_over();
        let delay = self.backoff.delay_after(Category::Unavailable);
        let until = Instant::now() + if failures < LASTING_FAILURES { delay } else { backoff::LONGEST };
        self.wait = Wait { until: Some(until), for_board: false };
    }

    fn start_over(&mut self) {
        (self.seen, self.finding) = (clock::now(), None);
    }

    /// Most changes of a Bundle are of its status, and call for no step.
    async fn await_change(&mut self) {
        loop {
            let Self { updates, inputs, subscription, seat, wait, finding, .. } = self;
            let mut changes: Vec<_> = inputs.iter_mut().map(|input| input.changed().boxed()).collect();
            changes.extend(subscription.as_mut().map(|it| it.changed().boxed()));
            changes.extend(wait.for_board.then(|| seat.changed().boxed()));
            changes.extend(finding.as_ref().and_then(|it| it.second_render.as_ref()?.end()));
            changes.extend(finding.as_ref().and_then(|it| it.expires).map(|expires| sleep_until(expires).boxed()));
            changes.push(match wait.until {
                Some(until) => sleep_until(until).boxed(),
                None => std::future::pending().boxed(),
            });
            let is_of_bundle = tokio::select! {
                biased;
                Ok(()) = updates.changed() => true,
                _ = futures::future::select_all(changes) => false,
            };
            if self.take_update() || !is_of_bundle {
                return;
            }
        }
    }

    /// Says whether somebody else has changed the basis.
    fn take_update(&mut self) -> bool {
        let bundle = self.updates.borrow_and_update().clone();
        let new = &bundle.metadata.resource_version;
        let known = &self.bundle.metadata.resource_version;
        let is_changed = new != known && !is_older(new, known) && self.set_bundle(bundle);
        if is_changed {
            self.start_over();
        }
        is_changed
    }

    /// Says whether the basis is another.
    fn set_bundle(&mut self, bundle: Arc<Bundle>) -> bool {
        self.stored = bundle.followed_as(&self.source);
        let before = std::mem::replace(&mut self.bundle, bundle);
        Basis::of(&before) != Basis::of(&self.bundle)
    }

    fn unanswered_refresh(&self) -> Option<&str> {
        let answered = self.stored.record.as_ref().and_then(|record| record.refreshed.as_deref());
        self.bundle.refresh().filter(|asked| answered != Some(asked))
    }

    async fn step(&mut self) -> anyhow::Result<()> {
        let inputs = self.read_inputs().await?;
        let (upstream, location) = match self.location(&inputs) {
            Ok(found) => found,
            Err(problem) => {
                self.subscription = None;
                // It will not look at the repository, so nobody is to wait for that.
                return self.fail(problem, &Poll { began: Moment::MAX, ended: Moment::MAX, commit: None }).await;
            }
        };
        self.subscribe(upstream, &location);
        let Some((polled, head)) = self.subscription.as_mut().and_then(|it| it.poll_after(self.seen)) else {
            return Ok(());
        };
        let commit = head.as_ref().ok().map(|head| head.commit.resolved.clone());
        let poll = Poll { began: polled.began, ended: polled.ended, commit };
        let head = match head {
            Ok(head) => head,
            Err(problem) => return self.fail(problem, &poll).await,
        };

        let is_new_poll = std::mem::replace(&mut self.last_poll, poll.began) != poll.began;
        let supplies = inputs.supplies(&self.source);
        let finding = match self.finding.take() {
            Some(finding) if finding.holds_for(&head, &supplies, is_new_poll) => finding.carried_to(&head),
            last => {
                let span = self.span(is_new_poll.then_some(&polled.trace));
                let _turn = self.turns.renders.acquire().await?;
                Box::pin(self.find(last, location, &head, supplies, &poll).instrument(span)).await?
            }
        };
        let found = finding.found.clone();
        let span = finding.span.clone();
        self.seat.show(&poll, found.outlook(), found.children());
        self.finding = Some(finding);
        match found {
            Found::Candidate(candidate) => self.offer(&candidate, &poll).instrument(span).await,
            Found::Settled(settled) => {
                self.forget_span();
                self.settle(&settled, &poll).instrument(span).await
            }
        }
    }

    /// The trace of a hook, or of the command that has set the source. A poll alone starts none.
    fn span(&self, hook: Option<&TraceContext>) -> Span {
        let is_new = self.stored.record.as_ref().is_none_or(|record| record.source != self.stored.fingerprint);
        let asked = self.bundle.traceparent().filter(|_| is_new);
        let trace = hook.filter(|hook| !hook.0.is_empty()).cloned().or(asked.map(TraceContext::from_traceparent));
        trace.unwrap_or_default().child(|| info_span!("follow", trueup.bundle = %self.handle))
    }

    /// A span ends only once nothing holds it.
    fn forget_span(&mut self) {
        if let Some(finding) = &mut self.finding {
            finding.span = Span::none();
        }
    }

    async fn read_inputs(&mut self) -> anyhow::Result<Inputs> {
        let after = if self.unanswered_refresh().is_some() { self.seen } else { 0 };
        let mut inputs = Inputs::default();
        for followed in &mut self.inputs {
            let data = followed.read(&self.context.cluster, after).await?;
            if data.is_err() && !followed.is_absent() {
                self.wait.until = Some(Instant::now() + REFUSAL_LASTS);
            }
            inputs.0.insert(followed.input.clone(), data);
        }
        Ok(inputs)
    }

    fn allowed_prefixes(&self) -> Option<Vec<String>> {
        allowed::prefixes(&self.context.allowed_urls, &self.handle.namespace)
    }

    fn location(&self, inputs: &Inputs) -> Result<(Upstream, Location), Problem> {
        let upstream = Upstream::of(&self.source)?;
        allowed::check(&upstream.url, self.allowed_prefixes().as_deref())?;
        Ok((upstream, inputs.location(&self.source)?))
    }

    fn subscribe(&mut self, Upstream { url, reference, .. }: Upstream, location: &Location) {
        if self.subscription.as_ref().is_some_and(|subscription| subscription.location == *location) {
            return;
        }
        // The last poll of another remote may be older than what has been published.
        if self.last_poll > 0 {
            self.start_over();
        }
        let Context { remotes, renderer, .. } = &*self.context;
        let repository = &url.repository();
        let interval = self.source.interval();
        self.subscription = Some(remotes.subscribe(renderer, repository, location.clone(), reference, interval));
    }

    /// Reports that no commit can be had.
    async fn fail(&mut self, problem: Problem, poll: &Poll) -> anyhow::Result<()> {
        let outlook = match problem.reason {
            SourceReason::NotFound => {
                Outlook::Failed { mentions: Arc::new(Mentions::nothing()), declared: Arc::default() }
            }
            _ => Outlook::Unread { has_read: self.stored.record.as_ref().is_some_and(|it| it.content.is_some()) },
        };
        self.seat.show(poll, outlook, None);
        self.finding = None;
        self.report(problem.reason, &problem.message, None).await
    }
}
