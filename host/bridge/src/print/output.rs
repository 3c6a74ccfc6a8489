//! Where a tool's answer goes.

use std::fmt::Display;
use std::io::{self, Write};

use pkgfn_planner::Step;
use pkgfn_runner::{Progress, Update};
use pkgfn_sdk::proto::log::Level;
use pkgfn_sdk::{Bytes, Event, Result, ResultExt};

/// One of a process's two outputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// The result.
    Stdout,
    /// Progress and errors.
    Stderr,
}

type Sink = dyn Fn(Stream, Bytes) -> io::Result<()> + Send + Sync;

/// The stdout and stderr of a bridge process, which may be another one.
pub struct Output(Box<Sink>);

impl Output {
    /// This process's own.
    pub fn standard() -> Self {
        Self::new(|stream, bytes| match stream {
            Stream::Stdout => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()),
            Stream::Stderr => io::stderr().write_all(&bytes),
        })
    }

    /// Gives each piece to `sink`.
    pub fn new(sink: impl Fn(Stream, Bytes) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Box::new(sink))
    }

    /// Writes a result. Half of one must not pass for the whole, so this can fail.
    pub(crate) fn write(&self, stream: Stream, bytes: impl Into<Bytes>) -> Result<()> {
        (self.0)(stream, bytes.into()).context("writing the output")
    }

    /// Writes a line of progress. A reader that has gone must not stop a deploy half-way.
    pub(crate) fn line(&self, stream: Stream, line: impl Display) {
        drop(self.write(stream, format!("{line}\n")));
    }
}

/// Stdout is for a step's result, so its logs go to stderr, which kapp-controller keeps in the App's status.
impl Progress for Output {
    fn update(&self, step: &Step, update: Update<'_>) {
        match update {
            Update::Event(Event::Log(log)) if log.level() == Level::Warning => {
                self.line(Stream::Stderr, format_args!("Warning: {step}: {}", log.message));
            }
            Update::Event(Event::Log(log)) => self.line(Stream::Stderr, log.message),
            _ => {}
        }
    }
}
