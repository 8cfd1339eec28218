//! What one rendering, which has a thread of its own, uses of the renderer.

use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;
use tracing::{Instrument, Span};
use trueup_core::source::credentials::Credentials;
use trueup_core::source::renderer_api::{Location, Recipe};
use trueup_core::source::signers::unverified;
use trueup_core::source::source_url::SourceUrl;
use trueup_core::source::tree::Tree;
use trueup_core::source::upstream::{Medium, Upstream};
use trueup_core::source::{Problem, allowed};

use crate::Renderer;
use crate::job::{Failure, Job};

pub struct Workshop {
    pub renderer: Arc<Renderer>,
    pub recipe: Recipe,
    /// The Bundle's own, whose credentials and signers its remote bases inherit.
    pub location: Option<Location>,
    pub asked_at: Instant,
    pub span: Span,
}

impl Workshop {
    pub fn job(&self) -> Result<Job, Problem> {
        Job::new(self.renderer.shared.folder.path())
    }

    /// Runs a tool once it is this namespace's turn.
    pub fn wait<T>(&self, run: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.block_on(async {
            let _turn = self.renderer.turns.to_build(&self.recipe.namespace).await;
            run.await
        })?
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T, Problem> {
        let done =
            Handle::current().block_on(self.renderer.stop.run_until_cancelled(work.instrument(self.span.clone())));
        done.ok_or_else(|| Problem::unreachable("the renderer is stopping"))
    }

    /// Fetches a remote base, or a chart's dependency.
    pub fn fetch(&self, Upstream { medium, url, reference }: &Upstream) -> Result<Tree, Problem> {
        allowed::check(url, self.recipe.allowed.as_deref())?;
        let credentials = match &self.location {
            Some(own) => own.credentials.lent_to(&SourceUrl::parse(&own.url)?, url)?,
            None => Credentials::of(url, None)?,
        };
        // Whoever has signed a commit has vouched for the commits and versions that it names, but not for what moves.
        let signers = self.location.as_ref().and_then(|own| own.signers.clone());
        let signers = signers.filter(|_| !reference.is_fixed());
        if signers.is_some() && *medium != Medium::Git {
            return Err(unverified(format!(
                "the {reference} is a range, so nobody has signed what it gives; commit Chart.lock, or vendor it in charts/"
            )));
        }
        let remote = self.renderer.remote(&Location { medium: *medium, url: url.to_string(), credentials, signers })?;
        self.block_on(remote.tree_of(reference, self.asked_at))?
    }
}
