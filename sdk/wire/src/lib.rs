//! Both ends of a call to a function. This crate promises nothing: write a function with `pkgfn-sdk`, which re-exports
//! the types that an author needs.
//!
//! A host gives an [`Input`] to a [`Client`], which cuts it into parts and streams them to a server, or to the same
//! gRPC services inside its own process. The server admits the call, joins the parts within its memory budget, checks
//! the options against their [`Schema`], and runs the function's [`Handler`]. [`Event`]s stream back meanwhile. The
//! answer ends in exactly one outcome: an [`Output`], an [`Error`], or queries for cluster objects, which the client
//! has its [`Host`] answer before it calls again.

pub mod client;
mod description;
mod error;
mod handler;
mod logging;
pub mod lookup;
pub mod metrics;
pub mod notes;
mod process;
mod report;
mod schema;
mod server;
mod stream;
mod tls;
pub mod tree;

pub use client::{Client, Host, select};
pub use description::Description;
pub use error::{Error, Result, ResultExt, did_you_mean, yaml_error};
pub use handler::{CHECK_CAPABILITY, CallState, Handler, OpenQueries, Run};
pub use logging::{LogFormat, start_logging};
pub use process::{configure_allocator, share_process, start_upkeep, use_huge_pages};
pub use report::{Cancellation, Event, Reporter, WAITING_FOR_MEMORY};
pub use schema::{Needs, Schema, derive_schema};
pub use server::{Listen, ServerFlags, bind_socket, bind_tcp, serve_until, socket_path, stop_signal};
pub use stream::{Done, Input, MAX_STREAM_BYTES, Method, Output, ValuesFile};
pub use tls::TlsDir;
pub use tree::{ContentExt, Tree, TreeExt};
