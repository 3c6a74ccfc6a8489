//! `pkgfn check` against a real API server, and the comparison that it shares with `shadow`.

mod apps;
mod cluster;
mod comparison;
pub mod corrections;
mod isolation;
mod named;
mod tenant;
