//! Cuts a request or a result into parts, reading files only as the peer takes them.

use std::iter;

use bytes::Bytes;
use pkgfn_proto::{End, TreeChunk, TreeEntry, ValuesChunk, tree_entry::Kind};

use super::{Input, Output, Part};
use crate::tree::{ContentExt, Entry};
use crate::{Result, ResultExt, Tree, ValuesFile};

const CHUNK_BYTES: usize = 256 << 10;

pub(crate) type Parts = Box<dyn Iterator<Item = Result<Part>> + Send>;

impl Input {
    pub(crate) fn into_parts(self) -> Parts {
        let head = iter::once(Part::Call(self.call))
            .chain(self.deployment.map(Part::Deployment))
            .chain(self.references.into_iter().map(Part::Reference))
            .chain(self.observations.into_iter().map(Part::Observation))
            .chain(self.changes.into_iter().map(Part::Change))
            .chain(self.values.into_iter().flat_map(values_parts));
        Box::new(head.map(Ok).chain(body(self.tree, self.yaml, Part::End(End {}))))
    }
}

impl Output {
    pub(crate) fn into_parts(self) -> Parts {
        Box::new(body(self.tree, self.yaml, Part::Done(self.done)))
    }
}

fn body(tree: Option<Tree>, yaml: Option<Bytes>, last: Part) -> impl Iterator<Item = Result<Part>> + Send {
    let documents = yaml.into_iter().flat_map(pieces).map(Part::Documents);
    tree.into_iter().flat_map(tree_parts).chain(documents.chain([last]).map(Ok))
}

/// At least one piece, so that empty is not absent.
fn pieces(bytes: Bytes) -> impl Iterator<Item = Bytes> {
    let starts = (0..bytes.len().max(1)).step_by(CHUNK_BYTES);
    starts.map(move |start| bytes.slice(start..bytes.len().min(start + CHUNK_BYTES)))
}

fn values_parts(file: ValuesFile) -> impl Iterator<Item = Part> {
    // An empty name would continue the file before.
    let mut name = Some(if file.name.is_empty() { "values".into() } else { file.name });
    pieces(file.data).map(move |data| Part::Values(ValuesChunk { name: name.take().unwrap_or_default(), data }))
}

/// Packs small entries together. At least one chunk, so that empty is not absent.
fn tree_parts(tree: Tree) -> impl Iterator<Item = Result<Part>> + Send {
    let mut entries = tree.into_iter().flat_map(|(path, entry)| wire_entries(path, entry));
    let mut is_first = true;
    iter::from_fn(move || {
        let (mut chunk, mut size) = (TreeChunk::default(), 0);
        for entry in entries.by_ref() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => return Some(Err(error)),
            };
            size += entry.path.len() + entry.data.len() + 16;
            chunk.entries.push(entry);
            if size >= CHUNK_BYTES {
                break;
            }
        }
        (std::mem::take(&mut is_first) || size > 0).then_some(Ok(Part::Tree(chunk)))
    })
}

fn wire_entries(path: String, entry: Entry) -> impl Iterator<Item = Result<TreeEntry>> {
    let len = if let Entry::File { content, .. } = &entry { content.len() } else { 0 };
    (0..len.max(1)).step_by(CHUNK_BYTES).map(move |start| {
        let (kind, mode, data) = match &entry {
            Entry::Directory => (Kind::Directory, 0, Bytes::new()),
            Entry::Link(target) => (Kind::Link, 0, target.clone().into()),
            Entry::File { content, mode } => {
                let data = content.slice(start, CHUNK_BYTES).with_context(|| format!("reading `{path}`"))?;
                if start > 0 {
                    return Ok(TreeEntry { kind: Kind::More.into(), data, ..TreeEntry::default() });
                }
                (Kind::File, *mode, data)
            }
        };
        Ok(TreeEntry { kind: kind.into(), path: path.clone(), mode, data })
    })
}
