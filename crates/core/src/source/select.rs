//! Works out which files a `path` stands for. A tool is given only those, so nothing else can change its output.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::chart::{self, Layout};
use super::tree::{Consulted, EntryKind, Found, Tree, join, normalized};
use super::upstream::Upstream;
use super::{Problem, folder, kustomization};
use crate::bundle::{Source, SourceReason};
use crate::kubernetes::object::Document;

pub const MOST_FILE_BYTES: usize = 32 << 20;
pub const MOST_BYTES: usize = 128 << 20;
/// Counts every file and folder that is looked at.
pub const MOST_ENTRIES: usize = 100_000;
/// What YAML aliases may add to all files together.
pub const MOST_ALIAS_BYTES: usize = 16 << 20;

const MOST_MOUNTED: usize = 64;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// A path in the Bundle's own repository, which is tree 0, or in a remote base or a chart's dependency.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub tree: usize,
    pub path: String,
}

impl Place {
    /// Where it is among the files that a tool is given.
    pub fn on_disk(&self) -> String {
        match self.tree {
            0 => format!("repository/{}", self.path),
            base => format!("base-{base}/{}", self.path),
        }
    }

    pub(super) fn join(&self, name: &str) -> Self {
        Self { tree: self.tree, path: join(&self.path, name) }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.tree, self.path.as_str()) {
            (0, "") => f.write_str("the root"),
            (0, path) => f.write_str(path),
            (_, path) => write!(f, "{path} in another repository"),
        }
    }
}

/// What a file is taken for. Of two uses, the later in this order counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// Any content, such as that of a generated ConfigMap.
    Data,
    Yaml,
    SecretData,
}

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub id: String,
    pub used_as: Use,
    /// For a kustomization with remote bases, the same with their places on disk.
    pub rewritten: Option<Vec<u8>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Form {
    Manifests,
    /// With its folder.
    Kustomization(Place),
    Chart(Layout),
}

/// Fetches a remote base, or a chart's dependency.
pub type Bases<'a> = &'a mut dyn FnMut(&Upstream) -> Result<Tree, Problem>;

/// The files that a path stands for. After a problem, it has as many as could be found.
pub struct Selection {
    pub form: Form,
    pub files: BTreeMap<Place, File>,
    /// The links on the way to those, each with its text.
    pub links: BTreeMap<Place, String>,
    pub consulted: Consulted,
    /// The first that was met.
    pub problem: Option<Problem>,
    /// Whether some files could not be had, for a cause outside the commit.
    pub is_incomplete: bool,
    pub(super) trees: Vec<Tree>,
    /// Where each tree but the first is from.
    mounted: Vec<Upstream>,
    entries: usize,
    bytes: usize,
}

pub fn select(tree: Tree, source: &Source, bases: Bases) -> Selection {
    let mut selection = Selection {
        form: Form::Manifests,
        files: BTreeMap::new(),
        links: BTreeMap::new(),
        consulted: Consulted::default(),
        problem: None,
        is_incomplete: false,
        trees: vec![tree],
        mounted: Vec::new(),
        entries: 0,
        bytes: 0,
    };
    let result = selection.start(source, bases);
    selection.note(result);
    selection.rewind();
    selection
}

impl Selection {
    fn start(&mut self, source: &Source, bases: Bases) -> Result<(), Problem> {
        let given = &source.path;
        let path = normalized("", given.trim().trim_start_matches('/'))
            .ok_or_else(|| Problem::render_failed(format!("the path {given} leads out of the repository")))?;
        let found = self.find(&Place { tree: 0, path })?;
        let found =
            found.ok_or_else(|| Problem::not_found(format!("it has no {given}; push that, or correct `path`")))?;
        let place = Place { tree: 0, path: found.path };
        if self.find(&place.join(chart::FILE))?.is_some() {
            return chart::select(self, place, source, bases);
        }
        // Its templates, or nothing at all, would otherwise be taken for what it declares.
        if source.chart.is_some() || source.helm.is_some() {
            let why = format!("{place} has no Chart.yaml, and the source is set up for a chart; correct `path`");
            return Err(Problem::render_failed(why));
        }
        if found.entry.kind == EntryKind::File {
            self.add(place, found.entry.id, Use::Yaml);
            return Ok(());
        }
        if kustomization::files_in(self, &place)?.is_empty() {
            return folder::select(self, &place, &source.exclude);
        }
        self.form = Form::Kustomization(place.clone());
        kustomization::select(self, place, bases);
        Ok(())
    }

