//! A real OCI registry, and a plain web server, on loopback.

use std::process::Command;

use anyhow::Result;
use axum::Router;
use axum::http::{StatusCode, Uri};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use trueup_sandbox::{Folder, Server, free_port, tool};

pub struct Registry {
    /// Its host and port.
    pub address: String,
    _server: Server,
    _folder: Folder,
}

impl Registry {
    pub async fn start() -> Result<Self> {
        let (folder, address) = (Folder::new()?, format!("127.0.0.1:{}", free_port()?));
        let root = folder.path().display();
        let config =
            format!("version: 0.1\nstorage: {{filesystem: {{rootdirectory: {root}}}}}\nhttp: {{addr: '{address}'}}\n");
        let mut command = Command::new(tool("docker-registry")?);
        // Version 3 would otherwise send traces.
        command.env("OTEL_TRACES_EXPORTER", "none").arg("serve").arg(folder.write("config.yaml", config)?);
        let mut server = Server::start(command, folder.path().join("log"))?;
        server.wait_until(async || TcpStream::connect(&address).await.is_ok()).await?;
        Ok(Self { address, _server: server, _folder: folder })
    }
}

pub struct Site {
    /// Its host and port.
    pub address: String,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Site {
    pub async fn start(routes: Router) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        Ok(Self { address, _task: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())) })
    }

    /// Serves the files of a folder.
    pub async fn of(folder: std::path::PathBuf) -> Result<Self> {
        let read =
            async move |uri: Uri| std::fs::read(folder.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND);
        Self::start(Router::new().fallback(read)).await
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
