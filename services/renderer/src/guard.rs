//! Decides which address a host name may stand for. git and ssh are then given that address, and resolve nothing.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ipnet::IpNet;
use trueup_core::source::Problem;

pub type Resolver = Arc<dyn Fn(&str) -> std::io::Result<Vec<IpAddr>> + Send + Sync>;

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);

/// Link-local addresses, also behind NAT64; the clouds' metadata services outside those; and what is no one host.
static ALWAYS_DENIED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let networks = "169.254.0.0/16 fe80::/10 64:ff9b::a9fe:0/112 fd00:ec2::/32 fd20:ce::254/128 100.100.100.200/32 \
        168.63.129.16/32 0.0.0.0/8 ::/128 224.0.0.0/3 ff00::/8";
    networks.split(' ').filter_map(|network| network.parse().ok()).collect()
});

pub fn system_resolver(host: &str) -> std::io::Result<Vec<IpAddr>> {
    Ok((host, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
}

pub(crate) struct Guard {
    denied: Vec<IpNet>,
    resolver: Resolver,
}

impl Guard {
    pub fn new(denied: Vec<IpNet>, resolver: Resolver) -> Self {
        Self { denied, resolver }
    }

    /// Its addresses, those of IPv4 first. If one of them is denied, so is the host.
    pub async fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, Problem> {
        let mut addresses = match host.parse() {
            Ok(address) => vec![address],
            Err(_) => self.resolve(host).await?,
        };
        let is_denied = |address: &&IpAddr| {
            ALWAYS_DENIED.iter().chain(&self.denied).any(|network| network.contains(&address.to_canonical()))
        };
        if let Some(address) = addresses.iter().find(is_denied) {
            return Err(Problem::unauthorized(format!(
                "trueup refuses to connect to {address}, since that is a link-local or metadata address, \
                 or in the renderer's TRUEUP_DENIED_NETWORKS"
            )));
        }
        addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(addresses)
    }

    async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, Problem> {
        let resolver = self.resolver.clone();
        let name = host.to_owned();
        match tokio::time::timeout(RESOLVE_TIMEOUT, tokio::task::spawn_blocking(move || resolver(&name))).await {
            Ok(Ok(Ok(addresses))) if !addresses.is_empty() => Ok(addresses),
            _ => Err(Problem::unreachable(format!("the name {host} cannot be resolved"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing connects here.
    #[tokio::test]
    async fn a_host_is_denied_if_any_of_its_addresses_is() {
        let resolver = |host: &str| Ok(host.split('+').filter_map(|address| address.parse().ok()).collect());
        let guard = Guard::new(vec!["10.9.0.0/16".parse().unwrap()], Arc::new(resolver));
        let denied =
            ["169.254.169.254", "::ffff:169.254.0.1", "fe80::1", "fd00:ec2::254", "0.0.0.0", "10.0.0.1+10.9.0.1"];
        for host in denied {
            assert!(guard.addresses(host).await.unwrap_err().message.contains("link-local"), "{host}");
        }
        for host in ["127.0.0.1", "::1", "10.0.0.1+fd12::1", "192.168.1.1"] {
            assert!(guard.addresses(host).await.is_ok(), "{host}");
        }
    }
}
