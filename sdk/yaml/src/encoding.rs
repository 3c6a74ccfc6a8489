//! Turns a file's bytes into clean text.

use std::borrow::Cow;

use crate::Error;

/// Returns the text of a file in UTF-8 or UTF-16, without a byte order mark and with LF for CRLF.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count() + 1;
        return Err(Error::at(line, "the file is not valid UTF-8 or UTF-16 text"));
    }
    Ok(match memchr::memchr(b'\r', text.as_bytes()) {
        Some(_) => Cow::Owned(text.replace("\r\n", "\n")),
        None => text,
    })
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn a_file_as_editors_save_it_reads_like_the_clean_one() {
        let saved = "\u{feff}a: é\r\nb: 😀\r\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in [saved.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(decode(&bytes).unwrap(), "a: é\nb: 😀\n");
        }
    }

    #[test]
    fn a_damaged_file_is_refused_at_its_line() {
        for bytes in [&b"a\nb\xe9\n"[..], b"\xff\xfe\n\0\0\xd8", b"\xff\xfe\n\0a"] {
            assert_eq!(decode(bytes).unwrap_err().line, Some(2));
        }
    }
}
