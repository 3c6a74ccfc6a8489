//! Readers that make up for what the archive crates leave unchecked.

use std::cell::Cell;
use std::io::{self, BufRead, Read, Seek, SeekFrom};

/// An archiver pads its output to one record, and BSD tar allows the largest.
const MAX_PADDING: usize = (4 << 20) + 1024;

/// Fails once more is read than is allowed, and notes whether the content has run out.
pub(crate) struct LimitedReader<'a, R> {
    pub inner: R,
    pub ran_out: bool,
    allowance: &'a Cell<u64>,
    /// What it means to pass the allowance.
    excess: &'static str,
}

impl<'a, R> LimitedReader<'a, R> {
    pub fn new(inner: R, allowance: &'a Cell<u64>, excess: &'static str) -> Self {
        Self { inner, ran_out: false, allowance, excess }
    }
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.ran_out |= length == 0 && !buffer.is_empty();
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other(self.excess))?);
        Ok(length)
    }
}

impl<R: Seek> Seek for LimitedReader<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}

/// A member's content. It fails if that ends early, and says that the archive is to blame for any failure.
pub(crate) struct MemberReader<'a, R> {
    pub name: &'a str,
    pub inner: R,
    pub remaining: u64,
}

impl<R: Read> Read for MemberReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged = |cause: &dyn std::fmt::Display| io::Error::other(format!("the archive is damaged: {cause}"));
        let length = self.inner.read(buffer).map_err(|error| damaged(&error))?;
        if length == 0 && self.remaining > 0 && !buffer.is_empty() {
            return Err(damaged(&format_args!("it ends within `{}`", self.name)));
        }
        self.remaining = self.remaining.saturating_sub(length as u64);
        Ok(length)
    }
}

/// Reads what follows an end marker. Anything but a little padding shows that the marker is really a hole.
pub(crate) fn expect_padding(rest: &mut impl BufRead) -> io::Result<()> {
    let mut total = 0;
    while let bytes @ [_, ..] = rest.fill_buf()? {
        let length = bytes.len();
        total += length;
        if total > MAX_PADDING || bytes.iter().any(|&byte| byte != 0) {
            return Err(io::Error::other("it goes on after what looks like its end"));
        }
        rest.consume(length);
    }
    Ok(())
}
