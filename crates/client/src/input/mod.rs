//! Reads the objects to declare. All of the input is read and checked before anything is written.

mod files;
mod project;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use serde_json::Value;
use trueup_core::kubernetes::object::{Document, ObjectKey, text};
use trueup_core::manifest::Reader;
use trueup_core::model::declaration::{check_decrypted, check_hook, check_identity, flatten, is_helm_test, key_of};
use trueup_core::model::revision::{MAX_BYTES, MAX_OBJECT_BYTES, MAX_OBJECTS};

pub use self::files::{documents, files_in};
pub use self::project::Project;
use crate::Warning;

/// Objects that have been checked, and fit in one Bundle.
#[derive(Debug, Default)]
pub struct Input {
    pub objects: Vec<Document>,
    /// The hooks of `helm test`, which are not among the objects.
    pub skipped_hooks: Vec<ObjectKey>,
    pub warnings: Vec<Warning>,
}

/// Gathers an [`Input`] from any number of files and texts.
#[derive(Default)]
pub struct Collector {
    reader: Reader,
    collected: Collected,
}

#[derive(Default)]
struct Collected {
    input: Input,
    bytes: usize,
    first_seen: HashMap<ObjectKey, FirstSeen>,
}

struct FirstSeen {
    /// A file and a line.
    place: String,
    index: usize,
}

impl Collector {
    /// A collector with another limit on what YAML aliases may add.
    pub fn with_alias_limit(bytes: usize) -> Self {
        Self { reader: Reader::with_alias_limit(bytes), ..Self::default() }
    }

    /// Adds a file, the manifests anywhere in a folder, or standard input for `-`.
    pub fn add_path(&mut self, path: &Path) -> anyhow::Result<()> {
        for file in files::files_in(path)? {
            self.add_text(&files::name_of(&file), &files::read_bytes(&file)?)?;
        }
        Ok(())
    }

    /// Builds a kustomization with kustomize or kubectl, whichever `find_program` finds first.
    pub fn add_kustomization(
        &mut self,
        folder: &Path,
        find_program: impl Fn(&str) -> Option<PathBuf>,
    ) -> anyhow::Result<()> {
        let built = files::kustomize(folder, find_program)?;
        self.add_text(&format!("the output of kustomize for {}", folder.display()), &built)
    }

    /// Adds YAML or JSON. Errors and warnings call it `name`.
    pub fn add_text(&mut self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        let is_kustomization_file =
            Path::new(name).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"));
        let read = self.reader.read(bytes, |line, document| {
            check_decrypted(&document).map_err(|why| format!("this document {why}"))?;
            if text(&document["apiVersion"]).starts_with("kustomize.config.k8s.io/")
                || (is_kustomization_file && document["metadata"]["name"].is_null())
            {
                return Err("this is a kustomization, not an object; build its folder with -k instead of -f, or for a source, list its folder in a kustomization.yaml at `path`".into());
            }
            let is_list = document.get("items").is_some();
            for (index, object) in flatten(document).enumerate() {
                if let Err(why) = check_identity(&object) {
                    let subject =
                        if is_list { format!("item {} of this list", index + 1) } else { "this document".into() };
                    return Err(format!("{subject} {why}; only Kubernetes objects can be declared"));
                }
                self.collected.add(&object, format!("{name}:{line}"))?;
            }
            Ok(())
        });
        read.map_err(|error| anyhow!("{name}:{}: {}", error.line, error.cause))
    }

    pub fn finish(self) -> Input {
        self.collected.input
    }
}

impl Collected {
    fn add(&mut self, object: &Value, place: String) -> Result<(), String> {
        let key = key_of(object);
        check_hook(object).map_err(|why| format!("{key}: {why}"))?;
        if is_helm_test(object) {
            self.input.skipped_hooks.push(key);
            return Ok(());
        }
        let document = Document::new(object);
        self.bytes += document.0.len();
        if document.0.len() > MAX_OBJECT_BYTES {
            return Err(format!(
                "{key} is larger than the {} MiB that the API server takes; make it smaller",
                MAX_OBJECT_BYTES >> 20
            ));
        }
        if self.bytes > MAX_BYTES || self.input.objects.len() + self.input.skipped_hooks.len() >= MAX_OBJECTS {
            return Err(format!(
                "a Bundle holds at most {MAX_OBJECTS} objects and {} MiB; split the input over several",
                MAX_BYTES >> 20
            ));
        }
        match self.first_seen.get(&key) {
            Some(first) if self.input.objects[first.index] == document => return Ok(()),
            // Hooks may share a `generateName`.
            Some(_) if object["metadata"]["name"].is_null() => {}
            Some(first) => {
                let first = first.place.clone();
                self.input.warnings.push(Warning::DeclaredTwice { object: key, first, second: place });
            }
            None => {
                self.first_seen.insert(key, FirstSeen { place, index: self.input.objects.len() });
            }
        }
        self.input.objects.push(document);
        Ok(())
    }
}
