//! The administrator's limit on the URLs that each namespace may follow.

use std::str::FromStr;

use super::Problem;
use super::source_url::SourceUrl;

/// `NAMESPACE=PREFIX`, in which `*` stands for every namespace.
#[derive(Debug, Clone, PartialEq)]
pub struct AllowedUrl {
    namespace: String,
    prefix: SourceUrl,
}

impl FromStr for AllowedUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, prefix) = text.split_once('=').ok_or("write it like shop=https://git.example.com/acme")?;
        let prefix = SourceUrl::parse(prefix).map_err(|problem| problem.message)?;
        Ok(Self { namespace: namespace.trim().into(), prefix })
    }
}

/// The prefixes that a namespace may use. With no rule at all there is no limit.
pub fn prefixes(rules: &[AllowedUrl], namespace: &str) -> Option<Vec<String>> {
    let its_own = rules.iter().filter(|rule| rule.namespace == namespace || rule.namespace == "*");
    (!rules.is_empty()).then(|| its_own.map(|rule| rule.prefix.to_string()).collect())
}

/// A prefix ends at a slash, so `/acme` does not allow `/acme-other`.
pub fn check(url: &SourceUrl, prefixes: Option<&[String]>) -> Result<(), Problem> {
    let Some(prefixes) = prefixes else { return Ok(()) };
    let covers = |prefix: SourceUrl| {
        let mut segments = url.segments();
        prefix.has_origin_of(url) && prefix.segments().all(|segment| segments.next() == Some(segment))
    };
    if prefixes.iter().filter_map(|prefix| SourceUrl::parse(prefix).ok()).any(covers) {
        return Ok(());
    }
    Err(Problem::unauthorized(format!(
        "this namespace may not follow {url}; an administrator can add it to the fetcher's TRUEUP_ALLOWED_URLS"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_gets_its_own_prefixes_and_those_for_all() {
        let rules = ["shop=https://git.test/acme/", "* = ssh://git@git.test/shared"].map(|rule| rule.parse().unwrap());
        let table = [
            ("shop", "https://git.test/acme/deploy.git", true),
            ("shop", "https://git.test/acme-other/deploy", false),
            ("shop", "https://git.test/acme/../other", false),
            ("shop", "https://git.test.evil.test/acme/deploy", false),
            ("shop", "http://git.test/acme/deploy", false),
            ("blog", "https://git.test/acme/deploy", false),
            ("blog", "git@git.test:shared/base.git", true),
        ];
        for (namespace, url, expected) in table {
            let checked = check(&SourceUrl::parse(url).unwrap(), prefixes(&rules, namespace).as_deref());
            assert_eq!(checked.is_ok(), expected, "{namespace} {url}");
        }
        assert_eq!(prefixes(&[], "shop"), None);
    }
}
