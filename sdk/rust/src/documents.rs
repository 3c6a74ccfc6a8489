//! YAML documents as data.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::{ResourceId, Result};

/// One document, usually a Kubernetes resource. It dereferences to its JSON value.
///
/// ```
/// use pkgfn_sdk::Document;
/// use serde_json::json;
///
/// let mut document = Document(json!({"kind": "Service", "metadata": {"name": "web"}}));
/// assert_eq!((document.kind(), document.name()), ("Service", "web"));
/// if let Some(annotations) = document.map_mut(&["metadata", "annotations"]) {
///     annotations.insert("team".into(), "shop".into());
/// }
/// assert_eq!(document.text("/metadata/annotations/team"), "shop");
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Document(pub Value);

impl Document {
    /// The string at a JSON pointer such as `/metadata/name`, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The resource's `kind`.
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// The resource's `metadata.name`.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// What names the resource, as the document has it.
    pub fn id(&self) -> ResourceId {
        ResourceId {
            api_version: self.text("/apiVersion").into(),
            kind: self.kind().into(),
            namespace: self.text("/metadata/namespace").into(),
            name: self.name().into(),
        }
    }

    /// The items of a `List`, or of a list of one kind such as `ConfigMapList`. Any other document is its own one item.
    pub fn into_items(mut self) -> Vec<Self> {
        let (is_plain_list, is_list) = (self.kind() == "List", self.kind().ends_with("List"));
        match self.get_mut("items") {
            Some(Value::Array(items)) if is_list => items.drain(..).map(Self).collect(),
            None | Some(Value::Null) if is_plain_list => Vec::new(),
            _ => vec![self],
        }
    }

    /// The map at a path of keys, made where it is missing. `None` if something else is in the way.
    pub fn map_mut(&mut self, path: &[&str]) -> Option<&mut Map<String, Value>> {
        path.iter().try_fold(self.0.as_object_mut()?, |map, key| {
            let value = map.entry(*key).or_insert(Value::Null);
            if value.is_null() {
                *value = Map::new().into();
            }
            value.as_object_mut()
        })
    }

    /// Adds labels, keeping those that are there. A document that is not a map is left alone.
    pub fn add_labels<'a>(&mut self, labels: impl IntoIterator<Item = (&'a String, &'a String)>) {
        for (key, value) in labels {
            if let Some(existing) = self.map_mut(&["metadata", "labels"]) {
                existing.entry(key).or_insert_with(|| value.as_str().into());
            }
        }
    }
}

impl Deref for Document {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl DerefMut for Document {
    fn deref_mut(&mut self) -> &mut Value {
        &mut self.0
    }
}

/// The documents of a YAML stream, in order. It dereferences to a `Vec`.
///
/// ```
/// use pkgfn_sdk::Documents;
///
/// let mut documents = Documents::parse("app.yml", b"kind: Pod\n---\n---\nkind: Service")?;
/// assert_eq!(documents.len(), 2);
/// documents.remove(0);
/// assert_eq!(documents.into_yaml(), "kind: Service\n");
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Documents(pub Vec<Document>);

impl Documents {
    /// Parses a stream as Kubernetes tools do, leaving out empty documents. `name` stands for it in errors.
    pub fn parse(name: &str, yaml: &[u8]) -> Result<Self> {
        let values = pkgfn_yaml::json::parse_all(yaml).map_err(|error| pkgfn_wire::yaml_error(name, error))?;
        Ok(values.into_iter().map(Document).collect())
    }

    /// Writes the stream.
    pub fn into_yaml(self) -> Bytes {
        pkgfn_yaml::json::emit_all(&self.into_values()).into()
    }

    /// The plain JSON values.
    pub fn into_values(self) -> Vec<Value> {
        self.0.into_iter().map(|document| document.0).collect()
    }
}

impl Deref for Documents {
    type Target = Vec<Document>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Documents {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl FromIterator<Document> for Documents {
    fn from_iter<I: IntoIterator<Item = Document>>(documents: I) -> Self {
        Self(documents.into_iter().collect())
    }
}

impl IntoIterator for Documents {
    type Item = Document;
    type IntoIter = std::vec::IntoIter<Document>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Documents {
    type Item = &'a Document;
    type IntoIter = std::slice::Iter<'a, Document>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<'a> IntoIterator for &'a mut Documents {
    type Item = &'a mut Document;
    type IntoIter = std::slice::IterMut<'a, Document>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter_mut()
    }
}
