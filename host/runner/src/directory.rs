//! Finds the function of a step.

mod container;
pub(crate) mod local;
mod server;

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use pkgfn_planner::Step;
use pkgfn_sdk::{Result, Stage};
use pkgfn_wire::{CHECK_CAPABILITY, Client, Description};
use serde_json::Value;

const MOST_ACCEPTED: usize = 4096;

/// A function that can be called, and what it said about itself.
pub struct Handle {
    /// The connection.
    pub client: Client,
    /// Its answer to `Describe`.
    pub description: Description,
    /// Digests of the options of fetch and deploy steps that it has accepted. The call itself checks them again.
    accepted: Mutex<HashSet<u64>>,
}

impl Handle {
    /// Asks the function to describe itself.
    pub async fn new(client: Client) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { description: client.describe().await?, client, accepted: Mutex::default() }))
    }

    /// Has the function check a step's options, if it does more of that than its schema.
    pub async fn check(&self, step: &Step, options: &Value) -> Result<()> {
        self.checked_by(step, options).await.map(drop)
    }

    /// The same, and returns the protocol's `instance` of the server that has checked them. Only a template
    /// step has a use for that, so the others ask once for the same options.
    pub(crate) async fn checked_by(&self, step: &Step, options: &Value) -> Result<String> {
        let digest = (step.stage != Stage::Template).then(|| self.accepted.lock().hasher().hash_one(options));
        if !self.description.can(CHECK_CAPABILITY) || digest.is_some_and(|it| self.accepted.lock().contains(&it)) {
            return Ok(String::new());
        }
        let instance = self.client.check(options).await.map_err(|error| step.origin.place(error))?;
        let mut accepted = self.accepted.lock();
        if accepted.len() == MOST_ACCEPTED {
            accepted.clear();
        }
        accepted.extend(digest);
        Ok(instance)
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
