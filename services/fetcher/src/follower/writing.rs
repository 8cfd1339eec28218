//! Stores what a follower has found, once the other Bundles of the repository allow that.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{Instrument, info_span};
use trueup_client::source::{self, Stored};
use trueup_core::bundle::SourceReason;
use trueup_core::model::revision::{self, Upload};
use trueup_core::source::order::{Cause, Lost, Obstacle, Poll};
use trueup_core::source::record::{Content, PruneHold, Record};
use trueup_runtime::compute::{compute, size_of};
use trueup_runtime::metrics::{PLAIN, SOURCE_PUBLISHES};

use super::Follower;
use super::finding::{Candidate, Settled, current_message};

/// How long a Bundle waits for others in silence. Then it publishes and holds its pruning, or says what it waits for.
const PATIENCE: Duration = Duration::from_secs(1);

impl Follower {
    /// The stored record, with another reason.
    fn record(&self, reason: SourceReason, message: &str) -> Record {
        let mut record = self.stored.record.clone().unwrap_or_else(|| Record::new(String::new()));
        record.source.clone_from(&self.stored.fingerprint);
        record.refreshed = self.bundle.refresh().map(Into::into);
        (record.reason, record.message) = (reason, message.into());
        record
    }

    fn hold(&self) -> Option<&PruneHold> {
        self.stored.record.as_ref()?.hold.as_ref()
    }

    /// `poll` is the last, if it has found a commit. Only then may a hold on pruning end.
    pub(super) async fn report(
        &mut self,
        reason: SourceReason,
        message: &str,
        poll: Option<&Poll>,
    ) -> anyhow::Result<()> {
        let mut record = self.record(reason, message);
        self.review_hold(&mut record, poll);
        self.write(record, None).await.map(drop)
    }

    pub(super) async fn settle(&mut self, settled: &Settled, poll: &Poll) -> anyhow::Result<()> {
        let mut record = self.record(settled.reason, &settled.message);
        record.content = settled.content.clone().map(|content| self.with_warning(content)).or(record.content);
        self.review_hold(&mut record, Some(poll));
        self.write(record, None).await.map(drop)
    }

    fn with_warning(&self, mut content: Content) -> Content {
        self.finding.iter().flat_map(|finding| &finding.second_render).for_each(|render| render.warn(&mut content));
        content
    }

    fn review_hold(&mut self, record: &mut Record, poll: Option<&Poll>) {
        let (Some(hold), Some(poll)) = (&mut record.hold, poll) else { return };
        let poll = self.hold_poll.get_or_insert_with(|| poll.clone()).clone();
        match self.seat.may_gain(&hold.lost, &poll) {
            None => (record.hold, self.hold_poll) = (None, None),
            Some(obstacle) => {
                self.wait_for(&obstacle, &poll);
                if !passes_by_itself(&obstacle) {
                    hold.why = obstacle.describe(&self.handle.namespace);
                }
            }
        }
    }

    fn wait_for(&mut self, obstacle: &Obstacle, poll: &Poll) {
        self.wait.for_board = true;
        if let Some(subscription) = self.subscription.as_ref()
            && obstacle.cause == Cause::Behind
        {
            self.context.remotes.catch_up(subscription, poll.ended);
        }
    }

    /// Publishes the candidate, unless another Bundle is to go first.
    pub(super) async fn offer(&mut self, candidate: &Candidate, last_poll: &Poll) -> anyhow::Result<()> {
        let Candidate { poll, content, .. } = candidate;
        let patient_until = Some(candidate.since + PATIENCE).filter(|end| *end > Instant::now());
        let dependency = self.seat.must_go_first(poll);
        let lost = Lost::between(candidate.before.as_ref(), &candidate.named, self.hold().map(|hold| &hold.lost));
        let gainer = lost.as_ref().and_then(|lost| self.seat.may_gain(lost, poll));
        if let Some(obstacle) = dependency.as_ref().or(gainer.as_ref()) {
            self.wait_for(obstacle, poll);
            if patient_until.is_some() && passes_by_itself(obstacle) {
                self.wait.until = patient_until;
                return Ok(());
            }
        }
        if let Some(dependency) = dependency {
            let why = dependency.describe(&self.handle.namespace);
            let message = format!("{} waits for a Bundle in dependsOn: {why}", content.commit.short());
            return self.report(SourceReason::Fetching, &message, Some(last_poll)).await;
        }
        let hold =
            lost.zip(gainer).map(|(lost, gainer)| PruneHold { lost, why: gainer.describe(&self.handle.namespace) });
        self.hold_poll = hold.is_some().then(|| poll.clone());
        self.forget_span();
        let span = info_span!("publish", trueup.bundle = %self.handle, trueup.commit = content.commit.resolved);
        self.publish(candidate, hold, last_poll).instrument(span).await
    }

    async fn publish(
        &mut self,
        candidate: &Candidate,
        hold: Option<PruneHold>,
        last_poll: &Poll,
    ) -> anyhow::Result<()> {
        let approval = Box::pin(source::needed_approval(&self.handle, &self.bundle, &candidate.objects)).await?;
        let name = self.handle.name.clone();
        let objects = candidate.objects.clone();
        let now = Timestamp::now().round(jiff::Unit::Second)?;
        let upload = compute(size_of(&objects), move || revision::pack(&name, &objects, rand::random(), now)).await??;
        let content = Content { digest: upload.revision.digest.clone(), approval, ..candidate.content.clone() };
        let mut record = self.record(SourceReason::Current, &current_message(&content));
        (record.content, record.hold) = (Some(self.with_warning(content.clone())), hold);
        let Some(stored) = self.write(record, Some(&upload)).await? else { return Ok(()) };

        tracing::info!(bundle = %self.handle, commit = content.commit.resolved, "published a revision");
        SOURCE_PUBLISHES.with_label_values(PLAIN).inc();
        let found = Settled::current(content, candidate.children.clone());
        self.seat.show(last_poll, found.outlook(), found.children());
        if let Some(finding) = &mut self.finding {
            finding.found = found;
        }
        if let Err(error) = Box::pin(stored.clean_up(&self.handle)).await {
            tracing::warn!(bundle = %self.handle, "the Secrets of its oldest revision stay for now: {error:#}");
        }
        Ok(())
    }

    /// Nothing if there was no news, or somebody else has written first. The watch then brings what they wrote.
    async fn write(&mut self, record: Record, upload: Option<&Upload>) -> anyhow::Result<Option<Stored>> {
        if upload.is_none() && self.stored.record.as_ref().is_some_and(|stored| !record.is_news_beside(stored)) {
            return Ok(None);
        }
        let turn = self.turns.writes.acquire().await?;
        let stored = Box::pin(source::store(&self.handle, &self.bundle, &record, upload)).await?;
        drop(turn);
        let Stored::Written { after, .. } = &stored else {
            self.start_over();
            self.wait.until = Some(Instant::now() + PATIENCE);
            return Ok(None);
        };
        self.set_bundle(Arc::new((**after).clone()));
        Ok(Some(stored))
    }
}

fn passes_by_itself(obstacle: &Obstacle) -> bool {
    matches!(obstacle.cause, Cause::Behind | Cause::Unpublished)
}
