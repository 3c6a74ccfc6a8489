//! Overlays: editing one tree as the annotations on another say.

mod counts;
mod matcher;
mod names;
mod operation;
mod plain;

use pkgfn_starlark::{Args, Error, Result, Thread, Value, bail, limits};

use counts::Counts;
pub use matcher::Matcher;
use names::{NameIndex, remove_at};
use operation::Operation;
pub use plain::merge_plainly;

use crate::departures::{self, DepartureKind, SharedDefaults};
use crate::problems::Problems;
use crate::tree::{Annotation, Item, KeyIndex, Kind, Node, Traits, repeats_a_key};

/// The annotation that makes a document an overlay.
pub const MATCH: &str = "overlay/match";

/// Has the number of a document's output file, which those in its place or beside it inherit. No template can write it.
pub const OUTPUT_FILE: &str = "output file";

/// Applies overlays.
pub struct Overlay<'a> {
    thread: &'a mut Thread,
    /// Where the failures of single items go, if the rest should still be applied.
    problems: Option<&'a mut Problems>,
    /// Hears of each edit to data values.
    defaults: Option<&'a mut SharedDefaults>,
}

/// The collection that an overlay's item is applied to.
struct Target<'a> {
    kind: Kind,
    items: &'a mut Vec<Item>,
    keys: KeyIndex,
    names: NameIndex,
    /// Its first item is the match, whatever `by` says.
    exact: bool,
}

impl<'a> Target<'a> {
    fn new(kind: Kind, items: &'a mut Vec<Item>) -> Self {
        Self { kind, items, keys: KeyIndex::default(), names: NameIndex::default(), exact: false }
    }

    /// The indexes of the items that `by` matches.
    fn find(&mut self, thread: &mut Thread, by: &Value, right: &Node) -> Result<Vec<usize>> {
        let indexed = match matcher::key_of(by) {
            Some(key) if self.kind == Kind::List => self.names.find(self.items, &key, right),
            _ => Ok(None),
        };
        if let Ok(Some(matches)) = indexed {
            return Ok(matches);
        }
        self.names.settle(self.items);
        indexed.and_then(|_| matcher::find(thread, by, self.kind, self.items, right))
    }
}

impl<'a> Overlay<'a> {
    pub fn new(thread: &'a mut Thread) -> Self {
        Self { thread, problems: None, defaults: None }
    }

    pub fn collecting(thread: &'a mut Thread, problems: &'a mut Problems, defaults: &'a mut SharedDefaults) -> Self {
        Self { thread, problems: Some(problems), defaults: Some(defaults) }
    }

    /// `overlay.apply`.
    pub fn apply(&mut self, left: &mut Node, mut right: Node) -> Result<()> {
        left.naturalize()?;
        right.naturalize()?;
        right.detach()?;
        self.merge(left, &right, Counts::default())?;
        left.refresh()?;
        left.rewrite(Traits::OVERLAY, &strip)
    }

    /// Applies overlay documents, in order, to all the other documents.
    pub fn apply_to_documents(&mut self, documents: &mut Vec<Item>, overlays: Vec<Item>) -> Result<()> {
        self.apply_documents(&mut Target::new(Kind::Documents, documents), overlays)
    }

    /// Applies one document to another, as data values and schemas are layered.
    pub fn apply_to_document(&mut self, document: Item, overlay: &Item) -> Result<Item> {
        let mut documents = vec![document];
        let mut target = Target { exact: true, ..Target::new(Kind::Documents, &mut documents) };
        self.apply_documents(&mut target, vec![overlay.clone()])?;
        documents.into_iter().next().ok_or_else(|| overlay.position.error("the whole document cannot be removed"))
    }

    fn apply_documents(&mut self, target: &mut Target<'_>, overlays: Vec<Item>) -> Result<()> {
        target
            .items
            .iter_mut()
            .try_for_each(|document| document.refresh().and_then(|()| document.value.naturalize()))?;
        for mut overlay in overlays {
            overlay.detach()?;
            overlay.value.naturalize()?;
            self.item(target, &overlay, Counts::default())?;
        }
        strip(Kind::Documents, target.items);
        target.items.iter_mut().try_for_each(Item::refresh)?;
        target.items.iter_mut().try_for_each(|document| document.value.rewrite(Traits::OVERLAY, &strip))
    }

