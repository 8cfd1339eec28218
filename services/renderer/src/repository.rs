//! The fetched copy of one repository, as one credential sees it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::sync::Mutex;
use trueup_core::bundle::SourceReason;
use trueup_core::source::Problem;
use trueup_core::source::reference::{Reference, is_commit_id, read_refs, read_tag_objects};
use trueup_core::source::renderer_api::{Head, Location, PollReply};
use trueup_core::source::signers::unverified;
use trueup_core::source::source_url::SourceUrl;
use trueup_core::source::tree::{Tree, changed_paths};

use crate::objects::{Commit, Objects};
use crate::signatures::Verifier;
use crate::transport::{self, Depth, Transport};
use crate::{Shared, tool};

/// Each fetch leaves a pack, and they are merged after so many.
const FETCHES_BETWEEN_REPACKS: u32 = 50;
const REPACK_TIMEOUT: Duration = Duration::from_mins(10);
/// A fetch that fails after this long has held up the other references of its repository.
const SLOW: Duration = Duration::from_secs(60);
/// A commit that is too large or too slow is not fetched again for so long.
const REFUSED_FOR: Duration = Duration::from_mins(10);

pub struct Repository {
    pub objects: Arc<Objects>,
    /// One command at a time reaches the server.
    remote: Mutex<Remote>,
    home: TempDir,
}

struct Remote {
    transport: Transport,
    verifier: Option<Verifier>,
    fetches: u32,
    /// Whether a fetch was given up while it ran.
    is_fetching: bool,
    refused: HashMap<String, (Problem, Instant)>,
    /// The last answer for each remote base, with when it was asked for.
    bases: HashMap<Reference, (Result<String, Problem>, Instant)>,
}

/// The ref under which something that is fetched is kept. It is flat, so a branch `a` cannot be in the way of `a/b`.
fn local_ref(name: &str) -> String {
    let folder = if is_commit_id(name) { "commits" } else { "followed" };
    format!("refs/{folder}/{}", name.replace('%', "%25").replace('/', "%2F"))
}

impl Repository {
    pub fn new(shared: Arc<Shared>, location: &Location) -> Result<Self, Problem> {
        let url = SourceUrl::parse(&location.url)?;
        let home = tempfile::tempdir_in(shared.folder.path()).map_err(transport::io_problem)?;
        let transport = Transport::new(shared, home.path(), url, location.credentials.clone())?;
        let verifier = location.signers.clone().map(|signers| Verifier::new(home.path(), signers));
        let remote = Remote {
            transport,
            verifier,
            fetches: 0,
            is_fetching: false,
            refused: HashMap::new(),
            bases: HashMap::new(),
        };
        Ok(Self { objects: Arc::new(Objects::new(home.path().into())), remote: Mutex::new(remote), home })
    }

    pub async fn poll(&self, references: &[(Reference, Option<String>)], expects_change: bool) -> PollReply {
        let wanted: Vec<&Reference> = references.iter().map(|(reference, _)| reference).collect();
        let mut remote = self.remote.lock().await;
        let needs_no_listing = expects_change && remote.verifier.is_none();
        let fetched = if needs_no_listing { self.fetch_unasked(&mut remote, &wanted).await } else { None };
        let commits = match fetched {
            Some(commits) => commits,
            None => self.list_and_fetch(&mut remote, &wanted).await,
        };
        drop(remote);
        let mut heads = Vec::new();
        for (commit, (_, last)) in commits.into_iter().zip(references) {
            heads.push(match commit {
                Ok(commit) => Ok(self.head(commit, last.clone()).await),
                Err(problem) => Err(problem),
            });
        }
        heads
    }

    /// The commit of a remote base. An answer that was asked for after `asked_at` is shared.
    pub async fn resolve(&self, reference: &Reference, asked_at: Instant) -> Result<String, Problem> {
        let mut remote = self.remote.lock().await;
        if let Some((answer, _)) = remote.bases.get(reference).filter(|(_, began)| *began >= asked_at) {
            return answer.clone();
        }
        let began = Instant::now();
        let answer = self.list_and_fetch(&mut remote, &[reference]).await.remove(0);
        let answer = answer.map(|commit| commit.described.resolved);
        remote.bases.insert(reference.clone(), (answer.clone(), began));
        answer
    }

    /// Another renderer may have answered the poll, so the commit is fetched if need be.
    pub async fn tree_at(&self, id: &str) -> Result<Tree, Problem> {
        let reference = Reference::Commit(id.into());
        reference.check()?;
        let commit = match self.commit(id).await? {
            Some(commit) => commit,
            None => self.list_and_fetch(&mut *self.remote.lock().await, &[&reference]).await.remove(0)?,
        };
        Ok(Tree { store: self.objects.clone(), root: commit.tree })
    }

    /// Fetches refs that it has had before, without asking what has changed. Nothing if that does not work at once.
    async fn fetch_unasked(&self, remote: &mut Remote, wanted: &[&Reference]) -> Option<Vec<Result<Commit, Problem>>> {
        let names = wanted.iter().map(|reference| reference.check().ok().and(reference.exact_ref()));
        if !remote.refused.is_empty() {
            return None;
        }
        let names: Vec<String> = names.collect::<Option<_>>()?;
        for name in &names {
            self.commit(&local_ref(name)).await.ok()??;
        }
        self.fetch(remote, &names, Depth::SinceLast).await.ok()?;
        let mut commits = Vec::new();
        for name in &names {
            commits.push(Ok(self.commit(&local_ref(name)).await.ok()??));
        }
        Some(commits)
    }