    /// The same for the same files.
    pub fn key(&self) -> String {
        let files = self.files.iter().map(|(place, file)| (place.on_disk(), &file.id));
        let links = self.links.iter().map(|(place, text)| (place.on_disk(), text));
        let root = match &self.form {
            Form::Manifests => serde_json::Value::Null,
            Form::Kustomization(root) => root.path.as_str().into(),
            Form::Chart(layout) => layout.describe(),
        };
        hex::encode(
            &Sha256::digest(Document::new(&(root, files.collect::<Vec<_>>(), links.collect::<Vec<_>>())).0)[..16],
        )
    }

    /// The content of a file, within the limits for one and for all.
    pub fn read(&mut self, place: &Place, id: &str) -> Result<Vec<u8>, Problem> {
        let too_many = || {
            Problem::render_failed(format!(
                "its files have over {} MiB; split them over several Bundles",
                MOST_BYTES >> 20
            ))
        };
        if self.bytes > MOST_BYTES {
            return Err(too_many());
        }
        let bytes = self.trees[place.tree].store.read(id, MOST_FILE_BYTES)?.ok_or_else(|| {
            // To give up on a file is not free either.
            self.bytes += MOST_FILE_BYTES / 8;
            Problem::render_failed(format!("{place} is larger than {} MiB; split it", MOST_FILE_BYTES >> 20))
        })?;
        self.bytes += bytes.len();
        if self.bytes > MOST_BYTES {
            return Err(too_many());
        }
        if bytes.starts_with(LFS_POINTER) {
            let why = format!("{place} is a Git LFS pointer, which trueup does not follow; commit the file itself");
            return Err(Problem::render_failed(why));
        }
        Ok(bytes)
    }

    /// Starts the count of bytes anew, for another pass over the files.
    pub fn rewind(&mut self) {
        self.bytes = 0;
    }

    /// Fetches another tree, unless it is there already, and returns its root. `what` is its name in a message.
    pub(super) fn mount(&mut self, upstream: &Upstream, what: &str, bases: Bases) -> Result<Place, Problem> {
        let root = |index: usize| Place { tree: index + 1, path: String::new() };
        if let Some(index) = self.mounted.iter().position(|known| known == upstream) {
            return Ok(root(index));
        }
        if self.mounted.len() == MOST_MOUNTED {
            return Err(Problem::render_failed(format!("it needs over {MOST_MOUNTED} remote bases or dependencies")));
        }
        if self.is_incomplete {
            return Err(Problem::render_failed(format!("another {what} has failed")));
        }
        let fetched = bases(upstream);
        self.is_incomplete |= fetched.is_err();
        self.consulted.is_open |= !upstream.reference.is_fixed();
        self.trees.push(fetched.map_err(|problem| match problem.reason {
            SourceReason::Unreachable | SourceReason::Unverified => problem.at(format_args!("a {what}")),
            _ => Problem::render_failed(format!("the {what} {} {}: {problem}", upstream.url, upstream.reference)),
        })?);
        self.mounted.push(upstream.clone());
        Ok(root(self.mounted.len() - 1))
    }

    pub(super) fn note(&mut self, result: Result<(), Problem>) {
        self.is_incomplete |= result.as_ref().is_err_and(|problem| problem.reason == SourceReason::Unreachable);
        self.problem = self.problem.take().or(result.err());
    }

    pub(super) fn count_entry(&mut self) -> Result<(), Problem> {
        self.entries += 1;
        if self.entries > MOST_ENTRIES {
            let why = format!("it has over {MOST_ENTRIES} files and folders; split it over several Bundles");
            return Err(Problem::render_failed(why));
        }
        Ok(())
    }

    pub(super) fn find(&mut self, place: &Place) -> Result<Option<Found>, Problem> {
        self.count_entry()?;
        let consulted = if place.tree == 0 { &mut self.consulted } else { &mut Consulted::default() };
        let found = self.trees[place.tree].find(&place.path, consulted)?;
        for (path, text) in found.iter().flat_map(|found| found.links.clone()) {
            self.links.insert(Place { tree: place.tree, path }, text);
        }
        Ok(found)
    }

    pub(super) fn add(&mut self, place: Place, id: String, used_as: Use) {
        let file = self.files.entry(place).or_insert(File { id, used_as, rewritten: None });
        file.used_as = file.used_as.max(used_as);
    }
}
