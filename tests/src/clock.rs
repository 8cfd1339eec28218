//! A wall clock that can be set wrong for one process, by libfaketime.

use std::path::PathBuf;

use anyhow::Result;
use trueup_sandbox::{Folder, tool};

pub struct Clock {
    offset_file: PathBuf,
}

impl Clock {
    /// It is right to begin with.
    pub fn new(folder: &Folder) -> Result<Self> {
        Ok(Self { offset_file: folder.write(&format!("{}.clock", rand::random::<u32>()), "+0")? })
    }

    /// What makes a process use it.
    pub fn environment(&self) -> Result<[(&'static str, String); 4]> {
        Ok([
            ("LD_PRELOAD", tool("libfaketimeMT.so.1")?.display().to_string()),
            ("FAKETIME_TIMESTAMP_FILE", self.offset_file.display().to_string()),
            ("FAKETIME_CACHE_DURATION", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ])
    }

    /// A running process follows within two seconds.
    pub fn skew(&self, seconds: i64) -> Result<()> {
        let next = self.offset_file.with_extension("next");
        std::fs::write(&next, format!("{seconds:+}"))?;
        Ok(std::fs::rename(next, &self.offset_file)?)
    }
}
