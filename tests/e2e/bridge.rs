//! The bridge, by replaying the commands that kapp-controller and kctrl run.

mod functions;
mod host;
mod markers;
mod replay;
mod tools;