    /// Applies the items of `right` to `left`. A scalar has none, and leaves `left` as it is.
    fn merge(&mut self, left: &mut Node, right: &Node, defaults: Counts<'_>) -> Result<()> {
        let Some((kind, overlays)) = right.collection() else { return Ok(()) };
        self.defaults.iter_mut().for_each(|shared| shared.editing(left, overlays));
        match left.collection_mut() {
            Some((left_kind, items)) if left_kind == kind => items.edit(|items| {
                let mut target = Target::new(kind, items);
                let outcome = overlays.iter().try_for_each(|overlay| self.item(&mut target, overlay, defaults));
                target.names.settle(target.items);
                outcome
            }),
            _ => bail!("a value of type {} cannot be merged into one of type {}", kind.name(), left.type_name()),
        }
    }

    fn item(&mut self, target: &mut Target<'_>, overlay: &Item, defaults: Counts<'_>) -> Result<()> {
        let outcome = self.operate(target, overlay, defaults).map_err(|error| overlay.position.blame(error));
        match &mut self.problems {
            Some(problems) => problems.note(outcome),
            None => outcome,
        }
    }

    fn operate(&mut self, target: &mut Target<'_>, overlay: &Item, defaults: Counts<'_>) -> Result<()> {
        let operation = Operation::of(overlay, target.kind)?;
        let matches = match operation {
            Operation::Append => Some(Vec::new()),
            _ => self.select(target, overlay, defaults)?,
        };
        let Some(matches) = matches else { return Ok(()) };
        let items = &mut *target.items;
        match operation {
            Operation::Append => items.push(overlay.clone()),
            Operation::Merge if matches.is_empty() && target.kind != Kind::Documents => items.push(overlay.clone()),
            Operation::Merge => {
                let defaults = defaults.for_children_of(overlay)?;
                // As in ytt, all the matches that are null get one and the same value.
                let mut shared = overlay.value.clone();
                for at in &matches {
                    let item = &mut items[*at];
                    item.catch_up();
                    if item.value.is_null() && matches.len() > 1 {
                        shared.share();
                    }
                    self.merge_item(item, overlay, &shared, defaults)?;
                }
            }
            Operation::Remove if matches.is_empty() || target.names.remove(&matches) => {}
            Operation::Remove => {
                remove_at(items, matches);
                target.keys.reset();
            }
            Operation::Replace { via, or_add } => {
                for at in &matches {
                    items[*at] = self.rewritten(overlay, via, Some(&items[*at]))?;
                }
                if or_add && matches.is_empty() {
                    items.push(self.rewritten(overlay, via, None)?);
                }
            }
            Operation::Insert { via, before, after } => {
                let mut matches = target.names.settle_with(items, matches).into_iter().peekable();
                for (at, item) in std::mem::take(items).into_iter().enumerate() {
                    let new = matches.next_if_eq(&at).map(|_| self.rewritten(overlay, via, Some(&item)));
                    let mut new = new.transpose()?;
                    new.iter_mut().filter(|_| before && after).for_each(Item::share);
                    items.extend(new.clone().filter(|_| before));
                    items.push(item);
                    items.extend(new.filter(|_| after));
                }
            }
            Operation::Assert { via } => {
                let defaults = defaults.for_children_of(overlay)?;
                for at in matches {
                    items[at].refresh()?;
                    operation::assert(self.thread, via, &items[at].value, &overlay.value)?;
                    self.merge(&mut items[at].value, &overlay.value, defaults)?;
                }
            }
        }
        // An item that was matched by something other than its key can bring a key that the map has.
        if target.kind == Kind::Map
            && overlay.annotations.get(MATCH).is_some_and(|it| it.args().keyword("by").is_some())
        {
            target.keys.reset();
            if repeats_a_key(items) {
                bail!("the overlay gives the map the key `{}` twice", overlay.key);
            }
        }
        limits::check_items(items.len() - target.names.removed())
    }

