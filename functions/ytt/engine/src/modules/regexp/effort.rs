//! Counts searches as steps.

use std::time::Duration;

use pkgfn_starlark::Result;
use pkgfn_starlark::limits::{self, Stopwatch};

/// Up to this hardness, even the worst search takes well under a millisecond.
const EASY: u64 = 1 << 20;
const NANOS_PER_STEP: u128 = 40;

/// The work of searching one text. A hard search counts by the processor time that it took, since nothing else tells
/// how much text it read, or with which engine.
pub struct Effort {
    clock: Option<Stopwatch>,
    counted: Duration,
}

impl Effort {
    /// `hardness` is the length of the text times the size of the pattern.
    pub fn begin(hardness: u64) -> Result<Self> {
        limits::work((hardness.min(EASY) >> 15) as usize)?;
        Ok(Self { clock: (hardness > EASY).then(Stopwatch::start), counted: Duration::ZERO })
    }

    /// Counts the time so far, if it is worth asking for.
    pub fn go_on(&mut self) -> Result<()> {
        let next = self.counted + Duration::from_micros(200);
        if self.clock.as_mut().is_some_and(|clock| clock.has_passed(next)) { self.count() } else { Ok(()) }
    }

    /// Counts the time so far.
    pub fn count(&mut self) -> Result<()> {
        let Some(now) = self.clock.as_mut().map(Stopwatch::read) else { return Ok(()) };
        let before = std::mem::replace(&mut self.counted, now);
        limits::work((now.saturating_sub(before).as_nanos() / NANOS_PER_STEP) as usize)
    }
}
