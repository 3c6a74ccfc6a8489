//! The kapp function against a real API server.

mod adoption;
mod annotations;
mod app;
mod conditions;
mod config;
mod exclusions;
mod exports;
mod faults;
mod idle;
mod lifecycle;
mod memory;
mod ordering;
mod overlap;
mod ownership;
mod passes;
mod preflight;
mod pruning;
mod rebase;
mod references;
mod safety;
mod secrets;
mod takeover;
mod unknown_fields;
mod waiting;
