//! What is written reads back as the same data, and every way of reading a text gives the same.

use pkgfn_yaml::json::{EmitOptions, emit_with, parse_all, parse_located};
use serde_json::{Value, json};

/// Each style of scalar and collection.
pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "# top\na: 1\nb: # note\n  - x\n  -\n    y: 2\n    'z z': [1, b]\nc:\n- - ~\n  -\n---\n{d: [], \"e\": {}}\n",
        "- |\n  t\n\n   u\n- >- # header\n  f\n  g\n- |+2\n\n    k\n\n- 'it''s\n  on'\n- \"x\\\n  \\u00e9\\x41\\0\"\n",
        "[yes, Off, 0644, 0o17, 0x1F, 0b11, 1_000, 1e3, -.5, .inf, 12:30, 2024-01-02, 18446744073709551615, =]\n",
        "base: &a {x: 1}\nmore:\n  <<: [*a, {y: 2}]\n  ? long\n  : !!str 1\n  bytes: !!binary aGk=\n...\n",
        "%YAML 1.1\n---\r\nplain\r\n  text: é😀\r\n",
    ];
    let utf16 = "\u{FEFF}a: é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.into_iter().map(Into::into).chain([utf16]).collect()
}

/// Reads the input as YAML, and also writes it as a string and as a key.
pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    // ytt leaves `<<` unquoted, which as a key reads back as a merge.
    if text != "<<" {
        assert_reads_back(&json!([text, {text.as_ref(): {"a": text}}]));
    }
    let Ok(documents) = parse_all(input) else { return false };
    documents.iter().filter(|value| !value.to_string().contains(r#""<<":"#)).for_each(assert_reads_back);
    // This one is stricter: it refuses a key that comes twice.
    if let Ok(located) = parse_located(input) {
        assert_eq!(located.into_iter().map(|document| document.value).collect::<Vec<_>>(), documents);
    }
    if input.ends_with(b"\n") && input.is_ascii() && !input.contains(&0) {
        // An anchor makes the quick reader give up, so the general one reads it all.
        let generally = parse_all(&[input, b"--- &anchor 1\n"].concat());
        assert_eq!(generally, Ok([documents, vec![json!(1)]].concat()));
    }
    true
}

fn assert_reads_back(value: &Value) {
    for options in [EmitOptions::default(), EmitOptions { width: Some(20), sort_keys: true }] {
        let text = emit_with(value, &options);
        let read = parse_all(text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert!(matches!(read.as_slice(), [only] if is_same(only, value)), "{value}\n{text}");
    }
}

/// As in Go, the float 1.0 is written `1`.
fn is_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => left == right,
    }
}
