//! Finds the function of a step.

mod container;
pub(crate) mod local;
mod server;

use std::sync::Arc;

use futures::future::BoxFuture;
use pkgfn_planner::Step;
use pkgfn_sdk::Result;
use pkgfn_wire::{CHECK_CAPABILITY, Client, Description};
use serde_json::Value;

/// A function that can be called, and what it said about itself.
pub struct Handle {
    /// The connection.
    pub client: Client,
    /// Its answer to `Describe`.
    pub description: Description,
}

impl Handle {
    /// Asks the function to describe itself.
    pub async fn new(client: Client) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { description: client.describe().await?, client }))
    }

    /// Has the function check a step's options, if it does more of that than its schema.
    pub async fn check(&self, step: &Step, options: &Value) -> Result<()> {
        self.checked_by(step, options).await.map(drop)
    }

    /// The same, and returns the protocol's `instance` of the server that has checked them.
    pub(crate) async fn checked_by(&self, step: &Step, options: &Value) -> Result<String> {
        match self.description.can(CHECK_CAPABILITY) {
            true => self.client.check(options).await.map_err(|error| step.origin.place(error)),
            false => Ok(String::new()),
        }
    }
}

/// Where a host looks for functions.
pub trait Directory: Send + Sync {
    /// The function of a step, started if it has to be.
    fn find<'a>(&'a self, step: &'a Step) -> BoxFuture<'a, Result<Arc<Handle>>>;

    /// Whether [`Directory::find`] would have to start an image. Such a step is checked only if it is going to run.
    fn needs_image(&self, _step: &Step) -> bool {
        false
    }
}
