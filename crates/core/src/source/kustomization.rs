//! Finds the files that a kustomization names, at any remove.
//!
//! A file that is missed here is not given to kustomize, so the build fails: it never gives a wrong result.

use std::collections::HashSet;

use serde_json::Value;

use super::Problem;
use super::folder;
use super::remote_base::{RemoteBase, is_url};
use super::select::{Bases, MOST_ALIAS_BYTES, Place, Selection, Use};
use super::tree::{EntryKind, Found, normalized};
use crate::kubernetes::object::{Document, items, text};
use crate::manifest::Reader;

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) fn files_in(selection: &mut Selection, folder: &Place) -> Result<Vec<Found>, Problem> {
    let mut files = Vec::new();
    for name in NAMES {
        files.extend(selection.find(&folder.join(name))?.filter(|found| found.entry.kind == EntryKind::File));
    }
    Ok(files)
}

pub(super) fn select(selection: &mut Selection, root: Place, bases: Bases) {
    let first = Visit { folder: root, plugins_of: None };
    let reader = Reader::with_alias_limit(MOST_ALIAS_BYTES);
    let mut walk = Walk { selection, bases, reader, pending: vec![first] };
    let mut visited = HashSet::new();
    while let Some(visit) = walk.pending.pop() {
        if visited.insert(visit.clone()) {
            let result = walk.folder(&visit);
            walk.selection.note(result);
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Visit {
    folder: Place,
    /// If its objects configure generators or transformers: the folder of the kustomization that runs them.
    plugins_of: Option<Place>,
}

struct Walk<'a> {
    selection: &'a mut Selection,
    bases: Bases<'a>,
    reader: Reader,
    pending: Vec<Visit>,
}

/// kustomize reads the names of fields in any case.
fn fields<'a>(value: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    value.as_object().into_iter().flatten().filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, field)| field)
}

fn entries<'a>(value: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    fields(value, name).flat_map(items)
}

/// Some lists take YAML in the place of a path.
fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.trim_start().starts_with('{')
}

/// The files in a generator's arguments, a patch, a replacement or the configuration of a built-in plugin.
fn named_files(config: &Value) -> Vec<&str> {
    let single = ["path", "env", "targetFilePath"].into_iter().flat_map(|name| fields(config, name));
    let listed = ["paths", "envs"].into_iter().flat_map(|name| entries(config, name));
    let replacements = entries(config, "replacements").flat_map(|replacement| fields(replacement, "path"));
    let keyed = entries(config, "files").map(|entry| text(entry).rsplit('=').next().unwrap_or_default());
    let all = single.chain(listed).chain(replacements).map(text).chain(keyed);
    all.filter(|entry| !entry.is_empty() && !is_inline(entry)).collect()
}

