use std::process::Command;

use crate::process::{Folder, Server, free_port, is_listening, tool};

/// A NATS server on loopback. Whoever can publish to it can write to the cluster, so it needs a password.
pub struct Nats {
    pub server: Server,
    /// With the user and the password.
    pub url: String,
    _folder: Folder,
}

impl Nats {
    pub async fn start() -> anyhow::Result<Self> {
        let (mut command, folder, port, password) =
            (Command::new(tool("nats-server")?), Folder::new()?, free_port()?, crate::secret());
        // Other users can read a command line, so the password goes in a file.
        let config = format!(
            "listen: 127.0.0.1:{port}\nmax_pending: 512MB\nauthorization {{ user: trueup, password: \"{password}\" }}\n"
        );
        command.arg("--config").arg(folder.write("nats.conf", config)?);
        let mut server = Server::start(command, folder.path().join("nats.log"))?;
        server.wait_until(async || is_listening(port).await).await?;
        Ok(Self { server, url: format!("nats://trueup:{password}@127.0.0.1:{port}"), _folder: folder })
    }
}
