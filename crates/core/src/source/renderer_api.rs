//! What the fetcher asks of the renderer, as JSON over HTTP.
//!
//! A request with a field that the renderer does not know is refused, so that no check is ever skipped.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Problem;
use super::chart::cluster::{ClusterView, Lookup};
use super::credentials::Credentials;
use super::mentions::Mentions;
use super::reference::Reference;
use super::signers::Signers;
use super::tree::Consulted;
use super::upstream::Medium;
use crate::bundle::{Resolved, Source};
use crate::kubernetes::object::Document;

pub const PING: &str = "/v1/ping";
pub const POLL: &str = "/v1/poll";
pub const RENDER: &str = "/v1/render";

/// A repository as somebody may read it. Only those with the same credentials share what has been fetched.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Location {
    pub medium: Medium,
    pub url: String,
    pub credentials: Credentials,
    /// If there are any, a poll gives only what one of them has signed.
    pub signers: Option<Signers>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PollRequest {
    pub location: Location,
    /// Each with the commit that it had at the last poll.
    pub references: Vec<(Reference, Option<String>)>,
    /// Whether a push has been announced, so that asking for the refs first would only cost time.
    pub expects_change: bool,
}

/// One for each reference.
pub type PollReply = Vec<Result<Head, Problem>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub commit: Resolved,
    /// The commit of the last poll and the paths that differ from it, where those are known.
    pub changes: Option<(String, Vec<String>)>,
}

impl Head {
    /// Whether what was rendered of `commit` may be different now.
    pub fn may_change(&self, commit: &str, consulted: &Consulted) -> bool {
        let is_untouched = |(since, paths): &(String, Vec<String>)| since == commit && !consulted.is_touched_by(paths);
        consulted.is_open || (self.commit.resolved != commit && !self.changes.as_ref().is_some_and(is_untouched))
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RenderRequest {
    pub location: Location,
    /// A commit or a digest that a poll has given.
    pub commit: String,
    pub recipe: Recipe,
}

/// All that goes into a rendering but the files.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The Bundle's namespace, whose share of the renderer this takes.
    pub namespace: String,
    pub name: String,
    pub source: Source,
    /// If that cannot be had, the rendering fails, and says what the files mention.
    pub supplied: Result<Supplied, Problem>,
    pub sight: Sight,
    /// The prefixes to which remote bases and dependencies are limited.
    pub allowed: Option<Vec<String>>,
    /// The key of files whose objects the caller has already.
    pub known: Option<String>,
}

impl Recipe {
    pub fn new(namespace: &str, name: &str, source: &Source) -> Self {
        let namespace = namespace.into();
        let name = name.into();
        let source = source.clone();
        let supplied = Ok(Supplied::default());
        Self { namespace, name, source, supplied, sight: Sight::Unasked, allowed: None, known: None }
    }

    pub fn release_name(&self) -> &str {
        self.source.release_name(&self.name)
    }

    pub fn target_namespace(&self) -> &str {
        self.source.target_namespace.as_deref().unwrap_or(&self.namespace)
    }
}

/// What the tools need of the Secrets and ConfigMaps that a source names.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Supplied {
    pub values: Vec<Values>,
    /// The lines of a file of age keys.
    pub identities: Option<String>,
}

/// One entry of `valuesFrom`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Values {
    /// What a message calls it.
    pub name: String,
    pub text: String,
    pub is_secret: bool,
}

/// What a chart is shown of the cluster.
#[derive(Clone, Serialize, Deserialize)]
pub enum Sight {
    /// The caller does not know yet that this is a chart.
    Unasked,
    NoCluster,
    Of(ClusterView),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rendering {
    pub consulted: Consulted,
    pub outcome: Outcome,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    /// The files have the key that is known.
    Unchanged,
    Objects {
        key: String,
        objects: Vec<Box<RawValue>>,
        chart: Option<OfChart>,
    },
    /// It is a chart, and the request is to be repeated with a view of the cluster that has these too.
    Needs(Vec<Lookup>),
    Failed {
        /// Present if the same files would fail in the same way.
        key: Option<String>,
        problem: Problem,
        mentions: Mentions,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OfChart {
    /// All that helm has read of the cluster.
    pub lookups: Vec<Lookup>,
    /// The names of the CRDs that are from `crds/`.
    pub crds: Vec<String>,
}

impl Outcome {
    pub fn documents(objects: Vec<Box<RawValue>>) -> Vec<Document> {
        objects.into_iter().map(|raw| Document(String::from(Box::<str>::from(raw)).into())).collect()
    }
}

impl Rendering {
    /// A failure that says nothing of the commit, so that the next poll tries again.
    pub fn put_off(problem: Problem) -> Self {
        let consulted = Consulted { is_open: true, ..Consulted::default() };
        Self { consulted, outcome: Outcome::Failed { key: None, problem, mentions: Mentions::Anything } }
    }
}
