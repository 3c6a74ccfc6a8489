//! Digests of requests, under a key that only this process has. So none says anything of a Secret's data.

use std::hash::{BuildHasher, RandomState};

use pkgfn_sdk::tree::Entry;
use pkgfn_wire::{ContentExt, Input};
use prost::Message;
use serde_json::Value;
use sha2::{Digest as _, Sha256};

/// A larger request would hold up the thread that reads it.
const MOST_BYTES: u64 = 64 << 20;
const PIECE_BYTES: usize = 256 << 10;

pub type Digest = [u8; 32];

pub struct Digester(Sha256);

impl Digester {
    pub fn new() -> Self {
        let random = RandomState::new();
        Self((0..4).fold(Sha256::new(), |hash, part: u8| hash.chain_update(random.hash_one(part).to_le_bytes())))
    }

    /// Of all that a function gets. `None` if that is too much, or cannot be read.
    pub fn request(&self, input: &Input) -> Option<Digest> {
        // Every field is named, so that a new one cannot be forgotten.
        let Input { call, references, observations, tree, yaml, values, deployment, changes } = input;
        let mut hash = Fields { hash: self.0.clone(), room: MOST_BYTES };
        hash.messages([call])?;
        hash.messages(references)?;
        hash.messages(observations)?;
        hash.messages(deployment)?;
        hash.messages(changes)?;
        yaml.iter().try_for_each(|yaml| hash.add(b'y', yaml))?;
        for file in values {
            hash.add(b'n', file.name.as_bytes())?;
            hash.add(b'v', &file.data)?;
        }
        tree.iter().try_for_each(|_| hash.add(b't', b""))?;
        for (path, entry) in tree.iter().flat_map(|tree| tree.iter()) {
            hash.add(b'p', path.as_bytes())?;
            match entry {
                Entry::Directory => {}
                Entry::Link(target) => hash.add(b'l', target.as_bytes())?,
                Entry::File { content, mode } => {
                    hash.add(b'f', &mode.to_le_bytes())?;
                    for start in (0..content.len()).step_by(PIECE_BYTES) {
                        hash.add(b'c', &content.slice(start, PIECE_BYTES).ok()?)?;
                    }
                }
            }
        }
        Some(hash.hash.finalize().into())
    }

    /// Of the answer to one query.
    pub fn objects(&self, objects: &[Value]) -> Digest {
        objects.iter().fold(self.0.clone(), |hash, object| hash.chain_update(format!("{object}\n"))).finalize().into()
    }
}

/// Each field has a tag and a length, so that no two requests read alike.
struct Fields {
    hash: Sha256,
    room: u64,
}

impl Fields {
    fn add(&mut self, tag: u8, data: &[u8]) -> Option<()> {
        self.room = self.room.checked_sub(data.len() as u64)?;
        self.hash.update([tag]);
        self.hash.update(data.len().to_le_bytes());
        self.hash.update(data);
        Some(())
    }

    /// The protocol's maps are ordered, so equal messages have equal bytes.
    fn messages<'a, M: Message + 'a>(&mut self, messages: impl IntoIterator<Item = &'a M>) -> Option<()> {
        messages.into_iter().try_for_each(|message| self.add(b'm', &message.encode_to_vec()))?;
        self.add(b'.', b"")
    }
}
