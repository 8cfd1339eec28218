//! Reads git's errors. It runs in the C locale, so its words are known.

use trueup_core::source::Problem;
use trueup_core::source::source_url::SourceUrl;
use trueup_core::text::line;

fn http_status(stderr: &str) -> Option<u16> {
    let (_, rest) = stderr.split_once("returned error: ").or_else(|| stderr.split_once("RPC failed; HTTP "))?;
    rest.get(..3)?.parse().ok()
}

/// git's own lines and ssh's. What a server says is left out, as that may be a page or a file of some other service.
fn own_lines(stderr: &str) -> impl Iterator<Item = &str> {
    stderr.lines().filter(|line| !line.starts_with("remote:"))
}

pub fn is_redirect(stderr: &str) -> bool {
    matches!(own_lines(stderr).find_map(http_status), Some(300..400))
}

/// The repository to which a trace of curl shows a redirect.
pub fn redirect_target(trace: &str, from: &SourceUrl) -> Option<SourceUrl> {
    let headers = trace.lines().filter_map(|line| line.split_once("<= Recv header: ")?.1.split_once(':'));
    let (_, target) = headers.into_iter().find(|(name, _)| name.eq_ignore_ascii_case("location"))?;
    let (target, _) = target.trim().split_once("/info/refs?")?;
    let origin =
        if target.starts_with('/') { format!("{}://{}", from.scheme.name(), from.authority()) } else { "".into() };
    SourceUrl::parse(&(origin + target)).ok()
}

/// The first line that says something.
pub fn essence(stderr: &str) -> String {
    let first = own_lines(stderr).find(|line| line.contains(char::is_alphabetic)).unwrap_or("git has failed");
    let first = first.trim_start_matches("fatal: ").trim_start_matches("error: ");
    first
        .strip_prefix("unable to access '")
        .and_then(|rest| rest.split_once("': "))
        .map_or(first, |(_, why)| why)
        .into()
}

/// `said` is the essence, without secrets.
pub fn explain(stderr: &str, said: &str, has_hit_limit: bool, fetch_mib: u32) -> Problem {
    let own = own_lines(stderr).collect::<Vec<_>>().join("\n").to_ascii_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| own.contains(phrase));
    let said = line(said, 300);
    match own_lines(stderr).find_map(http_status) {
        _ if has_hit_limit => Problem::render_failed(format!(
            "one commit of it is over {fetch_mib} MiB; keep the manifests in a smaller repository, \
                 or raise the renderer's TRUEUP_FETCH_MIB"
        )),
        _ if has(&["out of memory", "cannot allocate memory"]) => Problem::render_failed(
            "fetching it takes more memory than git is given; keep the manifests in a smaller repository",
        ),
        status if matches!(status, Some(401 | 403)) || has(&["could not read username", "authentication failed"]) => {
            Problem::unauthorized("the server wants other credentials; check the URL, and the Secret in secretName")
        }
        Some(408 | 429 | 500..) => Problem::unreachable(said),
        _ if has(&["host key verification failed"]) => Problem::unauthorized(
            "the server's key is not in the Secret's known_hosts; if it has changed for a good reason, put the new one there",
        ),
        _ if has(&["load key \"identity\""]) => {
            Problem::unauthorized("the Secret's identity cannot be read; it must be a private key with no passphrase")
        }
        _ if has(&["permission denied", "permission to ", "access denied"]) => {
            Problem::unauthorized("the server refuses the Secret's identity; give that key read access")
        }
        _ if has(&["not our ref", "couldn't find remote ref", "unadvertised object"]) => {
            Problem::not_found("the repository has no such commit; push it, or correct the source")
        }
        _ if has(&[
            "is this a git repository",
            "invalid server response",
            "dumb http",
            "protocol error",
            "bad line length",
        ]) =>
        {
            Problem::not_found("the server does not answer as a Git repository does; check the URL")
        }
        status
            if status.is_some()
                || has(&["not found", "does not appear to be a git", "could not be found", "cannot find repo"]) =>
        {
            Problem::not_found("there is no such repository, or these credentials may not see it; check the URL")
        }
        _ if has(&["certificate"]) => {
            Problem::unreachable(format!("{said}; for a private CA, put its certificate in the Secret as ca.crt"))
        }
        _ => Problem::unreachable(said),
    }
}
