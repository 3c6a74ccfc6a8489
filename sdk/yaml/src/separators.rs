//! U+2028 and U+2029, which are text to our parsers and line breaks to the Go tools. Those indent what follows one.

pub const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

/// Whether the text has one.
pub fn occur_in(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(0xA8, 0xA9, bytes).any(|at| bytes[..at].ends_with(b"\xE2\x80"))
}

/// Drops up to `indent` spaces after each.
pub fn unindent(text: &str, indent: usize) -> String {
    let mut lines = text.split_inclusive(SEPARATORS);
    let first = lines.next().unwrap_or_default();
    let rest = lines.map(|line| &line[line.bytes().take(indent).take_while(|&byte| byte == b' ').count()..]);
    std::iter::once(first).chain(rest).collect()
}

/// Whether Go's `|` block for the text is one only to a parser that takes these for line breaks.
pub fn break_a_block(text: &str) -> bool {
    text.ends_with(SEPARATORS) || text.split('\n').any(|line| line.starts_with(SEPARATORS))
}
