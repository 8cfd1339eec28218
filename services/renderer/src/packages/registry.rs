//! Reads one repository of an OCI registry.

use std::fs::File;
use std::sync::Arc;

use reqwest::header::{ACCEPT, HeaderName, LINK, WWW_AUTHENTICATE};
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;
use trueup_core::bundle::SourceReason;
use trueup_core::kubernetes::object::{items, text};
use trueup_core::source::Problem;
use trueup_core::source::credentials::Credentials;
use trueup_core::source::oci::{self, Descriptor, Manifest, TokenService, not_a_registry};
use trueup_core::source::range::{Range, is_exact};
use trueup_core::source::reference::Reference;
use trueup_core::source::select::MOST_BYTES;
use trueup_core::source::source_url::SourceUrl;

use super::web::{Call, Web, document, header, successful};

const MOST_PAGES: usize = 200;

pub struct Registry {
    web: Arc<Web>,
    url: SourceUrl,
    credentials: Credentials,
    scheme: Scheme,
    /// What the registry has last accepted.
    authorization: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Https,
    Http,
    /// Plain HTTP is allowed, and is tried first.
    Unknown,
}

fn no_repository() -> Problem {
    Problem::not_found("there is no such repository, or these credentials may not see it; check the URL")
}

fn mismatch() -> Problem {
    Problem::unreachable("the registry has given other content than its digest says")
}

impl Registry {
    pub fn new(web: Arc<Web>, url: SourceUrl, credentials: Credentials, is_insecure: bool) -> Self {
        let scheme = if is_insecure { Scheme::Unknown } else { Scheme::Https };
        Self { web, url, credentials, scheme, authorization: None }
    }

    /// The tag or the digest that a reference means, and the digest of its manifest.
    pub async fn resolve(&mut self, reference: &Reference) -> Result<(String, String), Problem> {
        let name = match reference {
            Reference::Digest(digest) => return Ok((digest.clone(), digest.clone())),
            Reference::Tag(tag) => tag.clone(),
            Reference::Chart { version, .. }
                if is_exact(version)
                    && let Some(digest) = self.digest_of(version).await? =>
            {
                return Ok((version.clone(), digest));
            }
            Reference::Semver(range) | Reference::Chart { version: range, .. } => {
                let tags = self.tags().await?;
                Range::read(range)?
                    .highest_tag(tags.iter().map(String::as_str))
                    .ok_or_else(|| reference.is_missing())?
                    .into()
            }
            _ => return Err(reference.is_missing()),
        };
        let digest = self.digest_of(&name).await?.ok_or_else(|| reference.is_missing())?;
        Ok((name, digest))
    }

