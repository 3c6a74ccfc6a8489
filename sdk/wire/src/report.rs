//! What passes between a running function and its caller: events one way, and cancellation the other.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use pkgfn_proto::{Change, Log, Resource, log::Level};

use crate::{Error, Result};

/// What a server logs for a call that has to wait. It is about that call, and no part of the function's answer.
pub const WAITING_FOR_MEMORY: &str = "waiting for other calls to free the server's memory";

/// Tells threads that their call is over.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Fails once the call is over.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::new("the call was cancelled")) } else { Ok(()) }
    }

    /// The flag itself, for a library that polls one.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }

    pub(crate) fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Something that a function reports while it works.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Progress or a warning.
    Log(Log),
    /// A planned change.
    Change(Change),
    /// A live resource of the app.
    Resource(Resource),
    /// What the applier records about the app, as JSON.
    Record(Bytes),
}

/// Streams events to the host. Sending never blocks, and works from any thread.
#[derive(Clone)]
pub struct Reporter(Arc<dyn Fn(Event) + Send + Sync>);

impl Reporter {
    /// A reporter that hands each event to `receive`.
    pub(crate) fn new(receive: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    /// Progress, in one line or several.
    pub fn info(&self, message: impl Display) {
        self.log(Level::Info, message.to_string());
    }

    /// Something that the user should mend, though the step goes on.
    pub fn warn(&self, message: impl Display) {
        self.log(Level::Warning, message.to_string());
    }

    /// Any event. Only the deploy stage carries those other than logs.
    pub fn send(&self, event: Event) {
        (self.0)(event);
    }

    fn log(&self, level: Level, message: String) {
        // The protocol has one line in each part.
        for line in message.trim_end_matches(['\r', '\n']).split('\n') {
            self.send(Event::Log(Log { level: level.into(), message: line.trim_end_matches('\r').into() }));
        }
    }
}
