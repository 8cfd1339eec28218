//! A real Gitea on loopback, with one user.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use trueup_sandbox::{Folder, Server, free_port, tool};

use crate::http;

pub struct Gitea {
    pub url: String,
    _server: Server,
    _folder: Folder,
}

impl Gitea {
    pub const USER: &str = "owner";
    pub const PASSWORD: &str = "gitea-password-canary";

    pub async fn start() -> Result<Self> {
        let (folder, port) = (Folder::new()?, free_port()?);
        let (root, url) = (folder.path().display(), format!("http://127.0.0.1:{port}"));
        let config = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\nWORK_PATH = {root}\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             SSH_ROOT_PATH = {root}/ssh\n\
             [database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\n[cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Warn\n"
        );
        let config = folder.write("app.ini", config)?;
        let gitea = |arguments: &str| {
            let mut command = Command::new(tool("gitea")?);
            command.env_clear().env("PATH", std::env::var("PATH")?).env("HOME", folder.path()).env("USER", "git");
            command.current_dir(folder.path()).args(arguments.split(' ')).arg("--config").arg(&config);
            anyhow::Ok(command)
        };
        let (user, password) = (Self::USER, Self::PASSWORD);
        let create = format!(
            "admin user create --username {user} --password {password} --email owner@example.com --must-change-password=false"
        );
        for arguments in ["migrate", &create] {
            let output = tokio::process::Command::from(gitea(arguments)?).output().await?;
            ensure!(output.status.success(), "gitea {arguments} has failed: {output:?}");
        }
        let mut server = Server::start(gitea("web")?, folder.path().join("output.log"))?;
        server
            .wait_until(async || crate::probe(port, "/api/healthz").await.is_ok_and(|it| it.starts_with("200")))
            .await?;
        Ok(Self { url, _server: server, _folder: folder })
    }

    /// Calls its API as the user.
    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let request = http()?.post(format!("{}/api/v1/{path}", self.url)).basic_auth(Self::USER, Some(Self::PASSWORD));
        let reply = request.header("content-type", "application/json").body(body.to_string()).send().await?;
        let (status, text) = (reply.status(), reply.text().await?);
        ensure!(status.is_success(), "Gitea has answered {status} for {path}: {text}");
        Ok(serde_json::from_str(&text)?)
    }
}
