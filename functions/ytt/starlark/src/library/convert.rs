//! Built-in functions that convert between scalars. Their errors do not quote the text, which may be a secret.

use num_bigint::BigInt;

use crate::{Args, Result, Str, Thread, Value, bail, limits, ops, text};

pub(super) fn bool(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let ([], [value]) = args.by_position()?;
    Ok(value.is_some_and(Value::truth).into())
}

pub(super) fn chr(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    Ok((&*code_point(args.only()?)?.encode_utf8(&mut [0; 4])).into())
}

/// The character with this number. A surrogate gives U+FFFD.
pub(super) fn code_point(number: &Value) -> Result<char> {
    match number.expect_int()? {
        code @ 0..=0x10_ffff => Ok(char::from_u32(code as u32).unwrap_or(char::REPLACEMENT_CHARACTER)),
        code => bail!("no character has the number {code}"),
    }
}

pub(super) fn ord(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    Ok(Value::Int(u32::from(only_char(args.only()?.expect_str()?)?).into()))
}

pub(super) fn only_char(string: &Str) -> Result<char> {
    match text::first_char(string) {
        Some((c, width)) if width == string.len() => Ok(c),
        _ => {
            limits::work(string.len() / 2)?;
            bail!("the string must be one character, but has {}", text::chars(string).count())
        }
    }
}

pub(super) fn int(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let ([value], [base]) = args.bind(["x"], ["base"])?;
    match (value, base.map(Value::expect_int)) {
        (Value::Str(text), None) => parse_int(text, 10),
        (Value::Str(text), Some(Ok(base @ (0 | 2..=36)))) => parse_int(text, base as u32),
        (Value::Str(_), _) => bail!("`base` takes 2 to 36, or 0 to go by the prefix"),
        (_, Some(_)) => bail!("`base` can be given only with a string"),
        (Value::Bool(truth), None) => Ok(Value::Int((*truth).into())),
        (_, None) => ops::truncate(value),
    }
}

/// Reads an integer in `base`, or in the base that its prefix names if that is 0.
fn parse_int(text: &Str, base: u32) -> Result<Value> {
    limits::work(text.len() / 2)?;
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let (prefix, digits) = match unsigned {
        [b'0', b'x' | b'X', digits @ ..] if !digits.is_empty() => (Some(16), digits),
        [b'0', b'o' | b'O', digits @ ..] if !digits.is_empty() => (Some(8), digits),
        [b'0', b'b' | b'B', digits @ ..] if !digits.is_empty() => (Some(2), digits),
        digits => (None, digits),
    };
    let radix = if base == 0 { prefix.unwrap_or(10) } else { base };
    let looks_octal = base == 0 && prefix.is_none() && digits.starts_with(b"0") && digits.iter().any(|&it| it != b'0');
    let valid = !digits.is_empty() && digits.iter().all(|&digit| char::from(digit).is_digit(radix));
    if !valid || looks_octal || prefix.is_some_and(|prefix| prefix != radix) {
        bail!("the string is not a whole number in base {base}");
    }
    limits::check_int(digits.len() as u64 * u64::from(radix.ilog2()))?;
    limits::work((digits.len() / 32).pow(2))?;
    let magnitude = BigInt::parse_bytes(digits, radix).unwrap_or_default();
    Ok(if text.starts_with(b"-") { -magnitude } else { magnitude }.into())
}

pub(super) fn float(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let ([], [value]) = args.by_position()?;
    Ok(Value::Float(match value {
        None => 0.0,
        Some(Value::Bool(truth)) => u8::from(*truth).into(),
        Some(Value::Str(text)) => {
            limits::work(text.len() / 2)?;
            match parse_float(&text.to_text().to_ascii_lowercase()) {
                Some(float) if float.is_finite() || !text.iter().any(u8::is_ascii_digit) => float,
                Some(_) => bail!("the number is too large for a float"),
                None => bail!("the string is not a number"),
            }
        }
        Some(value) => value.expect_number().map_err(|_| value.mismatch("number or string"))?,
    }))
}

/// Reads a float in Go's syntax, which adds digit separators and a hexadecimal form to Rust's.
fn parse_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let hexadecimal = unsigned.starts_with("0x");
    let is_digit = |c: char| c.is_digit(if hexadecimal { 16 } else { 10 });
    let separates = |(at, _)| {
        let (before, after): (&str, &str) = (&unsigned[..at], &unsigned[at + 1..]);
        (before.ends_with(is_digit) || before == "0x") && after.starts_with(is_digit)
    };
    if !unsigned.match_indices('_').all(separates) || (unsigned == "nan" && text != "nan") {
        return None;
    }
    if !hexadecimal {
        return text.replace('_', "").parse().ok();
    }
    let plain = unsigned[2..].replace('_', "");
    let (mantissa, exponent) = plain.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = Some([whole, fraction].concat()).filter(|digits| digits.chars().all(is_digit))?;
    let exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    // In two halves, as either factor alone may be out of range when the product is not.
    let scale = |exponent: i64| 2f64.powi(exponent.clamp(-1000, 1000) as i32);
    let magnitude =
        u128::from_str_radix(&digits, 16).ok()? as f64 * scale(exponent / 2) * scale(exponent - exponent / 2);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}
