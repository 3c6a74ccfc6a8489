//! The SDK, through real sockets where the transport matters.

mod calls;
mod options;
mod program;
mod protocol;
mod support;
mod transport;
mod tree;
mod values;
