//! The bytes of a file, in memory or on disk.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};
use std::{fmt, mem};

use bytes::Bytes;
use pkgfn_memory::Reservation;

use super::unread::Unread;

/// How much of one tree stays in memory. Real packages are a few megabytes.
pub(crate) const MEMORY_BUDGET: usize = 8 << 20;

/// Whether temporary files take memory, as they do in a Pod with `tmpInMemory`.
pub(crate) fn is_temporary_folder_in_memory() -> bool {
    const TMPFS_MAGIC: i128 = 0x0102_1994;
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        rustix::fs::statfs(std::env::temp_dir()).is_ok_and(|system| i128::from(system.f_type) == TMPFS_MAGIC)
    });
    *ANSWER
}

/// The bytes of a file. Cloning shares them.
#[derive(Clone)]
pub struct Content(Place);

#[derive(Clone)]
enum Place {
    Memory(Bytes),
    Disk { file: Arc<File>, offset: u64, len: u64 },
    Unread(Arc<Unread>),
}

impl Content {
    /// The size in bytes.
    pub fn len(&self) -> u64 {
        match &self.0 {
            Place::Memory(bytes) => bytes.len() as u64,
            Place::Disk { len, .. } => *len,
            Place::Unread(file) => file.len,
        }
    }

    /// Whether the size is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All the bytes, in memory. Those read from disk count against the call's memory while they live.
    pub fn bytes(&self) -> io::Result<Bytes> {
        if let Place::Memory(bytes) = &self.0 {
            return Ok(bytes.clone());
        }
        let mut room = Reservation::current();
        room.add_blocking(usize::try_from(self.len()).unwrap_or(usize::MAX)).map_err(io::Error::other)?;
        Ok(Bytes::from_owner(Counted { bytes: self.slice(0, usize::MAX)?, _room: room }))
    }

    /// Writes the bytes, with no copy of those that are in memory.
    pub(super) fn write_to(&self, out: &mut impl io::Write) -> io::Result<()> {
        match &self.0 {
            Place::Memory(bytes) => out.write_all(bytes),
            _ => {
                let (mut reader, mut buffer) = (self.reader(), vec![0; self.len().min(256 << 10) as usize]);
                while let length @ 1.. = reader.read(&mut buffer)? {
                    out.write_all(&buffer[..length])?;
                }
                Ok(())
            }
        }
    }

    /// Reads the bytes a piece at a time.
    pub fn reader(&self) -> impl Read + Send + use<> {
        Reader { content: self.clone(), position: 0 }
    }
}

/// What hosts and the built-ins do with content, beyond what the SDK offers.
pub trait ContentExt {
    /// A region of an open file that nobody will change. It stays readable if the file is deleted.
    fn region(file: Arc<File>, offset: u64, len: u64) -> Self;

    /// Where a region starts in its file. `None` for content in memory.
    fn offset(&self) -> Option<u64>;

    /// Up to `most` bytes from `start`.
    fn slice(&self, start: u64, most: usize) -> io::Result<Bytes>;
}

impl ContentExt for Content {
    fn region(file: Arc<File>, offset: u64, len: u64) -> Self {
        Self(Place::Disk { file, offset, len })
    }

    fn offset(&self) -> Option<u64> {
        if let Place::Disk { offset, .. } = self.0 { Some(offset) } else { None }
    }

    fn slice(&self, start: u64, most: usize) -> io::Result<Bytes> {
        let start = start.min(self.len());
        let count = usize::try_from(self.len() - start).unwrap_or(usize::MAX).min(most);
        match &self.0 {
            Place::Memory(bytes) => Ok(bytes.slice(start as usize..start as usize + count)),
            Place::Disk { file, offset, .. } => {
                let mut buffer = vec![0; count];
                file.read_exact_at(&mut buffer, offset + start)?;
                Ok(buffer.into())
            }
            Place::Unread(file) => opened(file)?.slice(start, most),
        }
    }
}

impl From<Bytes> for Content {
    fn from(bytes: Bytes) -> Self {
        Self(Place::Memory(bytes))
    }
}

impl From<Unread> for Content {
    fn from(file: Unread) -> Self {
        Self(Place::Unread(Arc::new(file)))
    }
}

fn opened(file: &Unread) -> io::Result<Content> {
    Ok(Content::region(Arc::new(file.open()?), 0, file.len))
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

struct Counted {
    bytes: Bytes,
    _room: Reservation,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

struct Reader {
    content: Content,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = usize::try_from(self.content.len() - self.position).unwrap_or(usize::MAX).min(buffer.len());
        match &self.content.0 {
            Place::Memory(bytes) => buffer[..count].copy_from_slice(&bytes[self.position as usize..][..count]),
            Place::Disk { file, offset, .. } => file.read_exact_at(&mut buffer[..count], offset + self.position)?,
            Place::Unread(file) => {
                self.content = opened(file)?;
                return self.read(buffer);
            }
        }
        self.position += count as u64;
        Ok(count)
    }
}

/// Stores the contents of one tree: the first 8 MiB in memory, and the rest in one unnamed temporary file, which goes
/// when the last [`Content`] does. Write a file's bytes, then call [`Spool::finish`].
#[derive(Default)]
pub struct Spool {
    in_memory: usize,
    buffer: Vec<u8>,
    file: Option<Arc<File>>,
    /// The part of the temporary file that the unfinished content has.
    start: u64,
    end: u64,
}

impl Spool {
    /// Stores all that a reader gives as one content.
    pub fn add(&mut self, mut reader: impl Read) -> io::Result<Content> {
        io::copy(&mut reader, self)?;
        self.finish()
    }

    /// Takes what was written since the last call.
    pub fn finish(&mut self) -> io::Result<Content> {
        if self.start == self.end && self.in_memory + self.buffer.len() <= MEMORY_BUDGET {
            self.in_memory += self.buffer.len();
            return Ok(Bytes::from(mem::take(&mut self.buffer)).into());
        }
        let file = self.spill()?;
        let offset = mem::replace(&mut self.start, self.end);
        Ok(Content::region(file, offset, self.end - offset))
    }

    fn spill(&mut self) -> io::Result<Arc<File>> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(tempfile::tempfile()?)).clone(),
        };
        file.write_all_at(&self.buffer, self.end)?;
        self.end += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(file)
    }
}

impl io::Write for Spool {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        const WRITE_SIZE: usize = 128 << 10;
        self.buffer.extend_from_slice(data);
        let is_on_disk = self.start != self.end || self.in_memory + self.buffer.len() > MEMORY_BUDGET;
        if is_on_disk && self.buffer.len() >= WRITE_SIZE {
            self.spill()?;
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
