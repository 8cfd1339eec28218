//! Runs a program with an empty environment, bounded in time, memory and output.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;
use trueup_core::source::Problem;

pub const MEMORY_GIB: u64 = 2;
const MOST_ERROR_BYTES: usize = 64 << 10;

pub fn find(name: &str) -> Result<PathBuf, Problem> {
    let found = trueup_sandbox::tool(name).ok().and_then(|program| std::path::absolute(program).ok());
    found.ok_or_else(|| Problem::render_failed(format!("{name} is not on PATH where sources are rendered; install it")))
}

/// A command in a process group of its own, none of whose files may grow past `file_mib`.
pub fn command(program: &Path, home: &Path, file_mib: u32) -> Command {
    let limits = format!("ulimit -c 0; ulimit -v {}; ulimit -f {}", MEMORY_GIB << 20, u64::from(file_mib) << 11);
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{limits}; exec \"$@\""), "sh"]).arg(program);
    command.env_clear().env("HOME", home).env("LC_ALL", "C").env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.current_dir(home).process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

#[derive(Debug)]
pub enum Error {
    TimedOut,
    TooMuchOutput,
    Io(std::io::Error),
}

/// Ends all that a program has started, also when the wait for it is given up.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // A child that has been waited for has no id, so no other process is hit.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

pub fn spawn(command: Command) -> std::io::Result<Child> {
    tokio::process::Command::from(command).spawn()
}

pub async fn wait(child: std::io::Result<Child>, timeout: Duration, most_bytes: usize) -> Result<Output, Error> {
    let mut group = Group(child.map_err(Error::Io)?);
    let stdout = group.0.stdout.take();
    let stderr = group.0.stderr.take();
    let run = async {
        let (stdout, stderr) = tokio::try_join!(read_within(stdout, most_bytes), read_start(stderr))?;
        Ok(Output { status: group.0.wait().await.map_err(Error::Io)?, stdout, stderr })
    };
    tokio::time::timeout(timeout, run).await.unwrap_or(Err(Error::TimedOut))
}

async fn read_within(pipe: Option<impl AsyncRead + Unpin>, most_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(most_bytes as u64 + 1).read_to_end(&mut bytes).await.map_err(Error::Io)?;
    }
    if bytes.len() > most_bytes { Err(Error::TooMuchOutput) } else { Ok(bytes) }
}

async fn read_start(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, Error> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(MOST_ERROR_BYTES as u64).read_to_end(&mut bytes).await.map_err(Error::Io)?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await.map_err(Error::Io)?;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
