//! Reads what an OCI registry answers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::Problem;

pub const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";

const DOCKER_HUB: &str = "registry-1.docker.io";
/// Registries whose tokens come from another host of the same owner.
const TOKEN_HOSTS: [(&str, &str); 2] = [(DOCKER_HUB, "auth.docker.io"), ("registry.gitlab.com", "gitlab.com")];

const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const CHART_CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";

pub fn is_digest(text: &str) -> bool {
    let digits = text.strip_prefix("sha256:").unwrap_or_default();
    digits.len() == 64 && digits.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

/// A tag may be given with the `+` of a version, which a registry spells as `_`.
pub fn is_tag(text: &str) -> bool {
    let is_allowed = |c: u8| c.is_ascii_alphanumeric() || b"_.-+".contains(&c);
    (1..=128).contains(&text.len()) && !text.starts_with(['.', '-']) && text.bytes().all(is_allowed)
}

pub fn is_repository_name(path: &str) -> bool {
    let is_allowed = |c: u8| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.' | b'-');
    path.split('/').all(|segment| !segment.is_empty() && segment.bytes().all(is_allowed))
}

/// Docker Hub goes by several names.
pub fn api_host(host: &str) -> &str {
    if matches!(host, "docker.io" | "index.docker.io") { DOCKER_HUB } else { host }
}

/// Whether a registry's login may go to the host from which it says that its tokens come.
pub fn is_known_token_host(registry: &str, realm: &str) -> bool {
    TOKEN_HOSTS.contains(&(registry, realm))
}

/// The manifest of an artifact, or an index of manifests.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    config: Descriptor,
    pub layers: Vec<Descriptor>,
    pub manifests: Vec<Descriptor>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub artifact_type: String,
    pub digest: String,
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    /// The name of the file that a layer holds.
    pub fn title(&self) -> Option<&str> {
        self.annotations.get("org.opencontainers.image.title").map(String::as_str)
    }
}

impl Manifest {
    pub fn read(bytes: &[u8]) -> Result<Self, Problem> {
        let is_sound = |it: &Self| it.layers.iter().chain(&it.manifests).all(|part| is_digest(&part.digest));
        serde_json::from_slice(bytes).ok().filter(is_sound).ok_or_else(not_a_registry)
    }

    /// The archive of the chart, if this is what `helm push` makes.
    pub fn chart_layer(&self) -> Option<&Descriptor> {
        let is_chart = |layer: &&Descriptor| CHART_LAYERS.contains(&layer.media_type.as_str());
        if self.config.media_type != CHART_CONFIG {
            return None;
        }
        self.layers.iter().find(is_chart)
    }

    /// The commit that it says it is made from.
    pub fn revision(&self) -> Option<&str> {
        self.annotations.get("org.opencontainers.image.revision").map(String::as_str)
    }
}

pub fn not_a_registry() -> Problem {
    Problem::not_found("the server does not answer as an OCI registry does; check the URL")
}

/// Where a token is to be had, by the header `WWW-Authenticate`.
#[derive(Debug, PartialEq)]
pub struct TokenService {
    pub realm: String,
    pub service: Option<String>,
}

impl TokenService {
    pub fn read(challenge: &str) -> Option<Self> {
        static PARAMETER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(\w+)=(?:"([^"]*)"|([^,\s]*))"#).expect("the pattern is valid"));
        let (scheme, parameters) = challenge.trim().split_once(' ')?;
        let parameter = |name: &str| {
            let found = PARAMETER.captures_iter(parameters).find(|found| found[1].eq_ignore_ascii_case(name))?;
            Some(found.get(2).or(found.get(3))?.as_str().to_owned())
        };
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        let realm = parameter("realm")?;
        Some(Self { realm, service: parameter("service") })
    }
}

/// The next page of a list, by the header `Link`.
pub fn next_page(link: &str) -> Option<&str> {
    let next = link.split(',').find(|part| part.contains("rel=\"next\"") || part.contains("rel=next"))?;
    Some(next.split_once('<')?.1.split_once('>')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_give_the_token_service_and_the_next_page() {
        let read =
            TokenService::read(r#"Bearer scope="repository:a:pull,push", Realm="https://a.test/t?x=1",service=reg"#);
        assert_eq!(read, Some(TokenService { realm: "https://a.test/t?x=1".into(), service: Some("reg".into()) }));
        assert_eq!(TokenService::read(r#"Basic realm="https://a.test""#), None);
        assert_eq!(
            next_page(r#"</a>; rel="prev", </v2/a/tags/list?last=b>; rel="next""#),
            Some("/v2/a/tags/list?last=b")
        );
    }

    #[test]
    fn a_manifest_cannot_name_a_path_as_a_digest() {
        assert!(Manifest::read(br#"{"layers": [{"digest": "sha256:../../other"}]}"#).is_err());
        assert!(Manifest::read(b"<html>").is_err());
    }
}
