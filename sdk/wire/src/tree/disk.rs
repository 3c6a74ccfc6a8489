//! Between a tree and a real folder.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::{Entry, Spool, Tree};
use crate::{Error, Result, ResultExt};

impl Tree {
    /// Reads a folder, less any `.git`. Links stay links, and are not checked: see [`Tree::check_links`].
    pub fn read_dir(root: &Path) -> Result<Self> {
        let (mut tree, mut spool) = (Self::default(), Spool::default());
        // With a slash at its end, a root that is a file is an error and not an empty folder.
        let walk = WalkDir::new(root.join("")).min_depth(1).into_iter();
        for item in walk.filter_entry(|item| item.file_name() != ".git") {
            let item = item.map_err(Error::new).with_context(|| format!("reading {}", root.display()))?;
            let failed = || format!("reading {}", item.path().display());
            let path = item.path().strip_prefix(root).ok().and_then(Path::to_str);
            let path = path.ok_or_else(|| Error::new("the name is not UTF-8")).with_context(failed)?;
            if let Some(entry) = read_entry(&item, &mut spool).with_context(failed)? {
                tree.insert(path, entry)?;
            }
        }
        Ok(tree)
    }

    /// Writes the tree into a folder that is empty or not there yet. The owner can read and write every file.
    pub fn write_to(&self, root: &Path) -> Result<()> {
        self.check_links()?;
        fs::create_dir_all(root).with_context(|| format!("creating {}", root.display()))?;
        self.iter().try_for_each(|(path, entry)| {
            write_entry(&root.join(path), entry).with_context(|| format!("writing `{path}`"))
        })
    }
}

/// `None` for a socket, a pipe or a device.
fn read_entry(item: &DirEntry, spool: &mut Spool) -> io::Result<Option<Entry>> {
    let kind = item.file_type();
    Ok(if kind.is_dir() {
        Some(Entry::Directory)
    } else if kind.is_symlink() {
        Some(Entry::Link(fs::read_link(item.path())?.to_string_lossy().into_owned()))
    } else if kind.is_file() {
        let file = File::open(item.path())?;
        Some(Entry::File { mode: file.metadata()?.permissions().mode() & 0o777, content: spool.add(file)? })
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
