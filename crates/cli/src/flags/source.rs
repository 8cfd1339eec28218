//! The flags that give a Bundle a source.

use anyhow::{Context, ensure};
use trueup_client::source::{Followed, SourceChanges};
use trueup_core::bundle::Timeout;
use trueup_core::source::reference::{Reference, is_commit_id};

use super::duration::duration;
use super::helm::HelmFlags;

#[derive(clap::Args)]
#[command(next_help_heading = "Source options")]
#[command(group = clap::ArgGroup::new("source").args(["git", "oci", "chart"])
    .conflicts_with_all(["files", "kustomize", "detach", "overwrite_secrets"]))]
#[command(group = clap::ArgGroup::new("reference").args(["branch", "tag", "semver", "commit", "digest", "version"]).requires("source"))]
pub struct SourceFlags {
    /// A Git repository to follow, over HTTPS, HTTP or SSH
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// An artifact to follow, as oci://HOST/PATH
    #[arg(long, value_name = "URL")]
    oci: Option<String>,
    /// A chart to follow: oci://HOST/PATH/NAME, or a Helm repository's URL with /NAME after it
    #[arg(long, value_name = "REF")]
    chart: Option<String>,
    /// A Helm repository's URL, for a --chart that is only a name
    #[arg(long, requires = "chart", value_name = "URL")]
    repo: Option<String>,
    /// The chart's version, or a range such as ^1.2; '' is the highest release
    #[arg(long, conflicts_with_all = ["git", "oci"], value_name = "VERSION")]
    version: Option<String>,
    /// The branch to follow; '' is the default branch
    #[arg(long, conflicts_with_all = ["oci", "chart"], value_name = "NAME")]
    branch: Option<String>,
    /// The tag to follow
    #[arg(long, conflicts_with = "chart", value_name = "NAME")]
    tag: Option<String>,
    /// Follow the highest tag in a range, such as ^1.2
    #[arg(long, conflicts_with = "chart", value_name = "RANGE")]
    semver: Option<String>,
    /// Stay at one commit
    #[arg(long, conflicts_with_all = ["oci", "chart"], value_name = "ID", value_parser = commit)]
    commit: Option<String>,
    /// Stay at one artifact
    #[arg(long, conflicts_with_all = ["git", "chart"], value_name = "sha256:DIGITS")]
    digest: Option<String>,
    /// Whether a registry may be reached over plain HTTP [default: only on loopback]
    #[arg(long, alias = "plain-http", requires = "source", conflicts_with = "git", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    insecure: Option<bool>,
    /// A chart, a kustomization or a folder of manifests in the source; '' is its root
    #[arg(long, requires = "source", value_name = "PATH")]
    path: Option<String>,
    /// A Secret in the Bundle's namespace with the source's credentials. It is dropped when the host changes
    #[arg(long, requires = "source", value_name = "NAME")]
    secret: Option<String>,
    /// A Secret with the age keys for files that SOPS has encrypted; '' is none
    #[arg(long, requires = "source", value_name = "SECRET")]
    decrypt: Option<String>,
    /// A Secret with the public keys of which one must have signed the source; '' is none
    #[arg(long, requires = "source", value_name = "SECRET")]
    verify: Option<String>,
    /// Files of a plain folder to leave out, as in a .gitignore. It repeats and replaces as --ignore does
    #[arg(long, requires = "source", value_name = "GLOB")]
    exclude: Vec<String>,
    /// The namespace of objects that name none, and of a chart's release [default: the Bundle's]
    #[arg(long, requires = "source", value_name = "NAME")]
    target_namespace: Option<String>,
    /// Whether that namespace is declared too
    #[arg(long, requires = "source", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    create_namespace: Option<bool>,
    /// The time between polls [default: 30s]
    #[arg(long, requires = "source", value_name = "DURATION", value_parser = interval)]
    interval: Option<Timeout>,
    #[command(flatten)]
    helm: HelmFlags,
}

fn commit(text: &str) -> Result<String, &'static str> {
    if is_commit_id(text) { Ok(text.into()) } else { Err("give all 40 digits, as `git rev-parse` prints them") }
}

fn interval(text: &str) -> Result<Timeout, String> {
    duration(text)?.try_into()
}

/// The URL, and the name that a chart has in a Helm repository.
pub fn chart_at(chart: &str, repository: Option<String>) -> anyhow::Result<(String, Option<String>)> {
    let chart = chart.trim().trim_end_matches('/');
    match repository {
        Some(url) => return Ok((url, Some(chart.into()))),
        None if chart.starts_with("oci://") => return Ok((chart.into(), None)),
        None => {}
    }
    let split = chart.rsplit_once('/').filter(|(url, _)| url.contains("://"));
    let (url, name) = split.context(
        "give --chart as oci://HOST/PATH/NAME, or as https://HOST/PATH/NAME for a Helm repository; \
         for a chart in Git use --git with --path, and for one on disk `helm template | trueup apply -f -`",
    )?;
    ensure!(
        !name.ends_with(".tgz"),
        "give --chart the repository's URL with the chart's name, and the rest as --version"
    );
    Ok((url.into(), Some(name.into())))
}

impl SourceFlags {
    pub fn changes(self, allow_empty: bool) -> anyhow::Result<Option<SourceChanges>> {
        let (followed, url) = match (self.git, self.oci, self.chart) {
            (Some(url), ..) => (Followed::Git, url),
            (_, Some(url), _) => (Followed::Oci, url),
            (.., Some(chart)) => chart_at(&chart, self.repo).map(|(url, name)| (Followed::Chart(name), url))?,
            _ => return Ok(None),
        };
        let branch =
            self.branch.map(|name| if name.is_empty() { Reference::DefaultBranch } else { Reference::Branch(name) });
        let fixed =
            self.tag.map(Reference::Tag).or(self.commit.map(Reference::Commit)).or(self.digest.map(Reference::Digest));
        let version = self.version.map(|version| Reference::Chart { name: String::new(), version });
        let has_exclude = !self.exclude.is_empty();
        Ok(Some(SourceChanges {
            followed,
            url,
            reference: branch.or(fixed).or(version).or(self.semver.map(Reference::Semver)),
            insecure: self.insecure,
            secret_name: self.secret,
            path: self.path,
            exclude: has_exclude.then(|| self.exclude.into_iter().filter(|glob| !glob.is_empty()).collect()),
            target_namespace: self.target_namespace,
            create_namespace: self.create_namespace,
            interval: self.interval,
            allow_empty: allow_empty.then_some(true),
            decrypt: self.decrypt,
            verify: self.verify,
            ..self.helm.changes()?
        }))
    }
}
