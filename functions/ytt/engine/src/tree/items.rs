//! The shared content of a map, list or document set.

use std::rc::Rc;

use pkgfn_starlark::Result;
use pkgfn_starlark::limits::{self, Charge};

use super::{Item, Node};

/// Facts that hold for a collection or for something below it, so that a walk can skip the trees without them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits(u8);

impl Traits {
    pub const NONE: Self = Self(0);
    /// It came from a Starlark dict or list, and becomes one again when it is read from a fragment.
    pub const NATIVE: Self = Self(1);
    /// A parsed map has a key twice.
    pub const REPEATED_KEY: Self = Self(2);
    /// An item has an annotation.
    pub const ANNOTATED: Self = Self(4);
    /// An item has an `@overlay/` annotation.
    pub const OVERLAY: Self = Self(8);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Items that know their total size and depth. Both are within the limits, which bounds every walk over a tree.
#[derive(Clone, Debug)]
pub struct Items(Rc<Body>);

#[derive(Debug)]
struct Body {
    items: Vec<Item>,
    size: usize,
    depth: usize,
    own: Traits,
    all: Traits,
    charge: Charge,
}

impl Clone for Body {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), charge: Charge::default(), ..*self }
    }
}

impl Body {
    fn measure(&mut self) -> Result<()> {
        (self.size, self.depth, self.all) = (self.items.len(), 0, self.own);
        for item in &self.items {
            self.all = self.all.and(item.annotations.traits());
            for (_, Items(child)) in [&item.key, &item.value].into_iter().filter_map(Node::collection) {
                self.size = self.size.saturating_add(child.size);
                self.depth = self.depth.max(child.depth);
                self.all = self.all.and(child.all);
            }
        }
        self.charge.set(size_of::<Self>() + self.items.capacity() * size_of::<Item>());
        self.depth = limits::descend(self.depth)?;
        limits::check_items(self.size)?;
        limits::work(self.items.len() / 4)
    }
}

impl Items {
    pub fn new(items: Vec<Item>) -> Result<Self> {
        Self::with_traits(items, Traits::NONE)
    }

    pub fn with_traits(items: Vec<Item>, own: Traits) -> Result<Self> {
        let mut body = Body { items, size: 0, depth: 0, own, all: own, charge: Charge::default() };
        body.measure()?;
        Ok(Self(Rc::new(body)))
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn has(&self, traits: Traits) -> bool {
        self.0.all.0 & traits.0 != 0
    }

    pub fn is_native(&self) -> bool {
        self.0.own == Traits::NATIVE
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// Changes the items, after copying them if anything else refers to them. The result is plain YAML.
    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Vec<Item>) -> Result<T>) -> Result<T> {
        let body = Rc::make_mut(&mut self.0);
        body.own = Traits::NONE;
        let outcome = change(&mut body.items);
        body.measure().and(outcome)
    }
}

impl std::ops::Deref for Items {
    type Target = [Item];

    #[inline]
    fn deref(&self) -> &[Item] {
        &self.0.items
    }
}

impl Node {
    /// Edits, from the top down, each collection that has one of the traits.
    pub fn rewrite(&mut self, traits: Traits, change: &impl Fn(super::Kind, &mut Vec<Item>)) -> Result<()> {
        match self.collection_mut() {
            Some((kind, items)) if items.has(traits) => items.edit(|items| {
                change(kind, items);
                items.iter_mut().try_for_each(|item| item.value.rewrite(traits, change))
            }),
            _ => Ok(()),
        }
    }

    /// Forgets that parts of the tree came from Starlark.
    pub fn naturalize(&mut self) -> Result<()> {
        self.rewrite(Traits::NATIVE, &|_, _| {})
    }
}
