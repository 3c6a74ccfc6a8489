//! Keeps secrets out of diffs and errors.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::config::{self, Path, Rule};
use crate::error::Error;
use crate::object::Object;
use crate::value::text;

const SECRET_FIELDS: [&str; 2] = ["data", "stringData"];
/// Annotations in which other tools keep a copy of the whole object.
const COPIES: [&str; 2] = ["kubectl.kubernetes.io/last-applied-configuration", "openshift.io/token-secret.value"];

/// Replaces values with numbers, equal for equal values, so that a diff still shows which ones change.
#[derive(Default)]
pub struct Masker(HashMap<String, usize>);

impl Masker {
    /// The body of `object`, without a Secret's data or what `rules` name.
    pub fn mask(&mut self, rules: &[Rule<Path>], object: &Object) -> Value {
        let mut paths: Vec<Path> = config::matching(rules, object).into_iter().cloned().collect();
        if object.id.is("", "Secret") {
            paths.extend(SECRET_FIELDS.map(Path::of));
        }
        if !paths.is_empty() {
            paths.extend(COPIES.map(|key| Path::of(&format!("metadata annotations {key}"))));
        }
        let mut body = object.body().into_owned();
        for path in paths {
            path.visit(&mut body, &mut |value| match value {
                Value::Object(map) => map.values_mut().for_each(|value| self.hide(value)),
                value => self.hide(value),
            });
        }
        body
    }

    fn hide(&mut self, value: &mut Value) {
        let next = self.0.len() + 1;
        let number = self.0.entry(value.to_string()).or_insert(next);
        *value = format!("<-- value not shown (#{number})").into();
    }
}

/// Removes the data of Secrets from an error. API servers, webhooks and ytt rules all quote what they reject.
pub fn scrub<'a>(mut error: Error, objects: impl IntoIterator<Item = &'a Object>) -> Error {
    let secrets = objects.into_iter().filter(|object| object.id.is("", "Secret"));
    let secrets: Vec<_> = secrets.map(Object::body).collect();
    let fields = secrets.iter().flat_map(|secret| SECRET_FIELDS.map(|field| &secret[field]));
    let mut forms = Vec::new();
    for value in fields.filter_map(Value::as_object).flat_map(|map| map.values()) {
        let plain = if value.is_string() { text(value).to_owned() } else { value.to_string() };
        forms.extend(BASE64_STANDARD.decode(&plain).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        forms.push(BASE64_STANDARD.encode(&plain));
        forms.push(plain);
    }
    // Quoting changes some characters, so look for the stretches between them.
    let escapable = |character: char| character.is_control() || "\"\\<>&".contains(character);
    let mut stretches: Vec<&str> = forms.iter().flat_map(|form| form.split(escapable)).map(str::trim).collect();
    stretches.sort_by_key(|stretch| std::cmp::Reverse(stretch.len()));
    for stretch in stretches.into_iter().take_while(|stretch| stretch.len() >= 4) {
        if error.0.contains(stretch) {
            error.0 = error.0.replace(stretch, "***");
        }
    }
    error
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_loses_every_form_of_a_secret() {
        let secret = Object::new(json!({
            "apiVersion": "v1", "kind": "Secret",
            "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "first\nsecond", "pin": 73519},
        }));
        let error = Error(r#"denied: hunter2 aHVudGVyMg== "first\nsecond" 73519"#.to_owned());
        assert_eq!(scrub(error, [&secret]).0, r#"denied: *** *** "***\n***" ***"#);
    }
}
