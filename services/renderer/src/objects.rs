//! Reads commits, folders and files from a fetched repository, through one `git cat-file` that stays running.
//!
//! `git archive` and a checkout would obey `.gitattributes`, by which files can vanish or change.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use trueup_core::bundle::Resolved;
use trueup_core::source::Problem;
use trueup_core::source::tree::{Listing, Store, read_listing};

use crate::transport;

const MOST_LISTING_BYTES: usize = 8 << 20;
const MOST_COMMIT_BYTES: usize = 1 << 20;
/// How many entries of folders are remembered.
const MOST_CACHED: usize = 50_000;
const IDLE: Duration = Duration::from_mins(5);

pub struct Objects {
    home: PathBuf,
    running: Mutex<Option<CatFile>>,
}

#[derive(Clone)]
pub struct Commit {
    pub described: Resolved,
    pub tree: String,
}

struct CatFile {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    listings: HashMap<String, Arc<Listing>>,
    cached: usize,
    used: Instant,
}

enum Object {
    Missing,
    TooLarge,
    Found { id: String, bytes: Vec<u8> },
}

impl Drop for CatFile {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl CatFile {
    fn start(mut command: std::process::Command) -> std::io::Result<Self> {
        let mut child = command.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        let replies = BufReader::new(replies);
        Ok(Self { child, requests, replies, listings: HashMap::new(), cached: 0, used: Instant::now() })
    }

    /// After `TooLarge` it is of no more use, since the content is still to come.
    fn get(&mut self, name: &str, limit: usize) -> std::io::Result<Object> {
        self.used = Instant::now();
        self.requests.write_all(format!("{name}\n").as_bytes())?;
        let mut header = String::new();
        if self.replies.read_line(&mut header)? == 0 {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        }
        let fields: Vec<&str> = header.split_whitespace().collect();
        let &[id, _, size] = fields.as_slice() else { return Ok(Object::Missing) };
        let Some(size) = size.parse::<usize>().ok().filter(|size| *size <= limit) else { return Ok(Object::TooLarge) };
        let mut bytes = vec![0; size + 1];
        self.replies.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(Object::Found { id: id.into(), bytes })
    }
}

fn lost() -> Problem {
    Problem::unreachable("a part of the commit is missing from the renderer's cache")
}

impl Objects {
    pub fn new(home: PathBuf) -> Self {
        Self { home, running: Mutex::default() }
    }

    fn running(&self) -> std::sync::MutexGuard<'_, Option<CatFile>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, name: &str, limit: usize) -> Result<Object, Problem> {
        let failed = |error: std::io::Error| Problem::unreachable(format!("git cannot read the commit: {error}"));
        let mut running = self.running();
        let mut cat_file = match running.take() {
            Some(cat_file) => cat_file,
            None => CatFile::start(transport::local(&self.home, 1)?).map_err(failed)?,
        };
        let object = cat_file.get(name, limit).map_err(failed)?;
        *running = if matches!(object, Object::TooLarge) { None } else { Some(cat_file) };
        Ok(object)
    }

    /// The commit that an id or a ref leads to, if it has been fetched.
    pub fn commit(&self, name: &str) -> Result<Option<Commit>, Problem> {
        let (id, bytes) = match self.get(&format!("{name}^{{commit}}"), MOST_COMMIT_BYTES)? {
            Object::Found { id, bytes } => (id, bytes),
            Object::Missing => return Ok(None),
            Object::TooLarge => return Err(Problem::render_failed("the message of the commit is over 1 MiB")),
        };
        let text = String::from_utf8_lossy(&bytes);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let header = |name: &str| headers.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let author = header("author ").split('<').next().unwrap_or_default();
        let described = Resolved::new(&id, author, message.trim_start().lines().next().unwrap_or_default());
        Ok(Some(Commit { described, tree: header("tree ").into() }))
    }

    /// The name that an annotated tag gives itself, if it has been fetched.
    pub fn tag_name(&self, id: &str) -> Result<Option<String>, Problem> {
        let Object::Found { bytes, .. } = self.get(id, MOST_COMMIT_BYTES)? else { return Ok(None) };
        Ok(String::from_utf8_lossy(&bytes).lines().find_map(|line| line.strip_prefix("tag ")).map(Into::into))
    }

    /// Ends the process, which holds on to packs that have been deleted.
    pub fn rest(&self) {
        self.running().take();
    }

    pub fn rest_if_idle(&self) {
        self.running().take_if(|cat_file| cat_file.used.elapsed() > IDLE);
    }
}

impl Store for Objects {
    fn list(&self, id: &str) -> Result<Arc<Listing>, Problem> {
        if let Some(listing) = self.running().as_ref().and_then(|cat_file| cat_file.listings.get(id)) {
            return Ok(listing.clone());
        }
        let listing = self.read(id, MOST_LISTING_BYTES)?.and_then(|bytes| read_listing(&bytes));
        let listing = Arc::new(listing.ok_or_else(|| Problem::render_failed("a folder is too large, or malformed"))?);
        if let Some(cat_file) = &mut *self.running() {
            if cat_file.cached > MOST_CACHED {
                (cat_file.listings, cat_file.cached) = Default::default();
            }
            cat_file.cached += listing.len();
            cat_file.listings.insert(id.into(), listing.clone());
        }
        Ok(listing)
    }

    fn read(&self, id: &str, limit: usize) -> Result<Option<Vec<u8>>, Problem> {
        match self.get(id, limit)? {
            Object::Found { bytes, .. } => Ok(Some(bytes)),
            Object::TooLarge => Ok(None),
            Object::Missing => Err(lost()),
        }
    }
}