impl Walk<'_> {
    fn folder(&mut self, visit: &Visit) -> Result<(), Problem> {
        let files = files_in(self.selection, &visit.folder)?;
        if files.is_empty() {
            let why = format!("{} is named as a base, and has no kustomization.yaml", visit.folder);
            folder::select(self.selection, &visit.folder, &[])?;
            return Err(Problem::render_failed(why));
        }
        for Found { path, entry, .. } in files {
            let place = Place { tree: visit.folder.tree, path };
            self.selection.add(place.clone(), entry.id.clone(), Use::Yaml);
            let bytes = self.selection.read(&place, &entry.id)?;
            match self.documents(&place, &bytes) {
                Ok(documents) => documents.into_iter().take(1).for_each(|it| self.kustomization(visit, &place, it)),
                Err(problem) => {
                    self.selection.note(Err(problem));
                    self.guess(visit, &bytes);
                }
            }
        }
        Ok(())
    }

    /// Takes each word of a broken kustomization for a path, so that it is known which objects it may come to declare.
    fn guess(&mut self, visit: &Visit, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        for word in text.split(|c: char| c.is_whitespace() || "[],\"'=".contains(c)).filter(|word| !word.is_empty()) {
            if !is_url(word) {
                let _ = self.resource(&visit.folder, word, None);
            }
        }
    }

    fn documents(&mut self, place: &Place, bytes: &[u8]) -> Result<Vec<Value>, Problem> {
        let mut documents = Vec::new();
        let read = self.reader.read(bytes, |_, document| {
            documents.push(document);
            Ok(())
        });
        read.map_err(|error| Problem::in_file(place, &error))?;
        Ok(documents)
    }

    fn kustomization(&mut self, visit: &Visit, file: &Place, mut document: Value) {
        let folder = &visit.folder;
        let mut results = Vec::new();
        let mut has_bases = false;
        for (name, list) in document.as_object_mut().into_iter().flatten() {
            if ["resources", "bases", "components"].iter().any(|known| name.eq_ignore_ascii_case(known)) {
                for entry in list.as_array_mut().into_iter().flatten().filter(|entry| entry.is_string()) {
                    results.push(match self.base(visit, text(entry)) {
                        Ok(Some(on_disk)) => {
                            (*entry, has_bases) = (on_disk.into(), true);
                            Ok(())
                        }
                        Ok(None) => self.resource(folder, text(entry), visit.plugins_of.as_ref()),
                        Err(problem) => Err(problem),
                    });
                }
            }
        }
        for entry in ["generators", "transformers", "validators"].into_iter().flat_map(|it| entries(&document, it)) {
            results.push(match text(entry) {
                inline if is_inline(inline) => self.plugins(folder, file, inline.as_bytes()),
                path => self.resource(folder, path, Some(folder)),
            });
        }
        let plain =
            ["crds", "configurations", "patchesStrategicMerge"].into_iter().flat_map(|it| entries(&document, it));
        for path in plain.map(text).filter(|entry| !entry.is_empty() && !is_inline(entry)) {
            results.push(self.file(folder, path, Use::Yaml));
        }
        let configs = [
            ("patches", Use::Yaml),
            ("patchesJson6902", Use::Yaml),
            ("replacements", Use::Yaml),
            ("configMapGenerator", Use::Data),
            ("secretGenerator", Use::SecretData),
        ];
        let configs =
            configs.into_iter().flat_map(|(name, used_as)| entries(&document, name).map(move |it| (it, used_as)));
        for (config, used_as) in configs.chain(fields(&document, "openapi").map(|config| (config, Use::Data))) {
            results.extend(named_files(config).into_iter().map(|path| self.file(folder, path, used_as)));
        }
        if ["helmCharts", "helmChartInflationGenerator"].iter().any(|name| entries(&document, name).next().is_some()) {
            let why = "it has helmCharts, and kustomize is run without helm; give the chart a Bundle of its own";
            results.push(Err(Problem::render_failed(why)));
        }
        for result in results {
            self.selection.note(result.map_err(|problem| problem.at(file)));
        }
        if has_bases && let Some(selected) = self.selection.files.get_mut(file) {
            selected.rewritten = Some(Document::new(&document).0.into());
        }
    }

    /// If an entry is a remote base, this fetches it, and returns the path that leads to it on disk.
    fn base(&mut self, visit: &Visit, entry: &str) -> Result<Option<String>, Problem> {
        let Some(base) = RemoteBase::parse(entry)? else { return Ok(None) };
        let root = self.selection.mount(&base.upstream, "remote base", self.bases)?;
        let (place, _) = self.lookup(&root, &base.path)?;
        self.resource(&root, &base.path, visit.plugins_of.as_ref())?;
        let depth = visit.folder.on_disk().split('/').filter(|name| !name.is_empty()).count();
        Ok(Some("../".repeat(depth) + &place.on_disk()))
    }

    fn lookup(&mut self, folder: &Place, entry: &str) -> Result<(Place, Found), Problem> {
        if is_url(entry) {
            return Err(Problem::render_failed(
                "it names a URL, and only Git repositories in `resources` and `components` are fetched; commit the file",
            ));
        }
        let path = normalized(&folder.path, entry)
            .ok_or_else(|| Problem::render_failed(format!("{entry} leads out of the repository")))?;
        let found = self.selection.find(&Place { tree: folder.tree, path })?;
        let found = found.ok_or_else(|| Problem::render_failed(format!("{entry} does not exist")))?;
        Ok((Place { tree: folder.tree, path: found.path.clone() }, found))
    }

    fn file(&mut self, folder: &Place, entry: &str, used_as: Use) -> Result<(), Problem> {
        let (place, found) = self.lookup(folder, entry)?;
        if found.entry.kind != EntryKind::File {
            return Err(Problem::render_failed(format!("{entry} is a folder, where a file is needed")));
        }
        self.selection.add(place, found.entry.id, used_as);
        Ok(())
    }

    /// A file of objects, or another kustomization.
    fn resource(&mut self, folder: &Place, entry: &str, plugins_of: Option<&Place>) -> Result<(), Problem> {
        let (place, found) = self.lookup(folder, entry)?;
        if found.entry.kind == EntryKind::Folder {
            self.pending.push(Visit { folder: place, plugins_of: plugins_of.cloned() });
            return Ok(());
        }
        self.selection.add(place.clone(), found.entry.id.clone(), Use::Yaml);
        let Some(runner) = plugins_of else { return Ok(()) };
        let bytes = self.selection.read(&place, &found.entry.id)?;
        self.plugins(runner, &place, &bytes)
    }

    /// The paths in a plugin's configuration start at the kustomization that runs it.
    fn plugins(&mut self, runner: &Place, file: &Place, bytes: &[u8]) -> Result<(), Problem> {
        for config in self.documents(file, bytes)? {
            let used_as = if config["kind"] == "SecretGenerator" { Use::SecretData } else { Use::Data };
            named_files(&config).into_iter().try_for_each(|path| self.file(runner, path, used_as))?;
        }
        Ok(())
    }
}
