//! Helpers for JSON values.

use serde_json::{Map, Number, Value};

/// The string in `value`, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of `value`, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The integer in `value`, or zero, which Kubernetes leaves out.
pub fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

/// The map under `key`, made if it is missing. Anything else in the way is replaced.
pub fn child_map<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = Value::Object(Map::new());
    }
    let child = &mut parent[key];
    if !child.is_object() {
        *child = Value::Object(Map::new());
    }
    child
}

/// Removes `key` from `value`, if that is a map.
pub fn take(value: &mut Value, key: &str) -> Option<Value> {
    value.as_object_mut()?.swap_remove(key)
}

/// Equality as kapp sees it: it reads every number of a manifest as a float.
pub fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64() == right.as_f64(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, left)| right.get(key).is_some_and(|right| same(left, right)))
        }
        _ => left == right,
    }
}

/// Whether `whole` is `part`, but for fields that were added to its maps.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(map) => map.iter().all(|(key, part)| contains(&whole[key], part)),
        Value::Array(parts) => {
            let whole = items(whole);
            whole.len() == parts.len() && whole.iter().zip(parts).all(|(whole, part)| contains(whole, part))
        }
        _ => same(whole, part),
    }
}

/// About how much memory `value` takes, with the spare room of its collections.
pub fn tree_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.capacity() + 16,
        Value::Array(items) => items.capacity() * size_of::<Value>() + items.iter().map(tree_size).sum::<usize>(),
        Value::Object(map) => {
            map.len().max(3) * 160 + map.iter().map(|(key, value)| key.len() + tree_size(value)).sum::<usize>()
        }
        _ => 0,
    }
}

/// Whether `value` is shallow enough for the JSON parser, which allows less nesting than the YAML one.
pub fn can_be_read_back(value: &Value) -> bool {
    fn fits(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth > 0 && items.iter().all(|item| fits(item, depth - 1)),
            Value::Object(map) => depth > 0 && map.values().all(|item| fits(item, depth - 1)),
            _ => true,
        }
    }
    fits(value, 100)
}

/// Replaces each number in `value`.
pub fn map_numbers(value: &mut Value, change: fn(&Number) -> Option<Number>) {
    match value {
        Value::Number(number) => {
            if let Some(changed) = change(number) {
                *number = changed;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| map_numbers(item, change)),
        Value::Object(map) => map.values_mut().for_each(|item| map_numbers(item, change)),
        _ => {}
    }
}

/// `value` as YAML with sorted keys, folded as Go's yaml.v2 folds it.
pub fn to_yaml(value: &Value) -> String {
    pkgfn_yaml::json::emit_with(value, &pkgfn_yaml::json::EmitOptions { width: Some(80), sort_keys: true })
}

/// The first document of a YAML text that a manifest holds in a string.
pub fn from_yaml(text: &str) -> crate::error::Result<Value> {
    let documents = pkgfn_yaml::json::parse_all(text.as_bytes()).map_err(|cause| crate::error::error!("{cause}"))?;
    Ok(documents.into_iter().find(|document| !document.is_null()).unwrap_or_default())
}
