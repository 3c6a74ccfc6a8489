//! Lengths of time, as flags and annotations give them.

use std::time::Duration;

use crate::error::{Result, error};

/// Longer durations are cut to this, which can be added to any clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A duration in Go's form, such as `1h30m`. A negative one is zero.
pub fn duration(value: &str) -> Result<Duration> {
    match value.parse::<jiff::SignedDuration>() {
        Ok(signed) => Ok(Duration::try_from(signed).unwrap_or_default().min(LONGEST)),
        Err(_) if value == "0" => Ok(Duration::ZERO),
        Err(_) => Err(error!("expected a duration such as 30s or 1h30m, but found `{value}`")),
    }
}
