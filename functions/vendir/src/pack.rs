//! A fetched tree as one immutable file, which is also a cache entry.
//!
//! The files' contents come first, then the [`Index`] as JSON, then the index's offset (8 bytes, little-endian), a
//! CRC-32 of all before it (4 bytes), and [`MAGIC`]. A tree keeps the file open, so eviction cannot disturb it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8};
use flate2::{Crc, CrcWriter};
use pkgfn_sdk::tree::{Content, Entry};
use pkgfn_sdk::{Bytes, Error, Result, ResultExt, Tree};
use pkgfn_wire::{ContentExt, TreeExt};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::settings::Limits;

/// Its number goes up when a source can give other files than before, so that older entries are fetched again.
const MAGIC: &[u8; 8] = b"pkgfn-3\n";
const TRAILER: u64 = 20;
const BUFFER: usize = 128 << 10;
/// How a pack is divided for its checksum.
const MOST_PARTS: u64 = 4;
const SMALLEST_PART: u64 = 2 << 20;
/// A tree's paths and link targets are held in memory, so they have a limit of their own.
const MAX_NAME_BYTES: usize = 32 << 20;
const MAX_METADATA: u64 = 8 << 20;

/// All that a source has, before the step's filters.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub tree: Tree,
    pub revision: String,
    pub details: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    /// The files that hold a Git LFS pointer in place of their content. A step that keeps one fails.
    pub lfs_pointers: Vec<String>,
    /// What the registry said that decided these files, beside their digest.
    pub relocations: Vec<Relocation>,
}

/// Whether a bundle's repository had all its images, so that its lock file was rewritten.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Relocation {
    pub bundle: String,
    /// Each image as it is named in the bundle's repository.
    pub images: Vec<String>,
    pub is_complete: bool,
}

impl Contents {
    /// Notes the tag that led here, which a pack cannot know: many tags may share it.
    pub fn with_tag(mut self, tag: Option<String>) -> Self {
        self.details.extend(tag.map(|tag| ("tag".into(), tag)));
        self
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    revision: String,
    details: BTreeMap<String, String>,
    warnings: Vec<String>,
    lfs_pointers: Vec<String>,
    relocations: Vec<Relocation>,
    /// Path, mode, offset and length.
    files: Vec<(String, u32, u64, u64)>,
    /// Path and target.
    links: Vec<(String, String)>,
}

/// Reads a pack, or gives `None` if any byte of it is damaged.
pub(crate) async fn open(file: File) -> Option<Contents> {
    let (file, mut trailer) = (Arc::new(file), [0; TRAILER as usize]);
    let index_end = file.metadata().ok()?.len().checked_sub(TRAILER)?;
    file.read_exact_at(&mut trailer, index_end).ok()?;
    let (offset, rest) = trailer.split_first_chunk()?;
    let (sum, magic) = rest.split_first_chunk()?;
    if magic != MAGIC || checksum(&file, index_end + 8).await? != u32::from_le_bytes(*sum) {
        return None;
    }
    let offset = u64::from_le_bytes(*offset);
    spawn_blocking(move || read_index(&file, offset, index_end)).await.ok()?
}

/// The CRC-32 of a file's first bytes. Those of a large file are read in a few parts at once.
async fn checksum(file: &Arc<File>, length: u64) -> Option<u32> {
    let part_length = length.div_ceil(MOST_PARTS).max(SMALLEST_PART);
    let parts = (0..length).step_by(usize::try_from(part_length).ok()?).map(|start| {
        let mut part = Content::region(file.clone(), start, part_length.min(length - start)).reader();
        spawn_blocking(move || {
            let (mut crc, mut buffer) = (Crc::new(), vec![0; BUFFER]);
            while let length @ 1.. = part.read(&mut buffer).ok()? {
                crc.update(&buffer[..length]);
            }
            Some(crc)
        })
    });
    let mut whole = Crc::new();
    for part in futures::future::join_all(parts).await {
        whole.combine(&part.ok()??);
    }
    Some(whole.sum())
}

fn read_index(file: &Arc<File>, offset: u64, index_end: u64) -> Option<Contents> {
    let index = Content::region(file.clone(), offset, index_end.checked_sub(offset)?).bytes().ok()?;
    let Index { revision, details, warnings, lfs_pointers, relocations, files, links } =
        serde_json::from_slice(&index).ok()?;
    let mut tree = Tree::default();
    for (path, mode, offset, len) in files {
        tree.insert(&path, Entry::File { content: Content::region(file.clone(), offset, len), mode }).ok()?;
    }
    links.into_iter().try_for_each(|(path, target)| tree.insert(&path, Entry::Link(target))).ok()?;
    Some(Contents { tree, revision, details, warnings, lfs_pointers, relocations })
}

/// Builds a pack within the limits.
pub(crate) struct PackWriter {
    pub contents: Contents,
    /// Set this if what was fetched may not be what the cache key promised.
    pub volatile: bool,
    file: Arc<File>,
    out: CrcWriter<BufWriter<Arc<File>>>,
    buffer: Vec<u8>,
    written: u64,
    /// What hard links add to the tree's size, though not to the pack's.
    shared: u64,
    entries: u64,
    name_bytes: usize,
    limits: Limits,
    cancelled: CancellationToken,
}

impl PackWriter {
    pub fn new(file: File, limits: Limits) -> Self {
        let file = Arc::new(file);
        Self {
            contents: Contents::default(),
            volatile: false,
            out: CrcWriter::new(BufWriter::with_capacity(BUFFER, file.clone())),
            file,
            buffer: vec![0; BUFFER],
            written: 0,
            shared: 0,
            entries: 0,
            name_bytes: 0,
            limits,
            cancelled: CancellationToken::new(),
        }
    }

