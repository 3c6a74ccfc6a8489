//! Character classes and case mappings as Go has them: by general category, and one character for one.

use std::sync::LazyLock;

use regex::Regex;

/// Tests a character against a class. The class is compiled on first use, which ASCII text never causes.
macro_rules! in_class {
    ($c:expr, $ascii:expr, $class:literal) => {{
        static CLASS: LazyLock<Regex> = LazyLock::new(|| Regex::new($class).expect("the class is valid"));
        if $c.is_ascii() { $ascii } else { CLASS.is_match($c.encode_utf8(&mut [0; 4])) }
    }};
}

#[inline]
pub(crate) fn is_letter(c: char) -> bool {
    in_class!(c, c.is_ascii_alphabetic(), r"\p{L}")
}

pub(crate) fn is_digit(c: char) -> bool {
    in_class!(c, c.is_ascii_digit(), r"\p{Nd}")
}

pub(crate) fn is_title(c: char) -> bool {
    in_class!(c, false, r"\p{Lt}")
}

pub(crate) fn is_printable(c: char) -> bool {
    in_class!(c, !c.is_ascii_control(), r"[\p{L}\p{M}\p{N}\p{P}\p{S}]")
}

/// Whether `c` has another case.
pub(crate) fn is_cased(c: char) -> bool {
    lower(c) != c || upper(c) != c || c == 'ß'
}

pub(crate) fn lower(c: char) -> char {
    // Only `İ` becomes two characters, of which the first is the simple mapping.
    c.to_lowercase().next().unwrap_or(c)
}

pub(crate) fn upper(c: char) -> char {
    let mut full = c.to_uppercase();
    let offset = match c {
        _ if full.len() == 1 => return full.next().unwrap_or(c),
        // Of the letters whose capital takes several characters, only these Greek ones also have a single one.
        '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}' => 8,
        '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}' => 9,
        _ => 0,
    };
    char::from_u32(u32::from(c) + offset).unwrap_or(c)
}

pub(crate) fn title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but does not start words with them.
        '\u{10d0}'..='\u{10ff}' => c,
        _ => upper(c),
    }
}
