//! The processor time of the current thread, which unlike the time on the wall does not grow with others' load.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// Measures the processor time of the thread that made it.
pub struct Stopwatch {
    started: Duration,
    /// The last reading, and when it was taken.
    last: (Duration, Instant),
}

impl Stopwatch {
    /// Starts at zero.
    pub fn start() -> Self {
        let now = Instant::now();
        Self { started: thread_time(), last: (Duration::ZERO, now) }
    }

    /// The time so far. This is a system call.
    pub fn read(&mut self) -> Duration {
        let now = Instant::now();
        self.last = (thread_time().saturating_sub(self.started), now);
        self.last.0
    }

    /// Whether more than `time` has been used. It asks the system only if the wall's clock says that this could be.
    pub fn has_passed(&mut self, time: Duration) -> bool {
        self.last.0 + self.last.1.elapsed() > time && self.read() > time
    }
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
