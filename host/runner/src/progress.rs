//! How a front hears of a run.

use pkgfn_planner::Step;
use pkgfn_sdk::{Condition, Event, Fetched};

/// Something that happened in a step.
pub enum Update<'a> {
    /// The step has begun.
    Started,
    /// Its function reported something.
    Event(Event),
    /// A fetch step resolved its source.
    Fetched(&'a Fetched),
    /// A deploy step's condition as it stands in a run's first pass, and whenever it changes.
    Condition(&'a Condition),
    /// The step has succeeded.
    Finished,
    /// The step has failed. The error goes to the caller.
    Failed,
}

/// Shows a run to the user.
pub trait Progress: Send + Sync {
    /// Takes one update. It must not block for long.
    fn update(&self, step: &Step, update: Update<'_>);
}
