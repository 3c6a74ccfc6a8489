//! Runs the built binaries as users do. One test binary, so that all modules share one cluster.

mod authoring;
mod bare_packages;
mod bridge;
mod ciphertext;
mod compile;
mod conformance;
mod controller;
mod deploy_pipeline;
mod docs;
mod faults;
mod flux_source;
mod identity;
mod install;
mod kapp_controller;
mod kcl;
mod manifests;
mod observation;
mod operations;
mod package;
mod package_installs;
mod released;
mod render;
mod secrets;
mod support;
mod tripwire;
mod whole_sources;
