//! Reading a tar.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use pkgfn_sdk::{Error, Result};
use tar::{Archive, Entry, EntryType, Header};

use crate::compression::decompress;
use crate::readers::{LimitedReader, MemberReader, expect_padding};
use crate::{Member, damaged, head, text};

/// The most that a tar may hold between one file's content and the next, since the tar crate keeps it in memory.
const MAX_HEADERS: u64 = 1 << 20;
const EXCESS: &str = "its headers are too large: a member's header is over 1 MiB";
/// How far to look for a header, where the first block is none.
const MAX_SEARCH: u64 = 16 << 20;

/// Gives each member of a tar, which may be compressed, to `visit`. Content that is left unread may have 1 MiB.
pub fn read_tar(content: impl Read, mut visit: impl FnMut(&str, Member<'_>) -> Result<()>) -> Result<()> {
    let allowance = Cell::new(MAX_HEADERS);
    let plain = BufReader::with_capacity(128 << 10, decompress(content)?);
    let mut archive = Archive::new(LimitedReader::new(plain, &allowance, EXCESS));
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            continue;
        }
        let name = text(&entry.path_bytes())?;
        let target = text(&entry.link_name_bytes().unwrap_or_default())?;
        check_extensions(&mut entry, &name)?;
        let mut content = MemberReader { name: &name, remaining: entry.size(), inner: entry };
        let member = match kind {
            EntryType::Directory => Member::Folder,
            EntryType::Regular if name.ends_with('/') => Member::Folder,
            EntryType::Symlink => Member::Link(target),
            EntryType::Link => Member::HardLink(target),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                allowance.set(u64::MAX);
                let mode = content.inner.header().mode().unwrap_or(0o644);
                visit(&name, Member::File { mode, content: &mut content })?;
                allowance.set(MAX_HEADERS);
                continue;
            }
            _ => return Err(Error::new(format!("`{name}` is no file, folder or symbolic link"))),
        };
        // Some readers pass over that much, and with it the members that follow; others do not.
        if content.remaining > 0 {
            return Err(damaged(format!("`{name}` is no file, but has a size")));
        }
        visit(&name, member)?;
        allowance.set(MAX_HEADERS);
    }
    // The tar crate stops without a word at the end of its input, and at any block of zeros.
    let mut rest = archive.into_inner();
    if rest.ran_out {
        return Err(damaged("it has no end marker, so it may be cut short"));
    }
    expect_padding(&mut rest.inner).map_err(damaged)
}

/// Fails where the tar crate would give a member under another name than its own.
fn check_extensions(entry: &mut Entry<'_, impl Read>, name: &str) -> Result<()> {
    let may_be_cut = name.len() >= 99 && *entry.header().path_bytes() == *name.as_bytes();
    let (mut has_path, mut readable, mut unreadable) = (false, false, false);
    for record in entry.pax_extensions().map_err(damaged)?.into_iter().flatten() {
        match record.as_ref().map(|record| record.key_bytes()) {
            Ok(key) if key.starts_with(b"GNU.sparse.") => {
                return Err(Error::new(format!("`{name}` is a sparse file in the pax format, which is not supported"))
                    .help("pack it without --sparse"));
            }
            Ok(key) => (has_path, readable) = (has_path || key == b"path", true),
            // This alone is no damage: the tar crate cannot read an attribute that holds a line end.
            Err(_) => unreadable = true,
        }
    }
    if unreadable && !has_path && (may_be_cut || !readable) {
        return Err(damaged(format!("the extended header of `{name}` cannot be read")));
    }
    Ok(())
}

/// Whether this is a tar, or what is left of one.
pub(crate) fn has_header(content: impl Read) -> io::Result<bool> {
    let mut plain = decompress(content)?.take(MAX_SEARCH);
    let mut block = head(&mut plain)?;
    // The oldest format has no magic number.
    if has_magic(&block) || has_checksum(&block) {
        return Ok(true);
    }
    while block.len() == 512 {
        block = head(&mut plain)?;
        if has_magic(&block) && has_checksum(&block) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_magic(block: &[u8]) -> bool {
    block.get(257..).is_some_and(|magic| magic.starts_with(b"ustar\0") || magic.starts_with(b"ustar  \0"))
}

fn has_checksum(block: &[u8]) -> bool {
    block.len() == 512 && {
        let mut header = Header::from_byte_slice(block).clone();
        let stated = header.cksum().ok();
        header.set_cksum();
        stated == header.cksum().ok()
    }
}
