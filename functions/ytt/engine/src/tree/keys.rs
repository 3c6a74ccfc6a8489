//! Finds keys in maps of any size without quadratic cost.

use foldhash::HashMap;
use pkgfn_starlark::Result;

use super::{Item, Kind, Node, Traits};

/// Up to this many items, a search beats hashing.
const SMALL: usize = 24;

/// An index over a map's items. It notices items added at the end; call [`KeyIndex::reset`] after other changes.
#[derive(Default)]
pub struct KeyIndex {
    places: Option<HashMap<Node, usize>>,
    indexed: usize,
    searches: usize,
}

impl KeyIndex {
    #[inline]
    pub fn find(&mut self, items: &[Item], key: &Node) -> Option<usize> {
        self.searches += 1;
        if items.len() <= SMALL || self.searches <= SMALL {
            return items.iter().position(|item| item.key == *key);
        }
        #[allow(clippy::mutable_key_type, reason = "only the memory count of a node can change")]
        let places = self.places.get_or_insert_default();
        for (place, item) in items.iter().enumerate().skip(self.indexed) {
            places.entry(item.key.clone()).or_insert(place);
        }
        self.indexed = items.len();
        places.get(key).copied()
    }

    /// Notes that the last item, which had `key`, was removed and `length` are left.
    pub fn forget_last(&mut self, key: &Node, length: usize) {
        if self.indexed > length {
            self.indexed = length;
            self.places.as_mut().map(|places| places.remove(key));
        }
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

pub fn repeats_a_key(items: &[Item]) -> bool {
    let mut index = KeyIndex::default();
    (1..items.len()).any(|at| index.find(&items[..at], &items[at].key).is_some())
}

impl Node {
    /// Where a map has a key twice, keeps the last value in the first one's place, as plain YAML files do.
    pub fn settle_repeated_keys(&mut self) -> Result<()> {
        self.rewrite(Traits::REPEATED_KEY, &|kind, items| {
            if kind == Kind::Map {
                let mut index = KeyIndex::default();
                for item in std::mem::take(items) {
                    match index.find(items, &item.key) {
                        Some(at) => items[at] = item,
                        None => items.push(item),
                    }
                }
            }
        })
    }
}
