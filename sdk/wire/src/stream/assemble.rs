//! Joins parts into a request or a result, within limits, trusting nothing about them.

use std::io::Write;

use bytes::BytesMut;
use bytesize::ByteSize;
use pkgfn_proto::{TreeEntry, tree_entry::Kind};
use prost::Message;

use super::{Input, MAX_STREAM_BYTES, Part};
use crate::tree::{Entry, MEMORY_BUDGET, Spool, is_temporary_folder_in_memory};
use crate::{Error, Result, ResultExt, Tree, ValuesFile};

const MAX_TREE_BYTES: u64 = 8 << 30;
const MAX_TREE_ENTRIES: usize = 1_000_000;
/// What an entry of a tree takes beside its path and content.
const ENTRY_BYTES: usize = 128;

/// Collects the data parts of one stream.
#[derive(Default)]
pub(crate) struct Assembler {
    input: Input,
    yaml: Option<BytesMut>,
    values: Vec<(String, BytesMut)>,
    spool: Spool,
    /// The path and the mode of a file that may get more pieces.
    open_file: Option<(String, u32)>,
    memory_bytes: usize,
    tree_bytes: u64,
}

impl Assembler {
    /// Takes a part that holds data. Any other is out of place.
    pub(crate) fn add(&mut self, part: Part) -> Result<()> {
        match part {
            Part::Reference(reference) => {
                self.count(reference.encoded_len())?;
                self.input.references.push(reference);
            }
            Part::Observation(observation) => {
                self.count(observation.encoded_len())?;
                self.input.observations.push(observation);
            }
            Part::Change(change) => {
                self.count(change.encoded_len())?;
                self.input.changes.push(change);
            }
            Part::Deployment(deployment) => self.input.deployment = Some(deployment),
            Part::Documents(piece) => {
                self.count(piece.len())?;
                self.yaml.get_or_insert_default().extend_from_slice(&piece);
            }
            Part::Values(chunk) => {
                self.count(chunk.encoded_len())?;
                match self.values.last_mut() {
                    Some((_, data)) if chunk.name.is_empty() => data.extend_from_slice(&chunk.data),
                    _ => self.values.push((chunk.name, chunk.data.as_ref().into())),
                }
            }
            Part::Tree(chunk) => {
                self.input.tree.get_or_insert_default();
                chunk.entries.into_iter().try_for_each(|entry| self.add_entry(entry))?;
            }
            _ => return Err(Error::new("a part of the stream is out of place")),
        }
        Ok(())
    }

    /// Takes a whole tree, as if it had come in parts.
    pub(crate) fn add_tree(&mut self, tree: Option<Tree>) -> Result<()> {
        let Some(tree) = tree else { return Ok(()) };
        self.input.tree.get_or_insert_default();
        for (path, mut entry) in tree {
            match &mut entry {
                Entry::File { content, mode } => {
                    *mode = file_mode(*mode);
                    self.count_content(content.len())?;
                }
                Entry::Link(target) => self.count(target.len())?,
                Entry::Directory => {}
            }
            self.insert(&path, entry)?;
        }
        Ok(())
    }

    /// All the data, with no `call`.
    pub(crate) fn finish(mut self) -> Result<Input> {
        self.close_file()?;
        self.input.tree.iter().try_for_each(Tree::check_links)?;
        self.input.yaml = self.yaml.map(BytesMut::freeze);
        self.input.values =
            self.values.into_iter().map(|(name, data)| ValuesFile { name, data: data.freeze() }).collect();
        Ok(self.input)
    }

    /// About the memory that the parts so far take.
    pub(crate) fn footprint(&self) -> usize {
        let tree = match self.tree_bytes {
            0 => 0,
            // It is there twice once it is written out for a program.
            bytes if is_temporary_folder_in_memory() => 2 * bytes,
            bytes => bytes.min(MEMORY_BUDGET as u64),
        };
        let entries = self.input.tree.as_ref().map_or(0, Tree::len);
        // Buffers double as they grow.
        (2 * self.memory_bytes + entries * ENTRY_BYTES).saturating_add(usize::try_from(tree).unwrap_or(usize::MAX / 2))
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        // Even an empty part takes room.
        self.memory_bytes += bytes + 64;
        if self.memory_bytes > MAX_STREAM_BYTES {
            return Err(Error::new(format!(
                "the documents and values are over {:.0}",
                ByteSize(MAX_STREAM_BYTES as u64)
            )));
        }
        Ok(())
    }

    fn count_content(&mut self, bytes: u64) -> Result<()> {
        self.tree_bytes += bytes;
        if self.tree_bytes > MAX_TREE_BYTES {
            return Err(Error::new(format!("the tree is over {:.0}", ByteSize(MAX_TREE_BYTES))));
        }
        Ok(())
    }

    fn add_entry(&mut self, entry: TreeEntry) -> Result<()> {
        self.count_content(entry.data.len() as u64)?;
        if entry.kind() != Kind::More {
            self.close_file()?;
        }
        match entry.kind() {
            Kind::File => self.open_file = Some((entry.path, file_mode(entry.mode))),
            Kind::More if self.open_file.is_some() => {}
            Kind::Directory => return self.insert(&entry.path, Entry::Directory),
            Kind::Link => {
                self.count(entry.data.len())?;
                return self.insert(&entry.path, Entry::Link(String::from_utf8(entry.data.into())?));
            }
            Kind::More | Kind::Unspecified => return Err(Error::new("a tree entry has no valid kind")),
        }
        self.spool.write_all(&entry.data).context("storing the tree")
    }

    fn close_file(&mut self) -> Result<()> {
        let Some((path, mode)) = self.open_file.take() else { return Ok(()) };
        let content = self.spool.finish().context("storing the tree")?;
        self.insert(&path, Entry::File { content, mode })
    }

    fn insert(&mut self, path: &str, entry: Entry) -> Result<()> {
        let tree = self.input.tree.get_or_insert_default();
        let before = tree.len();
        tree.insert(path, entry)?;
        if tree.len() > MAX_TREE_ENTRIES {
            return Err(Error::new(format!("the tree has more than {MAX_TREE_ENTRIES} entries")));
        }
        let added = tree.len().saturating_sub(before);
        self.count(path.len() * added)
    }
}

fn file_mode(given: u32) -> u32 {
    if given == 0 { 0o644 } else { given & 0o777 }
}
