//! Files as an image layer whose bytes depend on nothing but their paths, content and execute bits.

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use pkgfn_oci::{Digest, Hasher};
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, Result, ResultExt, Tree};
use pkgfn_wire::TreeExt;
use tar::{EntryType, Header};

pub struct Layer {
    pub gzip: Bytes,
    /// The digest of the tar before it is compressed.
    pub diff_id: Digest,
}

impl Layer {
    /// Over a base, folders with content are left implied: an entry would replace a link such as `/bin`.
    pub fn new(files: &Tree, is_over_base: bool) -> Result<Self> {
        let mut tar = tar::Builder::new(Hashed(Hasher::default(), GzEncoder::new(Vec::new(), Compression::default())));
        for (path, entry) in files.iter() {
            if !is_over_base || files.below(path).next().is_none() {
                append(&mut tar, path, entry).with_context(|| format!("packing `{path}`"))?;
            }
        }
        let Hashed(hasher, gzip) = tar.into_inner()?;
        Ok(Self { gzip: gzip.finish()?.into(), diff_id: hasher.finish() })
    }
}

fn append(tar: &mut tar::Builder<Hashed>, path: &str, entry: &Entry) -> io::Result<()> {
    let header = |kind, mode, size| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header
    };
    match entry {
        Entry::Directory => tar.append_data(&mut header(EntryType::Directory, 0o755, 0), path, io::empty()),
        Entry::Link(target) => tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target),
        Entry::File { content, mode } => {
            let mode = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
            tar.append_data(&mut header(EntryType::Regular, mode, content.len()), path, content.reader())
        }
    }
}

struct Hashed(Hasher, GzEncoder<Vec<u8>>);

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        self.1.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
