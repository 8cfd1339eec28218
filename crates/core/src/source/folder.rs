//! Finds the manifests in a plain folder.

use std::collections::HashSet;
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Problem;
use super::select::{Place, Selection, Use};
use super::tree::{Entry, EntryKind, LONGEST_PATH, submodule};
use crate::manifest::has_manifest_ending;

const IGNORE_FILE: &str = ".sourceignore";
const MOST_PATTERNS: usize = 2000;
const DEEPEST: usize = 100;

pub(super) fn select(selection: &mut Selection, root: &Place, exclude: &[String]) -> Result<(), Problem> {
    let mut walk = Walk { selection, visited: HashSet::new(), patterns: 0 };
    let excluded = walk.rules(&root.path, exclude.iter().map(String::as_str), "`exclude`")?;
    let mut above = Vec::new();
    let mut folder = Place { tree: root.tree, path: String::new() };
    for name in root.path.split('/').filter(|name| !name.is_empty()) {
        above.extend(walk.ignore_file(&folder)?);
        folder = folder.join(name);
    }
    walk.folder(root, &excluded, above, 0)
}

struct Walk<'a> {
    selection: &'a mut Selection,
    /// A link may lead to a folder that is being read anyway.
    visited: HashSet<Place>,
    patterns: usize,
}

impl Walk<'_> {
    fn rules<'a>(
        &mut self,
        folder: &str,
        lines: impl Iterator<Item = &'a str>,
        name: &str,
    ) -> Result<Arc<Gitignore>, Problem> {
        let mut rules = GitignoreBuilder::new(format!("/{folder}"));
        for (index, line) in lines.enumerate() {
            self.patterns += 1;
            if self.patterns > MOST_PATTERNS {
                return Err(Problem::render_failed(format!("{name}: there are over {MOST_PATTERNS} patterns")));
            }
            let line = line.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(line);
            let added = rules.add_line(None, line);
            added.map_err(|error| Problem::render_failed(format!("{name}:{}: {error}", index + 1)))?;
        }
        rules.build().map(Arc::new).map_err(|error| Problem::render_failed(format!("{name}: {error}")))
    }

    fn ignore_file(&mut self, folder: &Place) -> Result<Option<Arc<Gitignore>>, Problem> {
        let place = folder.join(IGNORE_FILE);
        let Some(found) = self.selection.find(&place)?.filter(|found| found.entry.kind == EntryKind::File) else {
            return Ok(None);
        };
        let bytes = self.selection.read(&place, &found.entry.id)?;
        let text = crate::manifest::decode(&bytes).map_err(|error| Problem::in_file(&place, &error))?;
        self.rules(&folder.path, text.lines(), &place.to_string()).map(Some)
    }

    /// `place` is the folder's name as the patterns see it, which may lead through a link.
    fn folder(
        &mut self,
        place: &Place,
        excluded: &Gitignore,
        mut ignored: Vec<Arc<Gitignore>>,
        depth: usize,
    ) -> Result<(), Problem> {
        let Some(real) = self.selection.find(place)? else { return Ok(()) };
        if !self.visited.insert(Place { tree: place.tree, path: real.path.clone() }) {
            return Ok(());
        }
        if depth > DEEPEST {
            return Err(Problem::render_failed(format!("its folders are nested more than {DEEPEST} deep")));
        }
        if place.tree == 0 {
            self.selection.consulted.folders.insert(real.path);
        }
        ignored.extend(self.ignore_file(place)?);
        for (name, entry) in self.selection.trees[place.tree].store.list(&real.entry.id)?.iter() {
            self.selection.count_entry()?;
            let place = place.join(name);
            let is_left_out = |is_folder: bool| {
                let rules = std::iter::once(excluded).chain(ignored.iter().rev().map(AsRef::as_ref));
                let mut verdicts = rules.map(|rules| rules.matched(format!("/{}", place.path), is_folder));
                matches!(verdicts.find(|verdict| !verdict.is_none()), Some(Match::Ignore(_)))
            };
            if place.path.len() > LONGEST_PATH {
                return Err(Problem::render_failed(format!("a path is over {LONGEST_PATH} bytes long")));
            }
            if name.starts_with('.') || is_left_out(matches!(entry.kind, EntryKind::Folder | EntryKind::Submodule)) {
                continue;
            }
            let result = match self.followed(&place, entry) {
                Ok(Entry { kind: EntryKind::Folder, .. }) if is_left_out(true) => Ok(()),
                Ok(Entry { kind: EntryKind::Folder, .. }) => self.folder(&place, excluded, ignored.clone(), depth + 1),
                Ok(Entry { id, .. }) if has_manifest_ending(name) => {
                    self.selection.add(place, id, Use::Yaml);
                    Ok(())
                }
                other => other.map(drop),
            };
            self.selection.note(result);
        }
        Ok(())
    }

    /// What cannot be read would count as no longer declared, and be pruned.
    fn followed(&mut self, place: &Place, entry: &Entry) -> Result<Entry, Problem> {
        match entry.kind {
            EntryKind::File | EntryKind::Folder => Ok(entry.clone()),
            EntryKind::Submodule => Err(submodule(&place.to_string())),
            EntryKind::Link => self.selection.find(place)?.map(|found| found.entry).ok_or_else(|| {
                Problem::render_failed(format!("the link {place} leads nowhere; correct, remove or exclude it"))
            }),
        }
    }
}
