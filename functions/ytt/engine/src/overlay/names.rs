//! Matches the items of a long list by a key, as `by="name"` does, without a look at each item for each match.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use pkgfn_starlark::Result;
use pkgfn_starlark::limits::{self, Charge};

use crate::tree::{Item, Node};

/// Up to this many items, or matches in one list, a search beats an index.
const SMALL: usize = 24;
/// About what the index takes for an item.
const ITEM_BYTES: usize = 256;

/// An index over a list's items, by their value at one key: their name. It notices items that are added at the end, and
/// edits of those that it has matched or that are at other places too. [`NameIndex::settle`] comes before all else.
#[derive(Default)]
pub(super) struct NameIndex {
    searches: usize,
    index: Option<Box<Index>>,
}

#[derive(Default)]
struct Index {
    key: Node,
    /// Of each item that has been read.
    names: Vec<Node>,
    places: HashMap<Node, BTreeSet<usize>>,
    /// The items to read again.
    stale: Rc<RefCell<Vec<usize>>>,
    /// These stay in the list for now, so that the others keep their places.
    removed: BTreeSet<usize>,
    charge: Charge,
}

impl NameIndex {
    /// The items that have the name of `right`. `None` leaves that to a search, which also words the errors.
    pub fn find(&mut self, items: &mut Vec<Item>, key: &Node, right: &Node) -> Result<Option<Vec<usize>>> {
        if self.index.as_ref().is_some_and(|index| index.key != *key) {
            self.settle(items);
        }
        self.searches += 1;
        if items.len() <= SMALL || self.searches <= SMALL {
            return Ok(None);
        }
        let Some(name) = name_of(right, key) else { return Ok(None) };
        let index = self.index.get_or_insert_with(|| Box::new(Index { key: key.clone(), ..Index::default() }));
        let stale = index.stale.take().into_iter().chain(index.names.len()..items.len());
        for at in stale {
            if !index.removed.contains(&at) && !index.read(at, &mut items[at])? {
                return Ok(None);
            }
        }
        let matches: Vec<_> = index.places.get(name).into_iter().flatten().copied().collect();
        matches.iter().try_for_each(|at| items[*at].refresh())?;
        index.stale.borrow_mut().extend(&matches);
        Ok(Some(matches))
    }

    /// Removes the matches, if they came from the index.
    pub fn remove(&mut self, matches: &[usize]) -> bool {
        let Some(index) = &mut self.index else { return false };
        for at in matches {
            index.forget(*at);
            index.removed.insert(*at);
        }
        true
    }

    /// How many removed items are still in the list.
    pub fn removed(&self) -> usize {
        self.index.as_ref().map_or(0, |index| index.removed.len())
    }

    /// Takes the removed items out of the list, and drops the index.
    pub fn settle(&mut self, items: &mut Vec<Item>) {
        if let Some(index) = self.index.take() {
            remove_at(items, index.removed);
            self.searches = 0;
        }
    }

    /// The same, and gives the places that the matches have afterwards.
    pub fn settle_with(&mut self, items: &mut Vec<Item>, mut matches: Vec<usize>) -> Vec<usize> {
        if let Some(index) = &self.index {
            let removed: Vec<_> = index.removed.iter().collect();
            matches.iter_mut().for_each(|at| *at -= removed.partition_point(|gone| **gone < *at));
        }
        self.settle(items);
        matches
    }
}

impl Index {
    /// Files an item under its name, if it has one.
    fn read(&mut self, at: usize, item: &mut Item) -> Result<bool> {
        limits::work(1)?;
        item.refresh()?;
        let Some(name) = name_of(&item.value, &self.key) else { return Ok(false) };
        if at < self.names.len() {
            self.forget(at);
            self.names[at] = name.clone();
        } else {
            self.names.push(name.clone());
            self.charge.set(self.names.len() * ITEM_BYTES);
        }
        self.places.entry(name.clone()).or_default().insert(at);
        item.watch(&self.stale, at);
        Ok(true)
    }

    fn forget(&mut self, at: usize) {
        if let Some(places) = self.places.get_mut(&self.names[at]) {
            places.remove(&at);
        }
    }
}

/// A collection is no name here, since it equals only itself.
fn name_of<'a>(node: &'a Node, key: &Node) -> Option<&'a Node> {
    node.get(key).filter(|name| matches!(node, Node::Map(_)) && name.collection().is_none())
}

/// Removes the items at some places, which are in order.
pub(super) fn remove_at(items: &mut Vec<Item>, places: impl IntoIterator<Item = usize>) {
    let (mut doomed, mut at) = (places.into_iter().peekable(), 0..);
    items.retain(|_| doomed.next_if_eq(&at.next().unwrap_or_default()).is_none());
}
