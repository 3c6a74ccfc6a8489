//! The files that a flag names, in the order and under the names that ytt gives them.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{self, Path};
use std::sync::OnceLock;

use pkgfn_sdk::{Bytes, Error, Result, ResultExt};
use pkgfn_ytt_engine::File;
use walkdir::WalkDir;

use super::flags::Flags;
use super::output::clean;

pub struct Reader<'a> {
    flags: &'a Flags,
    /// Stdin, if it was read before the flags.
    stdin: Option<&'a Bytes>,
    has_used_stdin: bool,
}

impl<'a> Reader<'a> {
    pub fn new(flags: &'a Flags, stdin: Option<&'a Bytes>) -> Self {
        Self { flags, stdin, has_used_stdin: false }
    }

    /// The files of `PATH` or `NAME=PATH`. Only a template that needs one reads it.
    pub fn files(&mut self, argument: &str) -> Result<Vec<File>> {
        let (name, path) = argument.split_once('=').unwrap_or(("", argument));
        if path.contains('=') {
            return Err(Error::new(format!("`{argument}` has more than one `=`")).help("write PATH or NAME=PATH"));
        }
        let name_or = |own: &str| if name.is_empty() { own } else { name }.to_owned();
        if path == "-" {
            return Ok(vec![File::new(name_or("stdin.yml"), self.stdin()?)]);
        }
        let metadata = fs::symlink_metadata(path).with_context(|| format!("reading `{path}`"))?;
        if !metadata.is_dir() {
            let own = path.rsplit('/').next().unwrap_or_default();
            return Ok(vec![self.file(name_or(own), Path::new(path), metadata)?]);
        }
        let mut files = Vec::new();
        for entry in WalkDir::new(path).min_depth(1) {
            let entry = entry.with_context(|| format!("listing `{path}`"))?;
            if !entry.file_type().is_dir() {
                let name = entry.path().strip_prefix(path)?.to_string_lossy().into_owned();
                files.push(self.file(name, entry.path(), entry.metadata()?)?);
            }
        }
        files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(files)
    }

    fn stdin(&mut self) -> Result<Vec<u8>> {
        if std::mem::replace(&mut self.has_used_stdin, true) {
            return Err(Error::new("stdin can be read only once, but two flags name `-`"));
        }
        let mut bytes = Vec::new();
        match self.stdin {
            Some(read) => bytes.extend_from_slice(read),
            None => drop(io::stdin().read_to_end(&mut bytes).context("reading stdin")?),
        }
        Ok(bytes)
    }

    fn file(&self, name: String, path: &Path, metadata: Metadata) -> Result<File> {
        if metadata.is_symlink() {
            self.check_link(path)?;
        } else if !metadata.is_file() && !metadata.file_type().is_fifo() {
            return Err(Error::new(format!("`{}` is not a regular file", path.display())));
        }
        let path = path.to_owned();
        if metadata.is_file() {
            return Ok(File::deferred(name, metadata.len().try_into()?, move || fs::read(&path)));
        }
        // The engine may ask twice, and a pipe answers once.
        let content = OnceLock::new();
        Ok(File::deferred(name, 0, move || match content.get_or_init(|| fs::read(&path)) {
            Ok(bytes) => Ok(bytes.clone()),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }))
    }

    /// As in ytt, a link in somebody's templates must not bring a private file into the output.
    fn check_link(&self, link: &Path) -> Result<()> {
        if self.flags.dangerous_allow_all_symlink_destinations {
            return Ok(());
        }
        let target = match fs::canonicalize(link) {
            // The pipe of a shell's `<(command)`, which is in no folder.
            Err(_) if fs::metadata(link).is_ok_and(|target| target.file_type().is_fifo()) => return Ok(()),
            result => result.with_context(|| format!("following the link `{}`", link.display()))?,
        };
        let mut allowed = self.flags.allow_symlink_destination.iter().filter_map(|it| path::absolute(it).ok());
        if allowed.any(|folder| target.starts_with(clean(&folder))) {
            return Ok(());
        }
        let message =
            format!("`{}` is a symbolic link to `{}`, which is not allowed", link.display(), target.display());
        Err(Error::new(message).help("to allow it, pass --allow-symlink-destination with that path"))
    }
}
