//! A stand-in for a credential plugin, and a token that can be taken back.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_sandbox::{Folder, tool};

use crate::{Run, eventually};

const API_VERSION: &str = "client.authentication.k8s.io/v1";

/// It prints the credential that it was last given, and fails while it has none.
pub struct Plugin {
    script: PathBuf,
    folder: Folder,
}

impl Plugin {
    pub fn new() -> Result<Self> {
        let folder = Folder::new()?;
        let script =
            folder.write("plugin", "#!/bin/sh\ncd \"${0%/*}\" && echo >>runs && cat credential 2>/dev/null\n")?;
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o700))?;
        Ok(Self { script, folder })
    }

    /// The user of a kubeconfig that runs it.
    pub fn user(&self) -> Value {
        json!({"exec": {"apiVersion": API_VERSION, "command": self.script, "interactiveMode": "Never"}})
    }

    pub fn give(&self, status: Value) -> Result<()> {
        let credential = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status});
        Ok(std::fs::rename(self.folder.write("next", credential.to_string())?, self.folder.path().join("credential"))?)
    }

    pub fn log_out(&self) -> Result<()> {
        Ok(std::fs::remove_file(self.folder.path().join("credential"))?)
    }

    pub fn runs(&self) -> usize {
        std::fs::read(self.folder.path().join("runs")).map_or(0, |runs| runs.len())
    }
}

/// A token of the ServiceAccount `trueup`, which is valid for as long as a Secret of its own exists.
pub struct RevocableToken {
    pub text: String,
    secret: String,
    namespace: String,
    admin: PathBuf,
}

impl RevocableToken {
    /// `admin` is the administrator's kubeconfig.
    pub async fn new(admin: &Path, namespace: &str) -> Result<Self> {
        let secret = format!("token-{}", rand::random::<u32>());
        let mut token = Self { text: String::new(), secret, namespace: namespace.into(), admin: admin.into() };
        token.kubectl(&format!("create secret generic {}", token.secret))?.ok().await?;
        let binding = format!("--bound-object-kind=Secret --bound-object-name={}", token.secret);
        token.text = token.kubectl(&format!("create token trueup --duration=24h {binding}"))?.ok().await?.stdout;
        token.text.truncate(token.text.trim_end().len());
        Ok(token)
    }

    /// Returns once the server refuses it, which its cache puts off by up to ten seconds.
    pub async fn revoke(&self) -> Result<()> {
        self.kubectl(&format!("delete secret {}", self.secret))?.ok().await?;
        eventually(async || {
            let ran = self.kubectl(&format!("get --raw /api --token {}", self.text))?.run().await?;
            ensure!(ran.stderr.contains("logged in"), "the token is still valid");
            Ok(())
        })
        .await
    }

    fn kubectl(&self, arguments: &str) -> Result<Run> {
        Ok(Run::new(tool("kubectl")?, &self.admin, &format!("-n {} {arguments}", self.namespace)))
    }
}
