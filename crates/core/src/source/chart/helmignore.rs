//! Reads a `.helmignore`, whose rules are not those of a `.gitignore`.

use globset::{GlobBuilder, GlobMatcher};

const MOST_RULES: usize = 2000;

#[derive(Default)]
pub struct Helmignore(Vec<Rule>);

struct Rule {
    glob: GlobMatcher,
    /// Otherwise it is matched against the last name of a path.
    is_for_path: bool,
    is_for_folders: bool,
    /// It leaves out all that it does not match.
    is_negated: bool,
}

impl Helmignore {
    pub fn read(text: &str) -> Result<Self, String> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        if lines.clone().count() > MOST_RULES {
            return Err(format!("there are over {MOST_RULES} patterns"));
        }
        lines.map(Rule::read).collect::<Result<_, _>>().map(Self)
    }

    /// `path` starts at the chart's folder.
    pub fn leaves_out(&self, path: &str, is_folder: bool) -> bool {
        self.0.iter().any(|rule| {
            let subject = if rule.is_for_path { path } else { path.rsplit('/').next().unwrap_or(path) };
            ((is_folder || !rule.is_for_folders) && rule.glob.is_match(subject)) != rule.is_negated
        })
    }
}

impl Rule {
    fn read(line: &str) -> Result<Self, String> {
        if line.contains("**") {
            return Err(format!("Helm allows no ** in {line:?}"));
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        let literal = pattern.strip_prefix('/').unwrap_or(pattern).replace('{', "[{]").replace('}', "[}]");
        let glob = GlobBuilder::new(&literal).literal_separator(true).build().map_err(|error| error.to_string())?;
        Ok(Self {
            glob: glob.compile_matcher(),
            is_for_path: pattern.contains('/'),
            is_for_folders: line.ends_with('/'),
            is_negated: line.starts_with('!'),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_mean_what_they_mean_to_helm() {
        let table = [
            ("*.md", "files/a.md", false, true),
            ("/*.md", "files/a.md", false, false),
            ("files/*.md", "files/a.md", false, true),
            ("files/*.md", "charts/a/files/a.md", false, false),
            ("ci/", "ci", false, false),
            ("ci/", "charts/a/ci", true, true),
            ("{a,b}", "a", false, false),
            ("!*.yaml", "a.yaml", false, false),
            ("!*.yaml", "a.txt", false, true),
        ];
        for (rule, path, is_folder, expected) in table {
            assert_eq!(Helmignore::read(rule).unwrap().leaves_out(path, is_folder), expected, "{rule} {path}");
        }
    }
}
