//! Keeps the integers of `pkgfn --set` integers.
//!
//! helm reads every number in a file as a float, which a chart prints as `1e+07` and cannot compare with `eq`. Only its
//! own `--set` makes integers.

use pkgfn_sdk::{Documents, ValuesFile};
use serde_json::Value;

/// What the command line calls the file that it makes of its `--set` flags. It comes last.
const SET_FILE: &str = "--set";

/// A flag for each integer in that file.
pub fn flags(files: &[ValuesFile]) -> Vec<String> {
    let file = files.last().filter(|file| file.name == SET_FILE);
    let mut flags = Vec::new();
    for document in file.and_then(|file| Documents::parse(&file.name, &file.data).ok()).unwrap_or_default() {
        collect("", &document, &mut flags);
    }
    flags
}

fn collect(path: &str, value: &Value, flags: &mut Vec<String>) {
    match value {
        Value::Number(number) if number.is_i64() => flags.push(format!("--set={path}={number}")),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| collect(&format!("{path}[{index}]"), item, flags));
        }
        Value::Object(fields) => {
            for (key, field) in fields.iter().filter(|(key, _)| !key.is_empty()) {
                let escaped: String = key.chars().flat_map(|letter| ['\\', letter]).collect();
                collect(&format!("{path}{}{escaped}", if path.is_empty() { "" } else { "." }), field, flags);
            }
        }
        _ => {}
    }
}
