//! Runs the built binaries as users do. One test binary, so that all modules share one cluster.

mod identity;
mod manifests;
mod package;
mod render;
mod support;
