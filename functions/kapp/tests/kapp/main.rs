//! The kapp function against a real API server.

mod annotations;
mod app;
mod config;
mod faults;
mod lifecycle;
mod safety;
mod takeover;
mod waiting;
