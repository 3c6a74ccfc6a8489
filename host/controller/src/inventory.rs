//! Reads all of a cluster's functions at once.

use kube::{Api, Client};
use pkgfn_sdk::{Error, Result};

use crate::api::{self, Object};
use crate::resources::{FunctionRuntime, PackageFunction};

/// A cluster's functions and runtimes, by name.
pub struct Inventory {
    /// The PackageFunctions.
    pub functions: Vec<PackageFunction>,
    /// The FunctionRuntimes.
    pub runtimes: Vec<FunctionRuntime>,
}

impl Inventory {
    /// Lists both kinds.
    pub async fn read(client: Client) -> Result<Self> {
        Ok(Self { functions: list(&client).await?, runtimes: list(&client).await? })
    }
}

async fn list<K: Object>(client: &Client) -> Result<Vec<K>> {
    let missing = || Error::new(format!("the cluster does not know {}s", K::kind(&())));
    let list = api::call(Api::all(client.clone()).list(&Default::default())).await?;
    Ok(list.ok_or_else(|| missing().help("see `pkgfn install --help`"))?.items)
}
