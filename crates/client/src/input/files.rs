//! Reads files, folders, standard input and the output of kustomize.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use trueup_core::manifest::{Reader, has_manifest_ending};
use trueup_core::model::revision::{MAX_BYTES, MAX_OBJECTS};

/// As text, with its comments and indentation, input may be larger than the Bundle that it makes.
const MAX_FILE_BYTES: usize = 2 * MAX_BYTES;

/// Every document of one file, whatever it holds.
pub fn documents(path: &Path) -> anyhow::Result<Vec<Value>> {
    let mut documents = Vec::new();
    let read = Reader::default().read(&read_bytes(path)?, |_, document| {
        documents.push(document);
        if documents.len() > MAX_OBJECTS { Err(format!("there are over {MAX_OBJECTS} documents")) } else { Ok(()) }
    });
    read.map_err(|error| anyhow!("{}:{}: {}", name_of(path), error.line, error.cause))?;
    Ok(documents)
}

pub(super) fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// The file itself, or the manifests anywhere in a folder.
pub fn files_in(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_manifest = |path: &Path| path.extension().is_some() && has_manifest_ending(&path.to_string_lossy());
    let mut files = Vec::new();
    let entries = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.file_name() != ".git") {
        match entry {
            Ok(entry) if !entry.file_type().is_dir() && is_manifest(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // The link leads to a parent folder, which is being read anyway.
            Err(error) if error.loop_ancestor().is_some() => {}
            // What cannot be read would count as no longer declared, and be pruned.
            Err(error) => bail!("cannot read all of {}: {error}", path.display()),
        }
    }
    Ok(files)
}

pub(super) fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    let name = name_of(path);
    ensure!(
        !name.contains("://"),
        "{name} is a URL; download it first, or pipe it in with `curl -fsSL URL | trueup ... -f -`"
    );
    let source: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).with_context(|| format!("cannot read {name}"))?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() <= MAX_FILE_BYTES,
        "{name} is larger than the limit of {} MiB; split it over several Bundles",
        MAX_FILE_BYTES >> 20
    );
    Ok(bytes)
}

pub(super) fn kustomize(folder: &Path, find_program: impl Fn(&str) -> Option<PathBuf>) -> anyhow::Result<Vec<u8>> {
    // A name that starts with a hyphen would be taken for a flag.
    let folder = if folder.to_string_lossy().starts_with('-') { Path::new(".").join(folder) } else { folder.into() };
    let builders = [("kustomize", "build"), ("kubectl", "kustomize")];
    let found = builders.into_iter().find_map(|(program, verb)| Some((find_program(program)?, verb)));
    let (program, verb) =
        found.context("-k needs kustomize or kubectl on PATH; install one, or pipe the built manifests to -f -")?;
    let built = Command::new(&program)
        .arg(verb)
        .arg(&folder)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(
        built.status.success(),
        "cannot build {}: {}",
        folder.display(),
        String::from_utf8_lossy(&built.stderr).trim()
    );
    Ok(built.stdout)
}
