//! `format % values` and `format.format(...)`.

use super::convert;
use crate::text::{self, Buffer};
use crate::{Args, Error, Result, Str, Value, bail, limits, ops};

/// The parts of `text` before and after the first `separator`.
fn split_at_byte(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

pub(crate) fn percent_format(mut format: &[u8], values: &Value) -> Result<Value> {
    let positional = if let Value::Tuple(items) = values { items } else { std::slice::from_ref(values) };
    let (mut out, mut used) = (Buffer::default(), 0);
    while let Some((literal, mut rest)) = split_at_byte(format, b'%') {
        out.push(literal)?;
        let value = match rest {
            [b'%', after @ ..] => {
                out.push(b"%")?;
                format = after;
                continue;
            }
            [b'(', after @ ..] => {
                let Some((key, after)) = split_at_byte(after, b')') else { bail!("incomplete format key") };
                rest = after;
                look_up(values, key.into())?
            }
            _ => positional.get(used).cloned().ok_or_else(|| Error::new("not enough arguments for format string"))?,
        };
        let Some((&verb, after)) = rest.split_first() else { bail!("incomplete format") };
        out.push(&conversion(verb, &value)?)?;
        (format, used) = (after, used + 1);
    }
    if used < positional.len() {
        bail!("too many arguments for format string");
    }
    out.push(format)?;
    Ok(Value::Str(out.into()))
}

fn look_up(mapping: &Value, key: Str) -> Result<Value> {
    let found = match mapping {
        Value::Dict(dict) => dict.get(&key.clone().into())?,
        Value::Object(object) if object.is_mapping() => object.get(&key.clone().into())?,
        _ => bail!("format requires a mapping"),
    };
    found.ok_or_else(|| Error::new(format!("key not found: {key}")))
}

fn conversion(verb: u8, value: &Value) -> Result<Str> {
    let letter = char::from(verb);
    let text = match verb {
        b's' => return value.to_str(),
        b'r' => value.repr()?,
        b'd' | b'i' | b'o' | b'x' | b'X' => {
            let int =
                ops::truncate(value).map_err(|it| it.context(format_args!("%{letter} format requires integer")))?;
            match verb {
                b'd' | b'i' => int.repr()?,
                _ => text::int_digits(&int.to_bigint().unwrap_or_default(), if verb == b'o' { 8 } else { 16 })?,
            }
        }
        b'e' | b'f' | b'g' | b'E' | b'F' | b'G' => {
            let Ok(float) = value.expect_number() else {
                bail!("%{letter} format requires float, not {}", value.type_name());
            };
            let style = verb.to_ascii_lowercase();
            let text = text::format_float(float, style, (style != b'g').then_some(6));
            limits::work(8 * text.len())?;
            return Ok(if style == verb { text } else { text.replace('e', "E") }.into());
        }
        b'c' => {
            let c = if let Value::Str(text) = value { convert::only_char(text) } else { convert::code_point(value) };
            c.map_err(|error| error.context("%c format requires a code point or a single character"))?.into()
        }
        b'%' => "%".into(),
        _ => {
            let error = Error::new(format!("unknown conversion %{letter}"));
            return Err(error.with_help("widths, precisions and flags are not supported; write `%%` for a `%`"));
        }
    };
    Ok(if verb == b'X' { text.to_ascii_uppercase() } else { text }.into())
}

pub(super) fn format(format: &Str, args: Args<'_>) -> Result<Value> {
    let mut fields = Fields { args, automatic: 0, numbered: false };
    let (mut out, mut rest) = (Buffer::default(), format.as_bytes());
    while let Some(at) = memchr::memchr2(b'{', b'}', rest) {
        out.push(&rest[..at])?;
        rest = match &rest[at..] {
            [brace, again, after @ ..] if brace == again => out.push(&[*brace]).map(|()| after)?,
            [b'{', after @ ..] => {
                let Some((field, after)) = split_at_byte(after, b'}') else { bail!("unmatched '{{' in format") };
                out.push(&fields.render(field)?).map(|()| after)?
            }
            _ => bail!("single '}}' in format"),
        };
    }
    out.push(rest)?;
    Ok(Value::Str(out.into()))
}

/// Fills in the `{...}` fields of one format string.
struct Fields<'a> {
    args: Args<'a>,
    /// How many `{}` there have been.
    automatic: usize,
    /// Whether there has been one such as `{0}`.
    numbered: bool,
}

impl<'a> Fields<'a> {
    fn render(&mut self, field: &[u8]) -> Result<Str> {
        limits::work(field.len() / 4 + self.args.named.len() / 4)?;
        let (field, specification) = split_at_byte(field, b':').unwrap_or((field, b""));
        let (name, conversion) = split_at_byte(field, b'!').unwrap_or((field, b"s"));
        let value = self.value(&Str::from(name))?;
        match (conversion, specification) {
            (b"s", b"") => value.to_str(),
            (b"r", b"") => value.repr().map(Str::from),
            (_, b"") => bail!("unknown conversion {}", text::quote(conversion)),
            _ => bail!("format spec features not supported in replacement fields: {}", Str::from(specification)),
        }
    }

    fn value(&mut self, name: &Str) -> Result<&'a Value> {
        if !name.iter().all(u8::is_ascii_digit) {
            return match self.args.named.iter().find(|(given, _)| given == name) {
                Some((_, value)) => Ok(value),
                None if name.iter().any(|byte| b".[{".contains(byte)) => {
                    bail!("attributes, elements and nesting are not supported in replacement fields: {name}")
                }
                None => bail!("keyword {name} not found"),
            };
        }
        let at = if name.is_empty() {
            self.automatic += 1;
            self.automatic - 1
        } else {
            self.numbered = true;
            name.to_text().parse().unwrap_or(usize::MAX)
        };
        if self.numbered && self.automatic > 0 {
            bail!("cannot mix automatic field numbering and manual field specification");
        }
        self.args.positional.get(at).ok_or_else(|| Error::new("tuple index out of range"))
    }
}
