//! A real sshd on loopback, which lets the current user in with one key.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use trueup_sandbox::{Folder, Server, free_port, tool};

pub struct Sshd {
    pub identity: String,
    pub known_hosts: String,
    /// A key that it does not know, and the same as a line of known_hosts.
    pub stranger: (String, String),
    authority: String,
    _server: Server,
    _folder: Folder,
}

/// The private key, and the public one.
fn new_key(path: &Path) -> Result<(String, String)> {
    let made = Command::new(tool("ssh-keygen")?).args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(path).status()?;
    ensure!(made.success(), "ssh-keygen has failed");
    Ok((std::fs::read_to_string(path)?, std::fs::read_to_string(path.with_extension("pub"))?))
}

impl Sshd {
    pub async fn start() -> Result<Self> {
        let (folder, port) = (Folder::new()?, free_port()?);
        let [host, user, stranger] = ["host", "user", "stranger"].map(|name| new_key(&folder.path().join(name)));
        let (host, user, stranger) = (host?, user?, stranger?);
        let name = String::from_utf8(Command::new("id").arg("-un").output()?.stdout)?.trim().to_owned();
        if name == "root" {
            std::fs::create_dir_all("/run/sshd")?;
        }
        let (root, path) = (folder.path().display(), std::env::var("PATH")?);
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n\
             SetEnv \"PATH={path}\"\n"
        );
        let mut command = Command::new(tool("sshd")?);
        command.args(["-D", "-e", "-f"]).arg(folder.write("config", config)?);
        let mut server = Server::start(command, folder.path().join("log"))?;
        server.wait_until(async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await?;
        let known = |key: &str| format!("[127.0.0.1]:{port} {key}");
        Ok(Self {
            identity: user.0,
            known_hosts: known(&host.1),
            stranger: (stranger.0, known(&stranger.1)),
            authority: format!("{name}@127.0.0.1:{port}"),
            _server: server,
            _folder: folder,
        })
    }

    pub fn url_of(&self, bare: &Path) -> String {
        format!("ssh://{}{}", self.authority, bare.display())
    }
}
