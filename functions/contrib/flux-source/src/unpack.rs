//! Reads a gzipped tar into a tree, within limits. No name from it reaches the file system.

use std::cell::Cell;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use pkgfn_sdk::tree::{Content, Entry, Spool, clean_path};
use pkgfn_sdk::{Cancellation, Error, Result, ResultExt, Tree};
use tar::EntryType;

use crate::Settings;

/// The tar crate holds an entry's extended headers in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub(crate) fn unpack(archive: &Content, settings: &Settings, cancellation: &Cancellation) -> Result<Tree> {
    let (position, stop) = (Cell::new(0), Cell::new(MAX_HEADER_BYTES));
    let mut archive =
        tar::Archive::new(Metered { inner: MultiGzDecoder::new(archive.reader()), position: &position, stop: &stop });
    let (mut tree, mut spool) = (Tree::default(), Spool::default());
    let unreadable = "the artifact is not a whole gzipped tar";
    for (count, entry) in archive.entries().context(unreadable)?.enumerate() {
        cancellation.check()?;
        let mut entry = entry.context(unreadable)?;
        let size = entry.size();
        if position.get().saturating_add(size) > settings.max_bytes() {
            return Err(settings.too_large());
        }
        stop.set(position.get() + size + MAX_HEADER_BYTES);
        let path = clean_path(str::from_utf8(&entry.path_bytes()).context("a name in the artifact")?)?;
        match entry.header().entry_type() {
            EntryType::XGlobalHeader => {}
            EntryType::Directory => tree.insert(&path, Entry::Directory)?,
            EntryType::Regular => {
                let mode = if entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0) { 0o755 } else { 0o644 };
                let content = spool.add(&mut entry).context(unreadable)?;
                if content.len() != size {
                    return Err(Error::new(format!("it ends within `{path}`")).context(unreadable));
                }
                tree.insert(&path, Entry::File { content, mode })?;
            }
            // Flux packs no links itself, but an OCI layer that it copies as it is may have some.
            EntryType::Symlink => {
                let target = entry.link_name_bytes().unwrap_or_default();
                tree.insert(&path, Entry::Link(str::from_utf8(&target).context("a link in the artifact")?.into()))?;
            }
            _ => return Err(Error::new(format!("`{path}` in the artifact is no file, folder or symbolic link"))),
        }
        if tree.len().max(count + 1) > settings.max_files {
            return Err(Error::new(format!("the artifact has more than {} files", settings.max_files))
                .help("leave some out with the source's `spec.ignore`, or raise the server's --max-files"));
        }
    }
    Ok(tree)
}

/// Counts what is read, and fails past `stop`.
struct Metered<'a, R> {
    inner: R,
    position: &'a Cell<u64>,
    stop: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.get() > self.stop.get() {
            return Err(io::Error::other("an entry's header is over 1 MiB"));
        }
        self.inner.read(buffer).inspect(|length| self.position.update(|position| position + *length as u64))
    }
}
