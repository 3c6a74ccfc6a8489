//! Finds values in a message, and tells them from its ordinary words.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::readings::{Reading, base64, readings};
use crate::{Values, looks_random};

/// What stands in a message for a value.
pub const HIDDEN: &str = "<redacted>";

/// A shorter value could as well be a count or a line number.
const WORD: usize = 4;
/// A value this long is hidden inside a word too.
const LONG: usize = 8;
/// This much of a value is hidden without the rest. It always holds a whole block.
const PIECE: usize = 2 * BLOCK;
const BLOCK: usize = 8;
/// How many comparisons each byte of a message may take, so that no choice of values can keep a host busy.
const WORK_PER_BYTE: usize = 2000;
const QUOTES: &[u8] = b"\"'";

/// Hides a set of values.
pub struct Redactor {
    values: Vec<Vec<u8>>,
    tiny: HashSet<Vec<u8>>,
    /// The values that start with these bytes.
    starts: HashMap<[u8; WORD], Vec<usize>>,
    /// The values that have these bytes, and where.
    blocks: HashMap<[u8; BLOCK], Vec<(usize, usize)>>,
    /// The pairs of bytes that start a key of those two. Nearly every place in a message is ruled out by this alone.
    pairs: Vec<bool>,
}

impl From<Values> for Redactor {
    fn from(Values { texts, files }: Values) -> Self {
        let (values, tiny, starts, blocks) = Default::default();
        let mut redactor = Self { values, tiny, starts, blocks, pairs: vec![false; 1 << 16] };
        let all = texts.into_iter().map(|text| (text, true)).chain(files.into_iter().map(|file| (file, false)));
        for (value, has_pieces) in all {
            let (index, Some(start)) = (redactor.values.len(), value.first_chunk()) else {
                redactor.tiny.insert(value);
                continue;
            };
            redactor.starts.entry(*start).or_default().push(index);
            redactor.pairs[pair(start)] = true;
            if has_pieces && value.len() > PIECE {
                for (number, block) in value.as_chunks().0.iter().enumerate() {
                    redactor.blocks.entry(*block).or_default().push((index, number * BLOCK));
                    redactor.pairs[pair(block)] = true;
                }
            }
            redactor.values.push(value);
        }
        redactor
    }
}

