//! Notices when a value is changed after the module run that made it has ended.
//!
//! ytt runs a module again at each `load`. A host that runs it once instead learns here whether that could show.

use std::cell::{Cell, RefCell};

/// The run of a module during which a value was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(u64);

const OUTSIDE: Origin = Origin(0);
const SHARED: Origin = Origin(u64::MAX);

thread_local! {
    static CURRENT: Cell<Origin> = const { Cell::new(OUTSIDE) };
    /// The runs that wait for the current one.
    static WAITING: RefCell<Vec<Origin>> = const { RefCell::new(Vec::new()) };
    static RUNS: Cell<u64> = const { Cell::new(0) };
    static CHANGES: Cell<u64> = const { Cell::new(0) };
}

impl Origin {
    /// The innermost [`Thread::run`](crate::Thread::run) in progress. What is made outside any run never counts
    /// as shared.
    #[inline]
    pub fn here() -> Self {
        CURRENT.get()
    }

    /// Runs `make`, whose values count as those of a run that has ended.
    pub fn shared<T>(make: impl FnOnce() -> T) -> T {
        SHARED.during(make)
    }

    /// Reports that a value from this run is about to change. See
    /// [`Thread::shared_value_changed`](crate::Thread::shared_value_changed).
    #[inline]
    pub fn note_change(self) {
        if self != Self::here() && self != OUTSIDE && !WAITING.with_borrow(|waiting| waiting.contains(&self)) {
            CHANGES.set(CHANGES.get() + 1);
        }
    }

    /// Runs `run` as a new origin.
    pub(crate) fn fresh<T>(run: impl FnOnce() -> T) -> T {
        RUNS.set(RUNS.get() + 1);
        Self(RUNS.get()).during(run)
    }

    /// How often a value of an ended run was changed on this OS thread.
    pub(crate) fn changes() -> u64 {
        CHANGES.get()
    }

    fn during<T>(self, run: impl FnOnce() -> T) -> T {
        struct Restore;
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(WAITING.with_borrow_mut(Vec::pop).unwrap_or(OUTSIDE));
            }
        }
        WAITING.with_borrow_mut(|waiting| waiting.push(CURRENT.replace(self)));
        let _restore = Restore;
        run()
    }
}

impl Default for Origin {
    #[inline]
    fn default() -> Self {
        Self::here()
    }
}
