//! Dicts, which keep their keys in the order of insertion.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use foldhash::fast::FixedState;
use indexmap::{Equivalent, IndexMap};

use super::guard::Guarded;
use crate::{Result, Value, heap, limits};

/// A value with its hash, which is computed beforehand because that can fail.
pub(super) struct Key<V = Value>(u64, V);

impl<V> Hash for Key<V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        Key(self.0, &self.1).equivalent(other)
    }
}

impl Eq for Key {}

impl Equivalent<Key> for Key<&Value> {
    fn equivalent(&self, other: &Key) -> bool {
        // Hashable values fail to compare only at a limit, which the next step reports.
        self.0 == other.0 && self.1.equals(&other.1).unwrap_or(false)
    }
}

/// A shared, mutable mapping.
#[derive(Clone)]
pub struct Dict(pub(super) Rc<Guarded<IndexMap<Key, Value, FixedState>>>);

impl Default for Dict {
    fn default() -> Self {
        let dict = Self(Rc::default());
        dict.account(0);
        dict
    }
}

impl Dict {
    /// An empty dict.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.contents.borrow().len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A number that no other live container has.
    pub fn id(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }

    /// The value of `key`. Fails if the key is not hashable.
    pub fn get(&self, key: &Value) -> Result<Option<Value>> {
        let key = Key(key.hash()?, key);
        Ok(self.0.contents.borrow().get(&key).cloned())
    }

    /// The key and value at a position.
    pub fn entry(&self, at: usize) -> Option<(Value, Value)> {
        self.0.contents.borrow().get_index(at).map(|(key, value)| (key.1.clone(), value.clone()))
    }

    /// A copy of the keys and values.
    pub fn entries(&self) -> Vec<(Value, Value)> {
        self.0.contents.borrow().iter().map(|(key, value)| (key.1.clone(), value.clone())).collect()
    }

    /// Sets the value of `key`, and returns the one it had.
    pub fn insert(&self, key: Value, value: Value) -> Result<Option<Value>> {
        self.0.admit(&key);
        self.0.admit(&value);
        let key = Key(key.hash()?, key);
        let mut entries = self.0.open("dict")?;
        let previous = entries.insert(key, value);
        if previous.is_none() {
            self.account(entries.capacity());
            limits::check_items(entries.len())?;
        }
        Ok(previous)
    }

    pub(crate) fn remove(&self, key: &Value) -> Result<Option<Value>> {
        let key = Key(key.hash()?, key);
        let mut entries = self.0.open("dict")?;
        let Some((at, _, value)) = entries.shift_remove_full(&key) else { return Ok(None) };
        limits::work((entries.len() - at) / 3)?;
        Ok(Some(value))
    }

    pub(crate) fn clear(&self) -> Result<()> {
        *self.0.open("dict")? = IndexMap::default();
        self.account(0);
        Ok(())
    }

    fn account(&self, capacity: usize) {
        self.0.charge.set(4 * heap::OVERHEAD + capacity * (size_of::<(Key, Value)>() + 20));
    }
}
