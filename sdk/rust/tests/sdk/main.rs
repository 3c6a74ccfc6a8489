//! The SDK, through real sockets where the transport matters.

mod budget;
mod calls;
#[cfg(target_os = "linux")]
mod memory;
mod observe;
mod options;
mod program;
mod protocol;
mod support;
mod transport;
mod tree;
mod values;
