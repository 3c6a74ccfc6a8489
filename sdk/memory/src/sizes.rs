//! Estimates, for parsers that cannot count as they go.

/// About the most memory that a JSON text takes as a `serde_json::Value`.
pub fn parsed_size(json: &[u8]) -> usize {
    let (mut size, mut in_string, mut is_escaped) = (json.len(), false, false);
    for &byte in json {
        // A collection starts with room for three or four members, and then doubles.
        size += match byte {
            _ if in_string => {
                (in_string, is_escaped) = (is_escaped || byte != b'"', !is_escaped && byte == b'\\');
                0
            }
            b'"' => {
                in_string = true;
                16
            }
            b'{' => 400,
            b'[' => 320,
            b',' | b':' => 128,
            _ => 0,
        };
    }
    size
}
