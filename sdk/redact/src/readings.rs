//! A text as it reads with quoting, URL encoding, base64 and hex undone, also one inside another.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

/// How many encodings deep a text is read.
const DEEPEST: usize = 4;
/// Keeps a text that is made to have very many readings from taking long. The shallowest come first.
const MOST_READINGS: usize = 200;
/// Four bytes take this many characters of base64. Less is not worth decoding.
const SHORTEST_RUN: usize = 6;

/// One way to read a text.
pub struct Reading {
    /// What it says.
    pub text: Vec<u8>,
    /// Whether it came out of base64 or hex, so that what stands around a part of it may be noise.
    pub(crate) is_unpacked: bool,
    /// Where each byte comes from in the original. Empty for the original itself.
    places: Vec<Range<u32>>,
}

/// Gets the text from an escape on. Returns the escape's length, and its bytes.
type Unescape = fn(&[u8]) -> Option<(usize, Vec<u8>)>;

#[derive(Clone, Copy)]
enum Decoding {
    /// Replaces each escape with its bytes.
    Escapes(Unescape),
    /// Joins digits of some bits each into bytes, after skipping a few. A run can start anywhere, so each offset counts.
    Digits { value: fn(u8) -> Option<u8>, bits: u32, skip: usize },
}

const DECODINGS: [Decoding; 10] = [
    Decoding::Escapes(backslash),
    Decoding::Escapes(percent),
    Decoding::Escapes(|rest| if rest[0] == b'+' { Some((1, vec![b' '])) } else { percent(rest) }),
    Decoding::Escapes(|rest| rest.starts_with(b"''").then(|| (2, vec![b'\'']))),
    Decoding::Digits { value: base64, bits: 6, skip: 0 },
    Decoding::Digits { value: base64, bits: 6, skip: 1 },
    Decoding::Digits { value: base64, bits: 6, skip: 2 },
    Decoding::Digits { value: base64, bits: 6, skip: 3 },
    Decoding::Digits { value: hex, bits: 4, skip: 0 },
    Decoding::Digits { value: hex, bits: 4, skip: 1 },
];

/// The text itself, and then each different thing that decoding makes of it.
pub fn readings(text: &[u8]) -> impl Iterator<Item = Reading> {
    // A reading waits as the way to make it, since a large text has too many to keep.
    let mut pending = VecDeque::from([Vec::<Decoding>::new()]);
    let (hasher, mut seen) = (RandomState::new(), HashSet::new());
    let next = move || loop {
        let way = pending.pop_front()?;
        let original = Reading { text: text.to_vec(), is_unpacked: false, places: Vec::new() };
        let reading = way.iter().fold(original, |reading, decoding| reading.decode(*decoding));
        if !seen.insert(hasher.hash_one(&reading.text)) {
            continue;
        }
        if way.len() < DEEPEST {
            let further = DECODINGS.into_iter().filter(|decoding| reading.has(*decoding));
            pending.extend(further.map(|decoding| [&way[..], &[decoding]].concat()));
        }
        return Some(reading);
    };
    std::iter::from_fn(next).take(MOST_READINGS)
}

impl Reading {
    /// Where some bytes, at least one, come from in the original.
    pub(crate) fn place(&self, bytes: Range<usize>) -> Range<usize> {
        match (self.places.get(bytes.start), self.places.get(bytes.end - 1)) {
            (Some(first), Some(last)) => first.start as usize..last.end as usize,
            _ => bytes,
        }
    }

    fn has(&self, decoding: Decoding) -> bool {
        // Most of what unpacking gives is noise, with an escape here and there by chance. Real ones stand in text.
        let is_in_text = |at: usize| {
            let is_text = |part: &[u8]| part.len() == SHORTEST_RUN && part.iter().all(|byte| (32..127).contains(byte));
            let near = &self.text[at.saturating_sub(SHORTEST_RUN - 1)..self.text.len().min(at + SHORTEST_RUN)];
            !self.is_unpacked || near.windows(SHORTEST_RUN).any(is_text)
        };
        match decoding {
            Decoding::Escapes(escape) => (0..self.text.len())
                .any(|at| starts_escape(self.text[at]) && escape(&self.text[at..]).is_some() && is_in_text(at)),
            Decoding::Digits { value, .. } => {
                self.text.split(|byte| value(*byte).is_none()).any(|run| run.len() >= SHORTEST_RUN)
            }
        }
    }

