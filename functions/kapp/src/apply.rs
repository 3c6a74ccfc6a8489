//! Carries out a plan: `schedule` says when each change starts, `write` makes it, and `wait` sees it become ready.
//! `clash` finds out when an old object must make way for a new one, and `holdup` why an object will not go.
//! `validate` only has the API server judge the changes.

mod clash;
mod exports;
mod holdup;
mod logs;
mod metadata;
mod protect;
mod remove;
mod schedule;
mod server_side;
mod strict;
mod validate;
mod wait;
mod write;

use std::sync::Arc;
use std::time::Duration;

use crate::call::Call;
use crate::cluster::Watchers;
use crate::config::Config;
use crate::object::AppLabel;

/// How long writes in flight, and the search for reasons, may go on after a failure.
const GRACE: Duration = Duration::from_secs(2);

/// What the changes of one plan share.
pub struct Applier {
    call: Arc<Call>,
    config: Arc<Config>,
    label: AppLabel,
    watchers: Watchers,
}

impl Applier {
    pub fn new(call: &Arc<Call>, config: Arc<Config>, label: AppLabel) -> Self {
        Self { watchers: Watchers::new(call.clone(), label.clone()), call: call.clone(), config, label }
    }
}
