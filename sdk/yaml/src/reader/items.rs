//! Finds the line on which a sequence item begins.
//!
//! The parser reports where an item's value is, which can be lines below the `-` or `,` that introduces it.

use granit_parser::Marker;

/// A position behind all content read so far. Only punctuation, properties and comments lie between it and the
/// next item.
pub(crate) struct ItemCursor<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> ItemCursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    /// Moves behind content that ends at `end`.
    pub fn pass(&mut self, end: Marker) {
        if let Some(offset) = end.byte_offset().filter(|offset| *offset > self.offset) {
            (self.offset, self.line) = (offset, end.line());
        }
    }

    /// Moves behind the next `-`, or `[` or `,` in a flow sequence, and returns its line.
    pub fn next_item(&mut self, flow: bool) -> usize {
        let blank = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_whitespace);
        while let Some(&byte) = self.text.get(self.offset) {
            let starts_word = self.offset == 0 || blank(self.text.get(self.offset - 1));
            self.offset += 1;
            match byte {
                b'\n' => self.line += 1,
                b'#' if starts_word => {
                    let rest = &self.text[self.offset..];
                    self.offset += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                }
                b'[' | b',' if flow => break,
                b'-' if !flow && starts_word && blank(self.text.get(self.offset)) => break,
                _ => {}
            }
        }
        self.line
    }
}
