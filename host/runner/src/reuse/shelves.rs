//! A bounded store in which no tenant can take the room of another.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Nothing tells the store of an App that has been deleted.
const UNUSED_TIME: Duration = Duration::from_hours(1);
const SWEEP_PAUSE: Duration = Duration::from_mins(1);

/// An App's UID, and the number of a step in its reconcile.
pub type Place = (String, usize);

pub struct Shelves<T> {
    limit: usize,
    bytes: usize,
    tenants: HashMap<String, Shelf<T>>,
    swept: Instant,
}

struct Shelf<T> {
    bytes: usize,
    items: HashMap<Place, Item<T>>,
}

struct Item<T> {
    value: T,
    size: usize,
    used: Instant,
}

impl<T> Shelves<T> {
    pub fn new(limit: usize) -> Self {
        Self { limit, bytes: 0, tenants: HashMap::new(), swept: Instant::now() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&mut self, tenant: &str, place: &Place, now: Instant) -> Option<&T> {
        if let Some(item) = self.tenants.get_mut(tenant).and_then(|shelf| shelf.items.get_mut(place)) {
            item.used = now;
        }
        self.sweep(now);
        Some(&self.tenants.get(tenant)?.items.get(place)?.value)
    }

    /// Where there is no room, only a tenant that has more than this one will have gives some up. Failing that the value
    /// is not kept: Apps reconcile in turn, so each would push out the one that is needed next.
    pub fn put(&mut self, tenant: &str, place: Place, value: T, size: usize, now: Instant) {
        self.remove(tenant, &place);
        let share = self.tenants.get(tenant).map_or(0, |shelf| shelf.bytes) + size;
        while self.bytes + size > self.limit {
            let larger = self.tenants.iter().filter(|(_, shelf)| shelf.bytes > share);
            let Some((name, shelf)) = larger.max_by_key(|(_, shelf)| shelf.bytes) else { return };
            let Some((oldest, _)) = shelf.items.iter().min_by_key(|(_, item)| item.used) else { return };
            let (name, oldest) = (name.clone(), oldest.clone());
            self.remove(&name, &oldest);
        }
        let shelf = self.tenants.entry(tenant.into()).or_insert_with(|| Shelf { bytes: 0, items: HashMap::new() });
        shelf.items.insert(place, Item { value, size, used: now });
        shelf.bytes += size;
        self.bytes += size;
    }

    pub fn remove(&mut self, tenant: &str, place: &Place) {
        let Some(shelf) = self.tenants.get_mut(tenant) else { return };
        let size = shelf.items.remove(place).map_or(0, |item| item.size);
        shelf.bytes -= size;
        self.bytes -= size;
    }

    fn sweep(&mut self, now: Instant) {
        if now.duration_since(self.swept) < SWEEP_PAUSE {
            return;
        }
        self.tenants.retain(|_, shelf| {
            shelf.items.retain(|_, item| now.duration_since(item.used) < UNUSED_TIME);
            shelf.bytes = shelf.items.values().map(|item| item.size).sum();
            !shelf.items.is_empty()
        });
        (self.bytes, self.swept) = (self.tenants.values().map(|shelf| shelf.bytes).sum(), now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(step: usize) -> Place {
        ("uid".into(), step)
    }

    #[test]
    fn a_tenant_gets_its_share_and_takes_no_others() {
        let (mut shelves, now) = (Shelves::new(100), Instant::now());
        let mut fill = |tenant: &str, count: usize, size: usize| {
            (0..count).for_each(|step| shelves.put(tenant, place(step), (), size, now));
            assert!(shelves.bytes() <= 100);
            ["greedy", "modest"].map(|name| shelves.tenants.get(name).map_or(0, |shelf| shelf.bytes))
        };
        assert_eq!(fill("greedy", 50, 10), [100, 0]);
        assert_eq!(fill("modest", 3, 10), [70, 30]);
        assert_eq!(fill("greedy", 50, 10), [70, 30]);
        assert_eq!(fill("huge", 1, 101), [70, 30]);
        assert_eq!(fill("modest", 50, 10), [50, 50]);
    }

    #[test]
    fn a_value_goes_when_it_is_replaced_or_long_unused() {
        let (mut shelves, now) = (Shelves::new(100), Instant::now());
        shelves.put("a", place(0), "old", 60, now);
        shelves.put("a", place(0), "new", 50, now);
        shelves.put("b", place(1), "deleted", 20, now);
        assert_eq!((shelves.get("b", &place(0), now).copied(), shelves.bytes()), (None, 70));
        assert_eq!((shelves.get("a", &place(0), now + 2 * UNUSED_TIME).copied(), shelves.bytes()), (Some("new"), 50));
    }
}
