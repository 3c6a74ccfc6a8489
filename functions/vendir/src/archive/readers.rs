//! Readers that make up for what the archive crates leave unchecked.

use std::cell::Cell;
use std::io::{self, BufRead, Read, Seek, SeekFrom};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// Fails once more is read than is allowed.
pub(super) struct Rationed<'a, R> {
    pub inner: R,
    pub allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("its headers are too large"))?);
        Ok(length)
    }
}

impl<R: Seek> Seek for Rationed<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}

/// Fails if the content ends early, which the tar crate lets pass.
pub(super) struct Exact<R> {
    pub inner: R,
    pub remaining: u64,
}

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        if length == 0 && self.remaining > 0 {
            return Err(io::Error::other("the archive ends in the middle of this file"));
        }
        self.remaining = self.remaining.saturating_sub(length as u64);
        Ok(length)
    }
}

/// Decodes every frame of a zstd stream. A layer made for lazy pulling has one for each file.
pub(super) struct Zstd<R> {
    inner: R,
    frame: FrameDecoder,
}

impl<R> Zstd<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, frame: FrameDecoder::new() }
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let next = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.inner, next).map_err(io::Error::other)?;
            } else if self.inner.fill_buf()?.is_empty() {
                return Ok(0);
            } else if let Err(error) = self.frame.reset(&mut self.inner) {
                let FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. }) = error
                else {
                    return Err(io::Error::other(error));
                };
                io::copy(&mut self.inner.by_ref().take(length.into()), &mut io::sink())?;
            }
        }
        self.frame.read(buffer)
    }
}
