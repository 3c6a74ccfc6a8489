//! Write a Carvel package function in Rust.
//!
//! Implement the trait of a stage ([`Fetch`], [`Template`] or [`Deploy`]) and serve it. The SDK derives the options
//! schema, checks the options, streams files and documents, and handles deadlines, cancellation and panics.
//! `examples/add-labels.rs` is a whole function, and [`testing`] calls one from a test.

mod context;
mod documents;
mod function;
mod options;
mod serve;
mod stage;
pub mod testing;
pub mod tree;

pub use bytes::Bytes;
pub use context::Context;
pub use documents::{Document, Documents};
pub use function::{Function, Info, capability};
pub use options::{ConfigMapRef, Options, SecretRef};
/// The protocol's messages.
pub use pkgfn_proto as proto;
pub use pkgfn_wire::{Cancellation, Error, Event, Reporter, Result, ResultExt, Tree, ValuesFile};
pub use proto::{App, Change, ClusterAccess, Condition, Network, Query, Resource, ResourceId, Stage, Target};
pub use serve::{serve, serve_deploy, serve_fetch, serve_template, serve_with};
pub use stage::deploy::{Deploy, DeployRequest, Deployed};
pub use stage::fetch::{Fetch, FetchRequest, Fetched};
pub use stage::template::{Render, Rendered, Template, TemplateRequest};
