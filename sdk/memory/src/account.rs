//! A server's budget, and one call's account in it.

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use crate::ledger::Ledger;

/// What a server needs with no call at all.
const AT_REST: usize = 24 << 20;

thread_local! {
    static CURRENT: RefCell<Option<Account>> = const { RefCell::new(None) };
}

/// The memory that the calls of a process share. Cheap to clone.
#[derive(Clone)]
pub struct Budget {
    ledger: Arc<Mutex<Ledger>>,
    limit: Option<usize>,
    pub(crate) most: usize,
    pub(crate) counts_mappings: bool,
}

impl Budget {
    /// For a process that may have `limit` bytes. With `counts_mappings`, pages count even if they are never touched.
    pub fn new(limit: usize, counts_mappings: bool) -> Self {
        // The eighth is for what the allocator holds on to, and for what nobody counts.
        let room = (limit - limit / 8).saturating_sub(AT_REST).max(limit / 2);
        let most = room / 3 * 2;
        Self { ledger: Arc::new(Mutex::new(Ledger::new(room - most, most))), limit: Some(limit), most, counts_mappings }
    }

    /// For a process that works for one user.
    pub fn unlimited() -> Self {
        Self { limit: None, ..Self::new(usize::MAX / 4, false) }
    }

    /// Opens the account of a call. No thread waits for memory past `deadline`.
    pub fn open(&self, tenant: &str, deadline: Instant, watcher: impl Watcher) -> Account {
        Account(Arc::new(Open(Arc::new(Holder {
            number: self.ledger().open(tenant),
            budget: self.clone(),
            deadline,
            watcher: Box::new(watcher),
            kept: AtomicUsize::new(0),
            expanded: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
            refusal: OnceLock::new(),
        }))))
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the server does about a call's memory.
pub trait Watcher: Send + Sync + 'static {
    /// The call has to wait.
    fn waits(&self) {}

    /// Runs `wait`, which blocks the thread.
    fn block(&self, wait: &mut dyn FnMut()) {
        wait();
    }

    /// The call has freed more than the allocator may hold on to, and other calls are about to get it.
    fn freed_much(&self) {}
}

impl Watcher for () {}

/// Why a call does not get the memory that it asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused(pub(crate) String);

impl fmt::Display for Refused {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

/// One call's part of a [`Budget`]. What the call keeps is given back when the last clone is dropped.
#[derive(Clone)]
pub struct Account(Arc<Open>);

struct Open(Arc<Holder>);

/// Reservations refer to this and not to the account, so that one that outlives its call holds only its own bytes.
pub(crate) struct Holder {
    pub budget: Budget,
    pub number: u64,
    pub deadline: Instant,
    pub watcher: Box<dyn Watcher>,
    pub kept: AtomicUsize,
    expanded: AtomicUsize,
    is_closed: AtomicBool,
    refusal: OnceLock<Refused>,
}

impl Account {
    /// The account of the call that this thread works for.
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Runs `work` with this as the thread's account.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Account>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.replace(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Runs `wait`, which blocks until another thread of the call has got its memory, without holding up other calls.
    pub fn block(&self, wait: &mut dyn FnMut()) {
        self.holder().watcher.block(wait);
    }

    /// The most that one call can have. `None` without a limit.
    pub fn most(&self) -> Option<usize> {
        let budget = &self.holder().budget;
        budget.limit.map(|_| budget.most)
    }

    /// Adds to the bytes that the call's YAML aliases have expanded to, and returns the sum.
    pub fn expand(&self, bytes: usize) -> usize {
        self.holder().expanded.fetch_add(bytes, Ordering::Relaxed) + bytes
    }

    /// Notes that the call has passed a limit. It gets no more memory, and its server fails it.
    pub fn refuse(&self, reason: String) {
        self.holder().refuse(reason);
    }

    /// The first limit that the call has passed.
    pub fn refusal(&self) -> Option<&Refused> {
        self.holder().refusal.get()
    }

    /// Ends the call's waits, and grants it nothing more.
    pub fn close(&self) {
        let holder = self.holder();
        holder.is_closed.store(true, Ordering::SeqCst);
        holder.budget.ledger().wake(holder.number);
    }

    pub(crate) fn holder(&self) -> &Arc<Holder> {
        &self.0.0
    }
}

impl Holder {
    pub fn check(&self) -> Result<(), Refused> {
        match self.refusal.get() {
            Some(refusal) => Err(refusal.clone()),
            None if self.is_closed.load(Ordering::SeqCst) => Err(Refused("the call was cancelled".into())),
            None => Ok(()),
        }
    }

    pub fn too_much(&self) -> Refused {
        let (most, limit) = (self.budget.most >> 20, self.budget.limit.unwrap_or(usize::MAX) >> 20);
        self.refuse(format!(
            "the step needs more than the {most} MiB that one call can have under the server's memory limit of \
             {limit} MiB; raise that limit, or split the package"
        ))
    }

    pub fn refuse(&self, reason: String) -> Refused {
        self.refusal.get_or_init(|| Refused(reason)).clone()
    }

    pub fn give(&self, bytes: usize) {
        if bytes > 0 {
            if self.budget.limit.is_some_and(|limit| bytes >= limit / 16) {
                self.watcher.freed_much();
            }
            self.budget.ledger().give(self.number, bytes);
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.give(self.0.kept.swap(0, Ordering::Relaxed));
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.budget.ledger().remove(self.number);
    }
}
