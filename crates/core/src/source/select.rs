//! Works out which files a `path` stands for. A tool is given only those, so nothing else can change its output.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::remote_base::RemoteBase;
use super::tree::{Consulted, EntryKind, Found, Tree, join, normalized};
use super::{Problem, folder, kustomization};
use crate::bundle::SourceReason;
use crate::kubernetes::object::Document;

pub const MOST_FILE_BYTES: usize = 32 << 20;
pub const MOST_BYTES: usize = 128 << 20;
/// Counts every file and folder that is looked at.
pub const MOST_ENTRIES: usize = 100_000;
/// What YAML aliases may add to all files together.
pub const MOST_ALIAS_BYTES: usize = 16 << 20;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// A path in the Bundle's own repository, which is tree 0, or in a remote base.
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
            (_, path) => write!(f, "{path} in a remote base"),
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
}

/// Fetches a remote base.
pub type Bases<'a> = &'a mut dyn FnMut(&RemoteBase) -> Result<Tree, Problem>;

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
    entries: usize,
    bytes: usize,
}

pub fn select(tree: Tree, path: &str, exclude: &[String], bases: Bases) -> Selection {
    let mut selection = Selection {
        form: Form::Manifests,
        files: BTreeMap::new(),
        links: BTreeMap::new(),
        consulted: Consulted::default(),
        problem: None,
        is_incomplete: false,
        trees: vec![tree],
        entries: 0,
        bytes: 0,
    };
    let result = selection.start(path, exclude, bases);
    selection.note(result);
    selection.rewind();
    selection
}

impl Selection {
    fn start(&mut self, given: &str, exclude: &[String], bases: Bases) -> Result<(), Problem> {
        let path = normalized("", given.trim().trim_start_matches('/'))
            .ok_or_else(|| Problem::render_failed(format!("the path {given} leads out of the repository")))?;
        let found = self.find(&Place { tree: 0, path })?;
        let found =
            found.ok_or_else(|| Problem::not_found(format!("it has no {given}; push that, or correct `path`")))?;
        let place = Place { tree: 0, path: found.path };
        if found.entry.kind == EntryKind::File {
            self.add(place, found.entry.id, Use::Yaml);
            return Ok(());
        }
        if self.find(&place.join("Chart.yaml"))?.is_some() {
            let why = format!("{place} is a Helm chart, which this version of trueup does not render");
            return Err(Problem::render_failed(why));
        }
        if kustomization::files_in(self, &place)?.is_empty() {
            return folder::select(self, &place, exclude);
        }
        self.form = Form::Kustomization(place.clone());
        kustomization::select(self, place, bases);
        Ok(())
    }

    /// The same for the same files.
    pub fn key(&self) -> String {
        let files = self.files.iter().map(|(place, file)| (place.on_disk(), &file.id));
        let links = self.links.iter().map(|(place, text)| (place.on_disk(), text));
        let root = if let Form::Kustomization(root) = &self.form { Some(&root.path) } else { None };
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
