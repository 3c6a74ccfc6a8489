//! Stops a call's writes once a newer call has taken the app.
//!
//! A write starts only within [`LEASE`] of a read that showed the app's record to be still this call's. Whoever takes
//! the record from an unfinished change waits longer than that before looking at any object. So a write that is
//! already on its way rests on a read from before the newer call, and its precondition fails where that has written.

use std::time::Duration;

use kube::core::Request;
use serde_json::Value;
use tokio::time::Instant;

const LEASE: Duration = Duration::from_secs(1);

/// Given the record, or null if that is gone: why the call must stop.
type StopReason = Box<dyn Fn(&Value) -> Option<&'static str> + Send + Sync>;

pub struct Fence {
    pub(super) config_maps: Request,
    pub(super) name: String,
    stop_reason: StopReason,
    /// When the last request that found the record in order was sent.
    confirmed: Option<Instant>,
}

impl Fence {
    /// How long after losing the record a call may still write. The margin is for writes that are on their way.
    pub const LAG: Duration = LEASE.saturating_add(Duration::from_millis(500));

    /// A fence on the record `name`, which was taken by a request that was sent at `taken`.
    pub fn new(config_maps: Request, name: String, taken: Instant, stop_reason: StopReason) -> Self {
        Self { config_maps, name, stop_reason, confirmed: Some(taken) }
    }

    /// Whether the record must be read before the next write.
    pub(super) fn has_expired(&self) -> bool {
        self.confirmed.is_none_or(|then| then.elapsed() >= LEASE)
    }

    /// Starts a new lease if `record`, which was asked for at `asked`, is still this call's.
    pub(super) fn renew(&mut self, record: &Value, asked: Instant) -> Result<(), &'static str> {
        if let Some(reason) = (self.stop_reason)(record) {
            return Err(reason);
        }
        self.confirmed = Some(asked);
        Ok(())
    }

    /// Ends the lease. A conflict may be the work of kapp, which takes the record without waiting.
    pub(super) fn expire(&mut self) {
        self.confirmed = None;
    }
}
