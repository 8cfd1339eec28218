//! The charts and artifacts that have been fetched from one registry or Helm repository, as one credential sees them.

mod archive;
mod cosign;
mod index;
mod registry;
mod web;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use trueup_core::bundle::{Chart, Resolved, SourceReason};
use trueup_core::source::Problem;
use trueup_core::source::credentials::Credentials;
use trueup_core::source::reference::Reference;
use trueup_core::source::renderer_api::{Head, Location, PollReply};
use trueup_core::source::source_url::SourceUrl;
use trueup_core::source::tree::Tree;
use trueup_core::source::upstream::{Medium, Upstream};

use self::archive::{Root, Unpacker};
use self::cosign::Cosign;
use self::index::Index;
use self::registry::Registry;
use self::web::Web;
use crate::Shared;

const KEPT_UNUSED: Duration = Duration::from_mins(30);
/// A render asks several times for a chart's dependencies, and this spares their index.
const RANGE_LASTS: Duration = Duration::from_secs(2);
const MOST_LAYERS: usize = 1000;

/// With when it was last used.
type Kept = (Result<Package, Problem>, Instant);

pub struct Packages {
    url: SourceUrl,
    credentials: Credentials,
    web: Arc<Web>,
    /// One request at a time reaches the server.
    server: Mutex<Server>,
    /// By digest, or by the URL of an archive that has none. One that cannot be unpacked is not fetched again.
    kept: std::sync::Mutex<HashMap<String, Kept>>,
    /// The last package that each reference has meant, and when that was asked.
    meant: std::sync::Mutex<HashMap<Reference, (String, Instant)>>,
}

enum Server {
    Registry(Registry, Option<Cosign>),
    Index(Index),
}

#[derive(Clone)]
struct Package {
    /// It is kept under this.
    name: String,
    digest: String,
    /// The commit that it says it is made from.
    revision: Option<String>,
    tree: Tree,
}

/// A file that a server has given, with its title.
type Layer = (File, Option<String>);

impl Packages {
    pub fn new(shared: Arc<Shared>, location: &Location) -> Result<Self, Problem> {
        let url = SourceUrl::parse(&location.url)?;
        let credentials = location.credentials.clone();
        let web = Arc::new(Web::new(shared, credentials.certificate_authority.clone()));
        let server = match location.medium {
            Medium::Index if location.signers.is_none() => {
                Server::Index(Index::new(web.clone(), &url, credentials.authorization.clone())?)
            }
            medium => Server::Registry(
                Registry::new(web.clone(), url.clone(), credentials.clone(), medium == Medium::InsecureRegistry),
                location.signers.clone().map(|signers| Cosign::new(signers.cosign)),
            ),
        };
        Ok(Self {
            url,
            credentials,
            web,
            server: Mutex::new(server),
            kept: Default::default(),
            meant: Default::default(),
        })
    }

