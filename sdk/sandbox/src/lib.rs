//! Runs a real program, such as helm, on one request's files.
//!
//! A package decides much of what such a program does: a chart's schema can name any file or URL, and a template can
//! ask for any amount of memory. So a [`Sandbox`] gives the program a private folder and an empty environment, and
//! under a server's [`Policy`] has the kernel keep it in that folder, off the network and within a memory limit.
//!
//! [`Sandbox::new`] writes the request's files into that folder, and [`Sandbox::command`] finds the program. The caller
//! adds arguments, and [`Sandbox::run`] confines the program and returns what it printed. Dropping the sandbox removes
//! the folder. A script, which runs other programs in turn, also needs an [`Access`] to the system's folders.

mod access;
mod confine;
mod folder;
mod policy;
pub mod program;
mod results;
pub mod revision;
mod sandbox;
mod startup;

pub use access::Access;
pub use confine::is_supported;
pub use folder::PrivateFolder;
pub use policy::{OnlineFlags, Policy, SandboxFlags};
pub use sandbox::Sandbox;
