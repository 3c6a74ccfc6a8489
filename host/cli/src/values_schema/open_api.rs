//! Where OpenAPI v3's schemas differ from JSON Schema.
//!
//! Nothing in a cluster checks a `valuesSchema`, so real ones have slips: a default of the wrong type, `examples` as a
//! map, `required: true` on a property. Only the keywords that decide about a value are taken.

use pkgfn_yaml::json::{items, type_of};
use serde_json::{Map, Value, json};

/// These mean the same in both.
const RULES: [&str; 15] = [
    "$ref",
    "const",
    "enum",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "pattern",
    "type",
    "uniqueItems",
];
/// These can refuse a null, whatever `type` says.
const COMBINERS: [&str; 5] = ["$ref", "allOf", "anyOf", "not", "oneOf"];

pub fn to_json_schema(schema: &Value) -> Value {
    let Some(written) = schema.as_object() else { return schema.as_bool().unwrap_or(true).into() };
    let each = |schemas: &Map<String, Value>| -> Value {
        schemas.iter().map(|(key, schema)| (key.clone(), to_json_schema(schema))).collect()
    };
    let mut rules = Map::new();
    for (keyword, value) in written.iter().filter(|(_, value)| !value.is_null()) {
        let translated = match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "definitions" | "$defs", Value::Object(schemas)) => each(schemas),
            ("components", _) => json!({"schemas": value["schemas"].as_object().map(each)}),
            ("items" | "additionalProperties" | "not", _) => to_json_schema(value),
            ("allOf" | "anyOf" | "oneOf", Value::Array(schemas)) => schemas.iter().map(to_json_schema).collect(),
            ("required", Value::Array(_)) | ("exclusiveMinimum" | "exclusiveMaximum", Value::Number(_)) => {
                value.clone()
            }
            ("type", Value::String(_)) => json!([value]),
            (rule, _) if RULES.contains(&rule) => value.clone(),
            _ => continue,
        };
        rules.insert(keyword.clone(), translated);
    }
    if let Some(Value::Array(required)) = rules.get_mut("required") {
        required.retain(|key| key.as_str().is_none_or(|key| schema["properties"][key]["default"].is_null()));
    }
    for (switch, limit) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema[switch] == true
            && let Some(limit) = rules.shift_remove(limit)
        {
            rules.insert(switch.into(), limit);
        }
    }
    if schema["x-kubernetes-int-or-string"] == true {
        rules.insert("type".into(), json!(["integer", "string"]));
    }
    if schema["nullable"] == true || written.get("default").is_some_and(Value::is_null) {
        allow_null(&mut rules);
    }
    rules.into()
}

fn allow_null(rules: &mut Map<String, Value>) {
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(allowed)) = rules.get_mut(keyword)
            && !allowed.contains(&null)
        {
            allowed.push(null);
        }
    }
    let combined: Map<_, _> = COMBINERS.iter().filter_map(|keyword| rules.shift_remove_entry(*keyword)).collect();
    if !combined.is_empty() {
        rules.extend([("if".into(), json!({"type": "null"})), ("else".into(), combined.into())]);
    }
}

/// Adds the defaults of what is not given. ytt marks a required value by a default that breaks a rule, such as `""`.
pub fn fill_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| fill_defaults(&schema["items"], item)),
        Value::Object(fields) => {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if !fields.contains_key(key) {
                    fields.extend(default_of(property).map(|default| (key.clone(), default)));
                }
                fields.get_mut(key).into_iter().for_each(|field| fill_defaults(property, field));
            }
        }
        _ => {}
    }
}

fn default_of(schema: &Value) -> Option<Value> {
    match schema.get("default") {
        Some(default) => (schema["type"] == type_of(default)).then(|| default.clone()),
        // ytt exports a map with no default, since it has its fields'.
        None => {
            let demands_keys =
                items(&schema["required"]).next().is_some() || COMBINERS.iter().any(|it| schema.get(it).is_some());
            (schema["additionalProperties"] == false && schema["nullable"] != true && !demands_keys).then(|| json!({}))
        }
    }
}
