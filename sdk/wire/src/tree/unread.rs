//! A file of a folder that is read only if something needs it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

/// Where a file is, and how it was when its folder was listed.
pub(super) struct Unread {
    path: PathBuf,
    pub len: u64,
    version: Version,
}

type Version = (u64, u64, i64, i64);

fn version(metadata: &Metadata) -> Version {
    (metadata.dev(), metadata.ino(), metadata.mtime(), metadata.mtime_nsec())
}

impl Unread {
    pub fn new(path: PathBuf, metadata: &Metadata) -> Self {
        Self { path, len: metadata.len(), version: version(metadata) }
    }

    /// Fails unless it is still the same file, so that all steps see one content, and none reads through a new link.
    pub fn open(&self) -> io::Result<File> {
        let failed = |why: &dyn std::fmt::Display| io::Error::other(format!("reading {}: {why}", self.path.display()));
        // To open a pipe that has taken its place would wait for ever.
        let opened = rustix::fs::open(&self.path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty());
        let file = File::from(opened.map_err(|error| failed(&error))?);
        let now = file.metadata()?;
        if (now.len(), version(&now)) != (self.len, self.version) {
            return Err(failed(&"it has changed since the command began; run that again"));
        }
        Ok(file)
    }
}
