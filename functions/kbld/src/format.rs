//! Text as kbld writes it. It ends up in ConfigMaps and annotations, where any difference restarts Pods.

use std::io;

use pkgfn_yaml::json::{EmitOptions, emit_with};
use serde::Serialize;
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

/// Compact JSON with sorted keys.
pub fn json(mut document: Value) -> String {
    document.sort_all_objects();
    let mut text = Vec::new();
    let written = document.serialize(&mut serde_json::Serializer::with_formatter(&mut text, GoJson));
    written.ok().and_then(|()| String::from_utf8(text).ok()).expect("a JSON value is written to memory as UTF-8")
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

/// Go's ways with floats and with characters that matter in HTML.
struct GoJson;

impl serde_json::ser::Formatter for GoJson {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        match value.abs() {
            size if size >= 1e21 => writer.write_all(format!("{value:e}").replace('e', "e+").as_bytes()),
            size if size != 0.0 && size < 1e-6 => write!(writer, "{value:e}"),
            _ => write!(writer, "{value}"),
        }
    }

    fn write_string_fragment<W: ?Sized + io::Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        fragment.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => write!(writer, "\\u{:04x}", u32::from(character)),
            _ => writer.write_all(character.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}