    /// Runs blocking work off the runtime. If the future is dropped, the work stops at its next write.
    pub async fn blocking(mut self, work: impl FnOnce(&mut Self) -> Result<()> + Send + 'static) -> Result<Self> {
        let guard = self.cancelled.clone().drop_guard();
        let outcome = spawn_blocking(move || work(&mut self).map(|()| self)).await;
        guard.disarm();
        outcome?
    }

    /// Counts an entry of the source, whether or not it ends up in the tree.
    pub fn count(&mut self) -> Result<()> {
        self.check_cancelled()?;
        self.entries += 1;
        self.limits.check_files(self.entries)
    }

    /// Adds an entry at a clean path, in place of an earlier file or link but never of a folder.
    pub fn insert(&mut self, path: &str, entry: Entry) -> Result<()> {
        let tree = &mut self.contents.tree;
        if matches!(tree.get(path), Some(Entry::Directory)) && !matches!(entry, Entry::Directory) {
            return Err(Error::new(format!("`{path}` is both a file and a folder")));
        }
        let (before, target) = (tree.len(), if let Entry::Link(target) = &entry { target.len() } else { 0 });
        tree.insert(path, entry)?;
        self.name_bytes += tree.len().saturating_sub(before) * path.len() + target;
        if self.name_bytes > MAX_NAME_BYTES {
            return Err(Error::new(format!(
                "the source's paths have more than {:.0} in all",
                ByteSize(MAX_NAME_BYTES as u64)
            )));
        }
        Ok(())
    }

    /// Adds a file at a clean path.
    pub fn add_file(&mut self, path: &str, mode: u32, content: impl Read) -> Result<()> {
        let content = self.store(content).context(path)?;
        self.insert(path, Entry::File { content, mode: mode & 0o777 })
    }

    fn store(&mut self, mut content: impl Read) -> Result<Content> {
        let offset = self.written;
        while let length @ 1.. = content.read(&mut self.buffer)? {
            self.check_cancelled()?;
            self.written += length as u64;
            self.limits.check_size(self.written + self.shared)?;
            self.out.write_all(&self.buffer[..length]).context("cannot write to disk")?;
        }
        Ok(Content::region(self.file.clone(), offset, self.written - offset))
    }

    /// Gives a second name to a file of the tree, or else of the `lower` layers.
    pub fn add_hard_link(&mut self, path: &str, target: &str, lower: Option<&Tree>) -> Result<()> {
        let earlier = self.contents.tree.get(target).or_else(|| lower?.get(target));
        let Some(entry) = earlier.filter(|entry| !matches!(entry, Entry::Directory)).cloned() else {
            return Err(Error::new(format!("`{path}` is a hard link to `{target}`, which is no earlier file")));
        };
        if let Entry::File { content, .. } = &entry {
            self.shared += content.len();
            self.limits.check_size(self.written + self.shared)?;
        }
        self.insert(path, entry)
    }

    /// A stored file's content, less a UTF-8 byte order mark. The rest need not be text.
    pub fn without_utf8_mark(&mut self, content: Content) -> Result<Content> {
        self.out.flush()?;
        let mark = Encoding::for_bom(&content.slice(0, 3)?).filter(|(encoding, _)| *encoding == UTF_8);
        let skip = mark.map_or(0, |(_, length)| length as u64);
        Ok(Content::region(self.file.clone(), offset_of(&content)? + skip, content.len() - skip))
    }

    /// Reads a stored file of metadata, if it is there.
    pub fn read_small(&mut self, path: &str) -> Result<Option<Bytes>> {
        self.read_up_to(path, MAX_METADATA)
    }

    /// The same for a file with a lower limit.
    pub fn read_up_to(&mut self, path: &str, most: u64) -> Result<Option<Bytes>> {
        self.out.flush()?;
        match self.contents.tree.find(path).ok().map(|(_, entry)| entry) {
            Some(Entry::File { content, .. }) if content.len() <= most => Ok(Some(content.bytes()?)),
            Some(Entry::File { .. }) => Err(Error::new(format!("{path} has more than {:.0}", ByteSize(most)))),
            _ => Ok(None),
        }
    }

    /// Completes the pack, and gives its size.
    pub fn finish(mut self) -> io::Result<(Contents, u64)> {
        let Contents { tree, revision, details, warnings, lfs_pointers, relocations } = &self.contents;
        let (mut files, mut links) = (Vec::new(), Vec::new());
        for (path, entry) in tree.iter() {
            match entry {
                Entry::File { content, mode } => files.push((path.into(), *mode, offset_of(content)?, content.len())),
                Entry::Link(target) => links.push((path.into(), target.clone())),
                Entry::Directory => {}
            }
        }
        let index = serde_json::to_vec(&Index {
            revision: revision.clone(),
            details: details.clone(),
            warnings: warnings.clone(),
            lfs_pointers: lfs_pointers.clone(),
            relocations: relocations.clone(),
            files,
            links,
        })?;
        self.out.write_all(&index)?;
        self.out.write_all(&self.written.to_le_bytes())?;
        let checksum = self.out.crc().sum().to_le_bytes();
        self.out.write_all(&[&checksum[..], MAGIC].concat())?;
        self.out.flush()?;
        Ok((self.contents, self.written + index.len() as u64 + TRAILER))
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.is_cancelled() { Err(Error::new("the fetch was cancelled")) } else { Ok(()) }
    }
}

fn offset_of(content: &Content) -> io::Result<u64> {
    content.offset().ok_or_else(|| io::Error::other("a file is not in its pack"))
}
