//! The bridge, by replaying the commands that kapp-controller and kctrl run.

mod functions;
pub mod host;
mod markers;
pub mod replay;
mod tools;
