//! Reads the forms in which a kustomization names a folder of another repository.

use super::Problem;
use super::reference::{Reference, is_commit_id};
use super::source_url::SourceUrl;
use super::upstream::{Medium, Upstream};
use crate::manifest::has_manifest_ending;

#[derive(Debug, Clone, PartialEq)]
pub struct RemoteBase {
    pub upstream: Upstream,
    pub path: String,
}

/// Whether kustomize would look for it on the network.
pub(super) fn is_url(entry: &str) -> bool {
    let entry = entry.to_ascii_lowercase();
    let is_scp = entry.split('/').next().is_some_and(|first| first.contains('@') && first.contains(':'));
    entry.contains("://") || is_scp || ["git::", "github.com/", "github.com:"].iter().any(|it| entry.starts_with(it))
}

impl RemoteBase {
    /// Nothing for a local path, or for the URL of a single file.
    pub fn parse(entry: &str) -> Result<Option<Self>, Problem> {
        if !is_url(entry) {
            return Ok(None);
        }
        let entry = entry.strip_prefix("git::").unwrap_or(entry);
        let (location, query) = entry.split_once('?').unwrap_or((entry, ""));
        let location = match location.strip_prefix("github.com") {
            Some(rest) => format!("https://github.com/{}", rest.trim_start_matches([':', '/'])),
            None => location.into(),
        };
        let start = match location.find("://") {
            Some(at) => location[at + 3..].find('/').map(|slash| at + 4 + slash),
            None => location.find(':').map(|colon| colon + 1),
        };
        let (host, rest) = location.split_at(start.unwrap_or(location.len()));
        let Some(end) = end_of_repository(rest) else { return Ok(None) };
        let (repository, path) = rest.split_at(end);
        let url = SourceUrl::parse(&format!("{host}{repository}")).map_err(|it| Problem::render_failed(it.message))?;

        let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let named =
            ["ref", "version"].iter().find_map(|key| pairs.iter().find(|(it, value)| it == key && !value.is_empty()));
        let reference = match named {
            Some((_, id)) if is_commit_id(id) => Reference::Commit(id.to_ascii_lowercase()),
            Some((_, name)) => Reference::Named(name.to_string()),
            None => Reference::DefaultBranch,
        };
        let upstream = Upstream::new(Medium::Git, url, reference).map_err(|it| Problem::render_failed(it.message))?;
        Ok(Some(Self { upstream, path: path.trim_start_matches('/').into() }))
    }
}

/// Where the repository's part of a path ends. With no mark, that is after an owner and a name.
fn end_of_repository(path: &str) -> Option<usize> {
    let end_of_segment = |from: usize| path[from..].find('/').map_or(path.len(), |slash| from + slash);
    if let Some(at) = path.find("_git/") {
        return Some(end_of_segment(at + 5));
    }
    let marked = path.find("//").or_else(|| Some(format!("{path}/").find(".git/")? + 4));
    marked.or_else(|| Some(end_of_segment(path.find('/')? + 1)).filter(|_| !has_manifest_ending(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_repository_reference_and_folder() {
        let table = [
            ("https://git.test/a/b/c//x/y?ref=v1&timeout=90", "https://git.test/a/b/c|tag or branch v1|x/y"),
            ("git::https://git.test/b.git/x?version=a%2Fb", "https://git.test/b.git|tag or branch a/b|x"),
            ("github.com/a/b/x/y", "https://github.com/a/b|default branch|x/y"),
            ("git@git.test:a/b.git", "git@git.test:a/b.git|default branch|"),
            ("ssh://git@git.test:2222/a/b/x", "ssh://git@git.test:2222/a/b|default branch|x"),
            ("https://git.test/a/b/_git/c/x", "https://git.test/a/b/_git/c|default branch|x"),
        ];
        for (entry, expected) in table {
            let RemoteBase { upstream: Upstream { url, reference, .. }, path } =
                RemoteBase::parse(entry).unwrap().unwrap();
            assert_eq!(format!("{url}|{reference}|{path}"), expected);
        }
        for entry in ["../base", "a@b.yaml", "https://git.test/a/b/raw/main/x.yaml", "https://git.test"] {
            assert_eq!(RemoteBase::parse(entry), Ok(None), "{entry}");
        }
        assert!(RemoteBase::parse("file:///srv/a.git//x").is_err());
    }
}
