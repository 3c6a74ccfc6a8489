//! The order in which the Carvel tools print the keys of an unordered map.

use std::cmp::Ordering;

/// Compares keys so that runs of digits order by value (`a2` before `a10`) and letters follow everything else.
///
/// This is not a total order (`a2` < `a12` < `a1b` < `a2`), so the standard sorts may panic on it.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    let shared = left.bytes().zip(right.bytes()).take_while(|(a, b)| a == b).count();
    let (stem, left) = left.split_at(left.floor_char_boundary(shared));
    let right = &right[stem.len()..];
    // The zero that starts the tail of `a105` after `a1` is no leading zero. A 1 before both tails keeps its weight.
    let zero_counts = (left.starts_with('0') || right.starts_with('0'))
        && stem.trim_end_matches('0').ends_with(|c: char| c.is_ascii_digit());
    Tail::new(left, zero_counts).cmp(&Tail::new(right, zero_counts))
}

/// How a key goes on where it parts from another. The order of the variants and fields is the order of the keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Tail {
    Empty,
    /// Punctuation is a number with no digits. The value wraps around, as that of a very long number does in the tools.
    Number {
        value: i64,
        digits: usize,
        first: char,
    },
    Letter(char),
}

impl Tail {
    #[inline]
    fn new(text: &str, after_one: bool) -> Self {
        match text.chars().next() {
            None => Self::Empty,
            Some(first) if first.is_alphabetic() => Self::Letter(first),
            Some(first) => {
                let run = text.bytes().take_while(u8::is_ascii_digit);
                let (value, digits) = run.fold((i64::from(after_one), 0), |(value, digits), digit| {
                    (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), digits + 1)
                });
                Self::Number { value, digits, first }
            }
        }
    }
}

/// Sorts by [`natural_order`] with a merge sort, which tolerates its inconsistencies.
pub(crate) fn sort_naturally<T: Copy>(entries: &mut [(&str, T)]) {
    if entries.is_sorted_by(|a, b| natural_order(a.0, b.0).is_le()) {
        return;
    }
    let middle = entries.len() / 2;
    sort_naturally(&mut entries[..middle]);
    sort_naturally(&mut entries[middle..]);
    let (mut next, mut right) = (0, middle);
    let lower_half = entries[..middle].to_vec();
    for left in lower_half {
        while right < entries.len() && natural_order(entries[right].0, left.0).is_lt() {
            entries[next] = entries[right];
            (next, right) = (next + 1, right + 1);
        }
        entries[next] = left;
        next += 1;
    }
}
