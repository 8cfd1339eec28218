//! Works out what a commit gives a Bundle.

use std::sync::Arc;

use anyhow::Context;
use futures::future::{OptionFuture, maybe_done};
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tracing::Span;
use trueup_client::{revisions, source};
use trueup_core::bundle::{CONFIRMING, Resolved, Revision, SourceReason};
use trueup_core::kubernetes::object::Document;
use trueup_core::source::Problem;
use trueup_core::source::credentials::Data;
use trueup_core::source::mentions::Mentions;
use trueup_core::source::order::{Name, Named, Outlook, Poll, Position, Summary};
use trueup_core::source::record::Content;
use trueup_core::source::renderer_api::{Head, Location, Outcome, RenderRequest, Rendering};
use trueup_core::source::tree::Consulted;

use super::Follower;

type Children = Arc<[(Name, Position)]>;
type Versions = Result<Vec<String>, Problem>;
type Variables = Result<Vec<Data>, Problem>;

pub struct Finding {
    /// The last commit for which it is known to hold.
    commit: String,
    consulted: Consulted,
    /// That of its files, if the same files would give the same again.
    key: Option<String>,
    versions: Versions,
    pub found: Found,
    pub span: Span,
}

#[derive(Clone)]
pub enum Found {
    Candidate(Arc<Candidate>),
    Settled(Arc<Settled>),
}

/// Objects that are to become a revision.
pub struct Candidate {
    pub objects: Arc<[Document]>,
    /// Its digest is not known yet.
    pub content: Content,
    pub named: Named,
    /// What the Bundle declares, or has dropped and may not have pruned. It is absent if that cannot be read.
    pub before: Option<Named>,
    pub gains: Arc<Named>,
    pub children: Children,
    pub poll: Poll,
    pub since: Instant,
}

/// There is nothing to publish.
pub struct Settled {
    pub reason: SourceReason,
    pub message: String,
    /// Absent where the record's stays.
    pub content: Option<Content>,
    pub outlook: Outlook,
    pub children: Option<Children>,
}

impl Settled {
    pub fn current(content: Content, children: Children) -> Found {
        let (reason, message) = (SourceReason::Current, current_message(&content));
        let children = Some(children);
        Found::Settled(Arc::new(Self {
            reason,
            message,
            content: Some(content),
            outlook: Outlook::Published,
            children,
        }))
    }
}

pub fn current_message(content: &Content) -> String {
    format!("it has the content of {}", content.commit)
}

impl Found {
    pub fn outlook(&self) -> Outlook {
        match self {
            Self::Candidate(candidate) => Outlook::Pending(candidate.gains.clone()),
            Self::Settled(settled) => settled.outlook.clone(),
        }
    }

    pub fn children(&self) -> Option<Children> {
        match self {
            Self::Candidate(candidate) => Some(candidate.children.clone()),
            Self::Settled(settled) => settled.children.clone(),
        }
    }
}

fn versions(variables: &Variables) -> Versions {
    Ok(variables.as_ref().map_err(Problem::clone)?.iter().map(|data| data.version.clone()).collect())
}

impl Finding {
    pub fn holds_for(&self, head: &Head, variables: &Variables, is_new_poll: bool) -> bool {
        self.versions == versions(variables) && !(is_new_poll && head.may_change(&self.commit, &self.consulted))
    }

    pub fn carried_to(self, head: &Head) -> Self {
        Self { commit: head.commit.resolved.clone(), ..self }
    }
}

