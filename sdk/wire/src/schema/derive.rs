//! Derives a schema from a Rust type.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value};

/// The schema of a type, in the subset that is both JSON Schema and OpenAPI v3: no references, and no `null` type,
/// since a null field counts as absent. Structs refuse unknown fields.
pub fn derive_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(root) = schema.as_object_mut() {
        root.shift_remove("title");
    }
    simplify(&mut schema, true);
    schema
}

fn simplify(schema: &mut Value, close: bool) {
    let Some(schema) = schema.as_object_mut() else { return };
    drop_null(schema);
    let has_properties = schema.contains_key("properties");
    let mut combined = false;
    for (keyword, value) in schema.iter_mut() {
        match (keyword.as_str(), value) {
            ("properties" | "$defs", Value::Object(children)) => {
                children.values_mut().for_each(|child| simplify(child, true));
            }
            ("items" | "additionalProperties", child) => simplify(child, true),
            ("oneOf" | "anyOf" | "allOf", Value::Array(branches)) => {
                // A flattened enum spreads one object's fields over the branches, so none can be closed alone.
                combined = true;
                let close = close && !has_properties && keyword != "allOf";
                branches.iter_mut().for_each(|branch| simplify(branch, close));
            }
            _ => {}
        }
    }
    let is_struct = has_properties || schema.get("type").is_some_and(|kind| kind == "object");
    if close && is_struct && !combined && !schema.contains_key("additionalProperties") {
        schema.insert("additionalProperties".into(), false.into());
    }
}

fn drop_null(schema: &mut Map<String, Value>) {
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.retain(|branch| branch.get("type").is_none_or(|kind| kind != "null"));
        if let [Value::Object(only)] = branches.as_mut_slice() {
            let only = std::mem::take(only);
            schema.shift_remove("anyOf");
            for (keyword, value) in only {
                schema.entry(keyword).or_insert(value);
            }
        }
    }
    if let Some(Value::Array(kinds)) = schema.get_mut("type") {
        kinds.retain(|kind| kind != "null");
        if let [only] = kinds.as_mut_slice() {
            schema["type"] = only.take();
        }
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
}
