//! A temporary folder that does not outlive its process for long, even one that is killed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{env, io};

const PREFIX: &str = "pkgfn-sandbox-";
const PRIVATE: u32 = 0o700;

/// A folder that only this user can open. It is removed when this is dropped.
pub struct PrivateFolder {
    path: PathBuf,
    /// The kernel lets go of this when the process ends, however it ends.
    _lock: File,
}

impl PrivateFolder {
    /// Makes one in the temporary folder.
    pub fn new() -> io::Result<Self> {
        Self::sweep();
        loop {
            let permissions = Permissions::from_mode(PRIVATE);
            let path = tempfile::Builder::new().prefix(PREFIX).permissions(permissions).tempdir()?.keep();
            // Until it is locked, another process may take it for abandoned.
            match File::open(&path).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if path.exists() => return Ok(Self { path, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return fs::remove_dir(path).and(Err(error)),
                _ => {}
            }
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the keys, values and files that killed processes have left in the temporary folder, once for each process.
    /// A server calls this as it starts, since in a Pod that folder outlives the container.
    pub fn sweep() {
        static DONE: Once = Once::new();
        DONE.call_once(|| {
            let entries = fs::read_dir(env::temp_dir()).into_iter().flatten().flatten();
            for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
                let is_own =
                    entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw());
                let lock = is_own.then(|| File::open(entry.path()).ok()).flatten();
                if lock.as_ref().is_some_and(|lock| lock.try_lock().is_ok()) {
                    remove(&entry.path());
                }
            }
        });
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// What stays for now goes at the next start.
fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        make_removable(folder);
        let _ = fs::remove_dir_all(folder);
    }
}

/// cue leaves read-only folders in its cache.
fn make_removable(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(PRIVATE));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.for_each(|entry| make_removable(&entry.path()));
}
