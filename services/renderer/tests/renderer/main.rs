//! The renderer with real git and kustomize, against `git http-backend` on loopback.

mod bad_input;
mod parity;
mod servers;

use std::sync::Arc;

use serde_json::{Value, json};
use trueup_core::source::Problem;
use trueup_core::source::reference::Reference;
use trueup_core::source::renderer_api::{
    Head, Location, Outcome, PollRequest, Recipe, RenderRequest, Rendering, Sight,
};
use trueup_core::source::upstream::Medium;
use trueup_renderer::Renderer;
use trueup_sandbox::{GitServer, Repository};

struct Rig {
    renderer: Arc<Renderer>,
    server: GitServer,
    repository: Repository,
}

fn public(url: &str) -> Location {
    Location { medium: Medium::Git, url: url.into(), credentials: Default::default(), signers: None }
}

fn map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn objects(rendering: &Rendering) -> Result<Vec<Value>, Problem> {
    match &rendering.outcome {
        Outcome::Objects { objects, .. } => {
            Ok(objects.iter().map(|raw| serde_json::from_str(raw.get()).unwrap()).collect())
        }
        Outcome::Failed { problem, .. } => Err(problem.clone()),
        Outcome::Unchanged | Outcome::Needs(_) => panic!("no key was known, and there is no cluster"),
    }
}

fn names(rendering: &Rendering) -> Vec<String> {
    objects(rendering).unwrap().iter().map(|object| object["metadata"]["name"].as_str().unwrap().into()).collect()
}

impl Rig {
    async fn new() -> Self {
        Self::with(Renderer::new(Default::default()).unwrap()).await
    }

    async fn with(renderer: Arc<Renderer>) -> Self {
        let server = GitServer::start().await.unwrap();
        Self { renderer, repository: server.repository("deploy").unwrap(), server }
    }

    /// A content that starts with an arrow makes a link.
    fn write(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            let _ = self.repository.remove(path);
            self.repository.write(path, content).unwrap();
            if let Some(target) = content.strip_prefix("-> ") {
                self.repository.remove(path).unwrap();
                std::os::unix::fs::symlink(target, self.repository.checkout.join(path)).unwrap();
            }
        }
    }

    async fn poll(&self, location: Location, reference: Reference, last: Option<String>) -> Result<Head, Problem> {
        let request = PollRequest { location, references: vec![(reference, last)], expects_change: false };
        self.renderer.poll(request).await.remove(0)
    }

    async fn head(&self, last: Option<String>) -> Head {
        self.poll(public(&self.repository.url), Reference::DefaultBranch, last).await.unwrap()
    }

    fn request(&self, commit: &str, mut source: Value) -> RenderRequest {
        source["git"] = json!({"url": self.repository.url});
        let (location, source) = (public(&self.repository.url), serde_json::from_value(source).unwrap());
        let recipe = Recipe { sight: Sight::NoCluster, ..Recipe::new("shop", "web", &source) };
        RenderRequest { location, commit: commit.into(), recipe }
    }

    /// Pushes the working tree, and renders a source of it.
    async fn render(&self, source: Value) -> Rendering {
        self.repository.push("Change").unwrap();
        self.renderer.render(self.request(&self.head(None).await.commit.resolved, source)).await
    }
}
