//! Finds the files of a chart, with its dependencies and its files of values.
//!
//! helm is given plain files, so no link leads it out of the chart, and it fetches nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::FILE;
use super::dependencies::{Supplier, listed_in, scalar};
use super::helmignore::Helmignore;
use crate::bundle::Source;
use crate::manifest::{decode, first_document};
use crate::source::Problem;
use crate::source::range::is_exact;
use crate::source::select::{Bases, Form, Place, Selection, Use};
use crate::source::tree::{EntryKind, Found, LONGEST_PATH, join, normalized, submodule};

/// Of folders, and of dependencies. Only a circle goes deeper.
const DEEPEST: usize = 40;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Layout {
    /// Where each file is, by its path in the chart.
    pub files: BTreeMap<String, Place>,
    pub values_files: Vec<Place>,
}

impl Layout {
    pub(in crate::source) fn describe(&self) -> Value {
        let files: Vec<_> = self.files.iter().map(|(path, place)| (path, place.on_disk())).collect();
        json!([files, self.values_files.iter().map(Place::on_disk).collect::<Vec<_>>()])
    }
}

pub fn select(selection: &mut Selection, root: Place, source: &Source, bases: Bases) -> Result<(), Problem> {
    let mut walk = Walk { selection, bases, layout: Layout::default(), is_packaged: source.chart.is_some() };
    let result = walk.chart(&root, "", 0);
    walk.selection.note(result);
    for entry in source.helm.iter().flat_map(|helm| &helm.values_files) {
        let result = walk.values_file(&root, entry.trim());
        walk.selection.note(result.map_err(|problem| problem.at("`valuesFiles`")));
    }
    walk.selection.form = Form::Chart(walk.layout);
    Ok(())
}

struct Walk<'a> {
    selection: &'a mut Selection,
    bases: Bases<'a>,
    layout: Layout,
    /// Whether the Bundle's own tree is what `helm package` has made, which has obeyed `.helmignore` already.
    is_packaged: bool,
}

/// One chart whose files are being found.
struct Chart {
    /// Where it is in the layout.
    prefix: String,
    ignored: Helmignore,
}

/// Only values and templates are decrypted. A file that a template reads may be meant to stay encrypted.
fn use_of(path: &str) -> Use {
    let is_values = path.rsplit('/').next() == Some("values.yaml");
    if is_values || path.split('/').any(|name| name == "templates") { Use::Yaml } else { Use::Data }
}

