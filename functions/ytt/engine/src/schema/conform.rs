//! Checks values against their types, and fills in what they leave out.

use pkgfn_starlark::{Args, Error, Result, nearest};

use super::{Shape, Type};
use crate::problems::{Path, Problems};
use crate::tree::{Annotation, Item, KeyIndex, Node, Traits};

/// Marks an item whose value had the wrong type. No template can write this name.
const REJECTED: &str = "schema rejected";

/// Whether the item, or something in it, holds a default in place of a value that had the wrong type.
pub fn was_rejected(item: &Item) -> bool {
    item.annotations.has(REJECTED) || item.value.has(Traits::ANNOTATED) && item.value.items().iter().any(was_rejected)
}

impl Type {
    pub fn default_item(&self, key: &Node) -> Item {
        Item::new(key.clone(), self.default.clone(), self.position.clone())
    }

    /// Makes the item fit this type. What does not fit is reported and then put right, so that checking can go on.
    pub fn conform(&self, item: &mut Item, path: &Path<'_>, problems: &mut Problems) -> Result<()> {
        // A default fits. It is left as it is, and not copied, so that an edit of it can be told from any other.
        if item.value.collection().is_some() && item.value.identity().is_none() && item.value == self.default {
            return Ok(());
        }
        match (&self.shape, &mut item.value) {
            (_, Node::Null) if self.nullable => Ok(()),
            (Shape::Any, _)
            | (Shape::String, Node::Str(_))
            | (Shape::Boolean, Node::Bool(_))
            | (Shape::Integer | Shape::Float, Node::Int(_) | Node::WideInt(_))
            | (Shape::Float, Node::Float(_)) => Ok(()),
            (Shape::List(element), Node::List(items)) => items.edit(|items| {
                let mut items = items.iter_mut().enumerate();
                items.try_for_each(|(at, item)| element.conform(item, &Path::Index(path, at), problems))
            }),
            (Shape::Map(fields), Node::Map(items)) => items.edit(|items| {
                for mut item in std::mem::take(items) {
                    let key = item.key.clone();
                    match fields.get(&key) {
                        Some(field) => {
                            field.conform(&mut item, &Path::Key(path, &key), problems)?;
                            items.push(item);
                        }
                        None => {
                            let error = self.unknown(&item, &Path::Key(path, &key), problems.has_room());
                            problems.note(Err(error))?;
                        }
                    }
                }
                let mut given = KeyIndex::default();
                for (key, field) in fields {
                    if items.len() < fields.len() && given.find(items, key).is_none() {
                        items.push(field.default_item(key));
                    }
                }
                Ok(())
            }),
            _ => {
                let error = self.mismatch(item, path);
                *item = self.default_item(&item.key);
                item.annotations.set(Annotation::new(REJECTED.into(), self.position.clone(), Args::default()));
                problems.note(Err(error))
            }
        }
    }

    fn mismatch(&self, item: &Item, path: &Path<'_>) -> Error {
        let wanted = match self.shape {
            Shape::String => "string",
            Shape::Integer => "integer",
            Shape::Float => "float",
            Shape::Boolean => "boolean",
            Shape::Map(_) | Shape::Any => "map",
            Shape::List(_) => "array",
        };
        let quotable =
            matches!(self.shape, Shape::String) && !item.value.is_null() && item.value.collection().is_none();
        let advice = if quotable { "; put the value in quotes" } else { "" };
        item.position
            .error(format!("{path} must be of type {wanted}, not {}", item.value.type_name()))
            .with_help(format!("it is declared at {}{advice}", self.position))
    }

    fn unknown(&self, item: &Item, path: &Path<'_>, is_shown: bool) -> Error {
        const LISTED: usize = 12;
        let error = item.position.error(format!("unknown value {path}"));
        let (Shape::Map(fields), true) = (&self.shape, is_shown) else { return error };
        let names: Vec<_> = fields.keys().map(Node::to_string).collect();
        let meant = nearest(&item.key.to_string(), &names).and_then(|name| names.iter().position(|it| it == name));
        error.with_help(match meant {
            Some(at) => format!(
                "did you mean `{}`? (declared at {}, in the map at {})",
                names[at], fields[at].position, self.position
            ),
            None if (1..=LISTED).contains(&names.len()) => {
                format!("the map declared at {} has only: {}", self.position, names.join(", "))
            }
            None => format!("the map declared at {} has no such key", self.position),
        })
    }
}
