//! Accepts plainly right values without a compiled schema, which takes longer to make than a small package to render.

use pkgfn_yaml::json::type_of;
use serde_json::Value;

/// Whether the value fits for certain. Any fault, and any keyword that is not known here, is left to the validator.
pub fn surely_fits(schema: &Value, value: &Value) -> bool {
    let Value::Object(keywords) = schema else { return schema == true };
    keywords.iter().all(|(keyword, rule)| match (keyword.as_str(), value) {
        ("$defs" | "description" | "title" | "default" | "format" | "deprecated" | "x-pkgfn-input", _) => true,
        ("type", _) => rule == type_of(value) || rule == "number" && value.is_number(),
        ("enum", _) => rule.as_array().is_some_and(|choices| choices.contains(value)),
        ("minimum", _) => rule.as_i64().zip(value.as_i64()).is_some_and(|(least, number)| least <= number),
        ("maximum", _) => rule.as_i64().zip(value.as_i64()).is_some_and(|(most, number)| most >= number),
        ("items", Value::Array(items)) => items.iter().all(|item| surely_fits(rule, item)),
        ("required", Value::Object(fields)) => {
            let is_there = |key: &Value| key.as_str().is_some_and(|key| fields.contains_key(key));
            rule.as_array().is_some_and(|keys| keys.iter().all(is_there))
        }
        ("properties", Value::Object(fields)) => {
            fields.iter().all(|(key, field)| rule.get(key).is_none_or(|rule| surely_fits(rule, field)))
        }
        ("additionalProperties", Value::Object(fields)) => {
            fields.iter().all(|(key, field)| schema["properties"].get(key).is_some() || surely_fits(rule, field))
        }
        _ => false,
    })
}