impl Walk<'_> {
    fn chart(&mut self, folder: &Place, prefix: &str, depth: usize) -> Result<(), Problem> {
        if depth > DEEPEST {
            return Err(Problem::render_failed("its dependencies lead round in a circle"));
        }
        let ignored =
            if self.is_packaged || folder.tree > 0 { Helmignore::default() } else { self.helmignore(folder)? };
        self.folder(&Chart { prefix: prefix.into(), ignored }, folder, "")?;
        let declared = match self.document(&join(prefix, "requirements.yaml"))? {
            Value::Null => self.document(&join(prefix, FILE))?,
            requirements => requirements,
        };
        let mut lock = listed_in(&self.document(&join(prefix, "Chart.lock"))?);
        lock.extend(listed_in(&self.document(&join(prefix, "requirements.lock"))?));
        let charts = join(prefix, "charts/");
        let vendored = self.names_in(&charts)?;
        let mut fetched = BTreeSet::new();
        for dependency in listed_in(&declared).iter().filter(|it| !vendored.contains(&it.name)) {
            let place = match dependency.supplier(&lock)? {
                Supplier::Server(upstream) => self.selection.mount(&upstream, "dependency", self.bases)?,
                Supplier::Folder(path) => Place { tree: folder.tree, path: self.lookup(folder, path)?.path },
            };
            if self.selection.find(&place.join(FILE))?.is_none() {
                return Err(Problem::render_failed(format!("the dependency {} has no Chart.yaml", dependency.name)));
            }
            // Aliases share one copy. helm goes by the name in its Chart.yaml, and not by that of its folder.
            if fetched.insert(place.clone()) {
                self.chart(&place, &format!("{charts}+{}", fetched.len()), depth + 1)?;
            }
        }
        Ok(())
    }

    /// The charts that are in a folder of the layout, as folders or as archives.
    fn names_in(&mut self, charts: &str) -> Result<BTreeSet<String>, Problem> {
        let within = self.layout.files.keys().filter_map(|path| path.strip_prefix(charts));
        let within: Vec<String> = within.filter(|path| path.matches('/').count() <= 1).map(Into::into).collect();
        let mut names = BTreeSet::new();
        for path in within {
            if let Some(stem) = path.strip_suffix(".tgz") {
                let version = stem.match_indices('-').map(|(at, _)| at).find(|at| is_exact(&stem[at + 1..]));
                names.insert(stem[..version.unwrap_or(stem.len())].into());
            } else if path.ends_with("/Chart.yaml") {
                names.insert(scalar(&self.document(&format!("{charts}{path}"))?["name"]));
            }
        }
        Ok(names)
    }

    fn helmignore(&mut self, folder: &Place) -> Result<Helmignore, Problem> {
        let place = folder.join(".helmignore");
        let Some(found) = self.selection.find(&place)?.filter(|found| found.entry.kind == EntryKind::File) else {
            return Ok(Helmignore::default());
        };
        let bytes = self.selection.read(&place, &found.entry.id)?;
        let text = decode(&bytes).map_err(|error| Problem::in_file(&place, &error))?;
        Helmignore::read(&text).map_err(|why| Problem::render_failed(why).at(&place))
    }

    /// The YAML at a path of the layout, or null.
    fn document(&mut self, path: &str) -> Result<Value, Problem> {
        let Some(place) = self.layout.files.get(path) else { return Ok(Value::Null) };
        let id = self.selection.files[place].id.clone();
        first_document(&self.selection.read(place, &id)?).map_err(|error| Problem::in_file(place, &error))
    }

    /// `inside` is the folder's path in its chart, which may lead through links.
    fn folder(&mut self, chart: &Chart, folder: &Place, inside: &str) -> Result<(), Problem> {
        let Some(real) = self.selection.find(folder)? else { return Ok(()) };
        if folder.tree == 0 {
            self.selection.consulted.folders.insert(real.path);
        }
        for (name, entry) in self.selection.trees[folder.tree].store.list(&real.entry.id)?.iter() {
            self.selection.count_entry()?;
            let inside = join(inside, name);
            let mut place = folder.join(name);
            let path = join(&chart.prefix, &inside);
            if path.len() > LONGEST_PATH || inside.matches('/').count() > DEEPEST {
                return Err(Problem::render_failed(format!(
                    "{place} is nested too deeply, or leads round in a circle"
                )));
            }
            // helm would apply it to the dependencies that are laid out here too.
            if path == ".helmignore"
                || chart.ignored.leaves_out(&inside, matches!(entry.kind, EntryKind::Folder | EntryKind::Submodule))
            {
                continue;
            }
            let entry = match entry.kind {
                EntryKind::File | EntryKind::Folder => entry.clone(),
                EntryKind::Submodule => return Err(submodule(&place.to_string())),
                EntryKind::Link => {
                    let nowhere =
                        || Problem::render_failed(format!("the link {place} leads nowhere; correct or remove it"));
                    let found = self.selection.find(&place)?.ok_or_else(nowhere)?;
                    place.path = found.path;
                    found.entry
                }
            };
            if entry.kind == EntryKind::File {
                self.selection.add(place.clone(), entry.id, use_of(&inside));
                self.layout.files.insert(path, place);
            } else if !chart.ignored.leaves_out(&inside, true) {
                self.folder(chart, &place, &inside)?;
            }
        }
        Ok(())
    }

    fn lookup(&mut self, folder: &Place, entry: &str) -> Result<Found, Problem> {
        let path = normalized(&folder.path, entry)
            .ok_or_else(|| Problem::render_failed(format!("{entry} leads out of the repository")))?;
        let place = Place { tree: folder.tree, path };
        self.selection.find(&place)?.ok_or_else(|| Problem::render_failed(format!("{place} does not exist")))
    }

    fn values_file(&mut self, root: &Place, entry: &str) -> Result<(), Problem> {
        let found = match entry.strip_prefix('/') {
            Some(from_root) => self.lookup(&Place { tree: 0, path: String::new() }, from_root)?,
            None => self.lookup(root, entry)?,
        };
        if found.entry.kind != EntryKind::File {
            return Err(Problem::render_failed(format!("{entry} is a folder, where a file is needed")));
        }
        let place = Place { tree: 0, path: found.path };
        self.selection.add(place.clone(), found.entry.id, Use::Yaml);
        self.layout.values_files.push(place);
        Ok(())
    }
}
