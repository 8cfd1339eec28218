//! Ranges of versions, as Helm, Flux and Argo CD read them. Cargo and npm read some of the same texts in another way.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;
use semver::{Prerelease, Version};

use super::Problem;

const VERSION: &str = r"v?([0-9]+|[xX*])(?:\.([0-9]+|[xX*]))?(?:\.([0-9]+|[xX*]))?(?:-([\w.-]+))?(?:\+[\w.-]+)?";

static ALONE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{VERSION}$")));
static COMPARATOR: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"^(!=|>=|=>|<=|=<|~>|[=<>~^]|)\s*({VERSION})(?:\s*,\s*|\s+|$)")));
static HYPHENATED: LazyLock<Regex> = LazyLock::new(|| pattern(r"([^\s,]+)\s+-\s+([^\s,]+)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Alternatives, of which each has comparators that must all hold.
pub struct Range(Vec<Vec<Comparator>>);

struct Comparator {
    operator: String,
    bound: Partial,
}

/// A version whose missing numbers are zero.
struct Partial {
    version: Version,
    /// How many of the three numbers are written out.
    given: usize,
}

impl Partial {
    fn read(text: &str) -> Option<Self> {
        let parts = ALONE.captures(text)?;
        let written = (1..=3).map_while(|index| Some(parts.get(index)?.as_str()).filter(|it| !"xX*".contains(it)));
        let numbers: Vec<u64> = written.map(str::parse).collect::<Result<_, _>>().ok()?;
        let [major, minor, patch] = [0, 1, 2].map(|index| numbers.get(index).copied().unwrap_or(0));
        let pre = Prerelease::new(parts.get(4).map_or("", |it| it.as_str())).ok()?;
        Some(Self { version: Version { pre, ..Version::new(major, minor, patch) }, given: numbers.len() })
    }
}

fn numbers(version: &Version) -> [u64; 3] {
    [version.major, version.minor, version.patch]
}

impl Comparator {
    fn holds_for(&self, version: &Version) -> bool {
        let Partial { version: bound, given } = &self.bound;
        let by_first = |count: usize| numbers(version)[..count].cmp(&numbers(bound)[..count]);
        let as_written = if *given == 3 { version.cmp(bound) } else { by_first(*given) };
        let shares = |count: usize| version >= bound && by_first(count.min(*given)) == Ordering::Equal;
        match self.operator.as_str() {
            "!=" => as_written.is_ne(),
            ">" if *given > 0 => as_written.is_gt(),
            ">" => version > bound,
            ">=" | "=>" => version >= bound,
            "<" => version < bound,
            "<=" | "=<" => as_written.is_le(),
            "~" | "~>" if *given == 3 && numbers(bound) == [0; 3] => version >= bound,
            "~" | "~>" => shares(2),
            "^" => shares(numbers(bound).iter().take_while(|number| **number == 0).count() + 1),
            _ => version >= bound && as_written.is_eq(),
        }
    }
}

fn comparators(text: &str) -> Option<Vec<Comparator>> {
    let text = HYPHENATED.replace_all(text.trim(), ">=$1 <=$2");
    let mut rest = text.as_ref();
    let mut all = Vec::new();
    while all.is_empty() || !rest.is_empty() {
        let found = COMPARATOR.captures(rest)?;
        all.push(Comparator { operator: found[1].into(), bound: Partial::read(&found[2])? });
        rest = &rest[found[0].len()..];
    }
    Some(all)
}

impl Range {
    pub fn read(text: &str) -> Result<Self, Problem> {
        text.split("||").map(comparators).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Problem::not_found(format!("{text:?} is not a range of versions; write it like ^1.2, 1.x or >=1.2 <2"))
        })
    }

    /// A prerelease counts only for an alternative that names one.
    fn has(&self, version: &Version) -> bool {
        self.0.iter().any(|all| {
            let is_eligible = version.pre.is_empty() || all.iter().any(|it| !it.bound.version.pre.is_empty());
            is_eligible && all.iter().all(|comparator| comparator.holds_for(version))
        })
    }

    /// The highest of a chart's versions that is in it. Such a version may lack numbers, as 0.9 does.
    pub fn highest<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let versions = names.into_iter().filter_map(|name| Some((Partial::read(name)?.version, name)));
        versions.filter(|(version, _)| self.has(version)).max().map(|(_, name)| name)
    }

    /// The same for tags, of which one such as `20240101` is no version.
    pub fn highest_tag<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        self.highest(names.into_iter().filter(|name| is_exact(name)))
    }
}

/// Whether it names one version, and is no range.
pub fn is_exact(text: &str) -> bool {
    Partial::read(text).is_some_and(|partial| partial.given == 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_picks_the_version_that_helm_picks() {
        let versions = ["0.0.3", "0.9", "1.0.0", "v1.1.0", "1.2.0", "1.2.10+b", "1.3.0-rc.1", "2.0.0-beta.1", "latest"];
        let table = [
            ("1.2.0", "1.2.0"),
            ("*", "1.2.10+b"),
            ("~1.1", "v1.1.0"),
            ("1.x", "1.2.10+b"),
            (">= 1.0.0, <1.2", "v1.1.0"),
            (">=1.0.0 =<1.1.0", "v1.1.0"),
            ("<=1.2", "1.2.10+b"),
            (">1.2", ""),
            (">=0.0.0-0", "2.0.0-beta.1"),
            ("^1.0.0-0", "1.3.0-rc.1"),
            ("1.x-0", "1.3.0-rc.1"),
            ("^0", "0.9"),
            ("^0.0", "0.0.3"),
            ("^0.0.2", ""),
            ("<1", "0.9"),
            (">=1, !=1.2.x", "v1.1.0"),
            ("0.1 - 1.1", "v1.1.0"),
            ("^3 || ~1.0", "1.0.0"),
        ];
        for (range, expected) in table {
            assert_eq!(Range::read(range).unwrap().highest(versions).unwrap_or_default(), expected, "{range}");
        }
        assert_eq!(Range::read("*").unwrap().highest_tag(["v1.0.0", "20240101", "v2"]), Some("v1.0.0"));
    }

    #[test]
    fn a_comparator_that_cannot_be_read_is_never_left_out() {
        for range in ["latest", "", ">=1.0.0 <1.2.O", "1.2.3.4", "^1 ||", ">=1<2", "99999999999999999999"] {
            assert!(Range::read(range).is_err(), "{range}");
        }
    }
}