    /// HEAD does not count against Docker Hub's limit on pulls.
    async fn digest_of(&mut self, tag: &str) -> Result<Option<String>, Problem> {
        let path = format!("manifests/{}", tag.replace('+', "_"));
        let response = self.send(Method::HEAD, &path).await?;
        let digest =
            header(&response, HeaderName::from_static("docker-content-digest")).filter(|it| oci::is_digest(it));
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::OK if digest.is_some() => Ok(digest.map(Into::into)),
            _ => Ok(Some(document(successful(self.send(Method::GET, &path).await?, not_a_registry)?).await?.1)),
        }
    }

    async fn tags(&mut self) -> Result<Vec<String>, Problem> {
        let mut tags = Vec::new();
        let mut query = String::new();
        for _ in 0..MOST_PAGES {
            let response = successful(self.send(Method::GET, &format!("tags/list{query}")).await?, no_repository)?;
            let next = header(&response, LINK)
                .and_then(oci::next_page)
                .and_then(|next| Some(next[next.find('?')?..].to_owned()));
            let page: Value = serde_json::from_slice(&document(response).await?.0).map_err(|_| not_a_registry())?;
            let versions = items(&page["tags"]).iter().map(text).filter(|tag| oci::is_tag(tag) && tag.contains('.'));
            tags.extend(versions.map(|tag| tag.replace('_', "+")));
            match next {
                None => return Ok(tags),
                Some(_) if tags.len() > 1_000_000 => break,
                Some(next) => query = next,
            }
        }
        Err(Problem::render_failed("it has too many tags to list; follow one by name"))
    }

    /// The manifest at a tag or a digest, or the index of `referrers/DIGEST`.
    pub async fn manifest(&mut self, collection: &str, name: &str) -> Result<Option<Manifest>, Problem> {
        let response = self.send(Method::GET, &format!("{collection}/{name}")).await?;
        let (bytes, digest) = match successful(response, no_repository) {
            Err(problem) if problem.reason == SourceReason::NotFound => return Ok(None),
            response => document(response?).await?,
        };
        if collection == "manifests" && oci::is_digest(name) && digest != name {
            return Err(mismatch());
        }
        Manifest::read(&bytes).map(Some)
    }

    async fn blob(&mut self, layer: &Descriptor) -> Result<Response, Problem> {
        let response = self.send(Method::GET, &format!("blobs/{}", layer.digest)).await?;
        successful(response, || Problem::not_found("the registry lacks a layer of it; push it again"))
    }

    pub async fn layer(&mut self, layer: &Descriptor) -> Result<File, Problem> {
        let response = self.blob(layer).await?;
        let (file, digest) = self.web.download(response, MOST_BYTES).await?;
        if digest == layer.digest { Ok(file) } else { Err(mismatch()) }
    }

    pub async fn small_layer(&mut self, layer: &Descriptor) -> Result<Vec<u8>, Problem> {
        let (bytes, digest) = document(self.blob(layer).await?).await?;
        if digest == layer.digest { Ok(bytes) } else { Err(mismatch()) }
    }

    async fn send(&mut self, method: Method, path: &str) -> Result<Response, Problem> {
        if self.scheme == Scheme::Unknown {
            // A server that wants TLS answers plain HTTP with 400, or not at all.
            let plain = self.web.send(Call::get(self.at("http", "")?, None)).await;
            if plain.as_ref().is_ok_and(|response| response.status() != StatusCode::BAD_REQUEST) {
                self.scheme = Scheme::Http;
            } else {
                let secure = self.web.send(Call::get(self.at("https", "")?, None)).await;
                secure.map_err(|problem| plain.err().unwrap_or(problem))?;
                self.scheme = Scheme::Https;
            }
        }
        let url = self
            .at(if self.scheme == Scheme::Http { "http" } else { "https" }, &format!("{}/{path}", self.url.path()))?;
        let response = self.send_once(method.clone(), &url).await?;
        // A challenge from where a redirect has led is not the registry's.
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != url.origin() {
            return Ok(response);
        }
        let given = self.credentials.authorization.clone();
        self.authorization = match header(&response, WWW_AUTHENTICATE).and_then(TokenService::read) {
            Some(service) if given.as_ref().is_none_or(|it| it.starts_with("Basic ")) => {
                Some(self.token(service, &url).await?)
            }
            _ => given,
        };
        self.send_once(method, &url).await
    }

    fn at(&self, scheme: &str, path: &str) -> Result<Url, Problem> {
        Url::parse(&format!("{scheme}://{}/v2/{path}", oci::api_host(&self.url.authority())))
            .map_err(|_| not_a_registry())
    }

    async fn send_once(&self, method: Method, url: &Url) -> Result<Response, Problem> {
        let url = url.clone();
        let authorization = self.authorization.as_deref();
        self.web.send(Call { method, url, authorization, header: Some((ACCEPT, oci::MANIFEST_TYPES)) }).await
    }

    /// A registry may name any host for its tokens, so the login goes along only to one that it was given for.
    async fn token(&self, TokenService { realm, service }: TokenService, registry: &Url) -> Result<String, Problem> {
        let is_as_secure = |realm: &Url| realm.scheme() == "https" || self.scheme == Scheme::Http;
        let realm = Url::parse(&realm).ok().filter(is_as_secure);
        let mut realm = realm.ok_or_else(|| Problem::unauthorized("the registry's tokens do not come over HTTPS"))?;
        let host = realm.authority().rsplit('@').next().unwrap_or_default().to_owned();
        let own = self.credentials.authorization.as_ref();
        let is_own = realm.origin() == registry.origin() || oci::is_known_token_host(registry.authority(), &host);
        let login = if is_own { own } else { own.and(self.credentials.registries.get(&host)) };
        let scope = format!("repository:{}:pull", self.url.path());
        realm.query_pairs_mut().extend_pairs(service.map(|it| ("service", it))).append_pair("scope", &scope);
        let response = self.web.send(Call::get(realm, login.map(String::as_str))).await?;
        let response = successful(response, not_a_registry).map_err(|problem| match problem.reason {
            SourceReason::Unauthorized if own.is_some() && login.is_none() => Problem::unauthorized(format!(
                "its tokens come from another host, {host}, which is not given the credentials; \
                 if that is right, add a login for it to the Secret's .dockerconfigjson"
            )),
            _ => problem,
        })?;
        let reply: Value = serde_json::from_slice(&document(response).await?.0).map_err(|_| not_a_registry())?;
        let token = reply["token"].as_str().or(reply["access_token"].as_str()).ok_or_else(not_a_registry)?;
        Ok(format!("Bearer {token}"))
    }
}
