//! The matchers of `@ytt:overlay`. They work on trees directly, without a call into Starlark for each candidate.

use std::cell::OnceCell;

use pkgfn_starlark::limits::Charge;
use pkgfn_starlark::{Args, Object, Result, Thread, Value, bail, limits};

use crate::tree::{Item, KeyIndex, Kind, Node, Position};

/// A value for `by=`.
pub enum Matcher {
    All,
    Index(i64),
    /// Both sides are maps with the same value at this key.
    MapKey(Node),
    /// The pattern is converted at its first use, when ytt reads it too.
    Subset(Value, OnceCell<Node>),
    And(Operands),
    Or(Operands),
    Not(Value),
}

/// The matchers of an `and_op` or `or_op`. A call can pass millions, so the copy counts towards the limits.
pub struct Operands {
    matchers: Vec<Value>,
    _charge: Charge,
}

impl From<&[Value]> for Operands {
    fn from(matchers: &[Value]) -> Self {
        Self { matchers: matchers.to_vec(), _charge: Charge::new(size_of_val(matchers)) }
    }
}

/// What a matcher is asked about.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    /// The key in a map, and the index elsewhere.
    key: &'a Node,
    left: &'a Node,
    right: &'a Node,
}

/// The key by whose value `by` matches, if that is all it does.
pub(super) fn key_of(by: &Value) -> Option<Node> {
    match (by, by.downcast::<Matcher>()) {
        (Value::Str(key), _) => Some(Node::Str(key.clone())),
        (_, Some(Matcher::MapKey(key))) => Some(key.clone()),
        _ => None,
    }
}

/// The indexes of the items that `by` matches.
pub(super) fn find(
    thread: &mut Thread,
    by: &Value,
    kind: Kind,
    items: &mut [Item],
    right: &Node,
) -> Result<Vec<usize>> {
    let by = match by {
        Value::Str(key) if kind != Kind::Documents => &Value::object(Matcher::MapKey(Node::Str(key.clone()))),
        _ if by.is_callable() => by,
        _ => return Err(by.mismatch("function").context("the argument `by` of @overlay/match")),
    };
    let runs_code = by.downcast::<Matcher>().is_none_or(Matcher::has_operands);
    let mut matches = Vec::new();
    for (at, item) in items.iter_mut().enumerate() {
        item.refresh()?;
        if runs_code {
            // The code gets the item itself, which it may edit or keep.
            item.value.share();
        }
        let key = if kind == Kind::Map { &item.key } else { &Node::Int(at as i64) };
        let candidate = Candidate { key, left: &item.value, right };
        if test(thread, by, candidate)? {
            matches.push(at);
        }
    }
    Ok(matches)
}

fn test(thread: &mut Thread, by: &Value, candidate: Candidate<'_>) -> Result<bool> {
    if let Some(matcher) = by.downcast::<Matcher>() {
        limits::check_stack()?;
        limits::work(1)?;
        return matcher.test(thread, candidate);
    }
    let args = [candidate.key.to_value()?, candidate.left.to_value()?, candidate.right.to_value()?];
    thread.call(by, Args::new(&args))?.expect_bool().map_err(|error| error.context("the result of a matcher"))
}

impl Matcher {
    fn has_operands(&self) -> bool {
        matches!(self, Self::And(_) | Self::Or(_) | Self::Not(_))
    }

    fn test(&self, thread: &mut Thread, candidate: Candidate<'_>) -> Result<bool> {
        match self {
            Self::All => Ok(true),
            Self::Index(wanted) => match candidate.key {
                Node::Int(index) => Ok(index == wanted),
                _ => bail!("overlay.index cannot match the items of a map"),
            },
            Self::MapKey(key) => Ok(value_at(candidate.left, key)? == value_at(candidate.right, key)?),
            Self::Subset(value, pattern) => {
                let pattern = match pattern.get() {
                    Some(pattern) => pattern,
                    None => Node::item_value(value, &Position::default()).map(|node| pattern.get_or_init(|| node))?,
                };
                contains(candidate.left, pattern)
            }
            Self::And(operands) | Self::Or(operands) => {
                let decisive = matches!(self, Self::Or(_));
                for matcher in &operands.matchers {
                    if test(thread, matcher, candidate)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Self::Not(matcher) => test(thread, matcher, candidate).map(|verdict| !verdict),
        }
    }
}

fn value_at<'a>(node: &'a Node, key: &Node) -> Result<&'a Node> {
    match (node, node.get(key)) {
        (Node::Map(_), Some(value)) => Ok(value),
        (Node::Map(_), None) => bail!("to match by the key `{key}`, every item must have it, but one does not"),
        _ => bail!("to match by the key `{key}`, every item must be a map, but one is of type {}", node.type_name()),
    }
}

/// Whether `node` has all that `pattern` has: at least its keys, and lists that begin with its items.
pub(super) fn contains(node: &Node, pattern: &Node) -> Result<bool> {
    let (kind, items, wanted) = match (node, pattern) {
        (Node::Map(items), Node::Map(wanted)) => (Kind::Map, items, wanted),
        (Node::List(items), Node::List(wanted)) => (Kind::List, items, wanted),
        _ => return Ok(node == pattern),
    };
    let mut keys = KeyIndex::default();
    for (at, wanted) in wanted.iter().enumerate() {
        let at = if kind == Kind::Map { keys.find(items, &wanted.key) } else { Some(at) };
        match at.and_then(|at| items.get(at)) {
            Some(item) if contains(&item.value, &wanted.value)? => limits::work(1)?,
            _ => return Ok(false),
        }
    }
    Ok(true)
}

impl Object for Matcher {
    fn type_name(&self) -> &'static str {
        "builtin_function_or_method"
    }

    fn repr(&self) -> Result<String> {
        let name = match self {
            Self::All => "all",
            Self::Index(_) => "index_matcher",
            Self::MapKey(_) => "map_key_matcher",
            Self::Subset(..) => "subset_matcher",
            Self::And(_) => "and_op",
            Self::Or(_) | Self::Not(_) => "or_op",
        };
        Ok(format!("<built-in function overlay.{name}>"))
    }

    fn is_hashable(&self) -> bool {
        true
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, thread: &mut Thread, args: Args<'_>) -> Result<Value> {
        let [key, left, right] = args.exactly()?.each_ref().map(|value| Node::from_value(value, &Position::default()));
        self.test(thread, Candidate { key: &key?, left: &left?, right: &right? }).map(Value::Bool)
    }
}
