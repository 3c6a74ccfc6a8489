//! Talking to the API server.

mod api;
mod catalog;
mod discovery;
mod feed;
mod fence;
mod survey;
mod transport;

pub use self::api::{Kind, Patch, query};
pub use self::catalog::Catalog;
pub use self::discovery::DiscoveryCache;
pub use self::feed::{Feeds, Sighting};
pub use self::fence::Fence;
pub use self::survey::{Found, Scope, Survey};
pub use self::transport::{Api, ApiError};