    fn decode(&self, decoding: Decoding) -> Self {
        let is_unpacked = self.is_unpacked || matches!(decoding, Decoding::Digits { .. });
        let mut decoded = Self { text: Vec::new(), is_unpacked, places: Vec::new() };
        let mut push = |byte: u8, from: Range<usize>| {
            let place = self.place(from);
            decoded.text.push(byte);
            decoded.places.push(place.start as u32..place.end as u32);
        };
        match decoding {
            Decoding::Escapes(escape) => {
                let mut at = 0;
                while let Some(&byte) = self.text.get(at) {
                    let found = if starts_escape(byte) { escape(&self.text[at..]) } else { None };
                    let (length, bytes) = found.as_ref().map_or((1, &self.text[at..=at]), |it| (it.0, &it.1[..]));
                    bytes.iter().for_each(|byte| push(*byte, at..at + length));
                    at += length;
                }
            }
            // What is no digit is passed over, which also joins wrapped lines.
            Decoding::Digits { value, bits, skip } => {
                let digits = self.text.iter().enumerate().filter_map(|(at, byte)| Some((at, value(*byte)?)));
                let (mut held, mut count, mut before) = (0_u32, 0, 0);
                for (at, digit) in digits.skip(skip) {
                    (held, count) = (held << bits | u32::from(digit), count + bits);
                    if count >= 8 {
                        count -= 8;
                        push((held >> count) as u8, before..at + 1);
                    }
                    before = at;
                }
            }
        }
        decoded
    }
}

fn starts_escape(byte: u8) -> bool {
    matches!(byte, b'\\' | b'%' | b'+' | b'\'')
}

/// An escape of JSON, Go, Starlark, Python or YAML.
fn backslash(rest: &[u8]) -> Option<(usize, Vec<u8>)> {
    let [b'\\', letter, digits @ ..] = rest else { return None };
    let character = |length, code| Some((length, char::from_u32(code)?.to_string().into_bytes()));
    let byte = match letter {
        b'x' => return Some((4, vec![number(digits, 2)? as u8])),
        b'U' => return character(10, number(digits, 8)?),
        b'u' => {
            let second = digits.get(4..).and_then(|rest| number(rest.strip_prefix(b"\\u")?, 4));
            return match (number(digits, 4)?, second) {
                (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                    character(12, 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00))
                }
                (code, _) => character(6, code),
            };
        }
        b'a' => 7,
        b'b' => 8,
        b't' => 9,
        b'n' => 10,
        b'v' => 11,
        b'f' => 12,
        b'r' => 13,
        b'e' => 27,
        other if other.is_ascii_punctuation() || *other == b' ' => *other,
        _ => return None,
    };
    Some((2, vec![byte]))
}

fn percent(rest: &[u8]) -> Option<(usize, Vec<u8>)> {
    Some((3, vec![number(rest.strip_prefix(b"%")?, 2)? as u8]))
}

/// The number that a text's first hex digits make.
fn number(text: &[u8], digits: usize) -> Option<u32> {
    text.get(..digits)?.iter().try_fold(0, |sum, digit| Some(sum << 4 | u32::from(hex(*digit)?)))
}

fn hex(digit: u8) -> Option<u8> {
    char::from(digit).to_digit(16).map(|value| value as u8)
}

/// A digit of either alphabet.
pub(crate) fn base64(digit: u8) -> Option<u8> {
    match digit {
        b'A'..=b'Z' => Some(digit - b'A'),
        b'a'..=b'z' => Some(digit - b'a' + 26),
        b'0'..=b'9' => Some(digit - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}
