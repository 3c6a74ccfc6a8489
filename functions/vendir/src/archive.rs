//! Unpacking an archive into a pack.

use std::io::{Read, Seek};

use pkgfn_archive::{Format, Member, read_tar, read_zip, recognise};
use pkgfn_sdk::Result;
use pkgfn_sdk::tree::{Entry, clean_path};

use crate::pack::PackWriter;

/// Unpacks a zip, or a tar that may be compressed. Anything else gives `false`, with `content` rewound.
pub(crate) fn unpack(pack: &mut PackWriter, content: &mut (impl Read + Seek)) -> Result<bool> {
    match recognise(content)? {
        Some(Format::Tar) => read_tar(content, |name, member| add(pack, name, member))?,
        Some(Format::Zip) => read_zip(content, |name, member| add(pack, name, member))?,
        None => return Ok(false),
    }
    Ok(true)
}

fn add(pack: &mut PackWriter, name: &str, member: Member<'_>) -> Result<()> {
    pack.count()?;
    let path = clean_path(name)?;
    match member {
        Member::File { mode, content } => pack.add_file(&path, mode, content),
        Member::Folder => Ok(()),
        Member::Link(target) => pack.insert(&path, Entry::Link(target)),
        Member::HardLink(target) => pack.add_hard_link(&path, &clean_path(&target)?, None),
    }
}
