//! The flags that name a command's input.

use std::fmt;
use std::path::PathBuf;

use trueup_client::input::{Collector, Input, Project};

#[derive(Default, clap::Args)]
pub struct InputFlags {
    /// A file, a folder (read recursively) or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    files: Vec<PathBuf>,
    /// A folder with a kustomization, built by kustomize or kubectl
    #[arg(short = 'k', long, value_name = "DIR")]
    kustomize: Option<PathBuf>,
    /// Has no effect: folders are always read recursively
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

impl fmt::Display for InputFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = self.files.iter().map(|path| format!("-f {}", path.display()));
        let flags: Vec<String> =
            files.chain(self.kustomize.iter().map(|path| format!("-k {}", path.display()))).collect();
        f.write_str(&flags.join(" "))
    }
}

impl InputFlags {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.kustomize.is_none()
    }

    pub fn read(&self) -> anyhow::Result<Input> {
        let mut collector = Collector::default();
        for path in &self.files {
            collector.add_path(path)?;
        }
        if let Some(folder) = &self.kustomize {
            collector.add_kustomization(folder, |program| trueup_sandbox::tool(program).ok())?;
        }
        Ok(collector.finish())
    }

    pub fn read_project(&self) -> anyhow::Result<Project> {
        let mut project = Project::default();
        self.files.iter().try_for_each(|path| project.add_path(path))?;
        if let Some(folder) = &self.kustomize {
            project.add_kustomization(folder, |program| trueup_sandbox::tool(program).ok())?;
        }
        Ok(project)
    }
}
