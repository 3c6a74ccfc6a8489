//! What makes several places in the trees one and the same.
//!
//! In ytt, a fragment that a variable puts in several places is one value, and an overlay on any of the places edits
//! all of them. Here trees are copied on writing, so each such place holds an [`Identity`], which knows the latest
//! content. An edit stores its result there, and the other places catch up in [`Node::refresh`].

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use pkgfn_starlark::heap::{self, Mutable};
use pkgfn_starlark::limits::{self, Charge};
use pkgfn_starlark::{Origin, Result};

use super::{Item, Items, Kind, Node, Traits};

thread_local! {
    /// Counts the edits that left another place behind. A tree that was up to date at this count still is.
    static EDITS: Cell<u64> = const { Cell::new(0) };
    static IN_MODULE: Cell<bool> = const { Cell::new(false) };
}

/// The identity of a collection, or of an item that `template.replace` put in several collections.
#[derive(Debug)]
pub struct Identity {
    /// The collection, without this identity, or the item's value.
    latest: RefCell<Node>,
    /// The run that made it, if a module has it. Each `load` of that module should have got one of its own.
    module: Option<Origin>,
    tracked: Cell<bool>,
    /// Who wants to hear of the next edit.
    watcher: RefCell<Option<Watcher>>,
    _charge: Charge,
}

/// A list of numbers, and the one to add to it.
type Watcher = (Weak<RefCell<Vec<usize>>>, usize);

impl Identity {
    /// Calls `run`, which runs a module.
    pub fn in_module<T>(run: impl FnOnce() -> T) -> T {
        let outer = IN_MODULE.replace(true);
        let outcome = run();
        IN_MODULE.set(outer);
        outcome
    }

    fn new(node: Node, module: Option<Origin>) -> Rc<Self> {
        let charge = Charge::new(2 * size_of::<Self>());
        Rc::new(Self { latest: node.into(), module, tracked: false.into(), watcher: None.into(), _charge: charge })
    }

    /// The identity that the node has, or a new one.
    pub fn of(node: Node) -> Rc<Self> {
        let known = node.collection().and_then(|(_, items)| items.identity.clone());
        known.unwrap_or_else(|| Self::new(node, IN_MODULE.get().then(Origin::here)))
    }

    /// The latest content. What lies below its items may be behind.
    pub fn node(self: &Rc<Self>) -> Node {
        let mut node = self.content();
        if let Some((_, items)) = node.collection_mut() {
            items.identity = Some(self.clone());
        }
        node
    }

    /// The same without this identity.
    pub fn content(&self) -> Node {
        self.latest.borrow().clone()
    }

    fn set(self: &Rc<Self>, latest: Node) {
        // An annotation's arguments, or what `via` returns, can close a cycle.
        if !self.tracked.replace(true) {
            heap::track(self);
        }
        self.latest.replace(latest);
        self.replace_watcher(None);
    }

    /// There is room for one watcher, so one that is pushed out is told too.
    fn replace_watcher(&self, watcher: Option<Watcher>) {
        if let Some((list, number)) = self.watcher.replace(watcher)
            && let Some(list) = list.upgrade()
        {
            list.borrow_mut().push(number);
        }
    }

    /// Has the other places catch up.
    pub(super) fn announce(self: &Rc<Self>) {
        if Rc::strong_count(self) > 1 {
            EDITS.set(EDITS.get() + 1);
        }
    }

    pub(super) fn note_change(&self) {
        self.module.into_iter().for_each(Origin::note_change);
    }
}

impl Mutable for Identity {
    fn release(&self) {
        heap::dispose(self.latest.take());
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        // Only a change can make a chain longer than trees may nest.
        if self.tracked.get() {
            self.release();
        }
    }
}

impl Items {
    /// Takes the latest content, and says whether it is new.
    #[inline]
    pub(super) fn catch_up(&mut self) -> bool {
        let Some(identity) = &self.identity else { return false };
        let latest = identity.latest.borrow();
        let newer = latest.collection().filter(|(_, latest)| !Rc::ptr_eq(&latest.body, &self.body));
        newer.map(|(_, newer)| self.body = newer.body.clone()).is_some()
    }

    /// Prepares a change, and returns what [`Items::store`] needs after it. Where no other place can see the latest
    /// content, it is let go, so that the change needs no copy.
    #[inline]
    pub(super) fn begin_change(&mut self) -> Option<Kind> {
        self.catch_up();
        let identity = self.identity.as_ref()?;
        let kind = identity.latest.borrow().collection().map(|(kind, _)| kind)?;
        if Rc::strong_count(identity) == 1 {
            identity.latest.take();
        }
        Some(kind)
    }

    /// Makes this the latest content.
    pub(super) fn store(&self, kind: Kind) {
        if let Some(identity) = &self.identity {
            identity.set(kind.wrap(Self { body: self.body.clone(), identity: None }));
        }
    }

