//! Plain, quoted and block scalars.

use std::borrow::Cow;
use std::iter::repeat_n;

use super::{Column, Quick};

/// Joins two lines of a folded scalar that `breaks` line breaks part.
fn fold(text: &mut String, breaks: usize) {
    if breaks == 1 { text.push(' ') } else { text.extend(repeat_n('\n', breaks - 1)) }
}

impl<'a> Quick<'a> {
    #[inline]
    pub(super) fn starts_plain(&self) -> bool {
        match self.peek() {
            b'-' | b'?' | b':' => !self.blank_at(1),
            b',' | b'[' | b']' | b'{' | b'}' | b'#' | b'&' | b'*' | b'!' | b'|' | b'>' | b'%' | b'@' | b'`' => false,
            // A byte order mark starts so.
            0xEF => false,
            byte => byte > b' ',
        }
    }

    /// Reads up to a line break, a comment or a key's colon.
    #[inline]
    pub(super) fn plain_line(&mut self) -> Option<&'a str> {
        let start = self.at;
        loop {
            let rest = self.rest();
            self.at += memchr::memchr3(b'\n', b':', b'#', rest).unwrap_or(rest.len());
            match self.peek() {
                b':' if !self.blank_at(1) => self.at += 1,
                b'#' if !self.text[..self.at].ends_with(' ') => self.at += 1,
                _ => break,
            }
        }
        let text = &self.text[start..self.at];
        (!self.has_tabs || !text.contains('\t')).then(|| text.trim_ascii_end())
    }

    #[inline]
    pub(super) fn plain(&mut self, parent: Column) -> Option<Cow<'a, str>> {
        let mut text = Cow::Borrowed(self.starts_plain().then(|| self.plain_line())??);
        loop {
            let line = self.line;
            let commented = (self.peek() != b':').then(|| self.next_content())??;
            if commented || self.indent <= parent {
                return Some(text);
            }
            let text = text.to_mut();
            fold(text, self.line - line);
            text.push_str(self.plain_line()?);
        }
    }

    pub(super) fn quoted(&mut self) -> Option<Cow<'a, str>> {
        let quote = self.peek();
        let escape = if quote == b'"' { b'\\' } else { quote };
        let mut text = String::new();
        self.at += 1;
        loop {
            let length = memchr::memchr3(quote, escape, b'\n', self.rest())?;
            let piece = &self.text[self.at..self.at + length];
            self.at += length;
            match self.rest() {
                [b'\n', ..] => {
                    text.push_str(piece.trim_ascii_end());
                    fold(&mut text, self.quoted_breaks()?);
                }
                [b'\\', b'\n', ..] => {
                    self.at += 1;
                    text.push_str(piece);
                    text.extend(repeat_n('\n', self.quoted_breaks()? - 1));
                }
                [b'\\', ..] | [b'\'', b'\'', ..] => {
                    text.push_str(piece);
                    text.push(self.escaped()?);
                }
                _ => {
                    self.at += 1;
                    return Some(if text.is_empty() { piece.into() } else { (text + piece).into() });
                }
            }
        }
    }

    /// Passes the line breaks and indentation inside a quoted scalar, and counts the breaks.
    fn quoted_breaks(&mut self) -> Option<usize> {
        let line = self.line;
        while self.peek() == b'\n' {
            self.pass_newline();
            self.skip_spaces();
        }
        (self.at > self.line_start && self.peek() != b'\t').then_some(self.line - line)
    }

    fn escaped(&mut self) -> Option<char> {
        let (character, digits) = match self.rest() {
            [b'\'', ..] => ('\'', 0),
            [_, b'n', ..] => ('\n', 0),
            [_, b't', ..] => ('\t', 0),
            [_, b'r', ..] => ('\r', 0),
            [_, byte @ (b'"' | b'\\' | b'/' | b' '), ..] => (char::from(*byte), 0),
            [_, b'x', ..] => (self.code_point(2)?, 2),
            [_, b'u', ..] => (self.code_point(4)?, 4),
            [_, b'U', ..] => (self.code_point(8)?, 8),
            _ => return None,
        };
        self.at += 2 + digits;
        Some(character)
    }

    fn code_point(&self, digits: usize) -> Option<char> {
        let mut digits = self.rest().get(2..2 + digits)?.iter().map(|digit| char::from(*digit).to_digit(16));
        char::from_u32(digits.try_fold(0, |code, digit| Some(code * 16 + digit?))?)
    }

    /// Reads a `|` or `>` scalar that is not empty and has no indentation indicator.
    pub(super) fn block(&mut self, parent: Column) -> Option<String> {
        let folded = self.peek() == b'>';
        self.at += 1;
        let most_breaks = match self.peek() {
            b'-' => 0,
            b'+' => usize::MAX,
            _ => 1,
        };
        self.at += usize::from(most_breaks != 1);
        self.at_line_end().then(|| self.at += self.line_length())?;

        let (header, mut widest) = (self.line, 0);
        while self.peek() == b'\n' {
            self.pass_newline();
            self.skip_spaces();
            widest = widest.max(self.at - self.line_start);
        }
        let indent = self.at - self.line_start;
        (indent == widest && indent as Column > parent.max(0) && !self.blank_at(0)).then_some(())?;

        let (mut text, mut breaks, mut foldable) = (String::new(), self.line - header - 1, false);
        while self.at - self.line_start == indent && self.peek() != 0 {
            let line = &self.text[self.at..self.at + self.line_length()];
            let flush = !line.starts_with([' ', '\t']);
            if foldable && flush {
                fold(&mut text, breaks)
            } else {
                text.extend(repeat_n('\n', breaks))
            }
            text.push_str(line);
            (self.at, breaks, foldable) = (self.at + line.len(), 0, folded && flush);
            while self.peek() == b'\n' {
                self.pass_newline();
                self.skip_spaces();
                self.at = self.at.min(self.line_start + indent);
                breaks += 1;
            }
        }
        text.extend(repeat_n('\n', breaks.min(most_breaks)));
        self.next_content().and(Some(text))
    }
}
