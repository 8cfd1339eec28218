//! Reads the objects that a command is given. All of it is read and checked before anything is written.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use trueup_core::bundle::PRUNE;
use trueup_core::kubernetes::object::{Document, ObjectKey, annotation, text};
use trueup_core::manifest::Reader;
use trueup_core::model::declaration::{check_identity, flatten};
use trueup_core::model::revision::{MAX_BYTES, MAX_OBJECT_BYTES, MAX_OBJECTS};
use trueup_core::text::{counted, some_of};

use crate::output;

/// As text, with its comments and indentation, input may be larger than the Bundle that it makes.
const MAX_FILE_BYTES: usize = 2 * MAX_BYTES;

/// The Helm hooks that are no part of an installed release.
const SKIPPED_HOOKS: [&str; 7] =
    ["test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback"];

/// How other tools are told to keep an object.
const KEEP_MARKS: [(&str, &str); 3] = [
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
];

#[derive(Default, clap::Args)]
pub struct Sources {
    /// A file, a folder (read recursively) or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// A folder with a kustomization, built by kustomize or kubectl
    #[arg(short = 'k', long, value_name = "DIR")]
    pub kustomize: Option<PathBuf>,
    /// Has no effect: folders are always read recursively
    #[arg(short = 'R', long, hide = true)]
    pub recursive: bool,
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.kustomize.is_none()
    }

    pub fn read(&self) -> anyhow::Result<Vec<Document>> {
        let mut collector = Collector::default();
        for path in &self.files {
            for file in files_in(path)? {
                collector.read(&name_of(&file), &read_bytes(&file)?)?;
            }
        }
        if let Some(folder) = &self.kustomize {
            collector.read(&format!("the output of kustomize for {}", folder.display()), &kustomize(folder)?)?;
        }
        Ok(collector.finish())
    }
}

/// The objects in text that is built into the program.
pub fn parse(name: &str, text: &str) -> anyhow::Result<Vec<Document>> {
    let mut collector = Collector::default();
    collector.read(name, text.as_bytes())?;
    Ok(collector.finish())
}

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

fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

fn files_in(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|ending| found.eq_ignore_ascii_case(ending)))
    };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git")
    {
        match entry {
            Ok(entry) if !entry.file_type().is_dir() && is_manifest(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // All that a link to a folder above leads to is read anyway.
            Err(error) if error.loop_ancestor().is_some() => {}
            // What cannot be read would count as no longer declared, and be pruned.
            Err(error) => bail!("cannot read all of {}: {error}", path.display()),
        }
    }
    Ok(files)
}

fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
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

fn kustomize(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let folder = if folder.to_string_lossy().starts_with('-') { Path::new(".").join(folder) } else { folder.into() };
    let builders = [("kustomize", "build"), ("kubectl", "kustomize")].into_iter();
    let found = builders.filter_map(|(program, verb)| Some((trueup_sandbox::tool(program).ok()?, verb))).next();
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

#[derive(Default)]
struct Collector {
    reader: Reader,
    found: Found,
}

#[derive(Default)]
struct Found {
    objects: Vec<Document>,
    bytes: usize,
    /// Where each object was first seen, and its index.
    places: HashMap<ObjectKey, (String, usize)>,
    hooks: Vec<ObjectKey>,
    unprotected: Vec<ObjectKey>,
}

impl Collector {
    fn read(&mut self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        let is_kustomization_file =
            Path::new(name).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"));
        let read = self.reader.read(bytes, |line, document| {
            if text(&document["apiVersion"]).starts_with("kustomize.config.k8s.io/")
                || (is_kustomization_file && document["metadata"]["name"].is_null())
            {
                return Err("this is a kustomization, not an object; build its folder with -k instead of -f".into());
            }
            let is_list = document.get("items").is_some();
            flatten(document).enumerate().try_for_each(|(index, object)| {
                let subject = if is_list { format!("item {} of this list", index + 1) } else { "this document".into() };
                check_identity(&object)
                    .map_err(|why| format!("{subject} {why}; only Kubernetes objects can be declared"))?;
                self.found.add(&object, format!("{name}:{line}"))
            })
        });
        read.map_err(|error| anyhow!("{name}:{}: {}", error.line, error.cause))
    }

    fn finish(self) -> Vec<Document> {
        let Found { objects, hooks, unprotected, .. } = self.found;
        if !hooks.is_empty() {
            output::note(format_args!(
                "skipped {} for tests, deletion or rollback: {}",
                counted(hooks.len(), "Helm hook"),
                some_of(&hooks)
            ));
        }
        if !unprotected.is_empty() {
            let objects = some_of(&unprotected);
            output::note(format_args!(
                "warning: trueup does not honour another tool's mark to keep {objects}, and would prune that; add {PRUNE}: \"false\""
            ));
        }
        objects
    }
}

impl Found {
    fn add(&mut self, object: &Value, place: String) -> Result<(), String> {
        let (key, document) = (ObjectKey::of(object), Document::new(object));
        if annotation(object, "helm.sh/hook")
            .is_some_and(|hooks| hooks.split(',').all(|hook| SKIPPED_HOOKS.contains(&hook.trim())))
        {
            self.hooks.push(key);
            return Ok(());
        }
        self.bytes += document.0.len();
        if document.0.len() > MAX_OBJECT_BYTES {
            return Err(format!(
                "{key} is larger than the {} MiB that the API server takes; make it smaller",
                MAX_OBJECT_BYTES >> 20
            ));
        }
        if self.bytes > MAX_BYTES || self.objects.len() + self.hooks.len() >= MAX_OBJECTS {
            return Err(format!(
                "a Bundle holds at most {MAX_OBJECTS} objects and {} MiB; split the input over several",
                MAX_BYTES >> 20
            ));
        }
        let is_marked =
            |(name, mark): &(&str, &str)| annotation(object, name).is_some_and(|value| value.contains(mark));
        if KEEP_MARKS.iter().any(is_marked) && trueup_core::model::declaration::is_deletable(&key, object) {
            self.unprotected.push(key.clone());
        }
        match self.places.get(&key) {
            Some((_, index)) if self.objects[*index] == document => return Ok(()),
            Some((first, _)) => {
                output::note(format_args!("warning: {key} is declared at {first} and, differently, at {place}"))
            }
            None => drop(self.places.insert(key, (place, self.objects.len()))),
        }
        self.objects.push(document);
        Ok(())
    }
}
