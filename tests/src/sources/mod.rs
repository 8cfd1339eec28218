//! A world that also has a renderer, a fetcher and a Git server.

mod gitea;
mod registry;
mod sshd;
mod workbench;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{Document, text};
use trueup_runtime::cluster::{Request, Url};
use trueup_sandbox::{GitServer, Repository, free_port};

pub use self::gitea::Gitea;
pub use self::registry::{Registry, Site};
pub use self::sshd::Sshd;
pub use self::workbench::Workbench;
use crate::{Service, Space, World, eventually, http};

pub const FETCHER: &str = "trueup-fetcher";
pub const RENDERER: &str = "trueup-renderer";
pub const HOOK_TOKEN: &str = "hook-token-canary";

pub struct Following {
    /// Its last two services are the renderer and the fetcher.
    pub world: World,
    pub git: GitServer,
    renderer: String,
}

impl Following {
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    pub async fn start_with(environment: &[(&str, &str)]) -> Result<Self> {
        let mut world = World::installed().await?;
        world.add_services()?;
        Self::in_world(world, environment).await
    }

    pub async fn in_world(world: World, environment: &[(&str, &str)]) -> Result<Self> {
        let renderer = format!("127.0.0.1:{}", free_port()?);
        let mut following = Self { world, git: GitServer::start().await?, renderer };
        following.add(RENDERER, environment)?;
        following.add(FETCHER, environment)?;
        following.world.ready().await?;
        Ok(following)
    }

    /// Starts one more of the two services.
    pub fn add(&mut self, name: &str, environment: &[(&str, &str)]) -> Result<&Service> {
        let url = format!("http://{}", self.renderer);
        let own = [
            ("TRUEUP_RENDERER_ADDR", self.renderer.as_str()),
            ("TRUEUP_RENDERER_URL", &url),
            ("TRUEUP_RENDERER_TOKEN", "renderer-token-canary"),
            ("TRUEUP_HOOK_TOKEN", HOOK_TOKEN),
        ];
        self.world.add_service(name, &[&own, environment].concat())
    }

    pub fn renderer(&self) -> &Service {
        &self.world.services[3]
    }

    pub fn fetcher(&self) -> &Service {
        &self.world.services[4]
    }

    /// Pushes, calls the hook, and returns the commit.
    pub async fn push(&self, repository: &Repository, subject: &str) -> Result<String> {
        let commit = repository.push(subject)?;
        call_hook(self.fetcher().hook_port).await?;
        Ok(commit)
    }
}

pub fn hook_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/hook")
}

pub async fn call_hook(port: u16) -> Result<()> {
    let status = http()?.post(hook_url(port)).bearer_auth(HOOK_TOKEN).send().await?.status();
    ensure!(status == 202, "the hook has answered {status}");
    Ok(())
}

/// The YAML of a ConfigMap with one value.
pub fn map(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: \"{value}\"\n")
}

/// A source that only the hook, or a command, has polled.
pub fn source(url: &str, path: &str) -> Value {
    json!({"git": {"url": url}, "path": path, "interval": "1h"})
}

pub fn bundle(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": name}, "spec": spec})
}

impl Space {
    /// Applies a Bundle with this spec, as kubectl would.
    pub async fn follow(&self, name: &str, spec: Value) -> Result<()> {
        let request = Request::apply(Url::bundles(&self.namespace).join(name), Document::new(&bundle(name, spec)));
        self.cluster.send(request.manager("kubectl")).await?;
        Ok(())
    }

    /// Waits until a Bundle is Ready with the content of a commit.
    pub async fn is_at(&self, bundle: &str, commit: &str) -> Result<()> {
        eventually(async || {
            let status = self.status(bundle).await?;
            let is_ready = crate::space::reason(&status, "Ready") == "Ready";
            ensure!(is_ready && status["source"]["resolved"] == commit, "{bundle} is not at {commit}: {status:#}");
            Ok(())
        })
        .await
    }

    /// Waits until SourceReady has a reason, and this text in its message.
    pub async fn source_says(&self, bundle: &str, reason: &str, words: &str) -> Result<()> {
        eventually(async || {
            let status = self.reports(bundle, "SourceReady", reason).await?;
            let conditions = trueup_core::kubernetes::object::items(&status["conditions"]);
            let says = conditions.iter().any(|it| it["type"] == "SourceReady" && text(&it["message"]).contains(words));
            ensure!(says, "SourceReady should say {words:?}: {conditions:#?}");
            Ok(())
        })
        .await
    }

    pub async fn put_secret(&self, name: &str, values: Value) -> Result<()> {
        let values = values.as_object().into_iter().flatten();
        let data: Value = values.map(|(key, value)| (key.clone(), STANDARD.encode(text(value)))).collect();
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data});
        let request = Request::apply(Url::secrets(&self.namespace).join(name), Document::new(&secret));
        self.cluster.send(request.manager("kubectl")).await?;
        Ok(())
    }

    /// Waits until a key of a Secret has a value.
    pub async fn secret_has(&self, name: &str, key: &str, value: &str) -> Result<()> {
        self.has(&format!("secret/{name}"), &format!("/data/{key}"), STANDARD.encode(value)).await
    }

    pub async fn uid(&self, object: &str) -> Result<Value> {
        Ok(self.get(object).await?["metadata"]["uid"].take())
    }
}
