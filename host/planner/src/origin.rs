//! Where something is written, so that an error can name the file and the line.

use std::fmt;
use std::sync::Arc;

use pkgfn_sdk::{Error, Options, Result};
use pkgfn_wire::{Schema, derive_schema};
use pkgfn_yaml::json::Located;
use serde_json::Value;

use crate::schema::Manifest;

/// A place in a manifest. The default is nowhere.
#[derive(Clone, Default)]
pub struct Origin {
    document: Option<Arc<(String, Located)>>,
    pointer: String,
}

impl Origin {
    /// The root of a document in a file.
    pub fn new(file: &str, document: Located) -> Self {
        Self { document: Some(Arc::new((file.into(), document))), pointer: String::new() }
    }

    /// The root of a document that comes from no file.
    pub fn of_value(name: &str, value: &Value) -> Self {
        Self::new(name, value.clone().into())
    }

    /// The place in its list, for an item of one.
    pub(crate) fn index(&self) -> usize {
        self.pointer.rsplit('/').next().and_then(|last| last.parse().ok()).unwrap_or_default()
    }

    /// What is written here.
    pub fn value(&self) -> &Value {
        self.document.as_ref().and_then(|document| document.1.value.pointer(&self.pointer)).unwrap_or(&Value::Null)
    }

    /// The place at a JSON pointer below this one.
    #[must_use]
    pub fn join(&self, pointer: &str) -> Self {
        Self { document: self.document.clone(), pointer: format!("{}{pointer}", self.pointer) }
    }

    /// The place that holds this one.
    #[must_use]
    pub fn parent(&self) -> Self {
        let pointer = self.pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        Self { document: self.document.clone(), pointer: pointer.into() }
    }

    /// Gives an error this file and line.
    pub fn place(&self, error: Error) -> Error {
        match self.document.as_deref() {
            Some((file, document)) => error.at(file, document.line_of(&self.pointer)),
            None => error,
        }
    }

    /// Reads what is here, with a file, a line and a suggestion for each wrong field.
    pub(crate) fn typed<T: Options>(&self) -> Result<T> {
        // Building a schema costs more than a small package's rendering, so it is kept for what serde refuses.
        T::deserialize(self.value()).or_else(|_| {
            let schema = Schema::new(derive_schema::<T>()).with_noun("field");
            let value = schema.check(self.value().clone(), |pointer, error| self.join(pointer).place(error))?;
            T::deserialize(&value).map_err(|_| self.place(Error::new("a field has a value of the wrong type")))
        })
    }
}

/// The document may hold a Secret, so only the pointer is printed.
impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Origin").field(&self.pointer).finish()
    }
}

/// A valid manifest, and where it is written.
pub struct Read<S> {
    /// The manifest.
    pub manifest: Manifest<S>,
    /// Its place in its file.
    pub origin: Origin,
}

impl<S: Options> Read<S> {
    pub(crate) fn new(origin: Origin) -> Result<Self> {
        Ok(Self { manifest: origin.typed()?, origin })
    }
}
