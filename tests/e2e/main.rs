//! Runs the built binaries as users do. One test binary, so that all modules share one cluster.

mod controller;
mod identity;
mod install;
mod manifests;
mod package;
mod render;
mod support;
