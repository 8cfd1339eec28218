//! Makes HTTP requests past the guard, bounded in time and size. A credential goes only where a request began.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, HeaderName, LOCATION};
use reqwest::{Certificate, Client, Method, Response, StatusCode, Url, redirect};
use sha2::{Digest, Sha256};
use trueup_core::bundle::SourceReason;
use trueup_core::source::Problem;
use trueup_runtime::describe;
use trueup_runtime::metrics::{PLAIN, REGISTRY_REQUESTS};

use crate::Shared;
use crate::transport::io_problem;

const SILENCE: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(120);
const MOST_REDIRECTS: usize = 5;
/// Of a manifest, a token, a signature or a page of tags.
const MOST_DOCUMENT_BYTES: usize = 4 << 20;

pub struct Web {
    pub shared: Arc<Shared>,
    certificate_authority: Option<String>,
    /// For HTTP, which must work on a system with no certificates, and for HTTPS.
    clients: [OnceLock<Result<Client, Problem>>; 2],
}

pub struct Call<'a> {
    pub method: Method,
    pub url: Url,
    pub authorization: Option<&'a str>,
    pub header: Option<(HeaderName, &'a str)>,
}

impl<'a> Call<'a> {
    pub fn get(url: Url, authorization: Option<&'a str>) -> Self {
        Self { method: Method::GET, url, authorization, header: None }
    }
}

struct Guarded(Arc<Shared>);

impl Resolve for Guarded {
    fn resolve(&self, name: Name) -> Resolving {
        let shared = self.0.clone();
        Box::pin(async move {
            let addresses = shared.guard.addresses(name.as_str()).await.map_err(|problem| problem.message)?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

/// The URL is left out, as that of a redirect may hold a signature.
fn failed(error: reqwest::Error) -> Problem {
    if error.is_timeout() {
        return Problem::unreachable("the server has not answered in time");
    }
    match describe(&error.without_url()) {
        why if why.contains("certificate") => {
            Problem::unreachable(format!("{why}; for a private CA, put its certificate in the Secret as ca.crt"))
        }
        why if why.contains("InvalidContentType") => {
            Problem::unreachable("the server does not speak TLS; for a registry over plain HTTP, set `insecure`")
        }
        why => Problem::unreachable(why),
    }
}

impl Web {
    pub fn new(shared: Arc<Shared>, certificate_authority: Option<String>) -> Self {
        Self { shared, certificate_authority, clients: Default::default() }
    }

    fn client(&self, is_secure: bool) -> Result<Client, Problem> {
        let build = || {
            trueup_runtime::tls::provider();
            let own =
                Certificate::from_pem_bundle(self.certificate_authority.as_deref().unwrap_or_default().as_bytes());
            let own = own.map_err(|_| Problem::unauthorized("the Secret's ca.crt is not a certificate in PEM"))?;
            let builder =
                if is_secure { Client::builder().tls_certs_merge(own) } else { Client::builder().tls_certs_only([]) };
            let builder = builder.dns_resolver(Guarded(self.shared.clone())).redirect(redirect::Policy::none());
            let builder = builder.user_agent(concat!("trueup/", env!("CARGO_PKG_VERSION"))).pool_max_idle_per_host(1);
            builder.connect_timeout(SILENCE).read_timeout(SILENCE).timeout(TIMEOUT).build().map_err(failed)
        };
        self.clients[usize::from(is_secure)].get_or_init(build).clone()
    }

    /// Follows redirects, and returns the first other answer.
    pub async fn send(&self, call: Call<'_>) -> Result<Response, Problem> {
        let mut url = call.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            self.check(&url).await?;
            let mut request = self.client(url.scheme() == "https")?.request(call.method.clone(), url.clone());
            let authorization = call.authorization.filter(|_| url.origin() == call.url.origin());
            for (name, value) in
                authorization.map(|value| (AUTHORIZATION, value)).into_iter().chain(call.header.clone())
            {
                request = request.header(name, value);
            }
            REGISTRY_REQUESTS.with_label_values(PLAIN).inc();
            let place = self.shared.pace.place().await;
            let response = request.send().await.map_err(failed)?;
            drop(place);
            let target = header(&response, LOCATION).filter(|_| response.status().is_redirection());
            match target.and_then(|target| url.join(target).ok()) {
                None => return Ok(response),
                Some(target) if url.scheme() == "https" && target.scheme() != "https" => {
                    return Err(Problem::unauthorized(
                        "the server redirects from HTTPS to plain HTTP, which is not followed",
                    ));
                }
                Some(target) => url = target,
            }
        }
        Err(Problem::not_found("the server keeps redirecting"))
    }

    /// An address in a URL goes past the resolver, and so does any host behind a proxy.
    async fn check(&self, url: &Url) -> Result<(), Problem> {
        let is_plain = matches!(url.scheme(), "http" | "https") && url.password().is_none();
        let host = url.host_str().filter(|_| is_plain);
        let host = host.ok_or_else(|| Problem::not_found("the server names a URL that is not one of HTTP or HTTPS"))?;
        match self.shared.guard.addresses(host.trim_matches(['[', ']'])).await {
            Err(problem) if problem.reason != SourceReason::Unreachable => Err(problem),
            _ => Ok(()),
        }
    }

    /// Stores a body, and returns it with its digest.
    pub async fn download(&self, response: Response, most_bytes: usize) -> Result<(File, String), Problem> {
        let mut file = tempfile::tempfile_in(self.shared.folder.path()).map_err(io_problem)?;
        let digest = copy(response, &mut file, most_bytes).await?;
        Ok((file, digest))
    }
}

pub fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// What a server says is left out, as that may be a page of some other service.
pub fn successful(response: Response, missing: impl FnOnce() -> Problem) -> Result<Response, Problem> {
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Problem::unauthorized(
            "the server wants other credentials; check the URL, and the Secret in secretName",
        )),
        status if matches!(status.as_u16(), 408 | 429 | 500..) => {
            Err(Problem::unreachable(format!("the server answers {status}")))
        }
        _ => Err(missing()),
    }
}

/// A small body, with its digest.
pub async fn document(response: Response) -> Result<(Vec<u8>, String), Problem> {
    let mut bytes = Vec::new();
    let digest = copy(response, &mut bytes, MOST_DOCUMENT_BYTES).await?;
    Ok((bytes, digest))
}

async fn copy(mut response: Response, sink: &mut (impl Write + Send), most_bytes: usize) -> Result<String, Problem> {
    let too_large = || Problem::render_failed(format!("the server's answer is over {} MiB", most_bytes >> 20));
    if response.content_length().is_some_and(|length| length > most_bytes as u64) {
        return Err(too_large());
    }
    let mut digest = Sha256::new();
    let mut left = most_bytes;
    while let Some(piece) = response.chunk().await.map_err(failed)? {
        left = left.checked_sub(piece.len()).ok_or_else(too_large)?;
        digest.update(&piece);
        sink.write_all(&piece).map_err(io_problem)?;
    }
    Ok(format!("sha256:{}", hex::encode(digest.finalize())))
}
