//! The bridge, by replaying the commands that kapp-controller and kctrl run.

<<<<<<< HEAD
pub mod functions;
=======
mod agreement;
mod functions;
>>>>>>> 8d95a5f (Put one planner behind every front, and the bridge in layers)
pub mod host;
mod in_progress;
mod markers;
pub mod replay;
mod secrets;
mod tenants;
mod tools;
