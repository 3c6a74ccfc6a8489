//! Runs the built binaries as users do. One test binary, so that all modules share one cluster.

mod bridge;
mod compile;
mod controller;
mod deploy_pipeline;
mod flux_source;
mod identity;
mod install;
mod manifests;
mod observation;
mod operations;
mod package;
mod render;
mod support;
