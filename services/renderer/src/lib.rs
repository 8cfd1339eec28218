//! The renderer: runs git, kustomize, helm, sops and cosign for the fetcher. It has no token, and is not on the bus.
//!
//! Each URL and credential has a `remote`: a Git `repository`, or the `packages` of a registry. Both are reached past the
//! `guard`. `render` has the core select the `files` of a tree, and gives them to `kustomize` or `helm` in a confined `job`.

mod checkout;
mod confinement;
mod files;
mod git_errors;
pub mod guard;
mod helm;
mod job;
mod kustomize;
mod objects;
mod packages;
mod remote;
mod render;
mod repository;
mod server;
mod signatures;
mod tool;
mod transport;
mod turns;
mod workshop;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tokio_util::sync::CancellationToken;
use tracing::Span;
use trueup_core::source::Problem;
use trueup_core::source::renderer_api::{Location, PollReply, PollRequest, Recipe, RenderRequest, Rendering};
use trueup_core::source::tree::Tree;
use trueup_sandbox::Folder;

use self::guard::{Guard, Resolver};
use self::remote::Remote;
pub use self::server::Server;
use self::turns::{Pace, Turns};
use self::workshop::Workshop;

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
    remotes: Mutex<HashMap<Location, (Remote, Instant)>>,
    turns: Turns,
    /// It ends the tools that are running.
    stop: CancellationToken,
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
            remotes: Mutex::default(),
            turns: Turns::default(),
            stop: CancellationToken::new(),
        }))
    }

    fn remote(&self, location: &Location) -> Result<Remote, Problem> {
        let mut remotes = self.remotes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((remote, used)) = remotes.get_mut(location) {
            *used = Instant::now();
            return Ok(remote.clone());
        }
        let remote = Remote::new(self.shared.clone(), location)?;
        remotes.insert(location.clone(), (remote.clone(), Instant::now()));
        Ok(remote)
    }

    /// Ends idle processes, and deletes the copies that are no longer used.
    fn tidy(&self) {
        let mut remotes = self.remotes.lock().unwrap_or_else(PoisonError::into_inner);
        let unused: Vec<_> = remotes.extract_if(|_, (_, used)| used.elapsed() > KEPT_UNUSED).collect();
        let kept: Vec<_> = remotes.values().map(|(remote, _)| remote.clone()).collect();
        drop((remotes, unused));
        kept.iter().for_each(Remote::tidy);
    }

    /// Finds and fetches the commit or the digest of each reference.
    pub async fn poll(&self, request: PollRequest) -> PollReply {
        match self.remote(&request.location) {
            Ok(remote) => remote.poll(&request).await,
            Err(problem) => vec![Err(problem); request.references.len()],
        }
    }

    pub async fn render(self: &Arc<Self>, RenderRequest { location, commit, recipe }: RenderRequest) -> Rendering {
        match async { self.remote(&location)?.tree_at(&commit, &recipe.source).await }.await {
            Ok(tree) => self.render_tree(tree, recipe, Some(location)).await,
            Err(problem) => Rendering::put_off(problem),
        }
    }

    /// Renders a working tree in the place of a commit. `location` has the credentials for remote bases, if any.
    pub async fn render_checkout(
        self: &Arc<Self>,
        root: &Path,
        recipe: Recipe,
        location: Option<Location>,
    ) -> Rendering {
        match checkout::tree(root) {
            Ok(tree) => self.render_tree(tree, recipe, location).await,
            Err(problem) => Rendering::put_off(problem),
        }
    }

    async fn render_tree(self: &Arc<Self>, tree: Tree, recipe: Recipe, location: Option<Location>) -> Rendering {
        let workshop =
            Workshop { renderer: self.clone(), recipe, location, asked_at: Instant::now(), span: Span::current() };
        let turn = self.turns.to_read(&workshop.recipe.namespace).await;
        let work = move || {
            let _turn = turn;
            render::render(tree, &workshop)
        };
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|error| Rendering::put_off(Problem::render_failed(error.to_string())))
    }
}
