//! Lists and tuples.

use std::cell::{Cell, Ref};
use std::rc::Rc;

use super::guard::Guarded;
use crate::limits::{self, Charge};
use crate::{Result, Value, heap};

fn footprint(items: &Vec<Value>) -> usize {
    3 * heap::OVERHEAD + items.capacity() * size_of::<Value>()
}

/// A shared, mutable sequence.
#[derive(Clone)]
pub struct List(pub(super) Rc<Guarded<Vec<Value>>>);

impl List {
    /// A list of `items`.
    pub fn new(items: Vec<Value>) -> Self {
        let list = Guarded::default();
        list.charge.set(footprint(&items));
        list.contents.replace(items);
        Self(Rc::new(list))
    }

    /// The items. While this is held, attempts to change the list fail.
    pub fn items(&self) -> Ref<'_, [Value]> {
        Ref::map(self.0.contents.borrow(), Vec::as_slice)
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items().len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A number that no other live container has.
    pub fn id(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }

    /// Adds an item at the end.
    pub fn push(&self, value: Value) -> Result<()> {
        self.0.admit(&value);
        self.edit(1, |items| items.push(value))
    }

    pub(crate) fn insert(&self, at: usize, value: Value) -> Result<()> {
        limits::scan(self.len().saturating_sub(at) * size_of::<Value>() / 8)?;
        self.0.admit(&value);
        self.edit(1, |items| items.insert(at.min(items.len()), value))
    }

    pub(crate) fn extend(&self, values: Vec<Value>) -> Result<()> {
        values.iter().for_each(|value| self.0.admit(value));
        self.edit(values.len(), |items| items.extend(values))
    }

    /// Replaces the item at `at`, which must exist.
    pub(crate) fn set(&self, at: usize, value: Value) -> Result<()> {
        self.0.admit(&value);
        self.edit(0, |items| items[at] = value)
    }

    /// Takes out the item at `at`, which must exist.
    pub(crate) fn remove(&self, at: usize) -> Result<Value> {
        limits::scan((self.len() - at) * size_of::<Value>() / 8)?;
        self.edit(0, |items| items.remove(at))
    }

    pub(crate) fn clear(&self) -> Result<()> {
        self.edit(0, |items| *items = Vec::new())
    }

    #[inline]
    fn edit<T>(&self, growth: usize, change: impl FnOnce(&mut Vec<Value>) -> T) -> Result<T> {
        let mut items = self.0.open("list")?;
        if growth > 0 {
            limits::check_items(items.len() + growth)?;
        }
        let result = change(&mut items);
        self.0.charge.set(footprint(&items));
        Ok(result)
    }
}

/// A shared, immutable sequence. It derefs to `[Value]`.
#[derive(Clone)]
pub struct Tuple(pub(super) Rc<TupleData>);

pub(super) struct TupleData {
    items: Vec<Value>,
    pub(super) frozen: Cell<bool>,
    _charge: Charge,
}

impl Tuple {
    /// A tuple of `items`.
    pub fn new(items: Vec<Value>) -> Self {
        Self(Rc::new(TupleData { _charge: Charge::new(footprint(&items)), items, frozen: Cell::new(false) }))
    }
}

impl std::ops::Deref for Tuple {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.items
    }
}

impl Drop for TupleData {
    fn drop(&mut self) {
        heap::dispose(std::mem::take(&mut self.items));
    }
}
