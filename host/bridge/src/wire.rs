//! What a bridge process and the host say on their socket: frames of a kind, a length and that many bytes.
//!
//! The bridge sends its invocation and its stdin. The host sends output, and ends with a success or a failure. The
//! bridge keeps its end open until then, so its death is the host's signal to stop. Both come from one build, so this
//! is no promise.

use std::io;

/// Changes with the frames or the invocation.
pub const GREETING: &[u8; 8] = b"pkgfn/1\n";
pub const HEAD_BYTES: usize = 5;
/// The protocol's own limit for documents.
const MAX_FRAME_BYTES: usize = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invocation,
    Stdin,
    Stdout,
    Stderr,
    /// The host is still at work.
    Alive,
    Succeeded,
    Failed,
}

const KINDS: [Kind; 7] =
    [Kind::Invocation, Kind::Stdin, Kind::Stdout, Kind::Stderr, Kind::Alive, Kind::Succeeded, Kind::Failed];

pub fn head(kind: Kind, len: usize) -> io::Result<[u8; HEAD_BYTES]> {
    let [a, b, c, d] = (checked(len)? as u32).to_be_bytes();
    Ok([kind as u8, a, b, c, d])
}

pub fn read_head([kind, len @ ..]: [u8; HEAD_BYTES]) -> io::Result<(Kind, usize)> {
    let kind = KINDS.get(usize::from(kind)).ok_or_else(|| io::Error::other("a frame is of no known kind"))?;
    Ok((*kind, checked(u32::from_be_bytes(len) as usize)?))
}

fn checked(len: usize) -> io::Result<usize> {
    if len > MAX_FRAME_BYTES {
        return Err(io::Error::other(format!(
            "the input or output is over {:.0}",
            bytesize::ByteSize(MAX_FRAME_BYTES as u64)
        )));
    }
    Ok(len)
}
