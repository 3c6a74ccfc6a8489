//! Writes a render's files into a folder.

use std::collections::HashSet;
use std::env;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use pkgfn_sdk::{Error, Result, ResultExt};

use super::flags::Flags;
use crate::tools::streams::print;

/// ytt's, for new files and folders alike. They may hold Secrets.
const MODE: u32 = 0o700;

pub struct Folder<'a> {
    path: &'a str,
    is_emptied: bool,
}

impl<'a> Folder<'a> {
    /// The one that the flags name. An empty name is none.
    pub fn of(flags: &'a Flags) -> Option<Self> {
        let named = |path: &'a Option<String>, is_emptied| {
            path.as_deref().filter(|path| !path.is_empty()).map(|path| Self { path, is_emptied })
        };
        named(&flags.dangerous_emptied_output_directory, true).or(named(&flags.output_files, false))
    }

    /// A file that is there already is written in place, so it keeps its mode and its links.
    pub fn write(&self, files: &[(String, Vec<u8>)]) -> Result<()> {
        if self.is_emptied {
            let mut names = HashSet::new();
            if let Some((name, _)) = files.iter().find(|(name, _)| !names.insert(name)) {
                return Err(Error::new(format!("two templates would be written to `{name}`")));
            }
            self.remove()?;
        }
        let make = |folder: &Path| DirBuilder::new().recursive(true).mode(MODE).create(folder);
        make(Path::new(self.path)).with_context(|| format!("creating `{}`", self.path))?;
        for (name, content) in files {
            // `Path::join` would leave the folder for a name that starts with `/`.
            let path = clean(format!("{}/{name}", self.path).as_ref());
            print(format!("creating: {}\n", path.display()).as_bytes())?;
            let made = path.parent().map_or(Ok(()), make);
            let file =
                made.and_then(|()| OpenOptions::new().write(true).create(true).truncate(true).mode(MODE).open(&path));
            file.and_then(|mut file| file.write_all(content))
                .with_context(|| format!("writing `{}`", path.display()))?;
        }
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        // With its last `/`, a link would stand for the folder that it leads to.
        let path = self.path.trim_end_matches('/');
        let holds_working_folder = || Ok::<_, io::Error>(env::current_dir()?.starts_with(fs::canonicalize(path)?));
        let is_refused = matches!(path.rsplit('/').next(), Some("" | "." | ".."));
        let removed = match fs::symlink_metadata(path) {
            found if is_refused || found.as_ref().is_ok_and(|it| it.is_dir()) && holds_working_folder()? => {
                let help = "give the folder's own name, and none that holds the working folder";
                return Err(Error::new(format!("`{}` cannot be emptied", self.path)).help(help));
            }
            Ok(found) if found.is_dir() => fs::remove_dir_all(path),
            Ok(_) => fs::remove_file(path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        };
        removed.with_context(|| format!("removing `{path}`"))
    }
}

/// Resolves `.` and `..` by the text alone, as Go does.
pub fn clean(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match (part, clean.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(clean.pop()),
            _ => clean.push(part),
        }
    }
    clean
}
