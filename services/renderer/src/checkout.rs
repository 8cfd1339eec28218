//! Reads a working tree as the commit that `git add --all` would make of it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use trueup_core::source::Problem;
use trueup_core::source::tree::{Entry, EntryKind, Listing, Store, Tree, listings_of};

use crate::tool;

struct Checkout {
    root: PathBuf,
    listings: BTreeMap<String, Arc<Listing>>,
}

fn unreadable(path: &Path, error: impl std::fmt::Display) -> Problem {
    Problem::not_found(format!("cannot read {}: {error}", path.display()))
}

pub fn tree(root: &Path) -> Result<Tree, Problem> {
    root.read_dir().map_err(|error| unreadable(root, error))?;
    let paths = if root.join(".git").exists() { unignored_files(root)? } else { all_files(root)? };
    let mut files = Vec::new();
    for path in paths {
        let kind = match root.join(&path).symlink_metadata() {
            Ok(found) if found.is_symlink() => EntryKind::Link,
            Ok(found) if found.is_file() => EntryKind::File,
            Ok(found) if found.is_dir() => EntryKind::Submodule,
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return Err(unreadable(root, error)),
            // It has been deleted.
            _ => continue,
        };
        files.push((path.clone(), Entry { kind, id: path }));
    }
    Ok(Tree { store: Arc::new(Checkout { root: root.into(), listings: listings_of(files) }), root: "/".into() })
}

fn unignored_files(root: &Path) -> Result<Vec<String>, Problem> {
    let mut git = Command::new(tool::find("git")?);
    git.current_dir(root).args([
        "-c",
        "core.fsmonitor=",
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ]);
    let listed = git.stdin(Stdio::null()).output().map_err(|error| unreadable(root, error))?;
    if !listed.status.success() {
        return Err(unreadable(root, String::from_utf8_lossy(&listed.stderr).trim()));
    }
    let paths = String::from_utf8_lossy(&listed.stdout);
    Ok(paths.split_terminator('\0').map(|path| path.trim_end_matches('/').into()).collect())
}

fn all_files(root: &Path) -> Result<Vec<String>, Problem> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(root).min_depth(1) {
        let entry = entry.map_err(|error| unreadable(root, error))?;
        if let Some(path) = entry.path().strip_prefix(root).ok()
            && !entry.file_type().is_dir()
        {
            paths.push(path.to_string_lossy().into_owned());
        }
    }
    Ok(paths)
}

impl Store for Checkout {
    fn list(&self, id: &str) -> Result<Arc<Listing>, Problem> {
        Ok(self.listings.get(id).cloned().unwrap_or_default())
    }

    fn read(&self, id: &str, limit: usize) -> Result<Option<Vec<u8>>, Problem> {
        let path = self.root.join(id);
        let read = || match path.symlink_metadata()? {
            found if found.len() > limit as u64 => Ok(None),
            found if found.is_symlink() => path.read_link().map(|target| Some(target.into_os_string().into_vec())),
            _ => std::fs::read(&path).map(Some),
        };
        read().map_err(|error: std::io::Error| unreadable(&path, error))
    }
}
