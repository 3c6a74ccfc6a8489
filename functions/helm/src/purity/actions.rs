//! Reads the actions of a Go template, the parts between `{{` and `}}`, as far as it takes to see what they call.

use memchr::memmem;

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// A function or a keyword.
    Name(&'a str),
    /// What is between a string's quotes, as it is written.
    Text(&'a [u8]),
    Open,
    Close,
    Pipe,
    /// A field, a variable, a number or a sign.
    Other,
}

/// Whether every action can be read, and passes the test.
pub fn all<'a>(mut text: &'a [u8], mut test: impl FnMut(&[Token<'a>]) -> bool) -> bool {
    let (starts, mut tokens) = (memmem::Finder::new("{{"), Vec::new());
    while let Some(start) = starts.find(text) {
        tokens.clear();
        match read(&text[start + 2..], &mut tokens) {
            Some(rest) if test(&tokens) => text = rest,
            _ => return false,
        }
    }
    true
}

/// Returns what follows the action.
fn read<'a>(mut text: &'a [u8], tokens: &mut Vec<Token<'a>>) -> Option<&'a [u8]> {
    loop {
        let (token, length) = match text {
            [b'}', b'}', rest @ ..] => return Some(rest),
            [b'/', b'*', rest @ ..] => (None, memmem::find(rest, b"*/")? + 4),
            [b' ' | b'\t' | b'\r' | b'\n', ..] => (None, 1),
            [b'(', ..] => (Some(Token::Open), 1),
            [b')', ..] => (Some(Token::Close), 1),
            [b'|', ..] => (Some(Token::Pipe), 1),
            [b':' | b'=' | b',' | b'-' | b'+', ..] => (Some(Token::Other), 1),
            [quote @ (b'"' | b'\'' | b'`'), rest @ ..] => {
                let length = quoted(rest, *quote)?;
                (Some(Token::Text(&rest[..length])), length + 2)
            }
            [b'.' | b'$' | b'0'..=b'9', rest @ ..] => (Some(Token::Other), word(rest) + 1),
            _ => {
                let name = str::from_utf8(&text[..word(text)]).ok().filter(|name| !name.is_empty())?;
                (Some(Token::Name(name)), name.len())
            }
        };
        tokens.extend(token);
        text = &text[length..];
    }
}

/// Go takes the letters of any script.
fn word(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_' || !byte.is_ascii()).count()
}

/// The length of a string, up to its closing quote.
fn quoted(text: &[u8], quote: u8) -> Option<usize> {
    let mut at = 0;
    while *text.get(at)? != quote {
        at += if text[at] == b'\\' && quote != b'`' { 2 } else { 1 };
    }
    Some(at)
}
