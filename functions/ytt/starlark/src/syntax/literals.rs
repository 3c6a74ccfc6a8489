//! Reads string and number literals. Each reader gives the value and the length of its text.

use num_bigint::BigInt;
use num_traits::ToPrimitive;

use super::ast::Constant;

type Read = Result<(Constant, usize), String>;

pub(super) fn string(text: &[u8]) -> Read {
    let raw = text.starts_with(b"r");
    let quoted = &text[usize::from(raw)..];
    let triple = quoted.starts_with(b"\"\"\"") || quoted.starts_with(b"'''");
    let (delimiter, mut rest) = quoted.split_at(if triple { 3 } else { 1 });
    let mut value = Vec::new();
    loop {
        let plain = rest.iter().take_while(|&&byte| byte != delimiter[0] && !b"\\\n\r".contains(&byte)).count();
        value.extend_from_slice(&rest[..plain]);
        rest = &rest[plain..];
        if let Some(after) = rest.strip_prefix(delimiter) {
            return Ok((Constant::Str(value.into()), text.len() - after.len()));
        }
        let length = match rest {
            [] | [b'\\'] => return Err("the string is never closed".into()),
            [b'\n' | b'\r', ..] if !triple => return Err("the string is not closed on its line".into()),
            [b'\\', next, ..] if raw => {
                value.extend([b'\\', *next]);
                2
            }
            [b'\\', escaped @ ..] => 1 + escape(escaped, &mut value)?,
            [byte, ..] => {
                value.push(if *byte == b'\r' { b'\n' } else { *byte });
                1
            }
        };
        rest = &rest[length..];
    }
}

/// Decodes what follows a backslash into `value`, and returns its length.
fn escape(text: &[u8], value: &mut Vec<u8>) -> Result<usize, String> {
    let digits = |text: &[u8], most: usize, radix: u32| {
        let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        digits.fold((0, 0), |(code, count), digit| (code * radix + digit, count + 1))
    };
    let (code, length) = match text[0] {
        b'\n' => return Ok(1),
        quoted @ (b'\\' | b'\'' | b'"') => (quoted.into(), 1),
        b'0'..=b'7' => digits(text, 3, 8),
        b'x' => match digits(&text[1..], 2, 16) {
            (code, 2) => (code, 3),
            _ => return Err(r"`\x` needs two hexadecimal digits".into()),
        },
        letter => match b"abtnvfr".iter().position(|&known| known == letter) {
            Some(at) => (7 + at as u32, 1),
            // Any other backslash stays, even that of `\u`.
            None => (b'\\'.into(), 0),
        },
    };
    value.push(u8::try_from(code).map_err(|_| format!(r"`\{code:o}` is more than a byte; the most is `\377`"))?);
    Ok(length)
}

pub(super) fn number(text: &str, int_bits: u64) -> Read {
    let bytes = text.as_bytes();
    let digits_end =
        |start: usize, radix| start + bytes[start..].iter().take_while(|&&b| char::from(b).is_digit(radix)).count();
    let radix = match bytes {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    if radix != 10 {
        let end = digits_end(2, radix);
        return Ok((integer(&text[2..end], radix, int_bits)?, end));
    }
    let whole = digits_end(0, 10);
    let mut end = if bytes.get(whole) == Some(&b'.') { digits_end(whole + 1, 10) } else { whole };
    match bytes[end..] {
        [b'e' | b'E', b'+' | b'-', ..] => end = digits_end(end + 2, 10),
        [b'e' | b'E', ..] => end = digits_end(end + 1, 10),
        _ => {}
    }
    let literal = &text[..end];
    if end > whole {
        let float = literal.parse().ok().filter(|float: &f64| float.is_finite());
        return Ok((Constant::Float(float.ok_or("this float is malformed or too large")?), end));
    }
    if literal.starts_with('0') && literal.bytes().any(|digit| digit != b'0') {
        return Err("an int literal cannot start with 0; write an octal number as 0o644".into());
    }
    Ok((integer(literal, 10, int_bits)?, end))
}

fn integer(digits: &str, radix: u32, int_bits: u64) -> Result<Constant, String> {
    if let Ok(int) = i64::from_str_radix(digits, radix) {
        return Ok(Constant::Int(int));
    }
    if digits.len() as u64 * u64::from(radix.ilog2()) > int_bits {
        return Err(format!("integer exceeds the limit of {int_bits} bits"));
    }
    let int = BigInt::parse_bytes(digits.as_bytes(), radix).ok_or("this integer has wrong or missing digits")?;
    Ok(int.to_i64().map_or_else(|| Constant::WideInt(Box::new(int)), Constant::Int))
}
