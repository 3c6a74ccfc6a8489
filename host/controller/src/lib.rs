//! Runs functions as cluster resources, and finds them for a host.
//!
//! A PackageFunction gives an image a name. A FunctionRuntime stands for one image, whoever names it, and the
//! [`controller`] runs it as a Deployment and a Service. A host finds a step's servers through a [`ClusterDirectory`],
//! which starts runtimes on demand and notes the Apps that use them.

mod allow;
mod api;
pub mod controller;
mod directory;
mod identity;
mod image;
mod inventory;
mod mirror;
mod replicas;
pub mod resources;

pub use allow::Pattern;
pub use directory::{AppDirectory, ClusterDirectory, DirectoryOptions};
pub use image::Image;
pub use inventory::Inventory;

/// The namespace of the controller and the functions, unless the install chose another.
pub const DEFAULT_NAMESPACE: &str = "pkgfn-system";
