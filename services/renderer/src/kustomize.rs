//! Runs kustomize on a folder that holds only what it is meant to read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use trueup_core::source::Problem;
use trueup_core::source::select::MOST_BYTES;

use crate::{confinement, tool};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Job {
    folder: TempDir,
    /// The folder to build, within that.
    pub root: String,
}

pub enum Failure {
    /// It may quote a secret.
    Said(String),
    Problem(Problem),
    NoProgram(Problem),
}

fn unwritable(error: std::io::Error) -> Problem {
    match error.kind() {
        std::io::ErrorKind::InvalidFilename => Problem::render_failed("the name of a file is too long"),
        _ => Problem::unreachable(format!("the renderer cannot write its files: {error}")),
    }
}

impl Job {
    pub fn new(scratch: &Path) -> Result<Self, Problem> {
        Ok(Self { folder: tempfile::tempdir_in(scratch).map_err(unwritable)?, root: String::new() })
    }

    fn prepared(&self, path: &str) -> Result<PathBuf, Problem> {
        let path = self.folder.path().join(path);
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

    pub async fn run(self) -> Result<Vec<u8>, Failure> {
        let failed = |why: String| Failure::Problem(Problem::render_failed(why));
        let (program, verb) = match tool::find("kustomize") {
            Ok(program) => (program, "build"),
            Err(problem) => (tool::find("kubectl").map_err(|_| Failure::NoProgram(problem))?, "kustomize"),
        };
        let folder = self.folder.path().canonicalize().map_err(|error| Failure::Problem(unwritable(error)))?;
        let mut command = tool::command(&program, &folder, 1);
        // Its own check would forbid `../` files, and the selection has been checked already.
        command.args([verb, "--load-restrictor=LoadRestrictionsNone", &self.root]);
        // With no PATH it finds no git. The others keep Go well within its address space.
        command
            .env("PATH", "")
            .env("GOMAXPROCS", "2")
            .env("GOGC", "400")
            .env("GOMEMLIMIT", "300MiB")
            .env("MALLOC_ARENA_MAX", "1");
        let output = tool::wait(confinement::spawn(command, &program, &folder), TIMEOUT, MOST_BYTES).await;
        // The reply does not wait until the files are deleted.
        tokio::task::spawn_blocking(move || drop(self.folder));
        let output = output.map_err(|error| match error {
            tool::Error::TimedOut => failed(format!(
                "kustomize has not finished within {} s; split the kustomization, or try again with `trueup sync`",
                TIMEOUT.as_secs()
            )),
            tool::Error::TooMuchOutput => failed(format!("kustomize gives over {} MiB", MOST_BYTES >> 20)),
            tool::Error::Io(error) => {
                Failure::Problem(Problem::unreachable(format!("kustomize cannot be run: {error}")))
            }
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        if output.status.code().is_none() {
            return Err(failed("kustomize was killed; give the renderer more memory, and run `trueup sync`".into()));
        }
        if ["out of memory", "cannot allocate memory", "stack overflow"].iter().any(|it| output.stderr.contains(it)) {
            return Err(failed(format!("kustomize needs more than {} GiB of memory for it", tool::MEMORY_GIB)));
        }
        let lines = output.stderr.lines().filter(|line| !line.starts_with("# Warning"));
        let said = lines.take_while(|line| !line.starts_with("goroutine ")).collect::<Vec<_>>().join("\n");
        let said = said
            .replace(&format!("{}/repository/", folder.display()), "")
            .replace(&format!("{}/", folder.display()), "");
        Err(Failure::Said(said.trim_start_matches("Error: ").into()))
    }
}
