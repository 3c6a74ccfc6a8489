//! Reads a gzipped tar into a tree, within limits.

use std::io::Read;

use pkgfn_archive::{Member, read_tar};
use pkgfn_sdk::tree::{Content, Entry, Spool, clean_path};
use pkgfn_sdk::{Cancellation, Error, Result, Tree};

use crate::Settings;

pub(crate) fn unpack(archive: &Content, settings: &Settings, cancellation: &Cancellation) -> Result<Tree> {
    let mut magic = Vec::new();
    archive.reader().take(2).read_to_end(&mut magic)?;
    if magic != [0x1f, 0x8b] {
        return Err(Error::new("the artifact is not a whole gzipped tar"));
    }
    let (mut tree, mut spool, mut count, mut room) = (Tree::default(), Spool::default(), 0, settings.max_bytes());
    read_tar(archive.reader(), |name, member| {
        cancellation.check()?;
        let path = clean_path(name)?;
        let entry = match member {
            Member::Folder => Entry::Directory,
            Member::File { mode, content } => Entry::File {
                content: spool.add(content.take(room + 1))?,
                mode: if mode & 0o100 != 0 { 0o755 } else { 0o644 },
            },
            // Flux packs no links itself, but an OCI layer that it copies as it is may have some.
            Member::Link(target) => Entry::Link(target),
            Member::HardLink(target) => {
                let earlier = tree.get(&clean_path(&target)?).filter(|entry| !matches!(entry, Entry::Directory));
                let missing = || Error::new(format!("`{path}` is a hard link to `{target}`, which is no earlier file"));
                earlier.ok_or_else(missing)?.clone()
            }
        };
        if let Entry::File { content, .. } = &entry {
            // Its header counts too.
            room = room.checked_sub(content.len() + 512).ok_or_else(|| settings.too_large())?;
        }
        if matches!(tree.get(&path), Some(Entry::Directory)) && !matches!(entry, Entry::Directory) {
            return Err(Error::new(format!("`{path}` is both a file and a folder")));
        }
        tree.insert(&path, entry)?;
        count += 1;
        if tree.len().max(count) > settings.max_files {
            return Err(Error::new(format!("the artifact has more than {} files", settings.max_files))
                .help("leave some out with the source's `spec.ignore`, or raise the server's --max-files"));
        }
        Ok(())
    })?;
    Ok(tree)
}
