//! Which commit, artifact or chart of a repository is followed.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Problem;
use super::range::{Range, is_exact};
use crate::bundle::Git;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reference {
    DefaultBranch,
    Branch(String),
    Tag(String),
    Semver(String),
    Commit(String),
    /// A tag or else a branch, as a remote base names it.
    Named(String),
    Digest(String),
    /// The version is exact or a range.
    Chart {
        name: String,
        version: String,
    },
}

/// The commit at each ref that a server has listed.
pub type Refs = BTreeMap<String, String>;

pub fn is_commit_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|c| c.is_ascii_hexdigit())
}

/// The object of each annotated tag in the output of `git ls-remote`.
pub fn read_tag_objects(listing: &str) -> Refs {
    let lines = listing.lines().filter(|line| !line.ends_with("^{}"));
    let plain = read_refs(&lines.collect::<Vec<_>>().join("\n"));
    let peeled = read_refs(listing);
    plain.into_iter().filter(|(name, id)| peeled.get(name) != Some(id)).collect()
}

/// Reads the output of `git ls-remote`. An annotated tag stands for its commit.
pub fn read_refs(listing: &str) -> Refs {
    let lines = listing.lines().filter_map(|line| line.split_once('\t')).filter(|(id, _)| is_commit_id(id));
    let (peeled, plain): (Vec<_>, Vec<_>) = lines.partition(|(_, name)| name.ends_with("^{}"));
    let all = plain.into_iter().chain(peeled).map(|(id, name)| (name.trim_end_matches("^{}"), id));
    all.filter(|(name, _)| is_ref_name(name)).map(|(name, id)| (name.into(), id.into())).collect()
}

/// Whether git would take it for one name, and for nothing else.
fn is_ref_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(['-', '/'])
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !["..", "@{", "//"].iter().any(|part| name.contains(part))
}

impl Reference {
    pub fn of(git: &Git) -> Self {
        let short = |name: &str, prefix| name.trim().strip_prefix(prefix).unwrap_or(name.trim()).to_owned();
        match git {
            Git { commit: Some(id), .. } => Self::Commit(id.to_ascii_lowercase()),
            Git { semver: Some(range), .. } => Self::Semver(range.clone()),
            Git { tag: Some(name), .. } => Self::Tag(short(name, "refs/tags/")),
            Git { branch: Some(name), .. } => Self::Branch(short(name, "refs/heads/")),
            _ => Self::DefaultBranch,
        }
    }

    pub fn check(&self) -> Result<(), Problem> {
        let is_valid = match self {
            Self::DefaultBranch => true,
            Self::Branch(name) | Self::Tag(name) | Self::Named(name) => is_ref_name(name),
            Self::Semver(range) => return Range::read(range).map(drop),
            Self::Commit(id) => is_commit_id(id),
            Self::Digest(digest) => super::oci::is_digest(digest),
            Self::Chart { version, .. } => return Range::read(version).map(drop),
        };
        if is_valid { Ok(()) } else { Err(Problem::not_found(format!("there can be no {self}; correct the name"))) }
    }

    /// Whether it means the same content for good.
    pub fn is_fixed(&self) -> bool {
        match self {
            Self::Commit(_) | Self::Digest(_) => true,
            Self::Chart { version, .. } => is_exact(version),
            _ => false,
        }
    }

    pub fn is_missing(&self) -> Problem {
        Problem::not_found(format!("the repository has no {self}; push it, or correct the source"))
    }

    /// The refs that it may mean, in order. For a range, that is a pattern.
    pub fn candidates(&self) -> Vec<String> {
        match self {
            Self::DefaultBranch => vec!["HEAD".into()],
            Self::Branch(name) => vec![format!("refs/heads/{name}")],
            Self::Tag(name) => vec![format!("refs/tags/{name}")],
            Self::Semver(_) => vec!["refs/tags/*".into()],
            Self::Commit(_) | Self::Digest(_) | Self::Chart { .. } => Vec::new(),
            Self::Named(name) if name == "HEAD" || name.starts_with("refs/") => vec![name.clone()],
            Self::Named(name) => vec![format!("refs/tags/{name}"), format!("refs/heads/{name}")],
        }
    }

    /// The ref that it means, where that needs no listing.
    pub fn exact_ref(&self) -> Option<String> {
        matches!(self, Self::DefaultBranch | Self::Branch(_) | Self::Tag(_)).then(|| self.candidates().remove(0))
    }

    /// What to fetch, and the commit that this gives.
    pub fn resolve(&self, refs: &Refs) -> Result<(String, String), Problem> {
        let name = match self {
            Self::Commit(id) => return Ok((id.clone(), id.clone())),
            Self::Semver(range) => {
                let tags = refs.keys().filter_map(|name| name.strip_prefix("refs/tags/"));
                Range::read(range)?.highest_tag(tags).map(|tag| format!("refs/tags/{tag}"))
            }
            _ => self.candidates().into_iter().find(|name| refs.contains_key(name)),
        };
        let found = name.and_then(|name| refs.get(&name).cloned().map(|commit| (name, commit)));
        found.ok_or_else(|| match self {
            Self::DefaultBranch => {
                Problem::not_found("the repository has no commit on its default branch; push one, or name a branch")
            }
            _ => self.is_missing(),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DefaultBranch => f.write_str("default branch"),
            Self::Branch(name) => write!(f, "branch {name}"),
            Self::Tag(name) => write!(f, "tag {name}"),
            Self::Semver(range) => write!(f, "tag in the range {range}"),
            Self::Commit(id) => write!(f, "commit {id}"),
            Self::Named(name) => write!(f, "tag or branch {name}"),
            Self::Digest(digest) => write!(f, "digest {digest}"),
            Self::Chart { name, version } if version == "*" => write!(f, "chart {name}"),
            Self::Chart { name, version } => write!(f, "chart {name} {version}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annotated_tag_stands_for_its_commit_and_goes_before_a_branch() {
        let [tag, commit, branch] = ["a", "b", "c"].map(|digit| digit.repeat(40));
        let refs =
            read_refs(&format!("{branch}\trefs/heads/v1\n{tag}\trefs/tags/v1\n{commit}\trefs/tags/v1^{{}}\n<html>\n"));
        assert_eq!(Reference::Named("v1".into()).resolve(&refs), Ok(("refs/tags/v1".into(), commit)));
        assert_eq!(Reference::Branch("v1".into()).resolve(&refs), Ok(("refs/heads/v1".into(), branch)));
        assert!(Reference::DefaultBranch.resolve(&refs).is_err());
    }

    #[test]
    fn a_name_that_git_would_take_for_more_is_refused() {
        for name in ["--upload-pack=x", "a:b", "*", "a b", "a\nb", "a..b", "a^{tree}", ""] {
            assert!(Reference::Branch(name.into()).check().is_err(), "{name}");
        }
        assert!(Reference::Branch("release/1.x-é".into()).check().is_ok());
    }
}
