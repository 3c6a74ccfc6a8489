//! Which of kapp-controller's reconciles a command belongs to.
//!
//! Only the fetch command names its App, by a UID that no tenant can choose. Later commands name the folder that it
//! fetched into, or else read only the previous step's output. The host has printed that, and knows it again. So the
//! stream has no identity in it that could be forged, or reach a real tool or the cluster.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use pkgfn_sdk::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::secrets::Secrets;
use crate::request::folders;
use crate::request::invocation::Tool;

/// kapp-controller parses a repository's second output, and gives the third step its own version of it.
pub const REWRITTEN_OUTPUT: usize = 2;

/// What kapp-controller reconciles with the tools.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash, Serialize)]
pub enum Kind {
    App,
    PackageRepository,
}

impl Kind {
    /// The kind and the UID in vendir's cache folder.
    pub fn of_cache(folder: &Path) -> (Self, String) {
        let is_repository = folder.ancestors().any(|above| folders::is_named(above, folders::REPOSITORY_CACHE));
        let uid = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        (if is_repository { Self::PackageRepository } else { Self::App }, uid)
    }
}

/// One round of fetch, template and deploy.
pub struct Reconcile {
    folder: PathBuf,
    pub kind: Kind,
    /// The UID, and the namespace and name if the host has found them.
    pub metadata: pkgfn_sdk::App,
    /// The whole App, once a step has needed it.
    pub object: OnceLock<Arc<Value>>,
    /// Only the first helm step gets a PackageInstall's annotations.
    pub has_run_helm: AtomicBool,
    /// How many template steps have begun, where the host reuses their results.
    pub renders: AtomicUsize,
    secrets: Mutex<Secrets>,
}

impl Reconcile {
    pub fn new(folder: &Path, kind: Kind, metadata: pkgfn_sdk::App) -> Self {
        let (object, has_run_helm, renders, secrets) = Default::default();
        Self { folder: folder.into(), kind, metadata, object, has_run_helm, renders, secrets }
    }

    pub fn secrets(&self) -> MutexGuard<'_, Secrets> {
        self.secrets.lock()
    }
}

/// The reconciles that are under way.
#[derive(Default)]
pub struct Reconciles {
    running: Mutex<Vec<Running>>,
    /// Its key is secret, so nobody can make one output pass for another.
    hasher: RandomState,
}

struct Running {
    reconcile: Arc<Reconcile>,
    /// How many of its steps have printed documents.
    outputs: usize,
    last: Option<Printed>,
}

/// A step's output, which is the next step's stdin.
#[derive(Clone, Copy)]
struct Printed {
    digest: u64,
    blank_lines: usize,
}

impl Running {
    fn printed(&self, digest: u64) -> Option<Printed> {
        self.last.filter(|last| last.digest == digest)
    }

    fn is_rewritten(&self) -> bool {
        self.reconcile.kind == Kind::PackageRepository && self.outputs == REWRITTEN_OUTPUT
    }
}

impl Reconciles {
    /// Notes whose files a folder gets.
    pub fn begin(&self, folder: &Path, kind: Kind, metadata: pkgfn_sdk::App) -> Arc<Reconcile> {
        let reconcile = Arc::new(Reconcile::new(folder, kind, metadata));
        let mut running = self.running.lock();
        running.retain(|other| other.reconcile.folder != folder && other.reconcile.folder.exists());
        // An App has one reconcile at a time.
        for earlier in running.iter_mut().filter(|other| other.reconcile.metadata.uid == reconcile.metadata.uid) {
            (earlier.outputs, earlier.last) = (0, None);
        }
        running.push(Running { reconcile: reconcile.clone(), outputs: 0, last: None });
        reconcile
    }

    /// The reconcile whose fetched files have this path.
    pub fn of_path(&self, path: &Path) -> Option<Arc<Reconcile>> {
        let folder = folders::reconcile_folder(path).unwrap_or(path);
        self.running.lock().iter().find(|it| it.reconcile.folder == folder).map(|it| it.reconcile.clone())
    }

    /// The reconcile whose last step printed this.
    pub fn of_stdin(&self, tool: Tool, stdin: &[u8]) -> Option<Arc<Reconcile>> {
        let (digest, running) = (self.hasher.hash_one(stdin), self.running.lock());
        // kapp-controller reconciles one repository at a time.
        let rewritten =
            || running.iter().find(|it| tool == Tool::Ytt && it.is_rewritten() && it.reconcile.folder.exists());
        running.iter().find(|it| it.printed(digest).is_some()).or_else(rewritten).map(|it| it.reconcile.clone())
    }

    /// A step's stdout: the relay's `line`, and the documents. If another reconcile has just printed the same, as two
    /// installs of one package do, blank lines between the two tell them apart.
    pub fn print(&self, reconcile: Option<&Reconcile>, line: &[u8], documents: Bytes) -> Bytes {
        let mut blank_lines = 0;
        loop {
            let stdout = match line.len() + blank_lines {
                0 => documents.clone(),
                _ => [line, "\n".repeat(blank_lines).as_bytes(), &documents].concat().into(),
            };
            if reconcile.is_none_or(|reconcile| self.claim(reconcile, &stdout, blank_lines)) {
                return stdout;
            }
            blank_lines += 1;
        }
    }

    /// Whether this output will lead to no other reconcile.
    fn claim(&self, reconcile: &Reconcile, stdout: &[u8], blank_lines: usize) -> bool {
        let (digest, mut running) = (self.hasher.hash_one(stdout), self.running.lock());
        let is_own = |it: &Running| it.reconcile.folder == reconcile.folder;
        let is_taken = running.iter().any(|it| !is_own(it) && it.printed(digest).is_some());
        let Some(own) = running.iter_mut().find(|it| is_own(it)) else { return true };
        let is_piped = own.reconcile.kind == Kind::App || own.outputs + 1 != REWRITTEN_OUTPUT;
        if is_piped && is_taken {
            return false;
        }
        own.outputs += 1;
        own.last = is_piped.then_some(Printed { digest, blank_lines });
        true
    }

    /// How many blank lines [`Self::print`] has put before the documents in a step's stdin.
    pub fn blank_lines(&self, reconcile: &Reconcile, stdin: &[u8]) -> usize {
        let last = self.running.lock().iter().find(|it| it.reconcile.folder == reconcile.folder).and_then(|it| it.last);
        let added = last.filter(|last| last.blank_lines > 0 && last.digest == self.hasher.hash_one(stdin));
        added.map_or(0, |last| last.blank_lines)
    }
}
