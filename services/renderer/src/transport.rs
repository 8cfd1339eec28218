//! Runs the git commands that reach a server. No credential is ever an argument.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use trueup_core::bundle::SourceReason;
use trueup_core::source::Problem;
use trueup_core::source::credentials::Credentials;
use trueup_core::source::scrub::Scrubber;
use trueup_core::source::source_url::{Scheme, SourceUrl};
use trueup_runtime::metrics;

use crate::git_errors::{self, explain};
use crate::{Shared, tool};

const LIST_TIMEOUT: Duration = Duration::from_secs(15);
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
const QUICK_FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_LISTING_BYTES: usize = 16 << 20;
const MOST_REDIRECTS: usize = 3;

/// A repository that has been renamed may be replaced by another at its old URL.
const REDIRECT_LASTS: Duration = Duration::from_mins(10);

const PROXIES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
const INHERITED: [&str; 6] =
    ["NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_EXEC_PATH", "GIT_SSL_CAINFO"];

const CONFIG: &str = "\
[core]
\trepositoryFormatVersion = 0
\tbare = true
\tfsync = none
\tbigFileThreshold = 16m
\tpackedGitLimit = 256m
\tpackedGitWindowSize = 32m
[advice]
\tfetchShowForcedUpdates = false
[fetch]
\tunpackLimit = 1
[gc]
\tauto = 0
\tautoDetach = false
\twriteCommitGraph = false
[maintenance]
\tauto = false
[pack]
\tthreads = 1
\twindowMemory = 64m
\twriteReverseIndex = false
[http]
\tfollowRedirects = false
\tlowSpeedLimit = 1
\tlowSpeedTime = 15
";

/// How many commits a fetch brings for each ref.
#[derive(Clone, Copy)]
pub enum Depth {
    One,
    /// All since those that are there. That saves a request, but a merge or a force push may bring all of history.
    SinceLast,
}

pub struct Transport {
    shared: Arc<Shared>,
    /// It holds the bare repository, and the credentials that must be files.
    home: PathBuf,
    /// Where the repository is, after any redirect.
    url: SourceUrl,
    /// The URL as it was given, and when a redirect led away from it.
    redirected_from: Option<(SourceUrl, Instant)>,
    credentials: Credentials,
}

pub fn io_problem(error: std::io::Error) -> Problem {
    Problem::unreachable(format!("the renderer cannot write its cache: {error}"))
}

/// A git command that reaches no server.
pub fn local(home: &Path, file_mib: u32) -> Result<Command, Problem> {
    let mut command = tool::command(&tool::find("git")?, home, file_mib);
    command.env("GIT_DIR", "repository.git").env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_NO_REPLACE_OBJECTS", "1");
    command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    Ok(command)
}

impl Transport {
    pub fn new(shared: Arc<Shared>, home: &Path, url: SourceUrl, credentials: Credentials) -> Result<Self, Problem> {
        for folder in ["objects", "refs"] {
            std::fs::create_dir_all(home.join("repository.git").join(folder)).map_err(io_problem)?;
        }
        let files = [
            ("repository.git/HEAD", Some("ref: refs/heads/none\n")),
            ("repository.git/config", Some(CONFIG)),
            ("ca.crt", credentials.certificate_authority.as_deref()),
            ("identity", credentials.identity.as_deref()),
            ("known_hosts", credentials.known_hosts.as_deref()),
        ];
        for (name, text) in files.into_iter().filter_map(|(name, text)| Some((name, text?))) {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
            let written = std::fs::write(home.join(name), text);
            written.and_then(|()| std::fs::set_permissions(home.join(name), private)).map_err(io_problem)?;
        }
        Ok(Self { shared, home: home.into(), url, redirected_from: None, credentials })
    }

    /// The refs that match, in one request: version 0 of the protocol sends them unasked.
    pub async fn list(&mut self, patterns: &[String]) -> Result<String, Problem> {
        let listing = self.run(&["ls-remote"], patterns, LIST_TIMEOUT).await?;
        Ok(String::from_utf8_lossy(&listing).into_owned())
    }

