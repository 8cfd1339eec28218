//! Compares the objects that a commit gives with those that the Bundle has.

use std::sync::Arc;

use tokio::time::Instant;
use trueup_client::publish::same_objects;
use trueup_core::bundle::{Resolved, SYNCED, SourceReason};
use trueup_core::kubernetes::object::Document;
use trueup_core::source::complete::Completed;
use trueup_core::source::order::{Named, Outlook, Poll, Summary};
use trueup_core::source::record::{Content, Inputs};
use trueup_core::source::state::Course;
use trueup_runtime::compute::{compute, size_of};

use super::Follower;
use super::finding::{Candidate, Found, Settled};

impl Follower {
    /// `inputs` are the key of the files and the versions of the Secrets and ConfigMaps, if those tell all.
    pub(super) async fn compare(
        &self,
        Completed { objects, warnings, .. }: Completed,
        commit: &Resolved,
        inputs: Option<(String, Vec<String>)>,
        current: Option<Vec<Document>>,
        poll: &Poll,
    ) -> anyhow::Result<Found> {
        let mut kept = self.stored.packed.iter().flat_map(|packed| packed.revisions());
        let undone = self.stored.undone_content().and_then(|content| kept.find(|it| it.digest == content.digest));
        let undone = self.read(undone).await?;
        let is_same = |other: &Option<Vec<Document>>| other.as_ref().is_some_and(|other| same_objects(other, &objects));
        let are_current = is_same(&current);
        let are_undone = is_same(&undone);

        let objects: Arc<[Document]> = objects.into();
        let Summary { named, children } = self.summarize(objects.clone()).await?;
        let declared = match current {
            Some(current) => Some(self.summarize(current.into()).await?.named),
            // A Bundle that has never had a revision or an object loses nothing.
            None => (self.bundle.revision().is_none() && self.bundle.status.kinds.is_empty()).then(Named::new),
        };
        let gains = Arc::new(named.difference(declared.as_ref().unwrap_or(&Named::new())).cloned().collect());
        let stored = self.stored.current_content();
        let content = Content {
            source: self.stored.fingerprint.clone(),
            digest: self.bundle.revision().map(|current| current.digest.clone()).unwrap_or_default(),
            commit: commit.clone(),
            inputs: inputs.map(|(files, versions)| Inputs { files, versions, declares_bundles: !children.is_empty() }),
            approval: stored.and_then(|content| content.approval.clone()),
            warnings,
        };
        let children = children.into();
        // A chart with a random field never gives the same objects twice, and would be tried without end.
        let is_made_alike =
            |it: &Content| it.inputs.is_some() && (&it.source, &it.inputs) == (&content.source, &content.inputs);
        let are_undone = are_undone || (!self.is_forced() && self.stored.undone_content().is_some_and(is_made_alike));
        Ok(match self.stored.course(are_current, are_undone) {
            Course::Keep => {
                let is_untouched =
                    |stored: &&Content| **stored == Content { commit: stored.commit.clone(), ..content.clone() };
                let confirmed = stored.filter(is_untouched).map(|stored| self.confirmed(stored, commit));
                Settled::current(confirmed.unwrap_or(content), children)
            }
            Course::Publish => {
                let before = self.with_unpruned(declared).await?;
                let poll = poll.clone();
                let since = Instant::now();
                Found::Candidate(Arc::new(Candidate { objects, content, named, before, gains, children, poll, since }))
            }
            Course::Withhold => {
                let (reason, message, content) = self.why_withheld(content.inputs);
                let outlook = Outlook::Withheld(gains);
                let children = Some(children);
                Found::Settled(Arc::new(Settled { reason, message, content, outlook, children }))
            }
        })
    }

    async fn summarize(&self, objects: Arc<[Document]>) -> anyhow::Result<Summary> {
        let namespace = self.handle.namespace.clone();
        let repository = self.seat.repository.clone();
        Ok(compute(size_of(&objects), move || Summary::of(&objects, &namespace, &repository)).await?)
    }

    /// Adds what earlier revisions declare. The commit that mends a refused revision may move what that had dropped.
    async fn with_unpruned(&self, declared: Option<Named>) -> anyhow::Result<Option<Named>> {
        let Some(mut named) = declared else { return Ok(None) };
        let in_force = self.bundle.status.rollouts().and_then(|rollouts| rollouts.in_force.as_ref()?.revision);
        let earlier = self.stored.packed.iter().filter(|_| !self.bundle.is(SYNCED)).flat_map(|packed| &packed.earlier);
        // The revision in force may not have pruned yet.
        for revision in earlier.filter(|kept| Some(kept.revision.saturating_add(1)) >= in_force) {
            let objects = self.read(Some(revision)).await?.unwrap_or_default();
            named.extend(self.summarize(objects.into()).await?.named);
        }
        Ok(Some(named))
    }

    /// After an automatic rollback, the record notes that the source as it is now gives what has failed.
    fn why_withheld(&self, inputs: Option<Inputs>) -> (SourceReason, String, Option<Content>) {
        let Some(undone) = self.stored.undone_content().filter(|_| self.stored.pinned.is_none()) else {
            return (SourceReason::Pinned, String::new(), None);
        };
        let message =
            format!("{} has failed, and is rolled back until the source gives other content", undone.commit.short());
        let content = Content { source: self.stored.fingerprint.clone(), inputs, ..undone.clone() };
        (SourceReason::Current, message, Some(content))
    }
}
