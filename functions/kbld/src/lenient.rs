//! Reading configuration with the tolerance that kbld has, and that published packages rely on.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// The field names that are not all lower case.
const MIXED_CASE: [&str; 14] = [
    "allIndexes",
    "apiVersion",
    "entireValue",
    "imageRepo",
    "keyMatcher",
    "minimumRequiredVersion",
    "newImage",
    "platformSelected",
    "platformSelection",
    "remoteURL",
    "searchRules",
    "tagSelection",
    "updateStrategy",
    "valueMatcher",
];
/// The fields whose scalars are not text.
const NOT_TEXT: [&str; 4] = ["allIndexes", "dirty", "index", "preresolved"];

/// Reads `value`, where a field's name may have any case, a null field is unset, and a number may stand for text.
pub fn read<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(tidy(value, "")).map_err(|error| error.to_string())
}

fn tidy(value: Value, field: &str) -> Value {
    match value {
        Value::Object(map) => {
            let set = map.into_iter().filter(|(_, value)| !value.is_null());
            let tidied = set.map(|(key, value)| {
                let known = MIXED_CASE.iter().find(|name| name.eq_ignore_ascii_case(&key));
                let key = known.map_or_else(|| key.to_ascii_lowercase(), |&name| name.to_owned());
                let value = tidy(value, &key);
                (key, value)
            });
            Value::Object(tidied.collect())
        }
        Value::Array(items) => items.into_iter().map(|item| tidy(item, field)).collect(),
        // A number in a key path is more likely a mistaken index than a key, and is better refused.
        Value::Number(_) | Value::Bool(_) if !NOT_TEXT.contains(&field) && field != "path" => value.to_string().into(),
        other => other,
    }
}
