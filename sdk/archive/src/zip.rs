//! Reading a zip.

use std::cell::Cell;
use std::io::{BufReader, Read, Seek};

use pkgfn_sdk::Result;
use zip::ZipArchive;

use crate::readers::{LimitedReader, MemberReader};
use crate::{Member, damaged, text};

/// The most that the list of files at the end of a zip may have, since the zip crate keeps it in memory.
const MAX_DIRECTORY: u64 = 64 << 20;
const EXCESS: &str = "its list of files is over 64 MiB";
const MAX_LINK: u64 = 4096;

/// Gives each member of a zip to `visit`.
pub fn read_zip(content: impl Read + Seek, mut visit: impl FnMut(&str, Member<'_>) -> Result<()>) -> Result<()> {
    let allowance = Cell::new(MAX_DIRECTORY);
    let mut archive =
        ZipArchive::new(LimitedReader::new(BufReader::new(content), &allowance, EXCESS)).map_err(damaged)?;
    allowance.set(u64::MAX);
    // No checksum covers the list of files, so a damaged name or count shows only against the members' own headers.
    archive.validate_header_consistency().map_err(damaged)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        // Most archivers write UTF-8 names without saying so.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.to_owned(),
            Err(_) => entry.name().map_err(damaged)?.into_owned(),
        };
        let mode = entry.unix_mode().map(|mode| mode & 0o777).filter(|&mode| mode != 0).unwrap_or(0o644);
        let (is_folder, is_link) = (entry.is_dir(), entry.is_symlink());
        let mut content = MemberReader { name: &name, remaining: entry.size(), inner: entry };
        let member = if is_folder {
            Member::Folder
        } else if is_link {
            let mut target = Vec::new();
            content.take(MAX_LINK).read_to_end(&mut target)?;
            Member::Link(text(&target)?)
        } else {
            Member::File { mode, content: &mut content }
        };
        visit(&name, member)?;
    }
    Ok(())
}

pub(crate) fn is_start(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06")
}

/// Whether the content ends in a zip's list of files.
pub(crate) fn has_directory(content: &mut (impl Read + Seek)) -> bool {
    let allowance = Cell::new(MAX_DIRECTORY);
    ZipArchive::new(LimitedReader::new(BufReader::new(content), &allowance, EXCESS)).is_ok()
}
