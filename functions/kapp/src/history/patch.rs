//! The text that a diff MD5 is the hash of: a patch in the BOSH "ops file" format, with a test before each edit.
//!
//! Every byte matters, down to the folding of long strings and the spelling of numbers.

use std::collections::BTreeSet;

use serde_json::{Number, Value, json};

use crate::value::{map_numbers, same, to_yaml};

/// The patch from `live` to `wanted`.
pub fn between(live: &Value, wanted: &Value) -> String {
    let mut patch = Patch::default();
    patch.compare("", Some(live), Some(wanted), "");
    if patch.0.is_empty() { "[]\n".to_owned() } else { patch.0 }
}

#[derive(Default)]
struct Patch(String);

impl Patch {
    /// Compares what two values hold at `path`. If only `wanted` has it, it is added at `new_path`.
    fn compare(&mut self, path: &str, live: Option<&Value>, wanted: Option<&Value>, new_path: &str) {
        match (live, wanted) {
            (Some(Value::Object(live)), Some(Value::Object(wanted))) => {
                let changed = live.iter().filter(|(key, value)| !wanted.get(*key).is_some_and(|new| equal(value, new)));
                let added = wanted.keys().filter(|key| !live.contains_key(*key));
                for key in changed.map(|(key, _)| key).chain(added).collect::<BTreeSet<_>>() {
                    let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1").replace(':', "~7"));
                    self.compare(&path, live.get(key), wanted.get(key), &format!("{path}?"));
                }
            }
            (Some(Value::Array(live)), Some(Value::Array(wanted))) => {
                for index in 0..live.len().max(wanted.len()) {
                    // Each removal moves the next element into its place.
                    let place = format!("{path}/{}", index.min(wanted.len()));
                    self.compare(&place, live.get(index), wanted.get(index), &format!("{path}/-"));
                }
            }
            (Some(live), Some(wanted)) if equal(live, wanted) => {}
            (Some(live), wanted) => {
                self.push("test", path, Some(as_read_from_server(live)));
                self.push(if wanted.is_some() { "replace" } else { "remove" }, path, wanted.map(as_read_from_yaml));
            }
            (None, wanted) => {
                self.push("test", path, None);
                self.0.push_str("  absent: true\n");
                self.push("replace", new_path, wanted.map(as_read_from_yaml));
            }
        }
    }

    fn push(&mut self, operation: &str, path: &str, value: Option<Value>) {
        let mut fields = json!({"path": path});
        if let Some(value) = value {
            fields["value"] = value;
        }
        // `type` comes first although the other keys are sorted, so it takes over the dash.
        let entry = to_yaml(&Value::Array(vec![fields]));
        self.0.extend(["- type: ", operation, "\n ", entry.strip_prefix('-').unwrap_or(&entry)]);
    }
}

/// Like [`same`], but a live integer is exact, and so differs from a float that only comes close to it.
fn equal(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Number(live), Value::Number(wanted)) if live.is_i64() => {
            wanted.as_f64().is_some_and(|wanted| wanted.fract() == 0.0 && Some(wanted as i128) == live.as_i128())
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| equal(live, wanted))
        }
        (Value::Object(live), Value::Object(wanted)) => {
            live.len() == wanted.len()
                && live.iter().all(|(key, live)| wanted.get(key).is_some_and(|wanted| equal(live, wanted)))
        }
        _ => same(live, wanted),
    }
}

/// kapp holds every number of a manifest as a float, so a million prints as `1e+06`.
fn as_read_from_yaml(value: &Value) -> Value {
    let mut value = value.clone();
    map_numbers(&mut value, |number| Number::from_f64(number.as_f64()?));
    value
}

/// From the server it keeps the integers that fit in 64 signed bits.
fn as_read_from_server(value: &Value) -> Value {
    let mut value = value.clone();
    map_numbers(&mut value, |number| if number.is_i64() { None } else { Number::from_f64(number.as_f64()?) });
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_paths_and_numbers_as_kapp_does() {
        let live = json!({"a/b": "1M", "list": [1, 2, 3], "short": [], "same": 1});
        let wanted = json!({"a/b": 1_000_000, "list": [1], "short": [5], "same": 1.0, "z": null});
        let expected = "\
- type: test\n  path: /a~1b\n  value: 1M\n- type: replace\n  path: /a~1b\n  value: 1e+06
- type: test\n  path: /list/1\n  value: 2\n- type: remove\n  path: /list/1
- type: test\n  path: /list/1\n  value: 3\n- type: remove\n  path: /list/1
- type: test\n  path: /short/0\n  absent: true\n- type: replace\n  path: /short/-\n  value: 5
- type: test\n  path: /z\n  absent: true\n- type: replace\n  path: /z?\n  value: null\n";
        assert_eq!(between(&live, &wanted), expected);
        assert_eq!(between(&live, &live), "[]\n");
    }
}
