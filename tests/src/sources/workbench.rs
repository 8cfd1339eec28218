//! A folder in which a publisher's tools run: helm, oras, flux, cosign, sops and gpg.

use std::path::PathBuf;

use anyhow::{Context, Result};
use trueup_sandbox::{Folder, tool};

use crate::Run;

pub struct Workbench(Folder);

impl Workbench {
    pub fn new() -> Result<Self> {
        Ok(Self(Folder::new()?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, files: &[(&str, &str)]) -> Result<()> {
        for (name, content) in files {
            std::fs::create_dir_all(self.path(name).parent().context("it has no folder")?)?;
            std::fs::write(self.path(name), content)?;
        }
        Ok(())
    }

    pub fn read(&self, name: &str) -> Result<String> {
        std::fs::read_to_string(self.path(name)).with_context(|| format!("cannot read {name}"))
    }

    /// A command line, with none of the user's keys or logins, and no way to any host but this one.
    pub fn command(&self, line: &str) -> Result<Run> {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let mut run = Run::new(tool(program)?, &self.path("no-kubeconfig"), arguments);
        run.command.env_clear().current_dir(self.0.path()).env("HOME", self.0.path()).env("COSIGN_PASSWORD", "");
        run.command
            .env("PATH", "/usr/bin:/bin")
            .env("HTTPS_PROXY", "http://127.0.0.1:9")
            .env("HTTP_PROXY", "http://127.0.0.1:9");
        Ok(run)
    }

    pub async fn run(&self, line: &str) -> Result<String> {
        Ok(self.command(line)?.ok().await?.stdout)
    }

    /// Packages the chart in a folder, and adds it to the Helm repository in `site`.
    pub async fn release(&self, chart: &str, version: &str) -> Result<()> {
        self.run(&format!("helm package {chart} --version {version} -d site")).await?;
        self.run("helm repo index site").await.map(drop)
    }

    /// Makes an age key, and returns its file's content and its recipient.
    pub async fn age_key(&self, name: &str) -> Result<(String, String)> {
        self.run(&format!("age-keygen -o {name}")).await?;
        Ok((self.read(name)?, self.run(&format!("age-keygen -y {name}")).await?.trim().into()))
    }

    /// `name` gives the format.
    pub async fn encrypt(&self, recipient: &str, name: &str, plain: &str, flags: &str) -> Result<String> {
        self.write(&[(name, plain)])?;
        self.run(&format!("sops --config /dev/null --encrypt --age {recipient} {flags} {name}")).await
    }
}
