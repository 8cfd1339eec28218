//! Reads what `helm template` prints.

use std::sync::LazyLock;

use regex::Regex;

use crate::kubernetes::object::Gvk;

const MARKER: &str = "\n---\n# Source: ";

/// What one file of a chart has given.
#[derive(Debug, PartialEq)]
pub struct Part<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

impl Part<'_> {
    pub fn is_in_crds(&self) -> bool {
        is_in_crds(self.file.split_once('/').map_or("", |(_, path)| path))
    }
}

/// Whether a path of a chart is in its `crds/`, or in that of a dependency.
fn is_in_crds(path: &str) -> bool {
    match path.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        Some((_, inside)) => is_in_crds(inside),
        None => path.starts_with("crds/"),
    }
}

pub fn parts(output: &str) -> Vec<Part<'_>> {
    let output = output.strip_prefix("---\n# Source: ").unwrap_or(output);
    // A file that `helm template` has once made of another chart has such comments of its own.
    let marker = format!("{MARKER}{}/", output.split('/').next().unwrap_or_default());
    let mut rest = output;
    let mut parts = Vec::new();
    // A block scalar at the end of a part keeps its last line break.
    while let Some(end) = rest.find(&marker) {
        parts.push(&rest[..=end]);
        rest = &rest[end + MARKER.len()..];
    }
    parts.extend(Some(rest).filter(|last| !last.trim().is_empty()));
    parts.into_iter().filter_map(|part| part.split_once('\n')).map(|(file, text)| Part { file, text }).collect()
}

/// The kinds for want of which helm has failed.
pub fn unknown_kinds(said: &str) -> Vec<Gvk> {
    static NO_MATCH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"no matches for kind "([\w-]+)" in version "([\w./-]+)""#).expect("the pattern is valid")
    });
    let mut kinds: Vec<Gvk> = NO_MATCH.captures_iter(said).map(|found| Gvk::new(&found[2], &found[1])).collect();
    kinds.sort();
    kinds.dedup();
    kinds
}

/// Whether helm has failed as it looked whether the objects of a new release exist, which trueup has no need of.
pub fn is_of_adoption_check(said: &str) -> bool {
    said.contains("could not get information about the resource")
}

/// Whether the chart has refused by itself, as it may for want of a kind or of a newer cluster.
pub fn is_refusal(said: &str) -> bool {
    said.contains("execution error at") || said.contains("requires kubeVersion")
}

/// helm's error, without its log and its advice.
pub fn essence(stderr: &str) -> String {
    let error = stderr.find("Error: ").map_or(stderr, |at| &stderr[at + 7..]);
    let lines = error.lines().take_while(|line| !line.starts_with("goroutine "));
    lines.filter(|line| !line.starts_with("Use --debug")).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_is_cut_by_file_and_loses_no_line_break() {
        let parts =
            parts("---\n# Source: a/charts/b/crds/c.yaml\nx: |\n  y\n---\n# Source: a/templates/crds/d.yaml\nz: 1\n");
        let read: Vec<_> = parts.iter().map(|part| (part.is_in_crds(), part.text)).collect();
        assert_eq!(read, [(true, "x: |\n  y\n"), (false, "z: 1\n")]);
        assert_eq!(super::parts("\n"), []);
        let made = super::parts("---\n# Source: a/crds/c.yaml\n---\n# Source: b/templates/c.yaml\nx: 1\n");
        assert!(matches!(made.as_slice(), [only] if only.is_in_crds()), "{made:?}");
    }
}