    fn refresh(&mut self, depth: usize) -> Result<bool> {
        let caught_up = self.catch_up();
        if !self.body.all.includes(Traits::IDENTITY) || self.body.fresh_at.get() == EDITS.get() {
            return Ok(caught_up);
        }
        let (depth, mut behind) = (limits::descend(depth)?, Vec::new());
        limits::work(self.len() / 16)?;
        for (at, item) in self.iter().enumerate().filter(|(_, item)| item.has_identities()) {
            let mut item = item.clone();
            if item.refresh_at(depth)? {
                behind.push((at, item));
            }
        }
        let changed = !behind.is_empty();
        if changed {
            self.revise(|items| {
                behind.into_iter().for_each(|(at, item)| items[at] = item);
                Ok(())
            })?;
        }
        self.body.fresh_at.set(EDITS.get());
        Ok(caught_up || changed)
    }
}

impl Node {
    /// Brings in what was edited at other places.
    #[inline]
    pub fn refresh(&mut self) -> Result<()> {
        self.collection_mut().map_or(Ok(()), |(_, items)| items.refresh(0).map(drop))
    }

    /// Makes it a copy of today's content, which shares its fate with no other place.
    pub fn detach(&mut self) -> Result<()> {
        self.refresh().and_then(|()| self.forget_identities())
    }

    fn forget_identities(&mut self) -> Result<()> {
        let Some((_, items)) = self.collection_mut() else { return Ok(()) };
        items.identity = None;
        if !items.has(Traits::IDENTITY) {
            return Ok(());
        }
        items.revise(|items| items.iter_mut().try_for_each(Item::forget_identities))
    }

    /// Makes a collection one and the same as its clones.
    pub fn share(&mut self) {
        self.share_as(IN_MODULE.get().then(Origin::here));
    }

    fn share_as(&mut self, module: Option<Origin>) {
        if self.identity().is_none() && self.collection().is_some() {
            *self = Identity::new(self.clone(), module).node();
        }
    }

    pub fn identity(&self) -> Option<&Rc<Identity>> {
        self.collection()?.1.identity.as_ref()
    }

    /// Lets the values of a fragment's items go to other places, and with `whole_items` the items themselves.
    pub fn share_children(&mut self, whole_items: bool) -> Result<()> {
        let Some((_, items)) = self.collection_mut() else { return Ok(()) };
        let Some(module) = items.identity.as_ref().map(|identity| identity.module) else { return Ok(()) };
        items.revise(|items| {
            for item in items {
                if whole_items { item.share_as(module) } else { item.value.share_as(module) }
            }
            Ok(())
        })
    }
}

impl Item {
    #[inline]
    fn has_identities(&self) -> bool {
        self.annotations.identity().is_some() || self.value.has(Traits::IDENTITY)
    }

    /// Takes the latest value, but does not look below it.
    #[inline]
    pub fn catch_up(&mut self) -> bool {
        let newer =
            self.annotations.identity().map(|identity| identity.latest.borrow().clone()).filter(|latest| {
                match (latest.identity(), self.value.identity()) {
                    (Some(latest), Some(own)) => !Rc::ptr_eq(latest, own),
                    _ => *latest != self.value,
                }
            });
        let replaced = newer.map(|newer| self.value = newer).is_some();
        self.value.collection_mut().is_some_and(|(_, items)| items.catch_up()) || replaced
    }

    /// See [`Node::refresh`].
    #[inline]
    pub fn refresh(&mut self) -> Result<()> {
        if self.has_identities() { self.refresh_at(0).map(drop) } else { Ok(()) }
    }

    fn refresh_at(&mut self, depth: usize) -> Result<bool> {
        let caught_up = self.catch_up();
        Ok(self.value.collection_mut().map_or(Ok(false), |(_, items)| items.refresh(depth))? || caught_up)
    }

    /// See [`Node::detach`].
    pub fn detach(&mut self) -> Result<()> {
        self.refresh().and_then(|()| self.forget_identities())
    }

    fn forget_identities(&mut self) -> Result<()> {
        self.annotations.set_identity(None);
        self.value.forget_identities()
    }

    /// Makes it one and the same as its clones.
    pub fn share(&mut self) {
        self.share_as(IN_MODULE.get().then(Origin::here));
    }

    fn share_as(&mut self, module: Option<Origin>) {
        if self.annotations.identity().is_none() {
            self.value.share_as(module);
            self.annotations.set_identity(Some(Identity::new(self.value.clone(), module)));
        }
    }

    /// Adds `number` to `list` when the item or its value is next edited, if that can happen at another place.
    pub fn watch(&self, list: &Rc<RefCell<Vec<usize>>>, number: usize) {
        let is_same = |(other, its): &Watcher| *its == number && other.as_ptr() == Rc::as_ptr(list);
        for identity in self.annotations.identity().into_iter().chain(self.value.identity()) {
            if !identity.watcher.borrow().as_ref().is_some_and(is_same) {
                identity.replace_watcher(Some((Rc::downgrade(list), number)));
            }
        }
    }

    /// Gives it a new value, at every place where it is.
    pub fn set_value(&mut self, value: Node) {
        self.value = value;
        if let Some(identity) = self.annotations.identity() {
            self.value.share_as(identity.module);
            identity.set(self.value.clone());
            identity.note_change();
            // The places may have the identity through one list of annotations, so its count tells nothing.
            EDITS.set(EDITS.get() + 1);
        }
    }
}
