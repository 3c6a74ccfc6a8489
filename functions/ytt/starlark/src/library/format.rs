//! The `format` method of strings.

use crate::text::Buffer;
use crate::{Args, Error, Result, Str, Value, bail, limits};

pub(super) fn format(template: &Str, args: Args<'_>) -> Result<Value> {
    let mut fields = Fields { args, unnamed: 0, numbered: false };
    let mut out = Buffer::default();
    let mut rest = template.as_bytes();
    while let Some(brace) = memchr::memchr2(b'{', b'}', rest) {
        out.push(&rest[..brace])?;
        rest = match &rest[brace..] {
            [first, second, after @ ..] if first == second => out.push(&[*first]).map(|()| after)?,
            [b'{', after @ ..] if let Some(end) = memchr::memchr(b'}', after) => {
                out.push(&fields.fill(&after[..end])?)?;
                &after[end + 1..]
            }
            _ => {
                let error = Error::new(format!("a `{}` has no partner", char::from(rest[brace])));
                return Err(error.with_help("write `{{` or `}}` for a brace itself"));
            }
        };
    }
    out.push(rest)?;
    Ok(Value::Str(out.into()))
}

/// Hands out the arguments to the fields of one template.
struct Fields<'a> {
    args: Args<'a>,
    /// How many fields were `{}`.
    unnamed: usize,
    /// Whether any was like `{0}`.
    numbered: bool,
}

impl<'a> Fields<'a> {
    /// The text for a field, given what is between its braces.
    fn fill(&mut self, field: &[u8]) -> Result<Str> {
        limits::work(1 + field.len() / 4 + self.args.named.len() / 4)?;
        let end = memchr::memchr(b'!', field).or_else(|| memchr::memchr(b':', field));
        let (name, style) = field.split_at(end.unwrap_or(field.len()));
        let value = if name.iter().all(u8::is_ascii_digit) { self.by_position(name)? } else { self.by_name(name)? };
        match style {
            b"" | b":" | b"!s" | b"!s:" => value.to_str(),
            b"!r" | b"!r:" => value.repr().map(Str::from),
            _ => bail!("a field may end in `!s` or `!r`, but not in `{}`", Str::from(style)),
        }
    }

    fn by_position(&mut self, digits: &[u8]) -> Result<&'a Value> {
        let position = if digits.is_empty() {
            self.unnamed += 1;
            self.unnamed - 1
        } else {
            self.numbered = true;
            digits.iter().fold(0, |sum: usize, digit| sum.saturating_mul(10).saturating_add(usize::from(digit - b'0')))
        };
        if self.numbered && self.unnamed > 0 {
            bail!("number all fields, as in `{{0}}`, or none, as in `{{}}`");
        }
        let missing = || Error::new(format!("there is no argument for field {position}, counting from 0"));
        self.args.positional.get(position).ok_or_else(missing)
    }

    fn by_name(&self, name: &[u8]) -> Result<&'a Value> {
        let found = self.args.named.iter().find(|(given, _)| given.as_bytes() == name);
        found.map(|(_, value)| value).ok_or_else(|| {
            let error = Error::new(format!("there is no argument named {:?}", Str::from(name)));
            match memchr::memchr3(b'.', b'[', b'{', name) {
                Some(_) => error.with_help("a field holds only a name or a number; pass the value itself to `format`"),
                None => error,
            }
        })
    }
}
