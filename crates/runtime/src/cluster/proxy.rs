//! Opens a connection to the API server's port, through the proxy that kubectl would use.

use std::net::IpAddr;

use anyhow::{Context, bail};
use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

/// TLS at this level is that to the proxy.
pub(super) type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

pub(super) struct Proxy(Intercept);

impl Proxy {
    /// The kubeconfig's `proxy-url`, or else what `variable` says of the environment.
    pub fn of(config: &kube::Config, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let server = &config.cluster_url;
        let matched = |proxy: &str, except: &str| Matcher::builder().all(proxy).no(except).build().intercept(server);
        // Its URL may hold a password.
        let unusable = |source: &str| format!("{source} is not a URL of http, https or socks5; correct it");
        if let Some(url) = &config.proxy_url {
            return Ok(Some(Self(matched(&url.to_string(), "").with_context(|| unusable("proxy-url"))?)));
        }
        let variable = |name: &str| {
            [name.to_owned(), name.to_lowercase()].iter().filter_map(|name| variable(name)).find(|set| !set.is_empty())
        };
        let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        if is_loopback(server) {
            return Ok(None);
        }
        let Some(url) = variable(name) else { return Ok(None) };
        matched(&url, "").with_context(|| unusable(name))?;
        Ok(matched(&url, &exceptions(&variable("NO_PROXY").unwrap_or_default(), server)).map(Self))
    }

    /// Without its user and password.
    pub fn url(&self) -> String {
        self.0.uri().to_string().trim_end_matches('/').into()
    }

    /// `tls` is for a proxy that speaks it.
    pub fn dialer(&self, tcp: HttpConnector, tls: rustls::ClientConfig) -> anyhow::Result<Dialer> {
        let url = self.0.uri().clone();
        match url.scheme_str() {
            Some("http" | "https") => {
                let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
                let mut tunnel = Tunnel::new(url, to_proxy.wrap_connector(tcp));
                if let Some(authorization) = self.0.basic_auth() {
                    tunnel = tunnel.with_auth(authorization.clone());
                }
                Ok(Dialer::new(tunnel.map_err(BoxError::from)))
            }
            Some("socks5" | "socks5h") => {
                let mut socks = SocksV5::new(url, tcp);
                if let Some((user, password)) = self.0.raw_auth() {
                    socks = socks.with_auth(user.into(), password.into());
                }
                Ok(Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)))
            }
            _ => bail!("the proxy {} speaks neither http, https nor socks5; use one that does", self.url()),
        }
    }
}

pub(super) fn direct(tcp: HttpConnector) -> Dialer {
    Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// NO_PROXY without what Go knows and hyper does not: an entry with a port, one that starts with `*.`, and `*` for addresses.
fn exceptions(no_proxy: &str, server: &Uri) -> String {
    let port = format!(":{}", server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 }));
    let entries = no_proxy.split(',').map(str::trim).map(|entry| match entry {
        "*" => "*,0.0.0.0/0,::/0",
        _ => entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*').trim_matches(['[', ']']),
    });
    entries.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_the_one_that_kubectl_would_use() {
        const PROXY: Option<&str> = Some("http://proxy.test:3128");
        let table = [
            ("https://api.example.test", None, "HTTPS_PROXY=http://user:secret@proxy.test:3128", PROXY),
            ("https://api.example.test", None, "HTTPS_PROXY= https_proxy=proxy.test:3128", PROXY),
            ("https://api.example.test", None, "HTTP_PROXY=proxy.test:3128 ALL_PROXY=proxy.test:3128", None),
            ("http://api.example.test", None, "HTTP_PROXY=proxy.test:3128", PROXY),
            ("https://api.example.test", None, "HTTPS_PROXY=proxy.test:3128 no_proxy=a,.example.test", None),
            ("https://api.example.test", None, "HTTPS_PROXY=proxy.test:3128 NO_PROXY=*.example.test", None),
            ("https://api.example.test:6443", None, "HTTPS_PROXY=proxy.test:3128 NO_PROXY=example.test:6443", None),
            ("https://api.example.test:6443", None, "HTTPS_PROXY=proxy.test:3128 NO_PROXY=example.test:443", PROXY),
            ("https://192.0.2.1:6443", None, "HTTPS_PROXY=proxy.test:3128 NO_PROXY=192.0.2.0/24", None),
            ("https://192.0.2.1:6443", None, "HTTPS_PROXY=proxy.test:3128 NO_PROXY=*", None),
            ("https://127.0.0.2:6443", None, "HTTPS_PROXY=proxy.test:3128", None),
            ("https://[::1]:6443", None, "HTTPS_PROXY=ftp://nonsense", None),
            ("https://localhost:6443", PROXY, "HTTPS_PROXY=other.test NO_PROXY=*", PROXY),
        ];
        for (server, proxy_url, environment, expected) in table {
            let mut config = kube::Config::new(server.parse().unwrap());
            config.proxy_url = proxy_url.map(|url| url.parse().unwrap());
            let variable = |name: &str| {
                environment.split(' ').find_map(|set| set.strip_prefix(&format!("{name}="))).map(Into::into)
            };
            let found = Proxy::of(&config, variable).unwrap().map(|proxy| proxy.url());
            assert_eq!(found.as_deref(), expected, "{server} {environment}");
        }
    }
}
