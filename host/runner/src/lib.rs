//! Carries out a plan: runs the fetch, template and deploy steps of an App. It knows no function by name.
//!
//! [`Functions`] finds each step's function in a [`Directory`], and the planner makes a plan from their descriptions. A
//! [`Pipeline`] reads from its [`Environment`] the Secrets, ConfigMaps and cluster facts that the plan names, and calls
//! the functions stage by stage. Every call passes through it, so this is where Secrets are kept out of messages, and
//! where a deploy step's state is saved. A front hears of all that as [`Progress`].

pub mod cluster;
mod directory;
mod environment;
mod functions;
mod pipeline;
mod progress;
pub mod reuse;
mod source;
mod state;

pub use directory::local::LocalDirectory;
pub use directory::{Directory, Handle};
pub use environment::{Destination, Environment, FindDestination, SopsStep};
pub use functions::Functions;
pub use pipeline::{Action, Pipeline, Rendering, Turn, Waiting};
pub use progress::{Audience, Progress, Update};
pub use source::{Source, is_odd_space};
