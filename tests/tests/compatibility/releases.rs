//! Reads what was recorded of each release.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trueup_e2e::project;

/// Statements about what the programs offer, one a line. A later release may add some, and must keep all.
pub type Facts = BTreeSet<String>;

/// Released results that were wrong, each with the right one.
const CORRECTED: [(&str, &str); 1] = [("diff, blocked: exits with 1", "diff, blocked: exits with 2")];

pub fn lines(facts: &Facts) -> String {
    facts.iter().map(|fact| format!("{fact}\n")).collect()
}

/// The file of that name from each release, with its path.
pub fn recorded(name: &str) -> Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    for release in std::fs::read_dir(project("tests/releases"))? {
        let release = release?.path();
        if release.is_dir() {
            let path = release.join(name);
            let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(!text.is_empty(), "{} is empty", path.display());
            files.push((path, text));
        }
    }
    ensure!(!files.is_empty(), "no release is recorded");
    Ok(files)
}

pub fn expect_released_facts(name: &str, today: &Facts) -> Result<()> {
    for (path, text) in recorded(name)? {
        let corrected = |fact| CORRECTED.into_iter().find(|(wrong, _)| *wrong == fact).map_or(fact, |(_, right)| right);
        let lost: Vec<&str> = text.lines().map(corrected).filter(|fact| !today.contains(*fact)).collect();
        ensure!(lost.is_empty(), "these lines of {} are no longer true:\n{}", path.display(), lost.join("\n"));
    }
    Ok(())
}

/// Expects that `today` has all that `released` has. It may have more fields.
pub fn expect_kept(what: &str, released: &Value, today: &Value) -> Result<()> {
    match (released, today) {
        (Value::Object(released), Value::Object(today)) => {
            for (name, value) in released {
                let what = format!("{what}/{name}");
                expect_kept(&what, value, today.get(name).with_context(|| format!("{what} is lost"))?)?;
            }
        }
        (Value::Array(released), Value::Array(today)) if released.len() == today.len() => {
            for (index, value) in released.iter().enumerate() {
                expect_kept(&format!("{what}/{index}"), value, &today[index])?;
            }
        }
        _ => ensure!(released == today, "{what} was {released}, and is {today}"),
    }
    Ok(())
}
