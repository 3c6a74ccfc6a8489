//! Stops a call's writes once a newer call has taken the app.
//!
//! A write starts only within [`LEASE`] of a read that showed the app's record to be still this call's. Whoever takes
//! the record from an unfinished change waits longer than that before looking at any object. So a write that is
//! already on its way rests on a read from before the newer call, and its precondition fails where that has written.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::transport::{Api, ApiError, Request};

const LEASE: Duration = Duration::from_secs(1);
/// How often a call that only waits looks whether it still has the app.
const IDLE_CHECK: Duration = Duration::from_secs(5);

/// Given the record, or null if that is gone: why the call must stop.
type Objection = Box<dyn Fn(&Value) -> Option<&'static str> + Send + Sync>;

pub struct Fence {
    path: String,
    objection: Objection,
    /// When the last request that found the record in order was sent.
    confirmed: Option<Instant>,
}

impl Fence {
    /// How long after losing the record a call may still write. The margin is for writes that are on their way.
    pub const LAG: Duration = LEASE.saturating_add(Duration::from_millis(500));

    /// A fence on the record at `path`, which was taken by a request that was sent at `taken`.
    pub fn new(path: String, taken: Instant, objection: Objection) -> Self {
        Self { path, objection, confirmed: Some(taken) }
    }
}

impl Api {
    /// Puts every later write behind `fence`, or behind none.
    pub async fn set_fence(&self, fence: Option<Fence>) {
        *self.fence.lock().await = fence;
    }

    /// Ends only if the app is taken from this call.
    pub async fn until_fenced_off(&self) -> ApiError {
        loop {
            sleep(IDLE_CHECK).await;
            if let Err(error) = self.pass_fence().await
                && error.is_stop()
            {
                return error;
            }
        }
    }

    pub(super) async fn pass_fence(&self) -> Result<(), ApiError> {
        let mut fence = self.fence.lock().await;
        let Some(fence) = fence.as_mut().filter(|fence| fence.confirmed.is_none_or(|then| then.elapsed() >= LEASE))
        else {
            return Ok(());
        };
        let asked = Instant::now();
        let record = match self.exchange(&Request::get(fence.path.clone())).await {
            Err(error) if error.is_not_found() => Value::Null,
            answer => serde_json::from_slice(answer?.body())
                .map_err(|_| ApiError::local("the API server's answer is not JSON"))?,
        };
        if let Some(reason) = (fence.objection)(&record) {
            return Err(ApiError::stop(reason));
        }
        fence.confirmed = Some(asked);
        Ok(())
    }

    /// Ends the lease. A conflict may be the work of kapp, which takes the record without waiting.
    pub(super) async fn doubt_fence(&self) {
        if let Some(fence) = self.fence.lock().await.as_mut() {
            fence.confirmed = None;
        }
    }
}
