//! Answers the commands that kapp-controller and kctrl run, by calling functions.
//!
//! A process that is run under a [`Tool`]'s name takes an [`Invocation`] of itself. It either has a [`Bridge`] of its
//! own answer that, or [`forward`]s it to the one in a long-lived [`host`] process.

mod bridge;
mod client;
mod files;
mod flags;
mod home;
pub mod host;
mod invocation;
mod network;
mod output;
mod reconcile;
mod relay;
mod requeue;
mod secrets;
mod stdin;
mod tenant;
mod tools;
mod wire;

pub use bridge::{Bridge, Functions};
pub use client::{forward, host_socket};
pub use home::{Home, Login, pod_access};
pub use invocation::{Invocation, Tool, is_under_kapp_controller};
pub use output::{Output, Stream};
pub use requeue::IN_PROGRESS;
