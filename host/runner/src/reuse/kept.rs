//! One step's result, packed, with what it was the answer to.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Decompress, FlushDecompress};
use pkgfn_sdk::proto::Log;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, Query, Rendered, Tree};
use prost::Message;

use super::digest::Digest;

/// A larger result would hold up the thread that packs it.
const MOST_BYTES: u64 = 16 << 20;
/// About what a line, a query or a path takes beside its text.
const ITEM_BYTES: usize = 128;
/// A low one, since every step that has changed waits for it.
const LEVEL: Compression = Compression::new(2);

pub struct Kept {
    pub request: Digest,
    /// The server that answered.
    pub instance: String,
    pub transcript: Transcript,
    pub result: Packed,
}

/// What passed between a function and the host during a step.
#[derive(Default)]
pub struct Transcript {
    /// As the function sent them, since Secrets are hidden anew each time.
    pub logs: Vec<Log>,
    /// In the order that they were asked, each with its answer.
    pub queries: Vec<(Query, Digest)>,
}

impl Kept {
    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        let Transcript { logs, queries } = &self.transcript;
        let paths = self.result.entries.iter().flatten().map(|(path, shape)| match shape {
            Shape::Link(target) => path.len() + target.len(),
            _ => path.len(),
        });
        let texts = logs.iter().map(Message::encoded_len).chain(queries.iter().map(|(query, _)| query.encoded_len()));
        let items: usize = texts.chain(paths).chain([self.instance.len()]).map(|bytes| bytes + ITEM_BYTES).sum();
        size_of::<Self>() + items + self.result.deflated.len()
    }
}

/// The documents and then each file, compressed as one. Rendered YAML shrinks to about an eighth.
pub struct Packed {
    deflated: Box<[u8]>,
    length: usize,
    yaml_length: Option<usize>,
    entries: Option<Vec<(String, Shape)>>,
}

enum Shape {
    File { length: usize, mode: u32 },
    Directory,
    Link(String),
}

impl Packed {
    /// `None` if the result is too large, or cannot be read.
    pub fn new(Rendered { yaml, tree, .. }: &Rendered) -> Option<Self> {
        let contents = tree.iter().flat_map(Tree::iter).filter_map(|(_, entry)| match entry {
            Entry::File { content, .. } => Some(content),
            _ => None,
        });
        let (contents, yaml_length) = (contents.collect::<Vec<_>>(), yaml.as_ref().map(Bytes::len));
        let length = contents.iter().map(|content| content.len()).sum::<u64>() + yaml_length.unwrap_or(0) as u64;
        if length > MOST_BYTES {
            return None;
        }
        let mut packer = DeflateEncoder::new(Vec::new(), LEVEL);
        packer.write_all(yaml.as_deref().unwrap_or_default()).ok()?;
        contents.iter().try_for_each(|content| io::copy(&mut content.reader(), &mut packer).map(drop)).ok()?;
        let shape = |entry: &Entry| match entry {
            Entry::File { content, mode } => Shape::File { length: content.len() as usize, mode: *mode },
            Entry::Directory => Shape::Directory,
            Entry::Link(target) => Shape::Link(target.clone()),
        };
        let entries = tree.as_ref().map(|tree| tree.iter().map(|(path, it)| (path.to_owned(), shape(it))).collect());
        // A copy, since the allocator would leave a shrunk buffer as large as it was.
        Some(Self { deflated: packer.finish().ok()?.as_slice().into(), length: length as usize, yaml_length, entries })
    }

    pub fn unpack(&self) -> Option<Rendered> {
        let mut data = Vec::with_capacity(self.length + 1);
        Decompress::new(false).decompress_vec(&self.deflated, &mut data, FlushDecompress::Finish).ok()?;
        let mut data = Some(Bytes::from(data)).filter(|data| data.len() == self.length)?;
        let mut rendered = Rendered::default();
        rendered.yaml = self.yaml_length.map(|length| data.split_to(length));
        if let Some(entries) = &self.entries {
            let tree = rendered.tree.insert(Tree::default());
            for (path, shape) in entries {
                let entry = match shape {
                    Shape::File { length, mode } => Entry::File { content: data.split_to(*length).into(), mode: *mode },
                    Shape::Directory => Entry::Directory,
                    Shape::Link(target) => Entry::Link(target.clone()),
                };
                tree.insert(path, entry).ok()?;
            }
        }
        Some(rendered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_comes_back_as_it_was() {
        let mut tree = Tree::default();
        tree.add_file("a/empty", "").unwrap();
        tree.insert("a/key", Entry::File { content: Bytes::from("secret").into(), mode: 0o600 }).unwrap();
        tree.insert("link", Entry::Link("a/key".into())).unwrap();
        let mut both = Rendered::tree(tree);
        both.yaml = Some("a: 1\n".repeat(50_000).into());
        for rendered in [Rendered::yaml(""), Rendered::tree(Tree::default()), both] {
            let back = Packed::new(&rendered).unwrap().unpack().unwrap();
            assert_eq!(format!("{back:?}"), format!("{rendered:?}"));
            assert_eq!(
                back.tree.and_then(|it| it.read("link").ok()),
                rendered.tree.and_then(|it| it.read("link").ok())
            );
        }
    }
}