impl Follower {
    /// `last` is the finding that may no longer hold.
    pub(super) async fn find(
        &self,
        last: Option<Finding>,
        location: Location,
        head: &Head,
        variables: Variables,
        poll: &Poll,
    ) -> anyhow::Result<Finding> {
        let (commit, versions) = (&head.commit, versions(&variables));
        // A commit that has touched the Bundle is likely to change it, so its revision is read meanwhile.
        let is_touched = last.as_ref().is_some_and(|last| last.commit != commit.resolved && !last.consulted.is_open);
        let known = self.known(last, &versions, commit);
        let request = RenderRequest {
            namespace: self.handle.namespace.clone(),
            location,
            commit: commit.resolved.clone(),
            source: self.source.clone(),
            allowed: self.allowed_prefixes(),
            known: known.as_ref().map(|(key, _)| key.clone()),
        };
        let mut current = std::pin::pin!(maybe_done(self.read(self.bundle.revision())));
        let read_early = OptionFuture::from(is_touched.then_some(current.as_mut()));
        let (Rendering { mut consulted, outcome }, _) =
            tokio::join!(self.context.renderer.render(&request), read_early);
        let current = async {
            current.as_mut().await;
            current.take_output().context("the revision has not been read")?
        };
        let (key, found) = match outcome {
            Outcome::Unchanged => {
                known.map(|(key, found)| (Some(key), found)).context("the renderer has given no objects")?
            }
            Outcome::Failed { key, problem, mentions } => {
                (key, failed(problem, commit, mentions, current.await?).await?)
            }
            Outcome::Objects { key, objects } => {
                let rendered = Outcome::documents(objects);
                let (cluster, namespace) = (Some(&self.context.cluster), &self.handle.namespace);
                let completed = match &variables {
                    Ok(data) => source::complete(cluster, &self.source, namespace, rendered.clone(), data).await?,
                    Err(problem) => Err(problem.clone()),
                };
                match completed {
                    Ok(completed) => {
                        consulted.is_open |= completed.is_provisional;
                        let key = Some(key).filter(|_| !completed.is_provisional);
                        let inputs = key.clone().zip(versions.clone().ok());
                        (key, self.compare(completed, commit, inputs, current.await?, poll).await?)
                    }
                    Err(problem) => {
                        let mentions = spawn_blocking(move || Mentions::in_objects(&rendered)).await?;
                        (Some(key), failed(problem, commit, mentions, current.await?).await?)
                    }
                }
            }
        };
        Ok(Finding { commit: commit.resolved.clone(), key, consulted, versions, found, span: Span::current() })
    }

    /// A key of files, and what they give: as last found, or as the Bundle has recorded.
    fn known(&self, last: Option<Finding>, versions: &Versions, commit: &Resolved) -> Option<(String, Found)> {
        if let Some(Finding { key: Some(key), found, .. }) = last.filter(|last| last.versions == *versions) {
            return Some((key, found));
        }
        let is_forced = self.unanswered_refresh().is_some_and(|asked| !asked.starts_with(CONFIRMING));
        let content = self.stored.current_content().filter(|content| content.source == self.stored.fingerprint)?;
        let inputs = content.inputs.as_ref().filter(|inputs| versions.as_ref() == Ok(&inputs.versions))?;
        let is_enough = !is_forced && !inputs.declares_bundles && self.stored.pinned.is_none();
        is_enough.then(|| (inputs.files.clone(), Settled::current(self.confirmed(content, commit), [].into())))
    }

    /// A commit that has not touched the Bundle is not worth a write, but is noted if there is one anyway.
    pub(super) fn confirmed(&self, content: &Content, commit: &Resolved) -> Content {
        let is_current = self.stored.record.as_ref().is_some_and(|record| record.reason == SourceReason::Current);
        let commit = if is_current && self.unanswered_refresh().is_none() { &content.commit } else { commit };
        Content { commit: commit.clone(), ..content.clone() }
    }

    /// Nothing if there is no such revision, or its Secrets are damaged.
    pub(super) async fn read(&self, revision: Option<&Revision>) -> anyhow::Result<Option<Vec<Document>>> {
        let Some(revision) = revision else { return Ok(None) };
        Ok(revisions::read(&self.handle, revision).await?.ok())
    }
}

async fn failed(
    problem: Problem,
    commit: &Resolved,
    mentions: Mentions,
    current: Option<Vec<Document>>,
) -> anyhow::Result<Found> {
    let declared = spawn_blocking(move || Summary::of(&current.unwrap_or_default(), "", "").named).await?;
    let Problem { reason, message } = problem.at(commit.short());
    let outlook = Outlook::Failed { mentions: Arc::new(mentions), declared: Arc::new(declared) };
    Ok(Found::Settled(Arc::new(Settled { reason, message, content: None, outlook, children: None })))
}
