//! The renderer: runs git and kustomize for the fetcher. It has no token for the cluster, and is not on the bus.
//!
//! `repository` keeps one fetched copy for each URL and credential, which `transport` reaches past the `guard`.
//! `render` has the core select the files of a commit, and gives them to `kustomize` under `confinement`.

mod checkout;
mod confinement;
mod git_errors;
pub mod guard;
mod kustomize;
mod objects;
mod render;
mod repository;
mod server;
mod tool;
mod transport;
mod turns;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};
use trueup_core::bundle::Source;
use trueup_core::source::Problem;
use trueup_core::source::git_url::GitUrl;
use trueup_core::source::remote_base::RemoteBase;
use trueup_core::source::renderer_api::{Location, PollReply, PollRequest, RenderRequest, Rendering};
use trueup_core::source::tree::Tree;
use trueup_core::source::{allowed, credentials::Credentials};
use trueup_sandbox::Folder;

use self::guard::{Guard, Resolver};
use self::repository::Repository;
pub use self::server::Server;
use self::turns::{Pace, Turns};

pub const NAME: &str = "trueup-renderer";

const DEFAULT_FETCH_MIB: u32 = 512;
/// A copy that nobody has asked for in this time is deleted.
const KEPT_UNUSED: Duration = Duration::from_hours(2);

#[derive(Debug, Clone, clap::Args)]
#[group(id = "renderer")]
pub struct Settings {
    /// Networks that no source may be in, besides link-local and metadata addresses
    #[arg(long, env = "TRUEUP_DENIED_NETWORKS", value_delimiter = ',', value_name = "CIDR")]
    pub denied_networks: Vec<IpNet>,
    /// The most that one fetch from a repository may bring
    #[arg(long, env = "TRUEUP_FETCH_MIB", default_value_t = DEFAULT_FETCH_MIB, value_name = "MIB")]
    pub fetch_mib: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { denied_networks: Vec::new(), fetch_mib: DEFAULT_FETCH_MIB }
    }
}

#[derive(Debug, Clone, clap::Args)]
#[group(id = "renderer-server")]
pub struct ServerSettings {
    /// Where to serve the fetcher
    #[arg(long, env = "TRUEUP_RENDERER_ADDR", default_value = "127.0.0.1:7784", value_name = "HOST:PORT")]
    pub renderer_addr: SocketAddr,
    /// A token that every request must carry
    #[arg(long, env = "TRUEUP_RENDERER_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub renderer_token: Option<String>,
}

impl ServerSettings {
    /// For a renderer that only its own process uses.
    pub fn private() -> Self {
        Self { renderer_addr: ([127, 0, 0, 1], 0).into(), renderer_token: Some(trueup_sandbox::random_secret()) }
    }
}

/// What all repositories share.
struct Shared {
    folder: Folder,
    guard: Guard,
    fetch_mib: u32,
    pace: Pace,
}

pub struct Renderer {
    shared: Arc<Shared>,
    repositories: Mutex<HashMap<Location, (Arc<Repository>, Instant)>>,
    turns: Turns,
    /// It ends the tools that are running.
    stop: CancellationToken,
}

/// Who has asked for a rendering, as far as that matters to its remote bases.
struct Asker {
    namespace: String,
    location: Option<Location>,
    allowed: Option<Vec<String>>,
}

impl Renderer {
    pub fn new(settings: Settings) -> anyhow::Result<Arc<Self>> {
        Self::with_resolver(settings, Arc::new(guard::system_resolver))
    }

    pub fn with_resolver(settings: Settings, resolver: Resolver) -> anyhow::Result<Arc<Self>> {
        let guard = Guard::new(settings.denied_networks, resolver);
        let shared = Shared { folder: Folder::new()?, guard, fetch_mib: settings.fetch_mib, pace: Pace::of_network() };
        Ok(Arc::new(Self {
            shared: Arc::new(shared),
            repositories: Mutex::default(),
            turns: Turns::default(),
            stop: CancellationToken::new(),
        }))
    }

