//! Telling a single file from what a server sends in place of an archive. No step would read such a substitute, so
//! a deploy would prune all that the archive declares.

use std::io::{Read, Seek};

use pkgfn_sdk::{Error, Result};
use url::Url;

const COMPRESSED: [&str; 4] = ["gz", "zst", "xz", "bz2"];
const ARCHIVES: [&str; 11] =
    ["tar", "tgz", "zip", "tzst", "txz", "tbz", "tbz2", "tar.gz", "tar.zst", "tar.xz", "tar.bz2"];
const MANIFESTS: [&str; 3] = ["yml", "yaml", "json"];
const PAGES: [&str; 5] = ["html", "htm", "xhtml", "tmpl", "tpl"];
/// A URL that ends in one of these names the program that answers, and not its answer.
const SCRIPTS: [&str; 5] = ["php", "cgi", "asp", "aspx", "jsp"];
const HTML_TAGS: [&str; 5] = ["<!doctype html", "<html", "<head>", "<body", "<h1"];

/// Whether a URL that ends in `name` asks for an archive: by that name, as GitHub's API does, or in its query.
pub(super) fn names_archive(url: &Url, name: &str) -> bool {
    let in_path = || url.path().split('/').any(|segment| matches!(segment, "tarball" | "zipball"));
    let in_query = || url.query_pairs().any(|(_, value)| has_extension(&format!(".{value}"), &ARCHIVES));
    has_extension(name, &ARCHIVES) || (!has_extension(name, &MANIFESTS) && (in_path() || in_query()))
}

/// Fails unless a download that is no archive can be the file that the step asks for. Rewinds `content`.
pub(super) fn check(name: &str, names_archive: bool, is_pinned: bool, content: &mut (impl Read + Seek)) -> Result<()> {
    let mut start = Vec::new();
    content.take(1024).read_to_end(&mut start)?;
    content.rewind()?;
    let text = encoding_rs::UTF_8.decode(&start).0.to_ascii_lowercase();
    let is_markup = text.trim_start().starts_with('<');
    let is_page = is_markup && (!names_file_type(name) || HTML_TAGS.iter().any(|tag| text.contains(tag)));
    let is_binary = start.iter().any(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31));
    let fault = match (names_archive, is_page) {
        (true, true) => "the URL names an archive, but the server sent a web page",
        (true, false) => "the URL names an archive, but the server sent no zip, and no plain, gzip or zstd tar",
        _ if is_pinned => return Ok(()),
        (_, true) if !has_extension(name, &PAGES) => "the server sent a web page",
        _ if !is_binary && has_extension(name, &COMPRESSED) => {
            "the URL names a compressed file, but the server sent text"
        }
        _ if is_binary && !names_file_type(name) => "the server sent neither an archive nor text",
        _ => return Ok(()),
    };
    Err(Error::new(fault).help("check the URL and the server; to take this as one file, set `disableUnpack: true`"))
}

fn has_extension(name: &str, extensions: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    extensions.iter().any(|extension| name.strip_suffix(extension).is_some_and(|stem| stem.ends_with('.')))
}

/// `logo.png` does; `download` and `v1.2` do not.
fn names_file_type(name: &str) -> bool {
    let has_one = name.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic));
    has_one && !has_extension(name, &SCRIPTS)
}
