//! `template % operands`, which the Starlark specification calls string interpolation.

use super::convert;
use crate::text::{self, Buffer};
use crate::{Error, Result, Str, Value, bail, limits, ops};

pub(crate) fn percent_format(mut template: &[u8], operands: &Value) -> Result<Value> {
    let all = if let Value::Tuple(items) = operands { items } else { std::slice::from_ref(operands) };
    let mut unused = all.iter();
    let mut out = Buffer::default();
    while !template.is_empty() {
        match Piece::take(&mut template)? {
            Piece::Text(text) => out.push(text)?,
            Piece::Next(letter) => {
                let Some(operand) = unused.next() else {
                    bail!("the string has more placeholders than the {} given after `%`", count(all));
                };
                out.push(&render(letter, operand)?)?;
            }
            Piece::Keyed(key, letter) => {
                // The dict is the one operand, and this uses it.
                unused.next();
                out.push(&render(letter, &look_up(operands, key.into())?)?)?;
            }
        }
    }
    if unused.next().is_some() {
        bail!("the string has fewer placeholders than the {} given after `%`", count(all));
    }
    Ok(Value::Str(out.into()))
}

fn count(operands: &[Value]) -> String {
    format!("{} value{}", operands.len(), if operands.len() == 1 { "" } else { "s" })
}

enum Piece<'a> {
    Text(&'a [u8]),
    /// `%s`
    Next(u8),
    /// `%(key)s`
    Keyed(&'a [u8], u8),
}

impl<'a> Piece<'a> {
    /// Takes the first piece off `template`.
    fn take(template: &mut &'a [u8]) -> Result<Self> {
        let (piece, length) = match *template {
            [b'%'] => return Err(Error::new("the string ends in a lone `%`").with_help(PERCENT_HELP)),
            [b'%', b'%', ..] => (Self::Text(b"%"), 2),
            [b'%', b'(', rest @ ..] => match memchr::memchr(b')', rest) {
                Some(end) if end + 1 < rest.len() => (Self::Keyed(&rest[..end], rest[end + 1]), end + 4),
                _ => bail!("`%(` needs a key, a `)` and a letter, as in `%(name)s`"),
            },
            [b'%', letter, ..] => (Self::Next(*letter), 2),
            text => {
                let length = memchr::memchr(b'%', text).unwrap_or(text.len());
                (Self::Text(&text[..length]), length)
            }
        };
        *template = &template[length..];
        Ok(piece)
    }
}

const PERCENT_HELP: &str = "write `%%` for a percent sign; placeholders such as `%s` and `%d` take no width or flags";

fn look_up(operands: &Value, key: Str) -> Result<Value> {
    match operands {
        Value::Dict(_) => {}
        Value::Object(object) if object.is_mapping() => {}
        _ => return Err(operands.mismatch("a dict").context(format_args!("`%({key})`"))),
    }
    ops::index(operands, &key.into())
}

fn render(letter: u8, operand: &Value) -> Result<Str> {
    let rendered = match letter {
        b's' => return operand.to_str(),
        b'r' => return operand.repr().map(Str::from),
        b'%' => return Ok("%".into()),
        b'c' => character(operand).map(String::from),
        b'd' | b'i' => integer(operand, 10),
        b'o' => integer(operand, 8),
        b'x' => integer(operand, 16),
        b'X' => integer(operand, 16).map(|digits| digits.to_ascii_uppercase()),
        b'e' | b'f' | b'g' => float(operand, letter),
        // `+Inf` and `NaN` keep their case.
        b'E' | b'F' | b'G' => float(operand, letter.to_ascii_lowercase()).map(|digits| digits.replace('e', "E")),
        _ => return Err(Error::new(format!("`%{}` is no placeholder", letter.escape_ascii())).with_help(PERCENT_HELP)),
    };
    rendered.map(Str::from).map_err(|error| error.context(format_args!("`%{}`", char::from(letter))))
}

fn character(operand: &Value) -> Result<char> {
    match operand {
        Value::Str(text) => convert::only_char(text),
        Value::Int(_) | Value::WideInt(_) => convert::code_point(operand),
        _ => Err(operand.mismatch("int or string")),
    }
}

fn integer(operand: &Value, radix: u32) -> Result<String> {
    match ops::truncate(operand)? {
        Value::Int(int) if radix == 10 => Ok(int.to_string()),
        int => text::int_digits(&int.to_bigint().unwrap_or_default(), radix),
    }
}

fn float(operand: &Value, style: u8) -> Result<String> {
    let digits = text::format_float(operand.expect_number()?, style, (style != b'g').then_some(6));
    limits::work(16 + digits.len()).map(|()| digits)
}
