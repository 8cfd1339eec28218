//! What a source follows: a kind of server, a URL and a reference.

use serde::{Deserialize, Serialize};

use super::Problem;
use super::oci::{is_repository_name, is_tag};
use super::reference::Reference;
use super::source_url::{Scheme, SourceUrl};
use crate::bundle::{Chart, Oci, Source};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Medium {
    Git,
    Registry,
    /// A registry that may be reached over plain HTTP.
    InsecureRegistry,
    /// A Helm repository, with an `index.yaml`.
    Index,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Upstream {
    pub medium: Medium,
    pub url: SourceUrl,
    pub reference: Reference,
}

impl Upstream {
    pub fn new(medium: Medium, url: SourceUrl, reference: Reference) -> Result<Self, Problem> {
        let is_registry = matches!(medium, Medium::Registry | Medium::InsecureRegistry);
        let flaw = match (medium, url.scheme, &reference) {
            (Medium::Git, Scheme::Oci, _) => "that is the URL of a registry; give it as `oci` or `chart`",
            (Medium::Index, Scheme::Ssh, _) => {
                "a chart's URL starts with https://, http:// or oci://; for Git, use `git`"
            }
            _ if !is_registry => return Ok(Self { medium, url, reference }),
            (_, Scheme::Http | Scheme::Https | Scheme::Ssh, _) => "a registry's URL is written as oci://HOST/PATH",
            _ if !is_repository_name(url.path()) => "write it as oci://HOST/PATH, with the path in lower case",
            (_, _, Reference::Tag(tag)) if !is_tag(tag) => "a tag has only letters, digits and _.-+",
            _ => return Ok(Self { medium, url, reference }),
        };
        Err(Problem::not_found(flaw).at(url))
    }

    pub fn of(source: &Source) -> Result<Self, Problem> {
        match (&source.git, &source.oci, &source.chart) {
            (Some(git), None, None) => Self::new(Medium::Git, SourceUrl::parse(&git.url)?, Reference::of(git)),
            (None, Some(oci), None) => Self::of_artifact(oci),
            (None, None, Some(chart)) => Self::of_chart(chart),
            _ => Err(Problem::not_found("set exactly one of git, oci and chart")),
        }
    }

    fn of_artifact(oci: &Oci) -> Result<Self, Problem> {
        let (url, in_url) = without_tag(&oci.url)?;
        let tag = oci.tag.as_deref().map(|tag| Reference::Tag(tag.trim().into()));
        let given = oci.digest.clone().map(Reference::Digest).or(oci.semver.clone().map(Reference::Semver)).or(tag);
        let reference = one_of(in_url, given)?.unwrap_or(Reference::Tag("latest".into()));
        Self::new(registry(oci.insecure), url, reference)
    }

    pub fn of_chart(chart: &Chart) -> Result<Self, Problem> {
        let (mut url, in_url) = without_tag(&chart.url)?;
        let (medium, name) = match (url.scheme, chart.name.as_deref().map(str::trim)) {
            (Scheme::Oci, name) => {
                if let Some(name) = name {
                    url = url.with_path(format!("{}/{name}", url.path()).trim_start_matches('/'));
                }
                (registry(chart.insecure), url.segments().last().unwrap_or_default().to_owned())
            }
            (_, Some(name)) => {
                url = SourceUrl::parse(chart.url.trim().trim_end_matches("/index.yaml"))?;
                (Medium::Index, name.to_owned())
            }
            (_, None) => return Err(Problem::not_found("a chart of a Helm repository needs its `name`").at(url)),
        };
        let given = chart.version.as_deref().map(|version| Reference::Tag(version.trim().into()));
        let reference = match one_of(in_url, given)? {
            Some(Reference::Tag(version)) => Reference::Chart { name, version: version.replace('_', "+") },
            other => other.unwrap_or(Reference::Chart { name, version: "*".into() }),
        };
        Self::new(medium, url, reference)
    }
}

fn registry(is_insecure: bool) -> Medium {
    if is_insecure { Medium::InsecureRegistry } else { Medium::Registry }
}

/// Other tools take the tag or the digest at the end of a registry's URL.
fn without_tag(text: &str) -> Result<(SourceUrl, Option<Reference>), Problem> {
    let url = SourceUrl::parse(text)?;
    let Some((path, tag)) = url.path().split_once([':', '@']).filter(|_| url.scheme == Scheme::Oci) else {
        return Ok((url, None));
    };
    let reference = match url.path().split_once('@') {
        Some((_, digest)) => Reference::Digest(digest.into()),
        None => Reference::Tag(tag.into()),
    };
    Ok((url.with_path(path), Some(reference)))
}

fn one_of(in_url: Option<Reference>, given: Option<Reference>) -> Result<Option<Reference>, Problem> {
    match (in_url, given) {
        (Some(in_url), Some(given)) if in_url != given => {
            Err(Problem::not_found(format!("the URL ends in the {in_url}, and another is given; remove one")))
        }
        (in_url, given) => Ok(in_url.or(given)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_write_a_source_gives_its_upstream_or_says_what_is_wrong() {
        let table = [
            (json!({"oci": {"url": "oci://r.test/a/b"}}), "Registry oci://r.test/a/b tag latest"),
            (
                json!({"oci": {"url": "oci://r.test:5000/a:v1", "insecure": true}}),
                "InsecureRegistry oci://r.test:5000/a tag v1",
            ),
            (json!({"oci": {"url": "oci://r.test/a:v1@sha256:0"}}), "Registry oci://r.test/a digest sha256:0"),
            (json!({"oci": {"url": "oci://r.test/a:v1", "tag": "v2"}}), "remove one"),
            (json!({"oci": {"url": "oci://r.test/a", "tag": "../b"}}), "a tag has only"),
            (json!({"oci": {"url": "https://r.test/a"}}), "written as oci://"),
            (json!({"oci": {"url": "oci://r.test"}}), "oci://HOST/PATH"),
            (
                json!({"chart": {"url": "oci://r.test/charts/shop:1.0.0_b"}}),
                "oci://r.test/charts/shop chart shop 1.0.0+b",
            ),
            (json!({"chart": {"url": "oci://r.test/charts/", "name": "shop"}}), "oci://r.test/charts/shop chart shop"),
            (
                json!({"chart": {"url": "https://r.test/index.yaml", "name": "a", "version": "^1"}}),
                "Index https://r.test/ chart a ^1",
            ),
            (json!({"chart": {"url": "https://r.test/charts"}}), "needs its `name`"),
            (json!({"git": {"url": "oci://r.test/a"}}), "URL of a registry"),
            (json!({}), "exactly one"),
        ];
        for (source, expected) in table {
            let said = match Upstream::of(&Source::deserialize(&source).unwrap()) {
                Ok(Upstream { medium, url, reference }) => format!("{medium:?} {url} {reference}"),
                Err(problem) => problem.message,
            };
            assert!(said.contains(&expected.replace("test/ ", "test ")), "{source}: {said}");
        }
    }
}