    fn merge_item(&mut self, left: &mut Item, overlay: &Item, value: &Node, defaults: Counts<'_>) -> Result<()> {
        if left.value.is_null() || overlay.value.collection().is_none() {
            left.set_value(value.clone());
            left.position = overlay.position.clone();
            return Ok(());
        }
        let clash = left.value.type_name() != overlay.value.type_name();
        self.merge(&mut left.value, &overlay.value, defaults).map_err(|error| match clash {
            true => {
                error.with_help(format!("the value is from {}; to overwrite it, add #@overlay/replace", left.position))
            }
            false => error,
        })
    }

    /// The overlay's item, with the value that `via` makes of the existing one.
    fn rewritten(&mut self, overlay: &Item, via: Option<&Value>, existing: Option<&Item>) -> Result<Item> {
        let mut item = overlay.clone();
        if let Some(file) = existing.and_then(|existing| existing.annotations.get(OUTPUT_FILE)) {
            item.annotations.set(Annotation::new(file.name.clone(), file.position.clone(), file.args()));
        }
        if let Some(via) = via {
            let mut existing = existing.cloned().unwrap_or_default();
            existing.detach()?;
            let value = self.thread.call(via, Args::new(&[existing.value.to_value()?, overlay.value.to_value()?]))?;
            item.value = Node::item_value(&value, &overlay.position)?;
            item.value.naturalize()?;
        }
        Ok(item)
    }

    /// The indexes of the items that the overlay applies to, or `None` if its `when` is not met.
    fn select(&mut self, target: &mut Target<'_>, overlay: &Item, defaults: Counts<'_>) -> Result<Option<Vec<usize>>> {
        let (by, counts) = match overlay.annotations.get(MATCH) {
            Some(annotation) => annotation.read(|args| {
                let [by, expects, missing_ok, when] = args.keywords(["by", "expects", "missing_ok", "when"])?;
                Ok((by, Counts { expects, missing_ok, when }))
            })?,
            None if target.kind == Kind::List => return Ok(Some(Vec::new())),
            None => (None, Counts::default()),
        };
        let is_index = |by: &Value| matches!(by.downcast::<Matcher>(), Some(Matcher::Index(_)));
        let is_of_several_files = || target.items.windows(2).any(|it| it[0].position.file() != it[1].position.file());
        if target.kind == Kind::Documents && by.is_some_and(is_index) && is_of_several_files() {
            departures::note(DepartureKind::DocumentIndex, &overlay.position);
        }
        let matches = match by {
            _ if target.exact => vec![0],
            None if target.kind == Kind::Map => target.keys.find(target.items, &overlay.key).into_iter().collect(),
            None => bail!("@{MATCH} needs the argument `by`, to say what it matches"),
            Some(by) => target.find(self.thread, by, &overlay.value)?,
        };
        let counts = counts.or(defaults);
        match counts.allow(self.thread, matches.len())? {
            true => Ok(Some(matches)),
            false if counts.when.is_some() => Ok(None),
            false if by.is_none() && matches.is_empty() => {
                let is_shown = self.problems.as_ref().is_none_or(|problems| problems.has_room());
                Err(missing_key(&overlay.key, if is_shown { target.items } else { &[] }))
            }
            false => Err(counts.mismatch(matches.iter().map(|at| &target.items[*at].position))),
        }
    }
}

fn missing_key(key: &Node, items: &[Item]) -> Error {
    Error::new(format!("there is no key `{key}` to overlay"))
        .with_help("to allow that, add #@overlay/match missing_ok=True")
        .suggest(&key.to_string(), items.iter().map(|item| item.key.to_string()))
}

#[allow(clippy::ptr_arg, reason = "the signature is that of Node::rewrite")]
fn strip(_: Kind, items: &mut Vec<Item>) {
    items.iter_mut().for_each(|item| item.annotations.remove_overlays());
}
