//! A server that sources are fetched from, as one credential sees it.

use std::sync::Arc;
use std::time::Instant;

use trueup_core::bundle::Source;
use trueup_core::source::Problem;
use trueup_core::source::reference::Reference;
use trueup_core::source::renderer_api::{Location, PollReply, PollRequest};
use trueup_core::source::tree::Tree;
use trueup_core::source::upstream::{Medium, Upstream};

use crate::Shared;
use crate::packages::Packages;
use crate::repository::Repository;

#[derive(Clone)]
pub enum Remote {
    Git(Arc<Repository>),
    Packages(Arc<Packages>),
}

impl Remote {
    pub fn new(shared: Arc<Shared>, location: &Location) -> Result<Self, Problem> {
        Ok(match location.medium {
            Medium::Git => Self::Git(Arc::new(Repository::new(shared, location)?)),
            _ => Self::Packages(Arc::new(Packages::new(shared, location)?)),
        })
    }

    pub fn tidy(&self) {
        match self {
            Self::Git(repository) => repository.objects.rest_if_idle(),
            Self::Packages(packages) => packages.tidy(),
        }
    }

    pub async fn poll(&self, request: &PollRequest) -> PollReply {
        match self {
            Self::Git(repository) => repository.poll(&request.references, request.expects_change).await,
            Self::Packages(packages) => packages.poll(&request.references).await,
        }
    }

    /// The files of a commit or a digest that a poll has given for a source.
    pub async fn tree_at(&self, id: &str, source: &Source) -> Result<Tree, Problem> {
        match self {
            Self::Git(repository) => repository.tree_at(id).await,
            Self::Packages(packages) => packages.tree_at(id, &Upstream::of(source)?.reference).await,
        }
    }

    /// The files of a remote base or a dependency, for a rendering that was asked for at `asked_at`.
    pub async fn tree_of(&self, reference: &Reference, asked_at: Instant) -> Result<Tree, Problem> {
        match self {
            Self::Git(repository) => repository.tree_at(&repository.resolve(reference, asked_at).await?).await,
            Self::Packages(packages) => packages.tree_of(reference).await,
        }
    }
}
