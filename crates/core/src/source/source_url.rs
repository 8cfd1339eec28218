//! Reads the URL of a repository or a registry. A tool gets only what is written anew from these parts.

use std::fmt;

use url::{Host, Url};

use super::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scheme {
    Http,
    Https,
    Ssh,
    Oci,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceUrl {
    pub scheme: Scheme,
    pub user: Option<String>,
    /// In lower case. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    /// With no slash at its start, it is relative to the SSH user's home.
    path: String,
}

impl Scheme {
    fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https | Self::Oci => 443,
            Self::Ssh => 22,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Ssh => "ssh",
            Self::Oci => "oci",
        }
    }
}

/// The text is never repeated, as it may hold a password.
fn malformed() -> Problem {
    Problem::not_found(
        "the URL is not valid; write it as https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or oci://HOST/PATH",
    )
}

fn may_climb(path: &str) -> bool {
    path.contains("..") || path.to_ascii_lowercase().contains("%2e")
}

impl SourceUrl {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.trim();
        let mut parsed = match text.split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => Self::from_url(text)?,
            Some((authority, path)) if !authority.contains('/') && !path.contains(['@', ':']) => {
                Self::from_scp(authority, path)?
            }
            _ => return Err(malformed()),
        };
        parsed.path.truncate(parsed.path.trim_end_matches('/').len());
        let is_word = |word: &str, also: &str| {
            !word.is_empty()
                && !word.starts_with('-')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
        };
        let is_safe = is_word(&parsed.host, "._-:")
            && (parsed.scheme != Scheme::Ssh || parsed.user.as_ref().is_none_or(|user| is_word(user, "._-+")))
            && !parsed.path.starts_with('-')
            && !parsed.path.ends_with(char::is_whitespace)
            && !may_climb(&parsed.path)
            && !text.contains(|c: char| c.is_control() || c == '\\');
        if is_safe { Ok(parsed) } else { Err(malformed()) }
    }

    /// Git takes the path of `HOST:PATH` as it is, and decodes that of a URL, which is how an absolute one is written.
    fn from_scp(authority: &str, path: &str) -> Result<Self, Problem> {
        let server = Self::from_url(&format!("ssh://{authority}"))?;
        if !path.starts_with('/') {
            return Ok(Self { path: path.into(), ..server });
        }
        // Read as a URL, the path would lose its `..` before that is checked.
        if may_climb(path) {
            return Err(malformed());
        }
        let escaped = path.replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        Self::from_url(&format!("ssh://{authority}{escaped}"))
    }

    fn from_url(text: &str) -> Result<Self, Problem> {
        let url = Url::parse(text).map_err(|_| malformed())?;
        if url.password().is_some() {
            return Err(Problem::unauthorized(
                "the URL holds a password, which anybody who may read the Bundle would see; \
                 put it in a Secret, and name that in secretName",
            ));
        }
        let scheme =
            [Scheme::Http, Scheme::Https, Scheme::Ssh, Scheme::Oci].into_iter().find(|it| it.name() == url.scheme());
        let scheme = scheme.filter(|_| url.query().is_none() && url.fragment().is_none()).ok_or_else(malformed)?;
        let host = match url.host().ok_or_else(malformed)? {
            Host::Domain(name) => name.to_ascii_lowercase(),
            Host::Ipv4(address) => address.to_string(),
            Host::Ipv6(address) => address.to_string(),
        };
        let user = Some(url.username()).filter(|user| !user.is_empty()).map(Into::into);
        Ok(Self { scheme, user, host, port: url.port().unwrap_or(scheme.default_port()), path: url.path().into() })
    }

    /// The host, with its port unless that is the default.
    pub fn authority(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        if self.port == self.scheme.default_port() { host } else { format!("{host}:{}", self.port) }
    }

    /// Whether the credentials for one may go to the other.
    pub fn has_origin_of(&self, other: &Self) -> bool {
        let protocol = |url: &Self| if url.scheme == Scheme::Oci { Scheme::Https } else { url.scheme };
        (protocol(self), &self.host, self.port) == (protocol(other), &other.host, other.port)
    }

    /// Whether the other is the same server over HTTPS.
    pub fn is_secured_by(&self, other: &Self) -> bool {
        (self.scheme, self.port, other.scheme, other.port) == (Scheme::Http, 80, Scheme::Https, 443)
            && self.host == other.host
    }

    /// As for Docker, a registry on this very machine needs no TLS.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    }

    pub fn path(&self) -> &str {
        self.path.trim_start_matches('/')
    }

    pub fn with_path(&self, path: &str) -> Self {
        Self { path: format!("/{path}"), ..self.clone() }
    }

    pub fn segments(&self) -> impl Iterator<Item = &str> {
        self.path.strip_suffix(".git").unwrap_or(&self.path).split('/').filter(|segment| !segment.is_empty())
    }

    /// The same for the ways in which one repository is commonly written, over HTTPS and SSH.
    pub fn repository(&self) -> String {
        self.segments().fold(self.authority(), |so_far, segment| so_far + "/" + &segment.to_ascii_lowercase())
    }
}