    async fn list_and_fetch(&self, remote: &mut Remote, wanted: &[&Reference]) -> Vec<Result<Commit, Problem>> {
        let names = wanted.iter().filter(|reference| reference.check().is_ok()).flat_map(|it| it.candidates());
        let patterns: BTreeSet<String> = names.flat_map(|name| [format!("{name}^{{}}"), name]).collect();
        let listing = match Vec::from_iter(patterns) {
            patterns if patterns.is_empty() => Ok(String::new()),
            patterns => remote.transport.list(&patterns).await,
        };
        let refs = listing.as_deref().map(read_refs).map_err(Problem::clone);
        let mut commits = Vec::new();
        for reference in wanted {
            let found = reference.check().and_then(|()| match (reference, &refs) {
                (Reference::Commit(_), _) => reference.resolve(&Default::default()),
                (_, Ok(refs)) => reference.resolve(refs),
                (_, Err(problem)) => Err(problem.clone()),
            });
            commits.push(match found {
                Ok((name, id)) if remote.verifier.is_some() => {
                    let tag = read_tag_objects(listing.as_deref().unwrap_or_default()).remove(&name);
                    self.fetch_and_verify(remote, name, id, tag).await
                }
                Ok((name, id)) => self.fetch_unless_known(remote, name, id).await,
                Err(problem) => Err(problem),
            });
        }
        commits
    }

    /// An annotated tag, whose object is `tag`, must itself be signed. For any other ref, the commit must be.
    async fn fetch_and_verify(
        &self,
        remote: &mut Remote,
        name: String,
        id: String,
        tag: Option<String>,
    ) -> Result<Commit, Problem> {
        let commit = self.fetch_unless_known(remote, name.clone(), id).await?;
        let short_name = name.trim_start_matches("refs/tags/");
        let Some(tag) = tag else {
            if let Some(verifier) = &mut remote.verifier {
                verifier.verify("commit", &commit.described.resolved, &commit.described.short_id()).await?;
            }
            return Ok(commit);
        };
        if self.commit(&tag).await?.is_none() {
            self.fetch(remote, std::slice::from_ref(&name), Depth::One).await?;
        }
        // What the server has listed as the tag's commit is not signed, so the tag is asked itself.
        let commit = self.commit(&tag).await?.ok_or_else(|| Problem::unreachable(format!("{name} has just moved")))?;
        let objects = self.objects.clone();
        let id = tag.clone();
        let own_name = tokio::task::spawn_blocking(move || objects.tag_name(&id)).await;
        if own_name.map_err(|error| Problem::unreachable(error.to_string()))??.as_deref() != Some(short_name) {
            return Err(unverified(format!("the tag {short_name} was made under another name; tag the commit anew")));
        }
        if let Some(verifier) = &mut remote.verifier {
            verifier.verify("tag", &tag, short_name).await?;
        }
        Ok(commit)
    }

    /// If the ref has moved on since it was listed, this gives its newer commit.
    async fn fetch_unless_known(&self, remote: &mut Remote, name: String, id: String) -> Result<Commit, Problem> {
        remote.refused.retain(|_, (_, since)| since.elapsed() < REFUSED_FOR);
        if let Some((problem, _)) = remote.refused.get(&id) {
            return Err(problem.clone());
        }
        if let Some(commit) = self.commit(&id).await? {
            return Ok(commit);
        }
        let started = Instant::now();
        if let Err(problem) = self.fetch(remote, std::slice::from_ref(&name), Depth::One).await {
            if problem.reason == SourceReason::RenderFailed || started.elapsed() > SLOW {
                remote.refused.insert(id, (problem.clone(), Instant::now()));
            }
            return Err(problem);
        }
        let commit = self.commit(&local_ref(&name)).await?;
        commit.ok_or_else(|| Problem::not_found(format!("{name} is not a commit; follow one that is")))
    }

    async fn fetch(&self, remote: &mut Remote, names: &[String], depth: Depth) -> Result<(), Problem> {
        if std::mem::replace(&mut remote.is_fetching, true) {
            remote.transport.remove_leftovers();
        }
        let refspecs: Vec<String> = names.iter().map(|name| format!("+{name}:{}", local_ref(name))).collect();
        let fetched = remote.transport.fetch(&refspecs, depth).await;
        remote.is_fetching = false;
        remote.fetches += 1;
        if remote.fetches.is_multiple_of(FETCHES_BETWEEN_REPACKS) {
            self.start_repack()?;
        }
        fetched
    }

    /// It locks no ref, so fetches go on meanwhile. What no ref leads to stays for as long as it may be rendered.
    fn start_repack(&self) -> Result<(), Problem> {
        let mut command = transport::local(self.home.path(), u32::MAX >> 12)?;
        command.args(["repack", "-d", "-q", "-n", "--cruft", "--cruft-expiration=15.minutes.ago"]);
        let objects = self.objects.clone();
        tokio::spawn(async move {
            let _ = tool::wait(tool::spawn(command), REPACK_TIMEOUT, 1 << 20).await;
            tokio::task::spawn_blocking(move || objects.rest()).await
        });
        Ok(())
    }

    async fn commit(&self, name: &str) -> Result<Option<Commit>, Problem> {
        let objects = self.objects.clone();
        let name = name.to_owned();
        let read = tokio::task::spawn_blocking(move || objects.commit(&name)).await;
        read.map_err(|error| Problem::unreachable(error.to_string()))?
    }

    async fn head(&self, commit: Commit, last: Option<String>) -> Head {
        let objects = self.objects.clone();
        let mut changes = None;
        if let Some(last) = last.filter(|last| is_commit_id(last) && *last != commit.described.resolved) {
            let compare = move || {
                let before = objects.commit(&last).ok()??;
                Some((last, changed_paths(&*objects, &before.tree, &commit.tree)?))
            };
            changes = tokio::task::spawn_blocking(compare).await.ok().flatten();
        }
        Head { commit: commit.described, changes }
    }
}