    fn repository(&self, location: &Location) -> Result<Arc<Repository>, Problem> {
        let mut repositories = self.repositories.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((repository, used)) = repositories.get_mut(location) {
            *used = Instant::now();
            return Ok(repository.clone());
        }
        let repository = Arc::new(Repository::new(self.shared.clone(), location)?);
        repositories.insert(location.clone(), (repository.clone(), Instant::now()));
        Ok(repository)
    }

    /// Ends idle processes, and deletes the copies that are no longer used.
    fn tidy(&self) {
        let mut repositories = self.repositories.lock().unwrap_or_else(PoisonError::into_inner);
        let unused: Vec<_> = repositories.extract_if(|_, (_, used)| used.elapsed() > KEPT_UNUSED).collect();
        let kept: Vec<_> = repositories.values().map(|(repository, _)| repository.clone()).collect();
        drop((repositories, unused));
        kept.iter().for_each(|repository| repository.objects.rest_if_idle());
    }

    /// Finds and fetches the commit of each reference.
    pub async fn poll(&self, request: PollRequest) -> PollReply {
        match self.repository(&request.location) {
            Ok(repository) => repository.poll(&request.references, request.expects_change).await,
            Err(problem) => vec![Err(problem); request.references.len()],
        }
    }

    pub async fn render(self: &Arc<Self>, request: RenderRequest) -> Rendering {
        let RenderRequest { namespace, location, commit, source, allowed, known } = request;
        match async { self.repository(&location)?.tree_at(&commit).await }.await {
            Ok(tree) => {
                self.render_tree(tree, source, known, Asker { namespace, location: Some(location), allowed }).await
            }
            Err(problem) => Rendering::put_off(problem),
        }
    }

    /// Renders a working tree in the place of a commit. `location` has the credentials for remote bases, if any.
    pub async fn render_checkout(
        self: &Arc<Self>,
        root: &Path,
        source: Source,
        location: Option<Location>,
    ) -> Rendering {
        match checkout::tree(root) {
            Ok(tree) => {
                self.render_tree(tree, source, None, Asker { namespace: String::new(), location, allowed: None }).await
            }
            Err(problem) => Rendering::put_off(problem),
        }
    }

    async fn render_tree(
        self: &Arc<Self>,
        tree: Tree,
        source: Source,
        known: Option<String>,
        asker: Asker,
    ) -> Rendering {
        let (this, span, asked_at) = (self.clone(), Span::current(), Instant::now());
        let runtime = tokio::runtime::Handle::current();
        let turn = self.turns.to_read(&asker.namespace).await;
        let work = move || {
            let _turn = turn;
            let stopped = || Problem::unreachable("the renderer is stopping");
            let mut bases = |base: &RemoteBase| {
                let fetch = this.base(base, &asker, asked_at).instrument(span.clone());
                runtime.block_on(this.stop.run_until_cancelled(fetch)).unwrap_or_else(|| Err(stopped()))
            };
            let build = |job: kustomize::Job| {
                let build = async {
                    let _turn = this.turns.to_build(&asker.namespace).await;
                    job.run().await
                };
                let built = runtime.block_on(this.stop.run_until_cancelled(build.instrument(span.clone())));
                built.unwrap_or_else(|| Err(kustomize::Failure::Problem(stopped())))
            };
            render::render(tree, &source, known.as_deref(), &mut bases, this.scratch(), &build)
        };
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|error| Rendering::put_off(Problem::render_failed(error.to_string())))
    }

    fn scratch(&self) -> PathBuf {
        self.shared.folder.path().into()
    }

    async fn base(&self, base: &RemoteBase, asker: &Asker, asked_at: Instant) -> Result<Tree, Problem> {
        allowed::check(&base.url, asker.allowed.as_deref())?;
        let is_for_host = |own: &&Location| GitUrl::parse(&own.url).is_ok_and(|own| own.has_origin_of(&base.url));
        let credentials = match asker.location.as_ref().filter(is_for_host) {
            Some(own) => own.credentials.clone(),
            None => Credentials::of(&base.url, None)?,
        };
        let repository = self.repository(&Location { url: base.url.to_string(), credentials })?;
        repository.tree_at(&repository.resolve(&base.reference, asked_at).await?).await
    }
}
