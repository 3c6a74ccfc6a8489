//! Text as kbld writes it. It ends up in ConfigMaps and annotations, where any difference restarts Pods.

use pkgfn_yaml::json::{EmitOptions, emit_with};
use serde_json::Value;

const LAYOUT: EmitOptions = EmitOptions { width: Some(80), sort_keys: true };

/// One YAML document, without `---`.
pub fn yaml(mut document: Value) -> String {
    whole_floats_to_integers(&mut document);
    emit_with(&document, &LAYOUT)
}

/// YAML documents, each after a `---`.
pub fn stream(documents: impl IntoIterator<Item = Value>) -> String {
    let mut text = String::new();
    for document in documents {
        text.push_str("---\n");
        text.push_str(&yaml(document));
    }
    text
}

/// kbld passes documents through JSON, which does not tell `1.0` from `1`.
fn whole_floats_to_integers(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(whole_floats_to_integers),
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Number(number) if number.is_f64() => {
            let digits = number.as_f64().unwrap_or_default().to_string();
            if let Ok(integer) =
                digits.parse::<i64>().map(Value::from).or_else(|_| digits.parse::<u64>().map(Value::from))
            {
                *value = integer;
            }
        }
        _ => {}
    }
}