    pub fn tidy(&self) {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner).retain(|_, (_, used)| used.elapsed() < KEPT_UNUSED);
    }

    pub async fn poll(&self, references: &[(Reference, Option<String>)]) -> PollReply {
        let found = self.fetch(references.iter().map(|(reference, _)| reference)).await;
        found.into_iter().map(|found| found.map(|(commit, _)| Head { commit, changes: None })).collect()
    }

    /// The files of a dependency.
    pub async fn tree_of(&self, reference: &Reference) -> Result<Tree, Problem> {
        match self.last_meant(reference) {
            Some((package, asked)) if reference.is_fixed() || asked.elapsed() < RANGE_LASTS => Ok(package.tree),
            _ => Ok(self.fetch([reference]).await.remove(0)?.1.tree),
        }
    }

    /// Another renderer may have answered the poll, so the package is fetched if need be.
    pub async fn tree_at(&self, digest: &str, reference: &Reference) -> Result<Tree, Problem> {
        let package = match self.last_meant(reference).filter(|(package, _)| package.digest == digest) {
            Some((package, _)) => package,
            None => self.fetch([reference]).await.remove(0)?.1,
        };
        match package.digest == digest {
            true => Ok(package.tree),
            false => Err(Problem::new(SourceReason::Fetching, format!("the {reference} has just changed"))),
        }
    }

    fn last_meant(&self, reference: &Reference) -> Option<(Package, Instant)> {
        let (name, asked) = self.meant.lock().unwrap_or_else(PoisonError::into_inner).get(reference)?.clone();
        Some((self.recall(&name)?.ok()?, asked))
    }

    fn recall(&self, name: &str) -> Option<Result<Package, Problem>> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let (package, used) = kept.get_mut(name)?;
        *used = Instant::now();
        Some(package.clone())
    }

    async fn fetch(
        &self,
        references: impl IntoIterator<Item = &Reference>,
    ) -> Vec<Result<(Resolved, Package), Problem>> {
        let references: Vec<&Reference> = references.into_iter().collect();
        let mut server = self.server.lock().await;
        let refreshed = if let Server::Index(index) = &mut *server { index.refresh().await } else { Ok(()) };
        let mut results = Vec::new();
        for reference in references {
            let found = match (refreshed.clone().and(reference.check()), &mut *server) {
                (Err(problem), _) => Err(problem),
                (Ok(()), Server::Registry(registry, cosign)) => self.pull(registry, cosign.as_mut(), reference).await,
                (Ok(()), Server::Index(index)) => self.download(index, reference).await,
            };
            results.push(found.map_err(|problem| problem.at(&self.url)).map(|(version, package)| {
                let mut meant = self.meant.lock().unwrap_or_else(PoisonError::into_inner);
                meant.insert(reference.clone(), (package.name.clone(), Instant::now()));
                (describe(reference, &version, &package), package)
            }));
        }
        results
    }

    /// A digest is verified before anything is pulled by it. The package comes with its tag.
    async fn pull(
        &self,
        registry: &mut Registry,
        cosign: Option<&mut Cosign>,
        reference: &Reference,
    ) -> Result<(String, Package), Problem> {
        let (tag, digest) = registry.resolve(reference).await?;
        if let Some(kept) = self.recall(&digest) {
            return Ok((tag, kept?));
        }
        let manifest = registry.manifest("manifests", &digest).await?.ok_or_else(|| reference.is_missing())?;
        if let Some(cosign) = cosign {
            cosign.verify(registry, &digest, self.web.shared.folder.path()).await?;
        }
        let root = if manifest.chart_layer().is_some() { Root::OneDown } else { Root::AsItIs };
        let layers = manifest.chart_layer().map_or(manifest.layers.as_slice(), std::slice::from_ref);
        let unpack = async {
            if !(1..=MOST_LAYERS).contains(&layers.len()) {
                return Err(Problem::render_failed("it is no artifact with files, but has no layer or too many"));
            }
            let mut unpacker = Unpacker::new(self.web.shared.folder.path())?;
            for layer in layers {
                unpacker = add(unpacker, (registry.layer(layer).await?, layer.title().map(Into::into)), root).await?;
            }
            let revision = manifest.revision().filter(|_| root == Root::AsItIs).map(Into::into);
            Ok(Package { name: digest.clone(), digest: digest.clone(), revision, tree: unpacker.finish()? })
        };
        Ok((tag, self.keep(&digest, unpack.await)?))
    }

    /// The package comes with its version.
    async fn download(&self, index: &mut Index, reference: &Reference) -> Result<(String, Package), Problem> {
        let release = index.find(reference).await?;
        if release.url.starts_with("oci://") {
            let Upstream { url, reference, .. } = Upstream::of_chart(&Chart::at(&release.url))?;
            let credentials = self.credentials.lent_to(&self.url, &url)?;
            let mut registry = Registry::new(self.web.clone(), url, credentials, false);
            return Ok((release.version, self.pull(&mut registry, None, &reference).await?.1));
        }
        let name = release.digest.clone().unwrap_or(release.url.clone());
        if let Some(kept) = self.recall(&name) {
            return Ok((release.version, kept?));
        }
        let (archive, digest) = index.download(&release).await?;
        let unpacked = add(Unpacker::new(self.web.shared.folder.path())?, (archive, None), Root::OneDown).await;
        let package = unpacked.and_then(Unpacker::finish).map(|tree| Package {
            name: name.clone(),
            digest,
            revision: None,
            tree,
        });
        Ok((release.version, self.keep(&name, package)?))
    }

    fn keep(&self, name: &str, package: Result<Package, Problem>) -> Result<Package, Problem> {
        if package.as_ref().err().is_none_or(|problem| problem.reason == SourceReason::RenderFailed) {
            let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
            kept.insert(name.into(), (package.clone(), Instant::now()));
        }
        package
    }
}

async fn add(mut unpacker: Unpacker, (file, title): Layer, root: Root) -> Result<Unpacker, Problem> {
    let added =
        tokio::task::spawn_blocking(move || unpacker.add(file, title.as_deref(), root).map(|()| unpacker)).await;
    added.map_err(|error| Problem::unreachable(error.to_string()))?
}

fn describe(reference: &Reference, version: &str, package: &Package) -> Resolved {
    let subject = match reference {
        Reference::Chart { name, .. } => format!("chart {name} {version}"),
        Reference::Digest(_) => "artifact".into(),
        _ => format!("tag {version}"),
    };
    let made_from = package.revision.as_ref().map(|revision| format!(" of {revision}")).unwrap_or_default();
    Resolved::new(&package.digest, "", &(subject + &made_from))
}
