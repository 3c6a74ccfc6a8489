//! Keeps Secrets out of snapshots, which are committed, and out of a failed case's message.

use pkgfn_redact::{HIDDEN, Redactor, Values};
use pkgfn_sdk::{Bytes, Document};
use serde_json::Value;

/// Hides the data of every Secret among the documents, and some values wherever they appear.
pub struct Mask(Redactor);

impl Mask {
    pub fn new(secrets: impl IntoIterator<Item = Bytes>) -> Self {
        let mut values = Values::default();
        secrets.into_iter().for_each(|data| values.add(&data));
        Self(values.into())
    }

    pub fn document(&self, document: &Document) -> Document {
        Document(self.value(document))
    }

    pub fn text(&self, text: &str) -> String {
        self.0.hide(text, &mut |_| false)
    }

    fn value(&self, value: &Value) -> Value {
        match value {
            Value::Object(fields) => {
                let field = |(key, field): (&String, &Value)| match field {
                    _ if value["kind"] != "Secret" || key != "data" && key != "stringData" || field.is_null() => {
                        (self.string(key), self.value(field))
                    }
                    Value::Object(data) => (key.clone(), data.keys().map(|key| (self.string(key), HIDDEN)).collect()),
                    _ => (key.clone(), HIDDEN.into()),
                };
                fields.iter().map(field).collect()
            }
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::String(text) if has_secret_manifest(text) => HIDDEN.into(),
            Value::String(text) => self.string(text).into(),
            Value::Number(number) if self.string(&number.to_string()).contains(HIDDEN) => HIDDEN.into(),
            other => other.clone(),
        }
    }

    /// A short value counts only in quotes, where it cannot be a word of the text around it.
    fn string(&self, text: &str) -> String {
        let hidden = self.text(&format!("\"{text}\""));
        hidden.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(HIDDEN).into()
    }
}

/// As in the inline files of a rendered App.
fn has_secret_manifest(text: &str) -> bool {
    let has_data = |documents: Vec<Value>| documents.iter().any(|it| !pkgfn_redact::secret_data(it).is_empty());
    text.contains("Secret") && text.contains("kind") && pkgfn_yaml::json::parse_all(text.as_bytes()).is_ok_and(has_data)
}
