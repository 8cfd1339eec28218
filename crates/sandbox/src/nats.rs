//! Runs a NATS server on loopback.

use std::process::Command;

use crate::process::{Folder, Server, free_port, is_listening, tool};
use crate::secret::random_secret;

/// A NATS server on loopback. Whoever can publish to it can write to the cluster, so it needs a password.
pub struct Nats {
    pub server: Server,
    /// With the user and the password.
    pub url: String,
    pub port: u16,
    _folder: Folder,
}

impl Nats {
    pub async fn start() -> anyhow::Result<Self> {
        Self::start_with(&random_secret(), "").await
    }

    /// The nodes of one cluster. They do not advertise one another, so a client uses only the URLs that it is given.
    pub async fn start_cluster(size: usize) -> anyhow::Result<Vec<Self>> {
        let password = random_secret();
        let mut nodes = Vec::new();
        let ports: Vec<u16> = (0..size).map(|_| free_port()).collect::<Result<_, _>>()?;
        let routes: Vec<_> = ports.iter().map(|port| format!("nats://trueup:{password}@127.0.0.1:{port}")).collect();
        for port in ports {
            let cluster = format!(
                "cluster {{ name: trueup, listen: \"127.0.0.1:{port}\", no_advertise: true, routes: {routes:?}
                 authorization {{ user: trueup, password: \"{password}\" }} }}"
            );
            nodes.push(Self::start_with(&password, &cluster).await?);
        }
        Ok(nodes)
    }

    async fn start_with(password: &str, more_config: &str) -> anyhow::Result<Self> {
        let mut command = Command::new(tool("nats-server")?);
        let folder = Folder::new()?;
        let port = free_port()?;
        // Other users can read a command line, so the password goes in a file.
        let config = format!(
            "listen: 127.0.0.1:{port}\nmax_pending: 512MB\nauthorization {{ user: trueup, password: \"{password}\" }}\n"
        );
        command.arg("--config").arg(folder.write("nats.conf", config + more_config)?);
        let mut server = Server::start(command, folder.path().join("nats.log"))?;
        server.wait_until(async || is_listening(port).await).await?;
        Ok(Self { server, url: format!("nats://trueup:{password}@127.0.0.1:{port}"), port, _folder: folder })
    }
}
