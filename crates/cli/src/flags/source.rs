//! The flags that give a Bundle a source.

use trueup_client::source::SourceChanges;
use trueup_core::bundle::Timeout;
use trueup_core::source::reference::{Reference, is_commit_id};

use super::duration::duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Source options")]
#[command(group = clap::ArgGroup::new("reference").args(["branch", "tag", "semver", "commit"]).requires("git"))]
pub struct SourceFlags {
    /// A Git repository to follow, over HTTPS, HTTP or SSH
    #[arg(long, value_name = "URL", conflicts_with_all = ["files", "kustomize", "detach", "overwrite_secrets"])]
    git: Option<String>,
    /// The branch to follow; '' is the default branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The tag to follow
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
    /// Follow the highest tag in a range, such as ^1.2
    #[arg(long, value_name = "RANGE")]
    semver: Option<String>,
    /// Stay at one commit
    #[arg(long, value_name = "ID", value_parser = commit)]
    commit: Option<String>,
    /// A kustomization or a folder of manifests in the repository; '' is its root
    #[arg(long, requires = "git", value_name = "PATH")]
    path: Option<String>,
    /// A Secret in the Bundle's namespace with the repository's credentials. It is dropped when the host changes
    #[arg(long, requires = "git", value_name = "NAME")]
    secret: Option<String>,
    /// Files of a plain folder to leave out, as in a .gitignore. It repeats and replaces as --ignore does
    #[arg(long, requires = "git", value_name = "GLOB")]
    exclude: Vec<String>,
    /// The namespace of objects that name none [default: the Bundle's]
    #[arg(long, requires = "git", value_name = "NAME")]
    target_namespace: Option<String>,
    /// Whether that namespace is declared too
    #[arg(long, requires = "git", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    create_namespace: Option<bool>,
    /// The time between polls [default: 30s]
    #[arg(long, requires = "git", value_name = "DURATION", value_parser = interval)]
    interval: Option<Timeout>,
}

fn commit(text: &str) -> Result<String, &'static str> {
    if is_commit_id(text) { Ok(text.into()) } else { Err("give all 40 digits, as `git rev-parse` prints them") }
}

fn interval(text: &str) -> Result<Timeout, String> {
    duration(text)?.try_into()
}

impl SourceFlags {
    pub fn changes(self, allow_empty: bool) -> Option<SourceChanges> {
        let branch =
            self.branch.map(|name| if name.is_empty() { Reference::DefaultBranch } else { Reference::Branch(name) });
        let fixed = self.tag.map(Reference::Tag).or(self.commit.map(Reference::Commit));
        let has_exclude = !self.exclude.is_empty();
        Some(SourceChanges {
            url: self.git?,
            reference: branch.or(fixed).or(self.semver.map(Reference::Semver)),
            secret_name: self.secret,
            path: self.path,
            exclude: has_exclude.then(|| self.exclude.into_iter().filter(|glob| !glob.is_empty()).collect()),
            target_namespace: self.target_namespace,
            create_namespace: self.create_namespace,
            interval: self.interval,
            allow_empty: allow_empty.then_some(true),
        })
    }
}