impl Redactor {
    /// The message without the values. `is_public` spares words that the reader can see elsewhere anyway.
    pub fn hide(&self, message: &str, is_public: &mut dyn FnMut(&[u8]) -> bool) -> String {
        if self.values.is_empty() && self.tiny.is_empty() {
            return message.into();
        }
        let (mut hidden, mut work) = (vec![false; message.len()], (message.len() + 100) * WORK_PER_BYTE);
        for reading in readings(message.as_bytes()) {
            let Some(found) = self.find(&reading, &mut work) else { return HIDDEN.into() };
            for bytes in found {
                if reading.is_unpacked {
                    // A digit holds bits of two bytes, so the whole run goes.
                    let place = widen(message.as_bytes(), reading.place(bytes), |byte| base64(byte).is_some());
                    let padding = message.as_bytes()[place.end..].iter().take_while(|byte| **byte == b'=').count();
                    hidden[place.start..place.end + padding].fill(true);
                    work = work.saturating_sub(place.len());
                } else if !is_public(words(&reading.text, bytes.clone())) {
                    hidden[reading.place(bytes)].fill(true);
                }
                if work == 0 {
                    return HIDDEN.into();
                }
            }
        }
        let (mut shown, mut was_hidden) = (String::new(), false);
        for (at, character) in message.char_indices() {
            let is_hidden = hidden[at..at + character.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => shown.push(character),
                (true, false) => shown.push_str(HIDDEN),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        shown
    }

    /// Where values are in a reading. `None` if the work runs out.
    fn find(&self, reading: &Reading, work: &mut usize) -> Option<Vec<Range<usize>>> {
        let (text, mut found, mut pieces_end) = (&reading.text[..], Vec::new(), 0);
        for at in 0..text.len() {
            let rest = &text[at..];
            if at > 0 && !reading.is_unpacked && QUOTES.contains(&text[at - 1]) {
                let ends = (1..WORD.min(rest.len())).filter(|length| rest[*length] == text[at - 1]);
                found.extend(ends.filter(|length| self.tiny.contains(&rest[..*length])).map(|length| at..at + length));
            }
            let Some(start) = rest.first_chunk().filter(|start| self.pairs[pair(&start[..])]) else { continue };
            for value in self.starts.get(start).into_iter().flatten().map(|index| &self.values[*index]) {
                let length = common(rest.iter(), value.iter());
                *work = work.checked_sub(length)?;
                let is_found = match length == value.len() {
                    true => reading.is_unpacked || stands_out(text, at..at + length),
                    false => is_cut(&rest[..length], &rest[length..]),
                };
                found.extend(is_found.then_some(at..at + length));
            }
            let block = rest.first_chunk().filter(|_| at + BLOCK > pieces_end);
            for (index, offset) in block.and_then(|block| self.blocks.get(block)).into_iter().flatten() {
                let (before, after) = self.values[*index].split_at(*offset);
                let start = at - common(text[..at].iter().rev(), before.iter().rev());
                let piece = start..at + common(rest.iter(), after.iter());
                *work = work.checked_sub(piece.len())?;
                if piece.len() >= PIECE {
                    pieces_end = pieces_end.max(piece.end);
                    found.push(piece);
                }
            }
        }
        Some(found)
    }
}

fn pair(bytes: &[u8]) -> usize {
    usize::from(bytes[0]) << 8 | usize::from(bytes[1])
}

fn common<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

/// Whether a whole value is quoted here, and does not just happen to be among the message's own letters.
fn stands_out(text: &[u8], place: Range<usize>) -> bool {
    let before = place.start.checked_sub(1).map_or(b' ', |at| text[at]);
    let (value, after) = (&text[place.clone()], text.get(place.end).copied().unwrap_or(b' '));
    if value.len() <= 5 && value.iter().all(u8::is_ascii_lowercase) {
        let is_setting = before == b'=' && !after.is_ascii_alphanumeric();
        return (QUOTES.contains(&before) && before == after) || is_setting || (before, after) == (b':', b'@');
    }
    let is_word = !before.is_ascii_alphanumeric() && !after.is_ascii_alphanumeric();
    is_word || value.len() >= LONG || (value.len() >= 6 && looks_random(value))
}

/// Whether the start of a value is here because a program has shortened it.
fn is_cut(start: &[u8], rest: &[u8]) -> bool {
    let has_mark = ["...", "…", " [cut]"].iter().any(|mark| rest.starts_with(mark.as_bytes()));
    (start.len() >= 6 && has_mark) || (start.len() >= LONG && looks_random(start))
}

/// The whole words that a place is in, without the punctuation at its ends.
fn words(text: &[u8], place: Range<usize>) -> &[u8] {
    let found = &text[place.clone()];
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric();
    // Only a long piece takes in punctuation by chance. In a short value it is part of the secret.
    let inner = match (found.iter().position(is_letter), found.iter().rposition(is_letter)) {
        (Some(first), Some(last)) if last - first >= PIECE - 4 => place.start + first..place.start + last + 1,
        _ => place,
    };
    // No public word is longer.
    let near = inner.start.saturating_sub(64)..text.len().min(inner.end + 64);
    let inner = inner.start - near.start..inner.end - near.start;
    let text = &text[near];
    &text[widen(text, inner, |byte| byte.is_ascii_alphanumeric())]
}

fn widen(text: &[u8], place: Range<usize>, takes: impl Fn(u8) -> bool) -> Range<usize> {
    let before = text[..place.start].iter().rev().take_while(|byte| takes(**byte)).count();
    place.start - before..place.end + text[place.end..].iter().take_while(|byte| takes(**byte)).count()
}
