//! A host's connections to function servers.
//!
//! [`connect`] turns an address into a [`Client`](pkgfn_wire::Client), over a Unix socket or mutual TLS. [`replicated`]
//! makes one for a function with several Pods: each call takes the next server's turn, and goes to another if it loses
//! that one before it has changed anything.

mod channel;
mod replicas;

pub use channel::{Security, channel_endpoint, connect, over};
pub use replicas::replicated;
