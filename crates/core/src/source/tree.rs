//! The files of one commit, read as they are needed, and which of them a result rests on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Problem;

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;
pub(super) const LONGEST_PATH: usize = 1024;
const DEEPEST: usize = 64;
const MOST_CONSULTED: usize = 20_000;
/// Beyond this, a commit counts as having touched everything.
const MOST_COMPARED: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    Submodule,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub kind: EntryKind,
    /// Within one store, the same id means the same content.
    pub id: String,
}

pub type Listing = BTreeMap<String, Entry>;

/// Holds folders and files by their ids.
pub trait Store: Send + Sync {
    fn list(&self, id: &str) -> Result<Arc<Listing>, Problem>;
    /// Nothing if it is larger than `limit`.
    fn read(&self, id: &str, limit: usize) -> Result<Option<Vec<u8>>, Problem>;
}

#[derive(Clone)]
pub struct Tree {
    pub store: Arc<dyn Store>,
    pub root: String,
}

/// All that was looked at in a tree. A commit that changes none of it gives the same result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Consulted {
    /// The paths that were looked up, found or not, and every folder on the way to them.
    pub paths: BTreeSet<String>,
    /// The folders that were listed.
    pub folders: BTreeSet<String>,
    /// Whether the result also rests on something outside the commit, such as a branch of a remote base.
    pub is_open: bool,
}

impl Consulted {
    /// `changed` is what [`changed_paths`] gives.
    pub fn is_touched_by(&self, changed: &[String]) -> bool {
        changed.iter().any(|path| self.paths.contains(path) || self.folders.contains(parent(path)))
    }
}

/// Where a path leads, once its links are followed.
pub struct Found {
    pub path: String,
    pub entry: Entry,
    /// The links on the way, each with its text.
    pub links: Vec<(String, String)>,
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// `relative` as seen from `folder`, by its text alone. Nothing if it leaves the tree.
pub fn normalized(folder: &str, relative: &str) -> Option<String> {
    if relative.starts_with('/') {
        return None;
    }
    let mut segments = Vec::new();
    for segment in folder.split('/').chain(relative.split('/')) {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop()?;
            }
            name => segments.push(name),
        }
    }
    Some(segments.join("/"))
}

impl Tree {
    /// Follows a path from the root. Links are resolved here, so none can lead out of the tree.
    pub fn find(&self, path: &str, consulted: &mut Consulted) -> Result<Option<Found>, Problem> {
        let root = Entry { kind: EntryKind::Folder, id: self.root.clone() };
        let mut trail = vec![(String::new(), root)];
        let mut rest: VecDeque<String> = path.split('/').map(Into::into).collect();
        let mut links: Vec<(String, String)> = Vec::new();
        let leaves = |links: &[(String, String)]| {
            let subject = links.last().map_or(path.to_owned(), |(link, _)| format!("the link {link}"));
            Problem::render_failed(format!("{subject} leads out of the repository; put the file itself there"))
        };
        while let Some(name) = rest.pop_front() {
            let (folder, at) = trail.last().ok_or_else(|| leaves(&links))?;
            if name.is_empty() || name == "." {
                continue;
            }
            if at.kind != EntryKind::Folder {
                return Ok(None);
            }
            if name == ".." {
                trail.pop();
                continue;
            }
            let here = join(folder, &name);
            if here.len() > LONGEST_PATH || trail.len() > DEEPEST {
                return Err(Problem::render_failed(format!(
                    "a path is over {LONGEST_PATH} bytes long, or {DEEPEST} folders deep"
                )));
            }
            if consulted.paths.len() >= MOST_CONSULTED {
                let why = format!(
                    "it has over {MOST_CONSULTED} folders, links and named files; split it over several Bundles"
                );
                return Err(Problem::render_failed(why));
            }
            consulted.paths.insert(here.clone());
            let Some(entry) = self.store.list(&at.id)?.get(&name).cloned() else { return Ok(None) };
            match entry.kind {
                EntryKind::File | EntryKind::Folder => trail.push((here, entry)),
                EntryKind::Submodule => return Err(submodule(&here)),
                EntryKind::Link if links.len() == MOST_LINKS => {
                    return Err(Problem::render_failed(format!("the link {here} leads round in a circle")));
                }
                EntryKind::Link => {
                    let target = self.store.read(&entry.id, LONGEST_PATH)?.unwrap_or_default();
                    let target = String::from_utf8_lossy(&target).into_owned();
                    links.push((here, target.clone()));
                    if target.is_empty() || target.starts_with('/') {
                        return Err(leaves(&links));
                    }
                    target.rsplit('/').for_each(|name| rest.push_front(name.into()));
                }
            }
        }
        let (path, entry) = trail.pop().ok_or_else(|| leaves(&links))?;
        Ok(Some(Found { path, entry, links }))
    }
}

pub(super) fn submodule(path: &str) -> Problem {
    Problem::render_failed(format!(
        "{path} is a submodule, which trueup does not fetch; \
         name its repository as a remote base in a kustomization, or give it a Bundle of its own"
    ))
}

/// The paths at which two trees differ, unless there are too many. A folder that comes or goes is one path.
pub fn changed_paths(store: &dyn Store, before: &str, after: &str) -> Option<Vec<String>> {
    let mut changed = Vec::new();
    let mut pending = vec![(String::new(), before.to_owned(), after.to_owned())];
    let mut compared = 0;
    while let Some((folder, before, after)) = pending.pop() {
        let before = store.list(&before).ok()?;
        let after = store.list(&after).ok()?;
        for name in before.keys().chain(after.keys().filter(|name| !before.contains_key(*name))) {
            match (before.get(name), after.get(name)) {
                (old, new) if old == new => continue,
                (Some(old), Some(new)) if old.kind == EntryKind::Folder && new.kind == EntryKind::Folder => {
                    pending.push((join(&folder, name), old.id.clone(), new.id.clone()));
                }
                _ => changed.push(join(&folder, name)),
            }
            compared += 1;
            if compared > MOST_COMPARED || folder.len() + name.len() > LONGEST_PATH {
                return None;
            }
        }
    }
    Some(changed)
}

/// Reads a folder as git stores it: a mode, a name and an id for each entry.
pub fn read_listing(mut stored: &[u8]) -> Option<Listing> {
    let mut listing = Listing::new();
    while !stored.is_empty() {
        let (head, rest) = stored.split_at(memchr::memchr(0, stored)?);
        let head = String::from_utf8_lossy(head);
        let (mode, name) = head.split_once(' ')?;
        let kind = match u32::from_str_radix(mode, 8).ok()? & 0o170000 {
            0o040000 => EntryKind::Folder,
            0o120000 => EntryKind::Link,
            0o160000 => EntryKind::Submodule,
            _ => EntryKind::File,
        };
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return None;
        }
        listing.insert(name.into(), Entry { kind, id: hex::encode(rest.get(1..21)?) });
        stored = rest.get(21..)?;
    }
    Some(listing)
}

/// Makes the folders for files that are given by their paths. A folder's id is its path, with a slash before it.
pub fn listings_of(files: impl IntoIterator<Item = (String, Entry)>) -> BTreeMap<String, Arc<Listing>> {
    let mut listings: BTreeMap<String, Listing> = [("/".into(), Listing::new())].into();
    for (path, mut entry) in files {
        let mut path = path.as_str();
        while !path.is_empty() {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            let id = format!("/{folder}");
            listings.entry(id.clone()).or_default().insert(name.into(), entry);
            (path, entry) = (folder, Entry { kind: EntryKind::Folder, id });
        }
    }
    listings.into_iter().map(|(id, listing)| (id, Arc::new(listing))).collect()
}
