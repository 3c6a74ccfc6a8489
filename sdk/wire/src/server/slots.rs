//! Admits calls, so that their memory is bounded and no tenant takes the room of the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The calls that run at once, by tenant. Cheap to clone.
#[derive(Clone)]
pub(super) struct Slots(Arc<Mutex<Counts>>);

struct Counts {
    free: usize,
    held: HashMap<String, usize>,
}

/// One call's room, given back when it is dropped.
pub(super) struct Slot {
    slots: Slots,
    tenant: String,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(Counts { free: count, held: HashMap::new() })))
    }

    /// A tenant gets a slot only while it holds fewer than are free. So one gets at most half, a second at most half
    /// of the rest, and the last slot goes only to a tenant that has none.
    pub fn take(&self, tenant: &str) -> Option<Slot> {
        let mut counts = self.counts();
        let held = counts.held.get(tenant).copied().unwrap_or_default();
        if held >= counts.free {
            return None;
        }
        counts.free -= 1;
        counts.held.insert(tenant.into(), held + 1);
        Some(Slot { slots: self.clone(), tenant: tenant.into() })
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.slots.counts();
        counts.free += 1;
        if let Some((tenant, held @ 2..)) = counts.held.remove_entry(&self.tenant) {
            counts.held.insert(tenant, held - 1);
        }
    }
}
