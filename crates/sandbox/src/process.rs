//! Processes and folders that clean up after themselves.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Finds a program on PATH, or where `./dev` installs it.
pub fn tool(name: &str) -> anyhow::Result<PathBuf> {
    let cache =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let installed = std::env::var_os("TRUEUP_TOOLS").map(PathBuf::from).or_else(|| Some(cache?.join("trueup")));
    let path = std::env::var_os("PATH").unwrap_or_default();
    // Debian puts nats-server in /usr/sbin, which is not on every user's PATH.
    let folders =
        std::env::split_paths(&path).chain(installed.map(|tools| tools.join("bin"))).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
    found.with_context(|| format!("{name} is not on PATH; install it, or run `./dev tools` in a clone of trueup"))
}

/// A port that is free, and that the system will not hand to an outgoing connection meanwhile.
///
/// Its server binds it only later, so ports are taken in turn and none is returned twice. A listener of this process
/// takes port 0 instead: a child that another thread starts can hold the trial's socket for a moment.
pub fn free_port() -> anyhow::Result<u16> {
    const FIRST: u16 = 10_000;
    const COUNT: u16 = 22_000;
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| rand::random_range(0..COUNT).into());
    let mut ports = std::iter::repeat_with(|| FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT).take(1000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).context("there is no free port on 127.0.0.1")
}

/// A shell that runs a script if this process dies, since that closes its standard input.
struct CleanupShell(Child);

impl CleanupShell {
    fn new(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> std::io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("read -r _; {script}"), "sh"]).arg(argument).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for CleanupShell {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder that only this user can read.
pub struct Folder {
    folder: tempfile::TempDir,
    _cleanup: CleanupShell,
}

impl Folder {
    pub fn new() -> anyhow::Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("trueup-")
            .permissions(private)
            .tempdir()
            .context("cannot make a temporary folder")?;
        Ok(Self { _cleanup: CleanupShell::new(r#"sleep 1; rm -rf "$1""#, folder.path())?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> anyhow::Result<PathBuf> {
        let path = self.path().join(name);
        std::fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// A program that runs in the background, with its output in a log file, and that can be started again.
pub struct Server {
    command: Command,
    log: PathBuf,
    running: Option<(Child, CleanupShell)>,
}

impl Server {
    pub fn start(mut command: Command, log: PathBuf) -> anyhow::Result<Self> {
        // In a group of its own it does not get the terminal's Ctrl-C, and so is stopped in order.
        command.stdin(Stdio::null()).process_group(0);
        let mut server = Self { command, log, running: None };
        server.restart()?;
        Ok(server)
    }

    /// Kills it if it is running, and starts it as before.
    pub fn restart(&mut self) -> anyhow::Result<()> {
        self.kill();
        let log = File::options().create(true).append(true).open(&self.log)?;
        let child = self.command.stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.with_context(|| format!("cannot start {}", self.command.get_program().display()))?;
        let cleanup = CleanupShell::new(r#"kill -9 "$1""#, child.id().to_string());
        self.running = Some((child, cleanup?));
        Ok(())
    }

    pub fn kill(&mut self) {
        if let Some((mut child, cleanup)) = self.running.take() {
            let _ = child.kill();
            drop(cleanup);
            let _ = child.wait();
        }
    }

    pub fn pid(&self) -> Option<u32> {
        self.running.as_ref().map(|(child, _)| child.id())
    }

    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        let (child, _) = self.running.as_ref().context("it is not running")?;
        Ok(kill_process(Pid::from_child(child), signal)?)
    }

    /// How it has ended, the first time that this is asked after it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.running.as_mut()?.0.try_wait().ok()??;
        self.running = None;
        Some(status)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    /// Waits until `is_ready`. If the program ends first, the error has the end of its log.
    pub async fn wait_until(&mut self, is_ready: impl AsyncFn() -> bool) -> anyhow::Result<()> {
        let started = Instant::now();
        while !is_ready().await {
            if self.exit_status().is_some() || started.elapsed() > START_TIMEOUT {
                let log = self.log();
                let tail: Vec<&str> = log.lines().collect();
                bail!(
                    "{} has not started:\n{}",
                    self.command.get_program().display(),
                    tail[tail.len().saturating_sub(8)..].join("\n")
                );
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) async fn is_listening(port: u16) -> bool {
    tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
}
