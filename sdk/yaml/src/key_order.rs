//! The order in which the Go tools print the keys of an unordered map.

use std::cmp::Ordering;

/// Compares keys so that runs of digits order by value (`a2` before `a10`) and letters follow everything else.
///
/// This is not a total order on all texts, so the standard sorts may panic on it.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    let Some(((at, a), b)) = left.char_indices().zip(right.chars()).find(|((_, a), b)| a != b) else {
        return left.len().cmp(&right.len());
    };
    if a.is_alphabetic() || b.is_alphabetic() {
        return (a.is_alphabetic(), a).cmp(&(b.is_alphabetic(), b));
    }
    // Zeros count when they continue a number that has begun.
    let begun = (a == '0' || b == '0') && left[..at].bytes().rev().take_while(u8::is_ascii_digit).any(|d| d != b'0');
    let number = |text: &str| {
        text[at..].bytes().take_while(u8::is_ascii_digit).fold((i64::from(begun), 0), |(value, length), digit| {
            (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1)
        })
    };
    (number(left), a).cmp(&(number(right), b))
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
