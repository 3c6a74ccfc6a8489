//! Talking to the API server.

mod api;
mod discovery;
mod error;
mod fence;
mod inventory;
mod kind;
mod mapper;
mod reads;
mod rehearsal;
mod replay;
mod transport;
mod watcher;

pub use self::api::Write;
pub use self::discovery::{DiscoveryCache, DiscoveryId};
pub use self::error::ApiError;
pub use self::fence::Fence;
pub use self::inventory::{Found, Inventory, Scope};
pub use self::kind::Kind;
pub use self::mapper::RestMapper;
pub use self::reads::Read;
pub use self::rehearsal::remember_stored;
pub use self::transport::Api;
pub use self::watcher::{Observed, Watchers};
