//! Fragments: YAML as a Starlark value.

use std::cell::RefCell;

use pkgfn_starlark::{Iter, Object, Origin, Result, Value, bail, limits};

use crate::tree::{Item, Node, Position};

/// What a function made of YAML returns, with its annotations.
pub struct Fragment {
    node: RefCell<Node>,
    origin: Origin,
}

impl Fragment {
    pub fn value(node: Node) -> Value {
        Value::object(Self { node: RefCell::new(node), origin: Origin::here() })
    }

    pub fn node(&self) -> Node {
        self.node.borrow().clone()
    }

    /// `overlay.apply` changes its first argument, and templates rely on that.
    pub fn replace(&self, node: Node) {
        self.origin.note_change();
        self.node.replace(node);
    }
}

impl Object for Fragment {
    fn type_name(&self) -> &'static str {
        "yamlfragment"
    }

    fn repr(&self) -> Result<String> {
        let content = match *self.node.borrow() {
            Node::Map(_) => "*yamlmeta.Map",
            Node::List(_) => "*yamlmeta.Array",
            Node::Documents(_) => "*yamlmeta.DocumentSet",
            Node::Null => "<nil>",
            ref scalar => scalar.type_name(),
        };
        Ok(format!("yamlfragment({content})"))
    }

    fn length(&self) -> Option<usize> {
        Some(self.node.borrow().items().len())
    }

    fn equals(&self, _: &Value) -> Result<Option<bool>> {
        bail!("two yamlfragments cannot be compared; compare their yaml.encode() instead")
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn get(&self, key: &Value) -> Result<Option<Value>> {
        let node = self.node.borrow();
        let found = match (&*node, key) {
            (Node::Map(items), _) => {
                limits::work(items.len() / 4)?;
                node.get(&Node::from_value(key, &Position::default())?)
            }
            (Node::Null, _) => None,
            (_, Value::Int(at)) => usize::try_from(*at).ok().and_then(|at| node.items().get(at)).map(|it| &it.value),
            _ => bail!("the index of a fragment's {} must be an int, but is a {}", node.type_name(), key.type_name()),
        };
        found.map(Node::to_value).transpose()
    }

    fn entries(&self) -> Result<Option<Vec<(Value, Value)>>> {
        let node = self.node.borrow();
        if !matches!(*node, Node::Map(_) | Node::Null) {
            bail!("a fragment's {} has no keys", node.type_name());
        }
        let entry = |item: &Item| Ok((item.key.to_value()?, item.value.to_value()?));
        node.items().iter().map(entry).collect::<Result<_>>().map(Some)
    }

    fn iterate(&self) -> Result<Option<Iter>> {
        let node = self.node.borrow();
        let keyed = matches!(*node, Node::Map(_));
        let values = node.items().iter().map(|item| if keyed { &item.key } else { &item.value }.to_value());
        Ok(Some(Iter::new(values.collect::<Result<Vec<_>>>()?)))
    }
}
