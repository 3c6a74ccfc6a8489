//! Keeps the objects of a call small.
//!
//! A parsed object can take fifty times the memory of its text. Most apps are small enough for that not to matter. In
//! a larger one, objects are kept as text, and parsed while they are worked on.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::Result;
use crate::object::Object;

/// A call starts to pack its objects when it has held this much.
const UNPACKED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Memory {
    held: AtomicUsize,
}

impl Memory {
    /// For each object that is kept beyond the work on it, and again after a change to its body.
    pub fn hold(&self, object: &mut Object) -> Result<()> {
        let size = object.size();
        if self.held.fetch_add(size, Ordering::Relaxed) + size > UNPACKED_BYTES {
            object.pack();
        }
        Ok(())
    }
}
