//! Runs the fetch, template and deploy stages of a package.
//!
//! [`Manifests`] turns files into [`App`]s. A [`Pipeline`] finds each step's function in a [`Directory`], checks its
//! options, and runs the stages in their [`Surroundings`]. The runner knows no function by name: [`manifest::legacy`]
//! alone maps kapp-controller's own fields to them.

mod app;
pub mod cluster;
mod directory;
pub mod manifest;
mod pipeline;
mod progress;
mod surroundings;

pub use app::{App, FunctionRef, Origin, RemoteCluster, Step};
pub use directory::{Directory, Handle, LocalDirectory};
pub use manifest::Manifests;
pub use pipeline::{Action, Pipeline, Rendering, Turn, Waiting, check_step};
pub use progress::{Progress, Update};
pub use surroundings::{Destination, Login, SopsStep, Surroundings};
