//! Works out what a commit gives a Bundle.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::{OptionFuture, maybe_done};
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tracing::Span;
use trueup_client::revisions;
use trueup_client::source::{self, Observer, Session, Supplies};
use trueup_core::bundle::{CONFIRMING, Resolved, Revision, SourceReason};
use trueup_core::kubernetes::object::Document;
use trueup_core::source::Problem;
use trueup_core::source::mentions::Mentions;
use trueup_core::source::order::{Name, Named, Outlook, Poll, Position, Summary};
use trueup_core::source::record::Content;
use trueup_core::source::renderer_api::{Head, Location, Outcome, Recipe, RenderRequest, Rendering, Supplied};
use trueup_core::source::tree::Consulted;

use super::Follower;
use super::charts::SecondRender;

type Children = Arc<[(Name, Position)]>;
type Versions = Result<Vec<String>, Problem>;

/// How soon a chart looks again whether the Bundles that it waits for are Ready.
const WAITING_LASTS: Duration = Duration::from_secs(2);

pub struct Finding {
    /// The last commit for which it is known to hold.
    commit: String,
    consulted: Consulted,
    /// That of its files, if the same files would give the same again.
    key: Option<String>,
    versions: Versions,
    pub found: Found,
    pub expires: Option<Instant>,
    pub second_render: Option<SecondRender>,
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
        let reason = SourceReason::Current;
        let message = current_message(&content);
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

fn versions(supplies: &Result<Supplies, Problem>) -> Versions {
    supplies.as_ref().map(|supplies| supplies.versions.clone()).map_err(Problem::clone)
}

impl Finding {
    pub fn holds_for(&self, head: &Head, supplies: &Result<Supplies, Problem>, is_new_poll: bool) -> bool {
        self.versions == versions(supplies)
            && !(is_new_poll && head.may_change(&self.commit, &self.consulted))
            && self.expires.is_none_or(|expires| expires > Instant::now())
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
        supplies: Result<Supplies, Problem>,
        poll: &Poll,
    ) -> anyhow::Result<Finding> {
        let commit = &head.commit;
        let versions = versions(&supplies);
        // A commit that has touched the Bundle is likely to change it, so its revision is read meanwhile.
        let is_touched = last.as_ref().is_some_and(|last| last.commit != commit.resolved && !last.consulted.is_open);
        let mut second_render = last.as_ref().and_then(|last| last.second_render.clone());
        let known = self.known(last, &versions, commit);
        let (variables, supplied) = match supplies {
            Ok(Supplies { variables, for_tools, .. }) => (variables, Ok(for_tools)),
            Err(problem) => (Default::default(), Err(problem)),
        };
        let mut session = self.session(location, commit, supplied, known.as_ref().map(|(key, _)| key.clone()));
        let expected = self.lookups.get().filter(|_| known.is_none());
        let mut current = std::pin::pin!(maybe_done(self.read(self.bundle.revision())));
        let read_early = OptionFuture::from((is_touched || expected.is_some()).then_some(current.as_mut()));
        let Rendering { mut consulted, mut outcome } = tokio::join!(session.render(expected), read_early).0?;
        if let Outcome::Objects { chart: Some(_), .. } = outcome {
            current.as_mut().await;
            if let Some(Ok(Some(objects))) = current.as_mut().output_mut() {
                Box::pin(session.keep_pending_values(&mut outcome, objects)).await?;
            }
        }
        let current = async {
            current.as_mut().await;
            current.take_output().context("the revision has not been read")?
        };
        let mut expires = None;
        let (key, found) = match outcome {
            Outcome::Unchanged | Outcome::Needs(_) => {
                known.map(|(key, found)| (Some(key), found)).context("the renderer has given no objects")?
            }
            Outcome::Failed { key, problem, mentions } => {
                second_render = None;
                expires = (problem.reason == SourceReason::Fetching).then(|| Instant::now() + WAITING_LASTS);
                (key, failed(problem, commit, mentions, current.await?).await?)
            }
            Outcome::Objects { key, objects, chart } => {
                let rendered = Outcome::documents(objects);
                let warnings = session.warnings.clone();
                second_render = match chart.is_some() {
                    true => Some(SecondRender::of(session, rendered.clone(), self.bundle.revision().is_none()).await),
                    false => None,
                };
                self.lookups.set(chart.map(|chart| chart.lookups));
                let cluster = Some(&self.context.cluster);
                let namespace = &self.handle.namespace;
                match source::complete(cluster, &self.source, namespace, rendered.clone(), &variables).await? {
                    Ok(mut completed) => {
                        completed.warnings.extend(warnings);
                        consulted.is_open |= completed.is_provisional;
                        let key = if completed.is_provisional { None } else { Some(key) };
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
        let commit = commit.resolved.clone();
        let span = Span::current();
        Ok(Finding { commit, key, consulted, versions, found, expires, second_render, span })
    }

    fn session(
        &self,
        location: Location,
        commit: &Resolved,
        supplied: Result<Supplied, Problem>,
        known: Option<String>,
    ) -> Session {
        let recipe = Recipe::new(&self.handle.namespace, &self.handle.name, &self.source);
        let recipe = Recipe { supplied, known, allowed: self.allowed_prefixes(), ..recipe };
        let renderer = self.context.renderer.clone();
        let commit = commit.resolved.clone();
        Session::new(recipe, Some(Observer::for_bundle(&self.context.cluster, &self.bundle)), move |recipe| {
            let request = RenderRequest { location: location.clone(), commit: commit.clone(), recipe };
            let renderer = renderer.clone();
            async move { renderer.render(&request).await }
        })
    }

    /// Whether `trueup sync` has asked for a render, whatever is known.
    pub(super) fn is_forced(&self) -> bool {
        self.unanswered_refresh().is_some_and(|asked| !asked.starts_with(CONFIRMING))
    }

    /// A key of files, and what they give: as last found, or as the Bundle has recorded.
    fn known(&self, last: Option<Finding>, versions: &Versions, commit: &Resolved) -> Option<(String, Found)> {
        if let Some(Finding { key: Some(key), found, .. }) = last.filter(|last| last.versions == *versions) {
            return Some((key, found));
        }
        let content = self.stored.current_content().filter(|content| content.source == self.stored.fingerprint)?;
        let inputs = content.inputs.as_ref().filter(|inputs| versions.as_ref() == Ok(&inputs.versions))?;
        let is_enough = !self.is_forced() && !inputs.declares_bundles && self.stored.pinned.is_none();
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
