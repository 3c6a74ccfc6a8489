//! The folder tree that `load`, `data.read` and `library.get` look things up in.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use pkgfn_starlark::{Error, Result, bail};

/// The folder whose subfolders are private libraries.
const PRIVATE: &str = "_ytt_lib";

/// A file's number, which is also its place in the output order.
pub type FileId = usize;

/// A folder's number. The top one is [`Folders::TOP`].
pub type FolderId = usize;

/// Where code runs: relative paths start at `folder`, and absolute ones at `root`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub folder: FolderId,
    pub root: FolderId,
}

/// A file as seen from a folder above it.
pub struct ListedFile {
    pub file: FileId,
    pub folder: FolderId,
    pub path: String,
}

#[derive(Default)]
struct Folder {
    /// Several inputs can bring files of one name. All are rendered, and the first is the one that is found.
    files: Vec<(String, FileId)>,
    children: IndexMap<String, FolderId, RandomState>,
}

pub struct Folders(Vec<Folder>);

impl Folders {
    pub const TOP: FolderId = 0;

    pub fn new<'a>(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut folders = vec![Folder::default()];
        for (file, path) in paths.enumerate() {
            let mut steps = path.split('/');
            let name = steps.next_back().unwrap_or_default();
            let folder = steps.fold(Self::TOP, |folder, step| {
                let fresh = folders.len();
                let child = *folders[folder].children.entry(step.into()).or_insert(fresh);
                folders.resize_with(fresh.max(child + 1), Folder::default);
                child
            });
            folders[folder].files.push((name.into(), file));
        }
        Self(folders)
    }

    /// The files at and below `top`, outside private libraries: a folder's own first, then those of its subfolders.
    pub fn list(&self, top: FolderId) -> Vec<ListedFile> {
        let (mut listed, mut pending) = (Vec::new(), vec![(top, String::new())]);
        while let Some((folder, prefix)) = pending.pop() {
            let Folder { files, children } = &self.0[folder];
            listed.extend(files.iter().map(|(name, file)| ListedFile {
                file: *file,
                folder,
                path: prefix.clone() + name,
            }));
            let public = children.iter().rev().filter(|(name, _)| *name != PRIVATE);
            pending.extend(public.map(|(name, child)| (*child, format!("{prefix}{name}/"))));
        }
        listed
    }

    /// The folder at a path, which is the place's own if the path is empty.
    pub fn folder(&self, place: Place, path: &str) -> Result<FolderId> {
        match start(place, path) {
            (folder, "") => Ok(folder),
            (folder, path) => self.descend(folder, path),
        }
    }

    /// The file at a path, and the folder that it is in.
    pub fn file(&self, place: Place, path: &str) -> Result<(FileId, FolderId)> {
        let missing = format_args!("cannot find the file `{path}`");
        let (folder, relative) = start(place, path);
        let (folder, name) = match relative.rsplit_once('/') {
            Some((parents, name)) => (self.descend(folder, parents).map_err(|error| error.context(missing))?, name),
            None => (folder, relative),
        };
        let files = &self.0[folder].files;
        match files.iter().find(|(known, _)| known == name) {
            Some((_, file)) => Ok((*file, folder)),
            None => Err(Error::new(missing.to_string())
                .with_help("only the files under the step's paths are available")
                .suggest(name, files.iter().map(|(known, _)| known))),
        }
    }

    /// The private library `name`, as seen from `folder`.
    pub fn library(&self, folder: FolderId, name: &str) -> Result<FolderId> {
        let Some(private) = self.0[folder].children.get(PRIVATE) else {
            bail!("cannot find the library `{name}`: there is no {PRIVATE} folder beside this file");
        };
        self.descend(*private, name).map_err(|error| error.context(format_args!("cannot find the library `{name}`")))
    }

    fn descend(&self, folder: FolderId, path: &str) -> Result<FolderId> {
        path.split('/').try_fold(folder, |folder, step| {
            let children = &self.0[folder].children;
            match children.get(step) {
                _ if step == PRIVATE => bail!("{PRIVATE} is private; reach a library in it as `@name:file`"),
                Some(child) => Ok(*child),
                None if matches!(step, "." | "..") => bail!("`{step}` cannot be used; start the path with / instead"),
                None => Err(Error::new(format!("there is no folder `{step}`")).suggest(step, children.keys())),
            }
        })
    }
}

fn start(place: Place, path: &str) -> (FolderId, &str) {
    path.strip_prefix('/').map_or((place.folder, path), |rest| (place.root, rest))
}
