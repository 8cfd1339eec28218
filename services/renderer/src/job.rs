//! Runs a tool, confined to a folder that holds only what it is meant to read.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;
use trueup_core::source::Problem;
use trueup_core::source::select::MOST_BYTES;

use crate::confinement::{self, Network};
use crate::tool::{self, Output};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Job {
    path: PathBuf,
    folder: Option<TempDir>,
}

pub enum Failure {
    /// A tool's own words, which may quote a secret.
    Said(&'static str, String),
    /// The same files would fail in the same way.
    Problem(Problem),
    /// The cause is outside the files, so it is tried again at each poll.
    Passing(Problem),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

fn unwritable(error: std::io::Error) -> Problem {
    match error.kind() {
        std::io::ErrorKind::InvalidFilename => Problem::render_failed("the name of a file is too long"),
        _ => Problem::unreachable(format!("the renderer cannot write its files: {error}")),
    }
}

/// A reply does not wait until the files are deleted.
impl Drop for Job {
    fn drop(&mut self) {
        let folder = self.folder.take();
        tokio::task::spawn_blocking(move || drop(folder));
    }
}

impl Job {
    pub fn new(scratch: &Path) -> Result<Self, Problem> {
        let folder = tempfile::tempdir_in(scratch).map_err(unwritable)?;
        Ok(Self { path: folder.path().canonicalize().map_err(unwritable)?, folder: Some(folder) })
    }

    fn prepared(&self, path: &str) -> Result<PathBuf, Problem> {
        let path = self.path.join(path);
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unwritable)?;
        Ok(path)
    }

    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<(), Problem> {
        std::fs::write(self.prepared(path)?, bytes).map_err(unwritable)
    }

    /// Links come after all files, so that nothing is written through one.
    pub fn link(&self, path: &str, target: &str) -> Result<(), Problem> {
        std::os::unix::fs::symlink(target, self.prepared(path)?).map_err(unwritable)
    }

    /// Runs a program with the arguments that `prepare` gives it. The paths in its errors start at the folder.
    pub async fn run(
        &self,
        name: &str,
        network: Network,
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Output, Failure> {
        let failed = |why: String| Failure::Problem(Problem::render_failed(format!("{name} {why}")));
        let program = tool::find(name).map_err(Failure::Passing)?;
        let mut command = tool::command(&program, &self.path, 1);
        // It finds no other program, such as git or a plugin. The rest keeps Go well within its address space.
        command.env("PATH", "/nonexistent").env("GOMAXPROCS", "2").env("GOGC", "400").env("GOMEMLIMIT", "300MiB");
        prepare(command.env("MALLOC_ARENA_MAX", "1"));
        let output = tool::wait(confinement::spawn(command, &program, &self.path, network), TIMEOUT, MOST_BYTES).await;
        let mut output = output.map_err(|error| match error {
            tool::Error::TimedOut => failed(format!(
                "has not finished within {} s; look for a loop, split the source, or try again with `trueup sync`",
                TIMEOUT.as_secs()
            )),
            tool::Error::TooMuchOutput => failed(format!("gives over {} MiB", MOST_BYTES >> 20)),
            tool::Error::Io(error) => Problem::unreachable(format!("{name} cannot be run: {error}")).into(),
        })?;
        let is_out_of_memory = || {
            ["out of memory", "cannot allocate memory", "stack overflow"].iter().any(|it| output.stderr.contains(it))
        };
        match output.status.code() {
            None => return Err(failed("was killed; give the renderer more memory, and run `trueup sync`".into())),
            Some(2) if is_out_of_memory() => {
                return Err(failed(format!("needs more than {} GiB of memory for it", tool::MEMORY_GIB)));
            }
            Some(_) => {}
        }
        let folder = self.path.display();
        output.stderr = output.stderr.replace(&format!("{folder}/repository/"), "").replace(&format!("{folder}/"), "");
        Ok(output)
    }
}
