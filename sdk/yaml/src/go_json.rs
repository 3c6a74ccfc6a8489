//! JSON as Go writes it. It ends up in annotations and ConfigMaps, where any difference counts as a change.

use std::io;

use serde::{Serialize, Serializer};
use serde_json::Value;

/// Compact JSON with sorted keys, and Go's ways with floats and with characters that matter in HTML.
pub fn go_json(value: &Value) -> String {
    let mut bytes = Vec::new();
    let written = Sorted(value).serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, GoFloats));
    let json = written.ok().and_then(|()| String::from_utf8(bytes).ok());
    let mut json = json.expect("a JSON value is written to memory as UTF-8");
    // These characters can only be inside strings.
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        if json.contains(special) {
            json = json.replace(special, &format!("\\u{:04x}", u32::from(special)));
        }
    }
    json
}

struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().map(|(key, value)| (key, Sorted(value))).collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(entries)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

struct GoFloats;

impl serde_json::ser::Formatter for GoFloats {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        match value.abs() {
            size if size >= 1e21 => writer.write_all(format!("{value:e}").replace('e', "e+").as_bytes()),
            size if size != 0.0 && size < 1e-6 => write!(writer, "{value:e}"),
            _ => write!(writer, "{value}"),
        }
    }
}
