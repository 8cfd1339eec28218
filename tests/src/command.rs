//! Runs programs, never against the user's own cluster.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

/// A binary of this workspace, which is built beside the tests, or else one in the folder `TRUEUP_BINARIES`.
pub fn binary(name: &str) -> anyhow::Result<PathBuf> {
    let path = match std::env::var_os("TRUEUP_BINARIES") {
        Some(folder) => PathBuf::from(folder).join(name),
        None => std::env::current_exe()?.ancestors().nth(2).context("the test is in no target folder")?.join(name),
    };
    ensure!(path.is_file(), "{} is not built; run the tests with ./dev test", path.display());
    Ok(path)
}

pub struct Run {
    pub command: Command,
    stdin: Vec<u8>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// `arguments` are split as a shell would.
    pub fn new(program: impl AsRef<OsStr>, kubeconfig: &Path, arguments: &str) -> Self {
        let mut command = Command::new(program);
        let is_ours = |name: &str| {
            (name.starts_with("TRUEUP_") && name != "TRUEUP_TOOLS") || name.starts_with("OTEL_") || name == "RUST_LOG"
        };
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_ours)) {
            command.env_remove(name);
        }
        command.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", kubeconfig.with_file_name("cache"));
        command.args(shlex::split(arguments).expect("the arguments are quoted properly"));
        Self { command, stdin: Vec::new() }
    }

    pub fn stdin(self, stdin: impl Into<Vec<u8>>) -> Self {
        Self { stdin: stdin.into(), ..self }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sends objects as one List.
    pub fn objects(self, objects: &[Value]) -> Self {
        self.stdin(serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
    }

    pub async fn run(self) -> anyhow::Result<Ran> {
        let mut command = tokio::process::Command::from(self.command);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut pipe = child.stdin.take().context("there is no standard input")?;
        let (_, output) = tokio::join!(async move { pipe.write_all(&self.stdin).await }, child.wait_with_output());
        let output = output?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }

    /// Runs it, and expects an exit status.
    pub async fn exits(self, code: i32) -> anyhow::Result<Ran> {
        let arguments = format!("{:?}", self.command.get_args().collect::<Vec<_>>());
        let ran = self.run().await?;
        ensure!(ran.code == Some(code), "{arguments} should exit with {code}: {ran:?}");
        Ok(ran)
    }

    pub async fn ok(self) -> anyhow::Result<Ran> {
        self.exits(0).await
    }
}

impl Ran {
    pub fn json(&self) -> anyhow::Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("the output is not JSON: {self:?}"))
    }

    pub fn says(self, texts: &[&str]) -> anyhow::Result<Self> {
        let missing = texts.iter().find(|text| !self.stdout.contains(*text) && !self.stderr.contains(*text));
        ensure!(missing.is_none(), "the output lacks {missing:?}: {self:?}");
        Ok(self)
    }

    pub fn hides(self, texts: &[&str]) -> anyhow::Result<Self> {
        let shown = texts.iter().find(|text| self.stdout.contains(*text) || self.stderr.contains(*text));
        ensure!(shown.is_none(), "the output shows {shown:?}: {self:?}");
        Ok(self)
    }
}
