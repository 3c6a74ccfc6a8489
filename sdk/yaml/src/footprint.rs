//! Counts what documents take as JSON values against the memory of the call that reads them.

use pkgfn_memory::{Refused, Reservation};
use serde_json::Value;

use crate::{Event, Scalar};

/// A value's place in its collection. A key counts as one too, which pays for the map's table and the allocator's rounding.
const NODE_BYTES: usize = size_of::<Value>() + 8;

/// The table of a small map.
const MAP_BYTES: usize = 48;

/// From this depth on, an emitter that folds at 80 columns may break a line at every space.
const CROWDED: usize = 20;

/// It includes room to write the documents out again, which can take far more than the text that was read: aliases
/// are spelled out, and every line is indented.
pub(crate) struct Footprint {
    pub bytes: usize,
    /// How many collections are open.
    pub depth: usize,
    room: Reservation,
}

impl Footprint {
    pub fn new() -> Self {
        Self { bytes: 0, depth: 0, room: Reservation::current() }
    }

    /// Counts an event before its node is built. `scratch` is what the builder needs only while it works.
    #[inline]
    pub fn add(&mut self, event: &Event<'_>, scratch: usize) -> Result<(), Refused> {
        let (held, written) = match event {
            Event::End => {
                self.depth = self.depth.saturating_sub(1);
                return Ok(());
            }
            Event::Map | Event::Sequence => {
                self.depth += 1;
                (if matches!(event, Event::Map) { MAP_BYTES } else { 0 }, 0)
            }
            Event::Scalar(Scalar::Str(text)) => (text.len(), self.written(text.as_bytes())),
            Event::Scalar(Scalar::Binary(bytes)) => (3 * bytes.len(), 3 * self.written(bytes)),
            _ => (0, 0),
        };
        // An output buffer doubles as it grows.
        self.bytes += NODE_BYTES + held + 2 * (written + self.depth);
        self.room.cover_blocking(self.bytes + scratch)
    }

    #[inline]
    fn written(&self, text: &[u8]) -> usize {
        let breaks = match text.len() {
            short if short < 16 => short / 4,
            _ if self.depth >= CROWDED => memchr::memchr2_iter(b'\n', b' ', text).count(),
            length => memchr::memchr_iter(b'\n', text).count() + length / 80,
        };
        text.len() + breaks * 2 * self.depth
    }

    pub fn keep(mut self) {
        self.room.shrink(self.bytes);
        self.room.keep();
    }
}