    pub async fn fetch(&mut self, refspecs: &[String], depth: Depth) -> Result<(), Problem> {
        let (flag, timeout) = match depth {
            Depth::One => ("--depth=1", FETCH_TIMEOUT),
            Depth::SinceLast => ("--no-show-forced-updates", QUICK_FETCH_TIMEOUT),
        };
        let flags = ["fetch", "--quiet", flag, "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
        let fetched = self.run(&flags, refspecs, timeout).await;
        if fetched.is_err() {
            self.remove_leftovers();
        }
        fetched.map(drop)
    }

    /// A fetch that is killed leaves its locks, and its part of a pack.
    pub fn remove_leftovers(&self) {
        for file in self.leftovers() {
            let _ = std::fs::remove_file(file.path());
        }
    }

    fn leftovers(&self) -> impl Iterator<Item = walkdir::DirEntry> {
        walkdir::WalkDir::new(self.home.join("repository.git")).into_iter().flatten().filter(|file| {
            let name = file.file_name().to_string_lossy();
            name.starts_with("tmp_") || name.ends_with(".lock")
        })
    }

    async fn run(&mut self, flags: &[&str], rest: &[String], timeout: Duration) -> Result<Vec<u8>, Problem> {
        if let Some((given, _)) = self.redirected_from.take_if(|(_, since)| since.elapsed() > REDIRECT_LASTS) {
            self.url = given;
        }
        for _ in 0..=MOST_REDIRECTS {
            let output = self.run_once(flags, rest, timeout, false).await.map_err(|problem| problem.at(&self.url))?;
            if output.status.success() {
                return Ok(output.stdout);
            }
            if !git_errors::is_redirect(&output.stderr) {
                // git does not say that the limit on a file has ended it.
                let limit = u64::from(self.shared.fetch_mib) << 20;
                let is_too_large = self.leftovers().any(|file| file.metadata().is_ok_and(|it| it.len() >= limit));
                let mut scrubber = Scrubber::default();
                self.credentials.secret_texts().iter().for_each(|secret| scrubber.add(secret));
                let said = scrubber.scrub(&git_errors::essence(&output.stderr));
                return Err(explain(&output.stderr, &said, is_too_large, self.shared.fetch_mib).at(&self.url));
            }
            self.redirected_from.get_or_insert((self.url.clone(), Instant::now()));
            self.url = self.redirected().await.map_err(|problem| problem.at(&self.url))?;
        }
        Err(Problem::not_found("the server keeps redirecting").at(&self.url))
    }

    /// git would send the credentials along, and skip the guard. So a redirect is followed here, on the same host.
    async fn redirected(&self) -> Result<SourceUrl, Problem> {
        let traced = self.run_once(&["ls-remote"], &[], LIST_TIMEOUT, true).await?;
        match git_errors::redirect_target(&traced.stderr, &self.url) {
            Some(target) if self.url.has_origin_of(&target) || self.url.is_secured_by(&target) => Ok(target),
            Some(target) if target.host != self.url.host || target.port != self.url.port => {
                Err(Problem::not_found(format!(
                    "the server redirects to {}, which trueup does not follow; if the repository has moved, give its new URL",
                    target.authority()
                )))
            }
            _ => Err(Problem::not_found("the server redirects to a page that is no repository; check the URL")),
        }
    }

    async fn run_once(
        &self,
        flags: &[&str],
        rest: &[String],
        timeout: Duration,
        traces: bool,
    ) -> Result<tool::Output, Problem> {
        let mut command = local(&self.home, self.shared.fetch_mib)?;
        let mut config = self.configure(&mut command).await?;
        // A server of version 0 gives only the commits at its refs.
        let needs_version_2 = rest.iter().any(|refspec| refspec.contains(":refs/commits/"));
        config.push(("protocol.version", if needs_version_2 { "2" } else { "0" }.into()));
        command.env("GIT_CONFIG_COUNT", config.len().to_string());
        for (index, (key, value)) in config.into_iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        if traces {
            command.env("GIT_TRACE_CURL", "1").env("GIT_TRACE_CURL_NO_DATA", "1");
        }
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", self.url.scheme.name());
        command.args(flags).arg("--").arg(self.url.to_string()).args(rest);

        let _place = self.shared.pace.place().await;
        metrics::GIT_COMMANDS.with_label_values(&flags[..1]).inc();
        tool::wait(tool::spawn(command), timeout, MOST_LISTING_BYTES).await.map_err(|error| match error {
            tool::Error::TimedOut => {
                Problem::unreachable(format!("the server has not answered in full within {} s", timeout.as_secs()))
            }
            tool::Error::TooMuchOutput => Problem::render_failed("it has over 16 MiB of tags; follow one by name"),
            tool::Error::Io(error) => Problem::unreachable(format!("git cannot be run: {error}")),
        })
    }

    /// Sets the address and the credentials. It returns the part of them that is git's configuration.
    async fn configure(&self, command: &mut Command) -> Result<Vec<(&'static str, OsString)>, Problem> {
        let SourceUrl { host, port, scheme, .. } = &self.url;
        let is_for_scheme = |name: &&&str| name.to_ascii_lowercase().starts_with(&format!("{}_", scheme.name()));
        let proxy =
            PROXIES.iter().filter(is_for_scheme).find_map(|name| std::env::var_os(name).filter(|it| !it.is_empty()));
        let mut config = Vec::from_iter(proxy.map(|proxy| ("http.proxy", proxy)));
        let addresses = match self.shared.guard.addresses(host).await {
            // Behind a proxy, often only that can resolve names. git must then not go round it.
            Err(problem) if !config.is_empty() && problem.reason == SourceReason::Unreachable => {
                command.env_remove("NO_PROXY").env_remove("no_proxy");
                Vec::new()
            }
            addresses => addresses?,
        };
        if let (Scheme::Ssh, Some(address)) = (scheme, addresses.first()) {
            tool::find("ssh")?;
            let alias = if *port == 22 { host.clone() } else { format!("[{host}]:{port}") };
            let ssh = format!(
                "ssh -F /dev/null -i identity -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes \
                 -o UserKnownHostsFile=known_hosts -o GlobalKnownHostsFile=/dev/null -o StrictHostKeyChecking=yes \
                 -o UpdateHostKeys=no -o CheckHostIP=no -o ConnectTimeout=10 -o ServerAliveInterval=5 \
                 -o HostName={address} -o 'HostKeyAlias={alias}'"
            );
            command.env("GIT_SSH_COMMAND", ssh).env("GIT_SSH_VARIANT", "ssh");
        } else if !addresses.is_empty() && host.parse::<IpAddr>().is_err() {
            let written =
                |address: &IpAddr| if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
            let addresses = addresses.iter().map(written).collect::<Vec<_>>().join(",");
            config.push(("http.curloptResolve", format!("{host}:{port}:{addresses}").into()));
        }
        if let Some(authorization) = &self.credentials.authorization {
            config.push(("http.extraHeader", format!("Authorization: {authorization}").into()));
        }
        if self.credentials.certificate_authority.is_some() {
            command.env("GIT_SSL_CAINFO", self.home.join("ca.crt"));
        }
        Ok(config)
    }
}