/// It leaves out the user of an HTTP URL, which may be a token.
impl fmt::Display for SourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user.as_ref().filter(|_| self.scheme == Scheme::Ssh);
        let user = user.map(|user| format!("{user}@")).unwrap_or_default();
        if self.path.is_empty() || self.path.starts_with('/') {
            write!(f, "{}://{user}{}{}", self.scheme.name(), self.authority(), self.path)
        } else {
            write!(f, "{user}{}:{}", self.authority(), self.path)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle::SourceReason;

    #[test]
    fn a_url_is_written_anew_and_names_its_repository() {
        let table = [
            (" https://Git.Example.com:443/Acme/deploy.git/\n", "https://git.example.com/Acme/deploy.git"),
            ("https://token@git.example.com/acme/deploy", "https://git.example.com/acme/deploy"),
            ("git@git.example.com:acme/deploy.git", "git@git.example.com:acme/deploy.git"),
            ("ssh://git@git.example.com/acme/deploy", "ssh://git@git.example.com/acme/deploy"),
        ];
        for (given, written) in table {
            let url = SourceUrl::parse(given).unwrap();
            assert_eq!((url.to_string().as_str(), url.repository().as_str()), (written, "git.example.com/acme/deploy"));
        }
        assert_eq!(SourceUrl::parse("http://0xa9fea9fe/a").unwrap().host, "169.254.169.254");
        assert_eq!(SourceUrl::parse("ssh://[::1]:2222/a").unwrap().to_string(), "ssh://[::1]:2222/a");
    }

    #[test]
    fn a_path_after_a_colon_is_written_so_that_git_and_trueup_read_the_same_path() {
        let table = [
            ("host:/srv/d\u{e9}p\u{f4}t", "ssh://host/srv/d%C3%A9p%C3%B4t"),
            ("host:/srv/a b?#", "ssh://host/srv/a%20b%3F%23"),
            ("host:/srv/a%20b", "ssh://host/srv/a%2520b"),
            ("host:d\u{e9}p\u{f4}t%20", "host:d\u{e9}p\u{f4}t%20"),
        ];
        for (given, written) in table {
            let url = SourceUrl::parse(given).unwrap();
            assert_eq!(url.to_string(), written);
            assert_eq!(SourceUrl::parse(written).unwrap(), url);
        }
        assert!(SourceUrl::parse("host:a /").is_err());
    }

    #[test]
    fn what_could_reach_a_file_or_run_a_command_is_refused_and_not_repeated() {
        let table = [
            "file:///etc/hunter2",
            "/srv/hunter2",
            "ext::sh -c hunter2",
            "git://example.com/hunter2",
            "ssh://-oProxyCommand=hunter2/a",
            "ssh://-hunter2@example.com/a",
            "example.com:-hunter2",
            "example.com:a/../hunter2",
            "example.com:/a/../hunter2",
            "example.com:/a/%2E%2e/hunter2",
            "https://example.com/a/..%2fhunter2",
            "https://example.com/a?token=hunter2",
            "https://example.com\\@hunter2/a",
            "me:hunter2@example.com/a",
        ];
        for given in table {
            let problem = SourceUrl::parse(given).unwrap_err();
            assert!(problem.reason == SourceReason::NotFound && !problem.message.contains("hunter2"), "{given}");
        }
        let problem = SourceUrl::parse("https://me:hunter2@example.com/a").unwrap_err();
        assert!(problem.message.contains("secretName") && !problem.message.contains("hunter2"));
    }
}
