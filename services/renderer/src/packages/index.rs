//! Keeps the `index.yaml` of a Helm repository on disk, and finds charts in it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::sync::Arc;

use reqwest::header::{ETAG, IF_NONE_MATCH};
use reqwest::{StatusCode, Url};
use trueup_core::source::Problem;
use trueup_core::source::chart::index::{self, Release};
use trueup_core::source::reference::Reference;
use trueup_core::source::select::MOST_BYTES;
use trueup_core::source::source_url::SourceUrl;

use super::web::{Call, Web, header, successful};
use crate::transport::io_problem;

const MOST_INDEX_BYTES: usize = 256 << 20;

pub struct Index {
    web: Arc<Web>,
    url: Url,
    authorization: Option<String>,
    copy: Option<Copy>,
}

struct Copy {
    file: File,
    digest: String,
    etag: Option<String>,
    found: HashMap<Reference, Result<Release, Problem>>,
}

fn no_index() -> Problem {
    Problem::not_found("there is no index.yaml; give the URL that `helm repo add` takes")
}

impl Index {
    pub fn new(web: Arc<Web>, url: &SourceUrl, authorization: Option<String>) -> Result<Self, Problem> {
        let url = Url::parse(&format!("{url}/index.yaml")).map_err(|_| no_index())?;
        Ok(Self { web, url, authorization, copy: None })
    }

    /// `Last-Modified` is not used, since it misses a second change within one second.
    pub async fn refresh(&mut self) -> Result<(), Problem> {
        let known = self.copy.as_ref().and_then(|copy| copy.etag.as_deref());
        let call = Call::get(self.url.clone(), self.authorization.as_deref());
        let response = self.web.send(Call { header: known.map(|etag| (IF_NONE_MATCH, etag)), ..call }).await?;
        if response.status() == StatusCode::NOT_MODIFIED && known.is_some() {
            return Ok(());
        }
        let etag = header(&response, ETAG).map(Into::into);
        let (file, digest) = self.web.download(successful(response, no_index)?, MOST_INDEX_BYTES).await?;
        let found = self.copy.take().filter(|copy| copy.digest == digest).map(|copy| copy.found).unwrap_or_default();
        self.copy = Some(Copy { file, digest, etag, found });
        Ok(())
    }

    /// The release's URL is absolute.
    pub async fn find(&mut self, reference: &Reference) -> Result<Release, Problem> {
        let (Some(copy), Reference::Chart { name, version }) = (&mut self.copy, reference.clone()) else {
            return Err(reference.is_missing());
        };
        if !copy.found.contains_key(reference) {
            let mut file = copy.file.try_clone().map_err(io_problem)?;
            let search = tokio::task::spawn_blocking(move || {
                file.rewind().map_err(io_problem)?;
                index::find(BufReader::with_capacity(64 << 10, file), &name, &version)
            });
            let found = search.await.map_err(|error| Problem::unreachable(error.to_string()))?;
            copy.found.insert(reference.clone(), found.and_then(|found| found.ok_or_else(|| reference.is_missing())));
        }
        let release = copy.found[reference].clone()?;
        let url = self.url.join(&release.url).map_err(|_| Problem::not_found("the index gives no valid URL for it"))?;
        Ok(Release { url: url.into(), ..release })
    }

    /// The archive, with its digest.
    pub async fn download(&self, release: &Release) -> Result<(File, String), Problem> {
        let missing = || Problem::not_found("the index lists it, and the server does not have it");
        let url = Url::parse(&release.url).map_err(|_| missing())?;
        let authorization = self.authorization.as_deref().filter(|_| url.origin() == self.url.origin());
        let response = successful(self.web.send(Call::get(url, authorization)).await?, missing)?;
        let (file, digest) = self.web.download(response, MOST_BYTES).await?;
        if release.digest.as_ref().is_some_and(|listed| *listed != digest) {
            return Err(Problem::render_failed(
                "its archive has another digest than the index says; run `helm repo index`",
            ));
        }
        Ok((file, digest))
    }
}
