//! Git repositories in a temporary folder, served by `git http-backend`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, ensure};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::{Folder, tool};

pub struct GitServer {
    /// With no slash at its end.
    pub url: String,
    shared: Arc<Shared>,
    task: JoinHandle<std::io::Result<()>>,
}

struct Shared {
    folder: Folder,
    requests: AtomicUsize,
}

/// A repository on the server, and a working tree from which to push to it.
pub struct Repository {
    pub url: String,
    pub bare: PathBuf,
    pub checkout: PathBuf,
}

/// git with none of the user's configuration.
fn git(folder: &Path) -> anyhow::Result<Command> {
    let mut command = Command::new(tool("git")?);
    command.current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("GIT_CONFIG_NOSYSTEM", "1").args(["-c", "user.name=Developer", "-c", "user.email=dev@example.com"]);
    command.args(["-c", "core.fsync=none", "-c", "gc.auto=0"]);
    Ok(command)
}

impl GitServer {
    pub async fn start() -> anyhow::Result<Self> {
        Self::start_on(Ipv4Addr::LOCALHOST.into()).await
    }

    pub async fn start_on(address: IpAddr) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared { folder: Folder::new()?, requests: AtomicUsize::new(0) });
        let listener = TcpListener::bind((address, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        Ok(Self { url, task: tokio::spawn(axum::serve(listener, routes(&shared)).into_future()), shared })
    }

    /// The same repositories, to serve in another way.
    pub fn routes(&self) -> Router {
        routes(&self.shared)
    }

    /// How many requests there have been.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::Relaxed)
    }

    /// An empty repository whose default branch is main.
    pub fn repository(&self, name: &str) -> anyhow::Result<Repository> {
        let root = self.shared.folder.path();
        let bare = root.join(format!("{name}.git"));
        let checkout = root.join(format!("{name}.checkout"));
        std::fs::create_dir_all(&checkout)?;
        let repository = Repository { url: format!("{}/{name}.git", self.url), bare, checkout };
        let bare = repository.bare.to_string_lossy();
        repository.git(&["init", "--quiet", "--initial-branch=main", "--bare", &bare])?;
        repository.git(&["init", "--quiet", "--initial-branch=main"])?;
        repository.git(&["remote", "add", "origin", &bare])?;
        Ok(repository)
    }
}

impl Drop for GitServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn routes(shared: &Arc<Shared>) -> Router {
    let serve = async |State(shared): State<Arc<Shared>>, request: Request| {
        shared.requests.fetch_add(1, Ordering::Relaxed);
        let response = run_backend(shared.folder.path(), request).await;
        response.unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response())
    };
    Router::new().fallback(serve).with_state(shared.clone())
}

/// Speaks CGI to `git http-backend`.
async fn run_backend(root: &Path, request: Request) -> anyhow::Result<Response> {
    let (request, body) = request.into_parts();
    let body = axum::body::to_bytes(body, 16 << 20).await?;
    let mut backend = tokio::process::Command::from(git(root)?);
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1");
    backend.env("REQUEST_METHOD", request.method.as_str()).env("PATH_INFO", request.uri.path());
    backend.env("QUERY_STRING", request.uri.query().unwrap_or_default());
    let headers = [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "GIT_PROTOCOL"),
    ];
    backend
        .envs(headers.iter().filter_map(|(header, name)| Some((name, request.headers.get(*header)?.to_str().ok()?))));
    let mut child =
        backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    let mut input = child.stdin.take().context("git has no input")?;
    let (_, output) = tokio::join!(async move { input.write_all(&body).await }, child.wait_with_output());
    let mut output = output?.stdout;
    let end = output.windows(4).position(|it| it == b"\r\n\r\n").context("git has sent no headers")?;
    let content = output.split_off(end + 4);
    let mut response = Response::builder();
    for (name, value) in String::from_utf8_lossy(&output).lines().filter_map(|line| line.split_once(": ")) {
        response = if name == "Status" { response.status(&value[..3]) } else { response.header(name, value) };
    }
    Ok(response.body(Body::from(content))?)
}

impl Repository {
    /// Runs git in the working tree, and returns what it prints.
    pub fn git(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let output = git(&self.checkout)?.args(arguments).stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "git {arguments:?} has failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
        let path = self.checkout.join(path);
        std::fs::create_dir_all(path.parent().context("a file has no folder")?)?;
        Ok(std::fs::write(path, content)?)
    }

    /// Removes a file, a link or a folder.
    pub fn remove(&self, path: &str) -> anyhow::Result<()> {
        let path = self.checkout.join(path);
        Ok(if path.symlink_metadata()?.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }?)
    }

    /// Commits all of the working tree, pushes its branch by force, and returns the commit.
    pub fn push(&self, subject: &str) -> anyhow::Result<String> {
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--quiet", "--allow-empty", "--message", subject])?;
        self.git(&["push", "--quiet", "--force", "origin", "HEAD"])?;
        self.git(&["rev-parse", "HEAD"])
    }
}
