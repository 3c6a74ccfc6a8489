//! Runs the built binaries as users do. One test binary, so that all modules share one cluster.

mod manifests;
mod support;
