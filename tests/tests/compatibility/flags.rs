//! The commands, arguments, flags, environment variables and defaults of each program, as its `-h` gives them.

use std::path::Path;

use anyhow::Result;
use trueup_e2e::{GATEWAY, Run, SERVICES, binary};

use crate::releases::Facts;

const HIDDEN_COMMANDS: [&str; 3] = ["crd", "probe", "reference"];

/// The output of a program that is given no cluster.
pub async fn run(program: &str, arguments: &str) -> Result<String> {
    Ok(Run::new(binary(program)?, Path::new("/nonexistent"), arguments).ok().await?.stdout)
}

pub async fn facts() -> Result<Facts> {
    let mut facts = Facts::new();
    for program in SERVICES.into_iter().chain([GATEWAY, "trueup"]) {
        describe(program, &run(program, "-h").await?, &mut facts);
    }
    let listed = entries(&run("trueup", "-h").await?);
    let listed = listed.iter().filter(|entry| entry.section == "Commands:" && entry.head != "help");
    for command in listed.map(|entry| entry.head.as_str()).chain(HIDDEN_COMMANDS) {
        describe(&format!("trueup {command}"), &run("trueup", &format!("{command} -h")).await?, &mut facts);
    }
    Ok(facts)
}

/// A command, an argument or a flag in a help text.
struct Entry {
    section: String,
    /// Such as `-f, --filename <PATH>...`.
    head: String,
    description: String,
}

fn entries(help: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut section = "";
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let text = line.trim();
        let indent = line.len() - line.trim_start().len();
        if indent == 0 {
            section = text;
        } else if indent <= 6 {
            let (head, description) = text.split_once("  ").unwrap_or((text, ""));
            entries.push(Entry { section: section.into(), head: head.into(), description: description.into() });
        } else if let Some(entry) = entries.last_mut() {
            entry.description += &format!(" {text}");
        }
    }
    entries
}

fn describe(command: &str, help: &str, facts: &mut Facts) {
    let mut arguments = 0;
    let mut required = 0;
    for entry in entries(help) {
        let subject;
        if entry.section == "Arguments:" {
            arguments += 1;
            if entry.head.starts_with('<') {
                required += 1;
            }
            subject = format!("{command}: argument {arguments}");
            facts.insert(format!("{subject} exists"));
        } else if entry.head.starts_with('-') {
            let (short, long) = entry.head.split_once(", ").unwrap_or(("", &entry.head));
            let (name, value) = long.split_at(long.find([' ', '[']).unwrap_or(long.len()));
            subject = format!("{command}: {name}");
            facts.insert(format!("{subject} takes {}", values_taken(value)));
            if !short.is_empty() {
                facts.insert(format!("{subject} is also {short}"));
            }
        } else {
            continue;
        }
        for fact in noted(&entry.description) {
            facts.insert(format!("{subject} {fact}"));
        }
    }
    facts.insert(format!("{command}: requires {required} of its arguments"));
}

fn values_taken(placeholder: &str) -> &'static str {
    if placeholder.is_empty() {
        "no value"
    } else if placeholder.starts_with('[') {
        "an optional value"
    } else if placeholder.ends_with("...") {
        "several values"
    } else {
        "a value"
    }
}

/// What the notes in square brackets say.
fn noted(description: &str) -> Vec<String> {
    let mut facts = Vec::new();
    for note in description.split('[').skip(1) {
        let Some((note, _)) = note.split_once(']') else { continue };
        let Some((label, text)) = note.split_once(": ") else { continue };
        let values: Vec<&str> = text.split(", ").collect();
        match label {
            "env" => facts.push(format!("is also ${}", text.trim_end_matches('='))),
            "alias" | "aliases" => facts.extend(values.iter().map(|alias| format!("is also {alias}"))),
            "possible values" => facts.extend(values.iter().map(|value| format!("accepts {value}"))),
            // A default that is told in words may be reworded.
            "default" if !values[0].contains(' ') => facts.push(format!("defaults to {}", values[0])),
            _ => {}
        }
    }
    facts
}
