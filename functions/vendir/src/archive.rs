//! Unpacking tar and zip archives into a pack. No name from an archive ever reaches the file system.

mod readers;

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek};

use flate2::read::MultiGzDecoder;
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Error, Result};
use tar::EntryType;

use self::readers::{Exact, Rationed, Zstd};
use crate::pack::PackWriter;

/// The most that a tar may hold between one file's content and the next, since the tar crate keeps it in memory.
const MAX_HEADERS: u64 = 1 << 20;
/// The same for the list of files at the end of a zip.
const MAX_ZIP_DIRECTORY: u64 = 64 << 20;
const MAX_LINK: u64 = 4096;
const GZIP: [u8; 2] = [0x1f, 0x8b];
const ZSTD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// One entry of an archive.
pub(crate) enum Member<'a> {
    File { mode: u32, content: &'a mut dyn Read },
    Folder,
    Link(String),
    HardLink(String),
}

/// Unpacks a zip, or a tar that may be compressed. Anything else gives `false`, with `content` rewound.
pub(crate) fn unpack(pack: &mut PackWriter, content: &mut (impl Read + Seek)) -> Result<bool> {
    let start = head(&mut *content)?;
    content.rewind()?;
    if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
        return read_zip(pack, content).map(|()| true);
    }
    let is_tar = is_tar_header(&head(decompress(content)?).map_err(damaged)?);
    content.rewind()?;
    if is_tar {
        read_tar(pack, content, add)?;
    }
    Ok(is_tar)
}

fn add(pack: &mut PackWriter, name: &str, member: Member<'_>) -> Result<()> {
    let path = clean_path(name)?;
    match member {
        Member::File { mode, content } => pack.add_file(&path, mode, content),
        Member::Folder => Ok(()),
        Member::Link(target) => pack.insert(&path, Entry::Link(target)),
        Member::HardLink(target) => pack.add_hard_link(&path, &clean_path(&target)?),
    }
}

fn head(content: impl Read) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    content.take(512).read_to_end(&mut block)?;
    Ok(block)
}

/// Goes by the checksum, because the oldest format has no magic number.
fn is_tar_header(block: &[u8]) -> bool {
    block.len() == 512 && {
        let mut header = tar::Header::from_byte_slice(block).clone();
        let stated = header.cksum().ok();
        header.set_cksum();
        stated == header.cksum().ok() || &block[257..262] == b"ustar"
    }
}

fn decompress<'a>(content: &'a mut (impl Read + Seek)) -> io::Result<Box<dyn Read + 'a>> {
    let start = head(&mut *content)?;
    content.rewind()?;
    Ok(if start.starts_with(&GZIP) {
        Box::new(MultiGzDecoder::new(content))
    } else if start.starts_with(&ZSTD) {
        Box::new(Zstd::new(BufReader::new(content)))
    } else {
        Box::new(content)
    })
}

/// Gives each member of a tar, which may be compressed, to `visit`.
pub(crate) fn read_tar(
    pack: &mut PackWriter,
    content: &mut (impl Read + Seek),
    mut visit: impl FnMut(&mut PackWriter, &str, Member<'_>) -> Result<()>,
) -> Result<()> {
    let allowance = Cell::new(MAX_HEADERS);
    let inner = BufReader::with_capacity(128 << 10, decompress(content)?);
    let mut archive = tar::Archive::new(Rationed { inner, allowance: &allowance });
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let name = text(&entry.path_bytes())?;
        let target = text(&entry.link_name_bytes().unwrap_or_default())?;
        pack.count()?;
        let mode = entry.header().mode().unwrap_or(0o644);
        match entry.header().entry_type() {
            EntryType::XGlobalHeader => {}
            EntryType::Directory => visit(pack, &name, Member::Folder)?,
            EntryType::Regular if name.ends_with('/') => visit(pack, &name, Member::Folder)?,
            EntryType::Symlink => visit(pack, &name, Member::Link(target))?,
            EntryType::Link => visit(pack, &name, Member::HardLink(target))?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                allowance.set(u64::MAX);
                let mut content = Exact { remaining: entry.size(), inner: &mut entry };
                visit(pack, &name, Member::File { mode, content: &mut content })?;
            }
            _ => return Err(Error::new(format!("`{name}` is not a file, a folder or a link"))),
        }
        allowance.set(MAX_HEADERS);
    }
    // gzip's checksum comes after the tar's end. After that, BSD tar can leave padding that is not gzip.
    match io::copy(&mut archive.into_inner().inner.take(MAX_HEADERS), &mut io::sink()) {
        Err(error) if !error.to_string().contains("invalid gzip header") => Err(damaged(error)),
        _ => Ok(()),
    }
}

fn read_zip(pack: &mut PackWriter, content: &mut (impl Read + Seek)) -> Result<()> {
    let allowance = Cell::new(MAX_ZIP_DIRECTORY);
    let content = Rationed { inner: BufReader::new(content), allowance: &allowance };
    let mut archive = zip::ZipArchive::new(content).map_err(damaged)?;
    allowance.set(u64::MAX);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        // Most archivers write UTF-8 names without saying so.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.to_owned(),
            Err(_) => entry.name().map_err(damaged)?.into_owned(),
        };
        let mut target = Vec::new();
        if entry.is_symlink() {
            entry.by_ref().take(MAX_LINK).read_to_end(&mut target).map_err(damaged)?;
        }
        pack.count()?;
        let member = match entry.unix_mode().map(|mode| mode & 0o777).filter(|&mode| mode != 0) {
            _ if entry.is_dir() => Member::Folder,
            _ if entry.is_symlink() => Member::Link(text(&target)?),
            mode => Member::File { mode: mode.unwrap_or(0o644), content: &mut entry },
        };
        add(pack, &name, member)?;
    }
    Ok(())
}

fn text(name: &[u8]) -> Result<String> {
    let invalid = |_| Error::new(format!("the name `{}` is not UTF-8", name[..name.len().min(200)].escape_ascii()));
    str::from_utf8(name).map(str::to_owned).map_err(invalid)
}

fn damaged(error: impl std::fmt::Display) -> Error {
    let cause: String = error.to_string().chars().filter(|c| !c.is_control()).take(200).collect();
    Error::new(format!("the archive is damaged: {cause}"))
}
