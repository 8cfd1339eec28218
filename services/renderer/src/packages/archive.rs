//! Unpacks archives into one file, and reads that as a tree. No name in an archive ever becomes a path on disk.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256};
use tar::EntryType;
use tempfile::{NamedTempFile, TempPath};
use trueup_core::source::Problem;
use trueup_core::source::select::MOST_BYTES;
use trueup_core::source::tree::{Entry, EntryKind, Listing, Store, Tree, listings_of};
use trueup_core::text::line;

use crate::transport::io_problem;

const MOST_ENTRIES: usize = 20_000;
const LONGEST_NAME: usize = 1024;
const DEEPEST: usize = 64;

/// Where the files of an archive are in the tree.
#[derive(Clone, Copy, PartialEq)]
pub enum Root {
    AsItIs,
    /// A chart is in a folder of its own.
    OneDown,
}

pub struct Unpacker {
    blobs: NamedTempFile,
    /// The offset and the length of each content, by its digest.
    places: HashMap<String, (u64, u64)>,
    files: BTreeMap<String, Entry>,
    entries: usize,
    /// How much more the archives may expand to.
    budget: u64,
}

struct Unpacked {
    blobs: TempPath,
    places: HashMap<String, (u64, u64)>,
    listings: BTreeMap<String, Arc<Listing>>,
}

fn damaged(_: std::io::Error) -> Problem {
    Problem::render_failed("its archive is damaged, or is no tar file; push it again")
}

fn too_large() -> Problem {
    Problem::render_failed(format!("its archive expands to over {} MiB; make it smaller", MOST_BYTES >> 20))
}

fn path_of(name: &[u8], root: Root) -> Result<String, Problem> {
    let name = String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME + 1)]).replace('\\', "/");
    let segments: Vec<&str> = name.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    let flaw = if name.starts_with('/') || segments.contains(&"..") {
        "leads out of it"
    } else if name.len() > LONGEST_NAME || segments.len() > DEEPEST || name.contains('\0') {
        "is too long a name, or not a valid one"
    } else {
        return Ok(segments.get(usize::from(root == Root::OneDown)..).unwrap_or_default().join("/"));
    };
    Err(Problem::render_failed(format!("its archive has {:?}, which {flaw}", line(&name, 100))))
}

impl Unpacker {
    pub fn new(scratch: &Path) -> Result<Self, Problem> {
        let blobs = NamedTempFile::new_in(scratch).map_err(io_problem)?;
        Ok(Self { blobs, places: HashMap::new(), files: BTreeMap::new(), entries: 0, budget: MOST_BYTES as u64 })
    }

    /// Adds an archive, or else a plain file if that has a `title`, as `oras push` gives one.
    pub fn add(&mut self, mut layer: File, title: Option<&str>, root: Root) -> Result<(), Problem> {
        let mut start = [0; 2];
        let is_compressed = layer.read_exact_at(&mut start, 0).is_ok() && start == [0x1f, 0x8b];
        layer.rewind().map_err(io_problem)?;
        let content: Box<dyn Read> =
            if is_compressed { Box::new(MultiGzDecoder::new(BufReader::new(layer))) } else { Box::new(layer) };
        let mut content = content.take(self.budget + 1);
        let added = match title.filter(|title| !is_compressed && !title.ends_with(".tar")) {
            Some(title) => {
                path_of(title.as_bytes(), root).and_then(|path| self.add_file(path, EntryKind::File, &mut content))
            }
            None => self.add_archive(&mut content, root),
        };
        self.budget = content.limit().checked_sub(1).ok_or_else(too_large)?;
        added
    }

    fn add_archive(&mut self, content: &mut impl Read, root: Root) -> Result<(), Problem> {
        for entry in tar::Archive::new(&mut *content).entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            self.entries += 1;
            if self.entries > MOST_ENTRIES {
                return Err(Problem::render_failed(format!("its archive has over {MOST_ENTRIES} files; split it")));
            }
            let kind = entry.header().entry_type();
            if matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) {
                continue;
            }
            let path = path_of(&entry.path_bytes(), root)?;
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            match kind {
                EntryType::Regular | EntryType::Continuous => self.add_file(path, EntryKind::File, &mut entry)?,
                EntryType::Symlink => self.add_file(path, EntryKind::Link, &mut target.as_slice())?,
                EntryType::Link if let Some(same) = self.files.get(&path_of(&target, root)?) => {
                    self.files.insert(path, same.clone());
                }
                _ => return Err(Problem::render_failed(format!("its archive has {path:?}, which is no plain file"))),
            }
        }
        // Only the end of a gzip stream tells whether it is whole.
        std::io::copy(content, &mut std::io::sink()).map(drop).map_err(damaged)
    }

    fn add_file(&mut self, path: String, kind: EntryKind, content: &mut impl Read) -> Result<(), Problem> {
        let start = self.blobs.stream_position().map_err(io_problem)?;
        let (mut digest, mut length, mut piece) = (Sha256::new(), 0, [0; 16 << 10]);
        while let read @ 1.. = content.read(&mut piece).map_err(damaged)? {
            digest.update(&piece[..read]);
            self.blobs.write_all(&piece[..read]).map_err(io_problem)?;
            length += read as u64;
        }
        let id = hex::encode(digest.finalize());
        self.places.insert(id.clone(), (start, length));
        self.files.insert(path, Entry { kind, id });
        Ok(())
    }

    pub fn finish(self) -> Result<Tree, Problem> {
        let is_also_folder = |path: &&String| {
            let folder = format!("{path}/");
            self.files.range(folder.clone()..).next().is_some_and(|(next, _)| next.starts_with(&folder))
        };
        if let Some(path) = self.files.keys().find(is_also_folder) {
            return Err(Problem::render_failed(format!("its archive has {path:?} both as a folder and as a file")));
        }
        let store =
            Unpacked { blobs: self.blobs.into_temp_path(), places: self.places, listings: listings_of(self.files) };
        Ok(Tree { store: Arc::new(store), root: "/".into() })
    }
}

impl Store for Unpacked {
    fn list(&self, id: &str) -> Result<Arc<Listing>, Problem> {
        Ok(self.listings.get(id).cloned().unwrap_or_default())
    }

    fn read(&self, id: &str, limit: usize) -> Result<Option<Vec<u8>>, Problem> {
        let Some((start, length)) = self.places.get(id).filter(|(_, length)| *length <= limit as u64) else {
            return Ok(None);
        };
        let mut bytes = vec![0; *length as usize];
        File::open(&self.blobs).and_then(|blobs| blobs.read_exact_at(&mut bytes, *start)).map_err(io_problem)?;
        Ok(Some(bytes))
    }
}
