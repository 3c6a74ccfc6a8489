//! A tree of files that cannot reach outside itself.

mod content;
mod disk;
mod unread;

use std::collections::btree_map::{BTreeMap, Range};
use std::iter::Map;
use std::ops::Bound;
use std::path::Path;

use bytes::Bytes;
pub use content::{Content, ContentExt, Spool};
pub(crate) use content::{MEMORY_BUDGET, is_temporary_folder_in_memory};

use crate::{Error, Result};

/// Linux follows this many links in one path.
const MAX_LINK_HOPS: usize = 40;
/// Linux's `PATH_MAX`. It also bounds the folders that one entry can imply.
const MAX_PATH_BYTES: usize = 4096;

/// Files, folders and links, by their path from the root. Cloning shares the content.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// Every folder above an entry is an entry too. The root is not.
    entries: BTreeMap<String, Entry>,
}

/// What is at a path.
#[derive(Clone, Debug)]
pub enum Entry {
    /// A file.
    File {
        /// Its bytes.
        content: Content,
        /// Its permission bits.
        mode: u32,
    },
    /// A folder.
    Directory,
    /// A symbolic link, and its target.
    Link(String),
}

/// Writes a path in its one form: relative to the root, with no `.`, `..` or empty name. The root is `""`.
/// A leading `/` means the root, as it does in an App's paths. A path that leaves the tree is an error.
pub fn clean_path(path: &str) -> Result<String> {
    if path.len() > MAX_PATH_BYTES || path.contains('\0') {
        return Err(Error::new(format!("a path has a NUL, or is longer than {MAX_PATH_BYTES} bytes")));
    }
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop().ok_or_else(|| Error::new(format!("the path `{path}` leaves the tree")))?),
            name => names.push(name),
        }
    }
    Ok(names.join("/"))
}

impl Tree {
    /// Adds a file with mode 0644.
    pub fn add_file(&mut self, path: &str, content: impl Into<Bytes>) -> Result<()> {
        self.insert(path, Entry::File { content: content.into().into(), mode: 0o644 })
    }

    /// Adds an entry and the folders above it, replacing what is there. A folder over a folder keeps its content.
    /// Fails if a file or a link is above it, so nothing is ever written through a link.
    pub fn insert(&mut self, path: &str, entry: Entry) -> Result<()> {
        let path = clean_path(path)?;
        let is_directory = matches!(entry, Entry::Directory);
        if path.is_empty() {
            return if is_directory { Ok(()) } else { Err(Error::new("a file or a link needs a name")) };
        }
        let mut missing = Vec::new();
        for (end, _) in path.rmatch_indices('/') {
            match self.entries.get(&path[..end]) {
                Some(Entry::Directory) => break,
                Some(_) => return Err(Error::new(format!("`{path}` is under `{}`, which is no folder", &path[..end]))),
                None => missing.push((path[..end].to_owned(), Entry::Directory)),
            }
        }
        self.entries.extend(missing);
        if !is_directory && matches!(self.entries.get(&path), Some(Entry::Directory)) {
            self.remove(&path);
        }
        self.entries.insert(path, entry);
        Ok(())
    }

    /// Removes what is at a clean path, with all that is under it.
    pub fn remove(&mut self, path: &str) {
        let below: Vec<_> = self.below(path).map(|(name, _)| name.to_owned()).collect();
        for name in below.iter().map(String::as_str).chain([path]) {
            self.entries.remove(name);
        }
    }

    /// The entry at a clean path, without following links.
    pub fn get(&self, path: &str) -> Option<&Entry> {
        if path.is_empty() { Some(&Entry::Directory) } else { self.entries.get(path) }
    }

    /// A file's bytes, following links.
    pub fn read(&self, path: &str) -> Result<Bytes> {
        match self.find(path)?.1 {
            Entry::File { content, .. } => Ok(content.bytes()?),
            _ => Err(Error::new(format!("`{path}` is a folder, not a file"))),
        }
    }

