//! Reads a project as it lies, for `trueup doctor`. What is no object is skipped, with a note.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use serde_json::Value;
use trueup_core::crd::Finding;
use trueup_core::diff::Path as Field;
use trueup_core::kubernetes::object::{annotation, items, text};
use trueup_core::manifest::{Lines, Reader};
use trueup_core::model::declaration::check_decrypted;
use trueup_core::model::revision::{MAX_BYTES, MAX_OBJECTS};
use trueup_core::text::some_of;

use super::files;

#[derive(Default)]
pub struct Project {
    pub objects: Vec<Value>,
    /// One for each of the objects that have been read.
    origins: Vec<Origin>,
    files: Vec<File>,
    /// The files with documents that are no objects, and those that are templates.
    others: Vec<String>,
    templates: Vec<String>,
    reader: Reader,
}

struct File {
    name: String,
    bytes: Vec<u8>,
    lines: OnceCell<Lines>,
}

struct Origin {
    file: usize,
    first_line: usize,
    /// Where in its document the object is, as a JSON Pointer.
    pointer: String,
}

impl Project {
    /// Adds a file, the manifests anywhere in a folder, or standard input for `-`.
    pub fn add_path(&mut self, path: &Path) -> anyhow::Result<()> {
        for file in files::files_in(path)? {
            let name = files::name_of(&file);
            let bytes = files::read_bytes(&file)?;
            let is_in_templates = file.strip_prefix(path).is_ok_and(|below| !below.as_os_str().is_empty())
                && file.iter().any(|folder| folder == "templates");
            let has_actions = bytes.windows(2).any(|pair| pair == b"{{");
            match self.add_text(name.clone(), bytes) {
                Err(_) if has_actions && is_in_templates => self.templates.push(name),
                read => read?,
            }
        }
        Ok(())
    }

    pub fn add_kustomization(
        &mut self,
        folder: &Path,
        find_program: impl Fn(&str) -> Option<PathBuf>,
    ) -> anyhow::Result<()> {
        self.add_text(
            format!("the output of kustomize for {}", folder.display()),
            files::kustomize(folder, find_program)?,
        )
    }

    /// It adds all of a text, or nothing.
    fn add_text(&mut self, name: String, bytes: Vec<u8>) -> anyhow::Result<()> {
        let mut found = Vec::new();
        let read = self.reader.read(&bytes, |first_line, document| {
            check_decrypted(&document).map_err(|why| format!("this document {why}"))?;
            found.extend(unpack(document).into_iter().map(|(pointer, object)| (first_line, pointer, object)));
            if self.objects.len() + found.len() > MAX_OBJECTS {
                return Err(format!("there are over {MAX_OBJECTS} documents; check fewer at once"));
            }
            Ok(())
        });
        read.map_err(|error| anyhow!("{name}:{}: {}", error.line, error.cause))?;
        let size: usize = self.files.iter().map(|file| file.bytes.len()).sum();
        ensure!(
            size + bytes.len() <= 2 * MAX_BYTES,
            "there are over {} MiB of manifests; check fewer at once",
            MAX_BYTES >> 19
        );

        let (objects, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|(.., document)| is_object(document));
        if !others.is_empty() {
            self.others.push(name.clone());
        }
        if !objects.is_empty() {
            for (first_line, pointer, object) in objects {
                self.objects.push(object);
                self.origins.push(Origin { file: self.files.len(), first_line, pointer });
            }
            self.files.push(File { name, bytes, lines: OnceCell::new() });
        }
        Ok(())
    }

    /// What has been skipped, and why.
    pub fn skipped(&self) -> Vec<String> {
        let reasons = [
            (&self.others, "what is no Kubernetes object in", ""),
            (&self.templates, "the templates", "; to check a chart, pipe in `helm template --include-crds`"),
        ];
        let skipped = reasons.into_iter().filter(|(files, ..)| !files.is_empty());
        skipped.map(|(files, what, way_out)| format!("{what} {}{way_out}", some_of(files))).collect()
    }

    /// The file and the line of a finding about one of the objects that have been read.
    pub fn locate(&self, finding: &Finding) -> Option<(&str, usize)> {
        let origin = self.origins.get(finding.document?)?;
        let file = &self.files[origin.file];
        let field = Field::parse(&format!("{}{}", origin.pointer, finding.place));
        Some((&file.name, file.lines.get_or_init(|| Lines::of(&file.bytes)).find(origin.first_line, &field)))
    }
}

/// A sample may have `generateName` in the place of a name.
fn is_object(document: &Value) -> bool {
    let api_version = text(&document["apiVersion"]);
    let has_name = ["name", "generateName"].iter().any(|field| document["metadata"][field].is_string());
    has_name
        && document["kind"].is_string()
        && !api_version.is_empty()
        && !api_version.starts_with("kustomize.config.k8s.io/")
}

/// The items of a list, or a document with the samples that the Operator SDK keeps in it.
fn unpack(document: Value) -> Vec<(String, Value)> {
    if text(&document["kind"]).ends_with("List") && document["items"].is_array() {
        let items = items(&document["items"]).iter().enumerate();
        return items.map(|(index, item)| (format!("/items/{index}"), item.clone())).collect();
    }
    let samples =
        annotation(&document, "alm-examples").and_then(|samples| serde_json::from_str::<Vec<Value>>(samples).ok());
    let samples = samples.into_iter().flatten().map(|sample| ("/metadata/annotations/alm-examples".into(), sample));
    samples.chain([(String::new(), document)]).collect()
}
