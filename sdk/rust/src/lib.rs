//! Write a Carvel package function in Rust.
//!
//! Implement the trait of a stage ([`Fetch`], [`Template`] or [`Deploy`]) and serve it. The SDK derives the options
//! schema, checks the options, streams files and documents, and handles deadlines, cancellation and panics.
//! `examples/add-labels.rs` is a whole function, and [`testing`] calls one from a test.

pub mod client;
mod context;
mod documents;
mod error;
mod function;
pub mod options;
mod pages;
mod process;
pub mod program;
mod server;
mod stage;
pub mod testing;
mod tls;
pub mod tree;
mod wire;

pub use bytes::Bytes;
pub use context::{Cancellation, Context, Event, Reporter};
pub use documents::{Document, Documents};
pub use error::{Error, Result, ResultExt, did_you_mean};
pub use function::{Function, Info, capability};
pub use options::{ConfigMapRef, Inline, SecretRef, ValuesFile, ValuesSource};
pub use pages::allow_huge_pages;
pub use pkgfn_memory::{Reservation, parsed_size};
/// The protocol's messages.
pub use pkgfn_proto as proto;
pub use process::share_process;
pub use proto::{App, Change, ClusterAccess, Condition, Network, Query, Resource, ResourceId, Stage, Target};
pub use server::{
    Listen, ServerFlags, bind_socket, serve, serve_deploy, serve_fetch, serve_template, serve_until, serve_with,
    stop_signal,
};
pub use stage::deploy::{Deploy, DeployRequest, Deployed};
pub use stage::fetch::{Fetch, FetchRequest, Fetched};
pub use stage::template::{Render, Rendered, Template, TemplateRequest};
pub use tls::TlsDir;
pub use tree::Tree;
