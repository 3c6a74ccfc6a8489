//! Reads all of a cluster's functions at once.

use pkgfn_sdk::{Error, Result};
use serde::de::DeserializeOwned;

use crate::api::{self, Api, Kind};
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
    pub async fn read(client: kube::Client) -> Result<Self> {
        // Neither kind has a namespace.
        let api = Api { client, namespace: String::new() };
        Ok(Self { functions: list(&api, api::FUNCTION).await?, runtimes: list(&api, api::RUNTIME).await? })
    }
}

async fn list<T: DeserializeOwned>(api: &Api, kind: Kind) -> Result<Vec<T>> {
    let missing = || Error::new(format!("the cluster does not know {}s", kind.name)).help("see `pkgfn install --help`");
    Ok(serde_json::from_value(api.list(kind).await?.ok_or_else(missing)?["items"].take())?)
}
