//! Reads where a chart's dependencies come from.

use serde_json::Value;

use crate::bundle::Chart;
use crate::kubernetes::object::{items, text};
use crate::source::Problem;
use crate::source::range::{Range, is_exact};
use crate::source::source_url::SourceUrl;
use crate::source::upstream::Upstream;

#[derive(Debug, PartialEq)]
pub struct Dependency {
    pub name: String,
    version: String,
    repository: String,
}

pub enum Supplier<'a> {
    /// A folder, as seen from the chart's.
    Folder(&'a str),
    Server(Upstream),
}

/// YAML takes a version such as 1.2 for a number.
pub fn scalar(value: &Value) -> String {
    if value.is_number() { value.to_string() } else { text(value).trim().into() }
}

/// Those of a `Chart.yaml` or a `Chart.lock`.
pub fn listed_in(document: &Value) -> Vec<Dependency> {
    let read = |entry: &Value| Dependency {
        name: scalar(&entry["name"]),
        version: Some(scalar(&entry["version"])).filter(|version| !version.is_empty()).unwrap_or("*".into()),
        repository: scalar(&entry["repository"]),
    };
    items(&document["dependencies"]).iter().map(read).collect()
}

impl Dependency {
    /// A range that cannot be read is left for helm to judge.
    fn allows(&self, version: &str) -> bool {
        Range::read(&self.version).map_or(true, |range| range.highest([version]).is_some())
    }

    pub fn supplier(&self, lock: &[Self]) -> Result<Supplier<'_>, Problem> {
        let failed = |why: &str| Problem::render_failed(format!("the dependency {} {why}", self.name));
        if let Some(folder) = self.repository.strip_prefix("file://") {
            return Ok(Supplier::Folder(folder));
        }
        if !self.repository.contains("://") {
            return Err(failed("is not in charts/, and has no URL as its repository; write the URL in Chart.yaml"));
        }
        let pins = || lock.iter().filter(|locked| locked.name == self.name);
        let version = match pins().find(|locked| self.allows(&locked.version)) {
            Some(locked) => &locked.version,
            None if pins().next().is_none() || is_exact(&self.version) => &self.version,
            None => return Err(failed("is locked to a version outside its range; run `helm dependency update`")),
        };
        let url =
            SourceUrl::parse(&self.repository).map_err(|problem| failed(&format!("fails: {}", problem.message)))?;
        let name = Some(self.name.clone());
        let version = Some(version.clone());
        let chart =
            Chart { url: self.repository.clone(), name, version, insecure: url.is_loopback(), secret_name: None };
        Upstream::of_chart(&chart)
            .map(Supplier::Server)
            .map_err(|problem| failed(&format!("fails: {}", problem.message)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_lock_decides_within_the_range() {
        let lock = listed_in(&json!({"dependencies": [{"name": "db", "version": "1.2.0"}]}));
        let table = [
            (json!({"name": "db", "version": "^1", "repository": "https://r.test"}), "chart db 1.2.0"),
            (json!({"name": "db", "version": "2.0.0", "repository": "oci://r.test/charts"}), "chart db 2.0.0"),
            (json!({"name": "db", "version": "^2", "repository": "https://r.test"}), "helm dependency update"),
            (json!({"name": "cache", "version": 1.5, "repository": "https://r.test"}), "chart cache 1.5"),
            (json!({"name": "db", "repository": "file://../db"}), "../db"),
            (json!({"name": "db", "repository": "@stable"}), "write the URL"),
        ];
        for (entry, expected) in table {
            let said = match listed_in(&json!({"dependencies": [entry]}))[0].supplier(&lock) {
                Ok(Supplier::Server(upstream)) => upstream.reference.to_string(),
                Ok(Supplier::Folder(folder)) => folder.into(),
                Err(problem) => problem.message,
            };
            assert!(said.contains(expected), "{entry}: {said}");
        }
    }
}
