//! What lists and dicts share: freezing, the lock held by loops, and memory accounting.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use crate::heap::{self, Mutable};
use crate::library::BoundMethod;
use crate::limits::Charge;
use crate::{Origin, Result, Value, bail};

/// The contents of a mutable container, with the state that says whether they may change.
#[derive(Default)]
pub(super) struct Guarded<T: Default + 'static> {
    /// An open borrow, as a loop or the host may hold, blocks changes just as `loops` does.
    pub(super) contents: RefCell<T>,
    pub(super) frozen: Cell<bool>,
    pub(super) loops: Cell<u32>,
    pub(super) charge: Charge,
    tracked: Cell<bool>,
    origin: Origin,
}

impl<T: Default + 'static> Guarded<T> {
    /// Opens the contents to change them.
    #[inline]
    pub(super) fn open(&self, kind: &str) -> Result<RefMut<'_, T>> {
        self.origin.note_change();
        match self.contents.try_borrow_mut() {
            _ if self.frozen.get() => bail!("this {kind} is frozen, and cannot be changed"),
            Ok(contents) if self.loops.get() == 0 => Ok(contents),
            _ => bail!("this {kind} cannot be changed while a loop goes over it"),
        }
    }

    /// Notes that `value` is about to be stored here, which may close a cycle.
    #[inline]
    pub(super) fn admit(self: &Rc<Self>, value: &Value) {
        if value.has_children() && !self.tracked.replace(true) {
            heap::track(self);
        }
    }
}

impl<T: Default + 'static> Mutable for Guarded<T> {
    fn release(&self) {
        heap::dispose(self.contents.try_borrow_mut().map(|mut contents| std::mem::take(&mut *contents)).ok());
    }
}

impl<T: Default + 'static> Drop for Guarded<T> {
    fn drop(&mut self) {
        heap::dispose(self.contents.take());
    }
}

impl Value {
    /// Makes every list and dict that can be reached from here immutable.
    pub fn freeze(&self) {
        let mut pending = vec![self.clone()];
        while let Some(value) = pending.pop() {
            let mut visit = |child: &Value| pending.extend(child.has_children().then(|| child.clone()));
            match &value {
                Self::List(list) if !list.0.frozen.replace(true) => list.items().iter().for_each(visit),
                Self::Tuple(tuple) if !tuple.0.frozen.replace(true) => tuple.iter().for_each(visit),
                Self::Dict(dict) | Self::Set(dict) if !dict.0.frozen.replace(true) => {
                    dict.entries().iter().flat_map(|(key, value)| [key, value]).for_each(visit);
                }
                Self::Function(function) => function.freeze(&mut visit),
                _ => value.downcast::<BoundMethod>().iter().for_each(|method| visit(&method.receiver)),
            }
        }
    }
}