    /// All entries, in the byte order of their paths.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.below("")
    }

    /// How many entries there are, folders included.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The content of a folder, as a tree of its own. Its links may now leave it: see [`Tree::check_links`].
    pub fn subtree(&self, folder: &str) -> Result<Self> {
        let (resolved, Entry::Directory) = self.find(folder)? else {
            return Err(Error::new(format!("`{folder}` is a file, not a folder")));
        };
        let start = if resolved.is_empty() { 0 } else { resolved.len() + 1 };
        let entries = self.below(&resolved).map(|(path, entry)| (path[start..].to_owned(), entry.clone()));
        Ok(Self { entries: entries.collect() })
    }

    /// Fails, naming the link, if one leaves the tree or loops. A link to nothing is allowed.
    pub fn check_links(&self) -> Result<()> {
        let mut links = self.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_)));
        links.try_for_each(|(path, _)| self.resolve(path).map(drop))
    }
}

/// Some of a tree's entries, with their paths.
pub type Entries<'a> = Map<Range<'a, String, Entry>, fn((&'a String, &'a Entry)) -> (&'a str, &'a Entry)>;

/// What hosts and the built-ins do with a tree, beyond what the SDK offers.
pub trait TreeExt {
    /// Follows any path, through links, to the clean path of a file or a folder.
    fn find(&self, path: &str) -> Result<(String, &Entry)>;

    /// The entries under a clean path, with their paths from the root, in the byte order of the paths.
    fn below(&self, folder: &str) -> Entries<'_>;

    /// Like [`Tree::read_dir`], but each file is read only when its content is needed, and must be unchanged then.
    fn list_dir(root: &Path) -> Result<Tree>;

    /// Adds all of another tree under a folder.
    fn mount(&mut self, folder: &str, other: Tree) -> Result<()>;

    /// Follows the links in a clean path as the kernel would. The result need not exist.
    fn resolve(&self, path: &str) -> Result<String>;
}

impl TreeExt for Tree {
    fn find(&self, path: &str) -> Result<(String, &Entry)> {
        let resolved = self.resolve(&clean_path(path)?)?;
        match self.get(&resolved) {
            Some(entry) => Ok((resolved, entry)),
            None => {
                let error = Error::new(format!("the fetched files have no `{path}`"));
                let close = crate::did_you_mean(&resolved, self.entries.keys().map(String::as_str));
                Err(close.into_iter().fold(error, |error, name| error.help(format_args!("did you mean `{name}`?"))))
            }
        }
    }

    fn below(&self, folder: &str) -> Entries<'_> {
        // `0` is the byte after `/`.
        let range = match folder {
            "" => (Bound::Unbounded, Bound::Unbounded),
            _ => (Bound::Included(format!("{folder}/")), Bound::Excluded(format!("{folder}0"))),
        };
        self.entries.range::<String, _>(range).map(|(path, entry)| (path.as_str(), entry))
    }

    fn list_dir(root: &Path) -> Result<Self> {
        disk::list(root)
    }

    fn mount(&mut self, folder: &str, other: Self) -> Result<()> {
        self.insert(folder, Entry::Directory)?;
        other.into_iter().try_for_each(|(path, entry)| self.insert(&format!("{folder}/{path}"), entry))
    }

    fn resolve(&self, path: &str) -> Result<String> {
        let escape = || Error::new(format!("the link `{path}` leaves the tree"));
        let mut pending: Vec<&str> = path.rsplit('/').collect();
        let (mut resolved, mut hops) = (Vec::new(), 0);
        while let Some(name) = pending.pop() {
            match name {
                "" | "." => continue,
                ".." => {
                    resolved.pop().ok_or_else(escape)?;
                    continue;
                }
                name => resolved.push(name),
            }
            if let Some(Entry::Link(target)) = self.entries.get(&resolved.join("/")) {
                hops += 1;
                if target.starts_with('/') {
                    return Err(escape());
                } else if hops > MAX_LINK_HOPS || target.len() > MAX_PATH_BYTES {
                    return Err(Error::new(format!("the link `{path}` loops, or is too long")));
                }
                resolved.pop();
                pending.extend(target.rsplit('/'));
            }
        }
        Ok(resolved.join("/"))
    }
}

impl IntoIterator for Tree {
    type Item = (String, Entry);
    type IntoIter = std::collections::btree_map::IntoIter<String, Entry>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}
