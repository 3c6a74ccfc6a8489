//! Checks options against a schema, and finds what they ask of the host.

mod derive;
#[cfg(feature = "json-schema")]
mod full;
#[cfg(any(test, not(feature = "json-schema")))]
mod light;
mod plain;
mod wording;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

pub use derive::derive_schema;
#[cfg(feature = "json-schema")]
use full::Validator;
#[cfg(not(feature = "json-schema"))]
use light::Validator;
use pkgfn_proto::reference::Kind;
use serde_json::{Map, Value};
use wording::Wording;

use crate::{Error, Result};

/// A JSON Schema for options, or for any other input that people write. Clones share the compiled form.
#[derive(Clone)]
pub struct Schema {
    json: Arc<Value>,
    noun: &'static str,
    /// It comes from a Rust type, so it need not be compiled just to see that it is valid.
    is_derived: bool,
    validator: Arc<OnceLock<Result<Validator>>>,
}

/// What some options ask the host to send beside them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// Secrets and ConfigMaps, by name.
    pub references: BTreeSet<(Kind, String)>,
    /// The cluster's version and APIs.
    pub cluster_facts: bool,
}

impl Schema {
    /// A schema for options.
    pub fn new(json: Value) -> Self {
        Self { json: Arc::new(json), noun: "option", is_derived: false, validator: Arc::default() }
    }

    /// The same, for what [`derive_schema`] has made.
    pub(crate) fn derived(json: Value) -> Self {
        Self { is_derived: true, ..Self::new(json) }
    }

    /// Calls a key something other than an "option" in errors.
    #[must_use]
    pub fn with_noun(self, noun: &'static str) -> Self {
        Self { noun, ..self }
    }

    /// The schema itself.
    pub fn as_json(&self) -> &Value {
        &self.json
    }

    /// Drops null fields, fills in defaults and validates, reporting all problems at once. `place` gets the JSON
    /// pointer of each, to add a file and a line. No message quotes a value.
    pub fn check(&self, mut value: Value, place: impl Fn(&str, Error) -> Error) -> Result<Value> {
        if value.is_null() {
            value = Map::new().into();
        }
        fill(&self.json, &mut value);
        if self.is_derived && plain::surely_fits(&self.json, &value) {
            return Ok(value);
        }
        let faults = self.validator()?.faults(&self.json, &value, Wording(self.noun));
        Error::check(faults.into_iter().map(|(pointer, error)| place(&pointer, error)))?;
        Ok(value)
    }

    /// What the options ask of the host, by the schema's `x-pkgfn-input` keywords.
    pub fn needs(&self, options: &Value) -> Needs {
        let mut needs = Needs::default();
        collect(&self.json, options, &mut needs);
        needs
    }

    /// Fails if the schema itself is not valid.
    pub fn compile(&self) -> Result<()> {
        self.validator().map(drop)
    }

    fn validator(&self) -> Result<&Validator> {
        self.validator.get_or_init(|| Validator::new(&self.json)).as_ref().map_err(Clone::clone)
    }
}

/// The schema of a map's value or of a list's item.
fn child<'a>(schema: &'a Value, key: Option<&str>) -> Option<&'a Value> {
    match key {
        Some(key) => schema.get("properties").and_then(|all| all.get(key)).or(schema.get("additionalProperties")),
        None => schema.get("items"),
    }
}

fn fill(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if let Some(properties) = schema.get("properties").and_then(Value::as_object) {
                fields.retain(|key, field| !(field.is_null() && properties.contains_key(key)));
                for (key, property) in properties {
                    if let Some(default) = property.get("default").filter(|default| !default.is_null()) {
                        fields.entry(key).or_insert_with(|| default.clone());
                    }
                }
            }
            for (key, field) in fields {
                child(schema, Some(key)).into_iter().for_each(|schema| fill(schema, field));
            }
        }
        Value::Array(items) => {
            child(schema, None).into_iter().for_each(|schema| items.iter_mut().for_each(|item| fill(schema, item)));
        }
        _ => {}
    }
}

fn collect(schema: &Value, value: &Value, needs: &mut Needs) {
    let branches = ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|keyword| schema.get(keyword)?.as_array());
    branches.flatten().for_each(|branch| collect(branch, value, needs));
    match (schema.get("x-pkgfn-input").and_then(Value::as_str), value) {
        (Some("secret"), Value::String(name)) => drop(needs.references.insert((Kind::Secret, name.clone()))),
        (Some("configMap"), Value::String(name)) => drop(needs.references.insert((Kind::ConfigMap, name.clone()))),
        (Some("clusterFacts"), Value::Object(fields)) if fields.is_empty() => needs.cluster_facts = true,
        (_, Value::Object(fields)) => {
            for (key, field) in fields {
                child(schema, Some(key)).into_iter().for_each(|schema| collect(schema, field, needs));
            }
        }
        (_, Value::Array(items)) => {
            for item in items {
                child(schema, None).into_iter().for_each(|schema| collect(schema, item, needs));
            }
        }
        _ => {}
    }
}
