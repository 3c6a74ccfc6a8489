//! Between a tree and a real folder.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, iter, thread};

use bytes::Bytes;
use walkdir::{DirEntry, WalkDir};

use super::unread::Unread;
use super::{Content, Entry, Spool, Tree};
use crate::{Error, Result, ResultExt};

/// A file of this size takes longer to write than a thread to start.
const LARGE_FILE: u64 = 1 << 20;
const MOST_WRITERS: usize = 4;

impl Tree {
    /// Reads a folder, less any `.git`. Links stay links, and are not checked: see [`Tree::check_links`].
    pub fn read_dir(root: &Path) -> Result<Self> {
        let mut spool = Spool::default();
        walk(root, |item| {
            let file = File::open(item.path())?;
            Ok((file.metadata()?, spool.add(file)?))
        })
    }

    /// Writes the tree into a folder that is empty or not there yet. The owner can read and write every file.
    pub fn write_to(&self, root: &Path) -> Result<()> {
        self.check_links()?;
        fs::create_dir_all(root).with_context(|| format!("creating {}", root.display()))?;
        let write = |(path, entry): &(&str, &Entry)| {
            write_entry(&root.join(path), entry).with_context(|| format!("writing `{path}`"))
        };
        let is_large = |entry: &Entry| matches!(entry, Entry::File { content, .. } if content.len() >= LARGE_FILE);
        let (large, others): (Vec<_>, Vec<_>) = self.iter().partition(|(_, entry)| is_large(entry));
        others.iter().try_for_each(write)?;
        in_parallel(&large, write)
    }
}

/// This thread works too, and does the share of any other that cannot be started.
fn in_parallel<T: Sync>(items: &[T], each: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).try_for_each(&each);
    thread::scope(|scope| {
        let start = |_| thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..items.len().min(MOST_WRITERS)).filter_map(start).collect();
        work()?;
        helpers.into_iter().try_for_each(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// See [`TreeExt::list_dir`](super::TreeExt::list_dir).
pub(super) fn list(root: &Path) -> Result<Tree> {
    walk(root, |item| {
        let metadata = item.metadata()?;
        // The shell makes an empty file for this command's own log, which then grows.
        let content = match metadata.len() {
            0 => Bytes::new().into(),
            _ => Unread::new(item.path().into(), &metadata).into(),
        };
        Ok((metadata, content))
    })
}

type Found = io::Result<(Metadata, Content)>;

fn walk(root: &Path, mut file: impl FnMut(&DirEntry) -> Found) -> Result<Tree> {
    let mut tree = Tree::default();
    // With a slash at its end, a root that is a file is an error and not an empty folder.
    let walk = WalkDir::new(root.join("")).min_depth(1).into_iter();
    for item in walk.filter_entry(|item| item.file_name() != ".git") {
        let item = item.map_err(Error::new).with_context(|| format!("reading {}", root.display()))?;
        let failed = || format!("reading {}", item.path().display());
        let path = item.path().strip_prefix(root).ok().and_then(Path::to_str);
        let path = path.ok_or_else(|| Error::new("the name is not UTF-8")).with_context(failed)?;
        if let Some(entry) = read_entry(&item, &mut file).with_context(failed)? {
            tree.insert(path, entry)?;
        }
    }
    Ok(tree)
}

/// `None` for a socket, a pipe or a device.
fn read_entry(item: &DirEntry, file: impl FnOnce(&DirEntry) -> Found) -> io::Result<Option<Entry>> {
    let kind = item.file_type();
    Ok(if kind.is_dir() {
        Some(Entry::Directory)
    } else if kind.is_symlink() {
        Some(Entry::Link(fs::read_link(item.path())?.to_string_lossy().into_owned()))
    } else if kind.is_file() {
        let (metadata, content) = file(item)?;
        Some(Entry::File { mode: metadata.permissions().mode() & 0o777, content })
    } else {
        None
    })
}

/// Each call fails if something is there already, so nothing is overwritten or written through a link.
fn write_entry(path: &Path, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::Directory => fs::create_dir(path),
        Entry::Link(target) => symlink(target, path),
        Entry::File { content, mode } => {
            let mut file = OpenOptions::new().write(true).create_new(true).open(path)?;
            file.set_permissions(Permissions::from_mode(mode & 0o777 | 0o600))?;
            content.write_to(&mut file)
        }
    }
}
