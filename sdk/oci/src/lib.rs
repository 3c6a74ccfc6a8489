//! An OCI registry client for package functions, and the HTTP client under it.
//!
//! ```no_run
//! # async fn example() -> pkgfn_oci::Result<()> {
//! use pkgfn_oci::{Client, HttpClient, Keychain, Network, Reference};
//!
//! let client = Client::new(HttpClient::new(Network::default())?, Keychain::default().with_docker_config());
//! let reference: Reference = "nginx:1.27".parse()?;
//! println!("{}", reference.repository.at(client.resolve(&reference).await?));
//! # Ok(()) }
//! ```
//!
//! An [`HttpClient`] holds connections and no credentials, so tenants may share one. A [`Client`] holds credentials
//! and tokens, so each call makes its own.

mod auth;
mod blob;
mod client;
mod digest;
mod docker_config;
mod error;
mod http;
mod keychain;
mod manifest;
mod network;
mod pull;
mod push;
mod reference;
mod tls;
mod version;

pub use blob::Blob;
pub use client::Client;
pub use digest::{Digest, Hasher};
pub use error::{Error, Result};
pub use http::{HttpClient, Request, Response, display_url};
pub use keychain::{Credential, Keychain};
pub use manifest::{Descriptor, Manifest, Platform, media_type};
pub use network::Network;
pub use reference::{Reference, Repository};
pub use version::{Prereleases, SemverSelection, VersionSelection};
