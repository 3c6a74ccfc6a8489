//! Schemas: the types, defaults and rules of data values, written by example.

mod conform;
mod infer;
mod openapi;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use pkgfn_starlark::Str;

pub use conform::was_rejected;
pub use openapi::openapi;

use crate::tree::{Node, Position};
use crate::validation::Validation;

/// What a schema says about one value.
pub struct Type {
    shape: Shape,
    nullable: bool,
    pub default: Node,
    pub position: Position,
    pub validation: Option<Validation>,
    documentation: Documentation,
}

enum Shape {
    Any,
    String,
    Integer,
    /// Integers are allowed too.
    Float,
    Boolean,
    Map(IndexMap<Node, Type, RandomState>),
    List(Box<Type>),
}

#[derive(Default)]
struct Documentation {
    title: Str,
    description: Str,
    deprecated: bool,
    /// The first example, and its description.
    example: Option<(Str, Node)>,
}

impl Type {
    /// The type of this value's item with the key. All items of an array have the same.
    pub fn child(&self, key: &Node) -> Option<&Self> {
        match &self.shape {
            Shape::Map(fields) => fields.get(key),
            Shape::List(element) => Some(element),
            _ => None,
        }
    }
}
