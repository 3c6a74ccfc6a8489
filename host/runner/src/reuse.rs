//! Keeps the results of template steps from one reconcile of an App to its next.
//!
//! Each step of each App has one place, so a new result takes the place of the last, and no App meets another's. The
//! pipeline compares a step's request with the kept one by its `digest`, and unpacks what is `kept`. The `shelves` bound
//! the memory, and share it fairly between namespaces.

pub(crate) mod digest;
pub(crate) mod kept;
mod shelves;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use digest::Digester;
use kept::Kept;
use parking_lot::Mutex;
use pkgfn_sdk::App;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use shelves::{Place, Shelves};

/// The kept results of all Apps. They are only ever in memory.
pub struct Cache {
    /// Steps that were answered from here.
    pub hits: Counter,
    /// Steps that had to run.
    pub misses: Counter,
    /// The memory in use.
    pub bytes: Gauge,
    pub(crate) digester: Digester,
    shelves: Mutex<Shelves<Arc<Kept>>>,
}

impl Cache {
    /// A cache of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let (hits, misses, bytes) = Default::default();
        Self { hits, misses, bytes, digester: Digester::new(), shelves: Mutex::new(Shelves::new(limit)) }
    }

    fn with_shelves<T>(&self, work: impl FnOnce(&mut Shelves<Arc<Kept>>) -> T) -> T {
        let mut shelves = self.shelves.lock();
        let result = work(&mut shelves);
        self.bytes.set(shelves.bytes().try_into().unwrap_or(i64::MAX));
        result
    }
}

/// One reconcile's use of the cache.
#[derive(Clone, Copy)]
pub struct Reuse<'a> {
    cache: &'a Cache,
    app: &'a App,
    renders: &'a AtomicUsize,
}

impl<'a> Reuse<'a> {
    /// `app` must come from the host's own knowledge, and not from what a tenant says. `renders` counts the template
    /// steps of the reconcile, which may be spread over pipelines. `None` for an App with no UID.
    pub fn new(cache: &'a Cache, app: &'a App, renders: &'a AtomicUsize) -> Option<Self> {
        (!app.uid.is_empty()).then_some(Self { cache, app, renders })
    }

    /// The place of the step that is about to run. Steps have no other name that is their own: kapp-controller numbers
    /// none, and makes one for each file that sops decrypts.
    pub(crate) fn next_slot(&self) -> Slot<'a> {
        let place = (self.app.uid.clone(), self.renders.fetch_add(1, Ordering::Relaxed));
        Slot { cache: self.cache, tenant: &self.app.namespace, place }
    }
}

/// Where one step of one App has its result.
pub(crate) struct Slot<'a> {
    pub cache: &'a Cache,
    tenant: &'a str,
    place: Place,
}

impl Slot<'_> {
    pub fn get(&self) -> Option<Arc<Kept>> {
        self.cache.with_shelves(|shelves| shelves.get(self.tenant, &self.place, Instant::now()).cloned())
    }

    pub fn clear(&self) {
        self.cache.with_shelves(|shelves| shelves.remove(self.tenant, &self.place));
    }

    pub fn put(self, kept: Kept) {
        let size = kept.size();
        self.cache.with_shelves(|shelves| shelves.put(self.tenant, self.place, Arc::new(kept), size, Instant::now()));
    }
}
