//! Packs on disk by key, and one download for identical concurrent fetches of pinned content.
//!
//! A finished pack is copied here under a temporary name, and renamed when complete. Its writer holds a file lock,
//! which the system releases however the process ends; so a temporary file that can be locked is rubbish. Trouble with
//! the cache folder never fails a fetch.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use pkgfn_oci::Hasher;
use pkgfn_sdk::{Result, ResultExt};
use tempfile::TempPath;
use tokio::sync::OnceCell;

use crate::pack::{self, Contents, PackWriter};
use crate::settings::{Limits, Settings};

const ENTRY: &str = "pack";
const UNFINISHED: &str = "unfinished";

/// A hash of everything that decides what a fetch gives, and of who may have it.
#[derive(Clone, Default)]
pub(crate) struct Key {
    hasher: Hasher,
    pinned: bool,
}

impl Key {
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.hasher.update(&(part.as_ref().len() as u64).to_le_bytes());
        self.hasher.update(part.as_ref());
        self
    }

    /// Says whether the key names content that cannot change. Only such content is kept or shared.
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned, ..self }
    }
}

type InFlight = OnceCell<Result<Contents>>;

pub(crate) struct Cache {
    folder: Option<PathBuf>,
    capacity: u64,
    limits: Limits,
    flights: Mutex<HashMap<String, Weak<InFlight>>>,
}

impl Cache {
    pub fn new(settings: &Settings) -> Self {
        let folder = settings.cache_dir.as_ref().filter(|_| settings.cache_size > 0).map(|root| root.join("fetch"));
        let Settings { cache_size: capacity, limits, .. } = *settings;
        Self { folder, capacity, limits, flights: Mutex::default() }
    }

    /// The contents for `key`: from a fetch in flight, from disk, or else as `fill` writes it.
    pub async fn obtain<F>(&self, key: Key, fill: impl FnOnce(PackWriter) -> F) -> Result<Contents>
    where
        F: Future<Output = Result<PackWriter>>,
    {
        self.obtain_confirmed(key, |contents| std::future::ready(Some(contents)), fill).await
    }

    /// The same for contents that depend on more than `key`. `confirm` gives an entry back if it is still right.
    pub async fn obtain_confirmed<C, F>(
        &self,
        key: Key,
        confirm: impl FnOnce(Contents) -> C,
        fill: impl FnOnce(PackWriter) -> F,
    ) -> Result<Contents>
    where
        C: Future<Output = Option<Contents>>,
        F: Future<Output = Result<PackWriter>>,
    {
        // A fetch in flight may have begun before the source changed.
        if !key.pinned {
            return self.fill(None, fill).await;
        }
        let name = key.hasher.finish().hex().to_owned();
        let flight = self.join(&name);
        let path = self.folder.as_ref().map(|folder| folder.join(&name).with_extension(ENTRY));
        // If the caller that does the work is cancelled, the next one takes over.
        let outcome = flight.get_or_init(|| async {
            let cached = match load(path.clone()).await {
                Some(contents) => confirm(contents).await,
                None => None,
            };
            let outcome = match cached {
                Some(contents) => Ok(contents),
                None => self.fill(path, fill).await,
            };
            self.flights.lock().remove(&name);
            outcome
        });
        outcome.await.clone()
    }

    fn join(&self, name: &str) -> Arc<InFlight> {
        let mut flights = self.flights.lock();
        flights.retain(|_, flight| flight.strong_count() > 0);
        let flight = flights.get(name).and_then(Weak::upgrade).unwrap_or_default();
        flights.insert(name.to_owned(), Arc::downgrade(&flight));
        flight
    }

    async fn fill<F>(&self, path: Option<PathBuf>, fill: impl FnOnce(PackWriter) -> F) -> Result<Contents>
    where
        F: Future<Output = Result<PackWriter>>,
    {
        // An entry that is known to be outdated must not answer in a later outage.
        let _ = path.as_ref().map(fs::remove_file);
        let file = tempfile::tempfile().context("cannot create a temporary file")?;
        let writer = fill(PackWriter::new(file.try_clone()?, self.limits)).await?;
        let keep = !writer.volatile;
        let (mut contents, size) = writer.finish().context("cannot write to disk")?;
        if let Some((path, folder)) = path.zip(self.folder.clone()).filter(|_| keep && size <= self.capacity) {
            let capacity = self.capacity;
            let store = move || store(file, &folder, &path).map(|()| evict(&folder, capacity));
            let stored = tokio::task::spawn_blocking(store).await?;
            contents.warnings.extend(stored.err().map(|error| format!("nothing is cached: {error}")));
        }
        Ok(contents)
    }
}

async fn load(path: Option<PathBuf>) -> Option<Contents> {
    let file = File::open(path?).ok()?;
    // The time of last use decides what is evicted.
    let _ = file.set_modified(SystemTime::now());
    pack::open(file).await
}

fn store(mut pack: File, folder: &Path, path: &Path) -> io::Result<()> {
    let (mut file, unfinished) = begin(folder)?;
    pack.rewind()?;
    io::copy(&mut pack, &mut file)?;
    Ok(unfinished.persist(path)?)
}

fn begin(folder: &Path) -> io::Result<(File, TempPath)> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|error| io::Error::other(format!("cannot create {}: {error}", folder.display())))?;
    // This comes first, so that a disk full of what killed processes left can recover.
    for path in files(folder, UNFINISHED) {
        if File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = fs::remove_file(path);
        }
    }
    // The name that a sweep looks for comes only once the lock is held.
    let (file, unlocked) = tempfile::NamedTempFile::new_in(folder)?.into_parts();
    file.lock()?;
    let path = unlocked.with_extension(UNFINISHED);
    unlocked.persist(&path)?;
    Ok((file, TempPath::try_from_path(path)?))
}

/// Removes the entries used longest ago until the rest fit.
fn evict(folder: &Path, capacity: u64) {
    let described = |path: PathBuf| {
        let metadata = path.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut entries: Vec<_> = files(folder, ENTRY).filter_map(described).collect();
    entries.sort_unstable();
    let mut total = 0;
    for (_, size, path) in entries.into_iter().rev() {
        total += size;
        if total > capacity {
            let _ = fs::remove_file(path);
        }
    }
}

fn files(folder: &Path, extension: &str) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|found| found == extension))
}
