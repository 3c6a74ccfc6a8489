//! Turns text with `(@ code @)` and `(@= expression @)` into code.

use pkgfn_starlark::{Result, Source};

use super::{Code, Step};
use crate::tree::FileName;

pub fn compile_text(name: &FileName, text: &[u8]) -> Result<Code> {
    let mut code = Code::from(Source::new(name.text()));
    code.text(name, 1, text)?;
    Ok(code)
}

pub fn has_text_markers(text: &[u8]) -> bool {
    next_marker(text).is_some()
}

/// The offset of the first `(@` or `@)`.
fn next_marker(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'@', text).find_map(|at| match (text[..at].last(), text.get(at + 1)) {
        (Some(b'('), _) => Some(at - 1),
        (_, Some(b')')) => Some(at),
        _ => None,
    })
}

fn lines_in(text: &[u8]) -> u32 {
    memchr::memchr_iter(b'\n', text).count() as u32
}

fn trim(text: &[u8], start: bool, end: bool) -> &[u8] {
    let Ok(text) = str::from_utf8(text) else {
        let text = if start { text.trim_ascii_start() } else { text };
        return if end { text.trim_ascii_end() } else { text };
    };
    let text = if start { text.trim_start() } else { text };
    if end { text.trim_end() } else { text }.as_bytes()
}

impl Code {
    /// Adds a text template that starts at `line`.
    pub(super) fn text(&mut self, name: &FileName, mut line: u32, mut text: &[u8]) -> Result<()> {
        let mut trims_start = false;
        while let Some(open) = next_marker(text) {
            let (literal, rest) = (&text[..open], &text[open + 2..]);
            let code_line = line + lines_in(literal);
            let fail = |message| Err(name.at(code_line as usize).error(message));
            let close = match next_marker(rest) {
                _ if text[open] == b'@' => return fail("this `@)` closes no `(@`"),
                Some(close) if rest[close] == b'@' => close,
                _ => return fail("this `(@` is not closed by `@)`"),
            };
            let code = String::from_utf8_lossy(&rest[..close]);
            self.step(line, Step::Text(trim(literal, trims_start, code.starts_with('-')).into()));
            trims_start = code.ends_with('-');
            let inner = code.strip_prefix('-').unwrap_or(&code);
            let inner = inner.strip_suffix('-').unwrap_or(inner);
            match inner.strip_prefix('=') {
                Some(expression) => self.step_with_value(code_line, Step::Print, expression),
                None => self.source.code(code_line, inner),
            }
            (line, text) = (code_line + lines_in(&rest[..close]), &rest[close + 2..]);
        }
        self.step(line, Step::Text(trim(text, trims_start, false).into()));
        Ok(())
    }
}
