//! Calls of kube's `Api` with a time limit, for callers that work from a cache which may be behind.

use std::fmt::Debug;
use std::time::Duration;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use pkgfn_sdk::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

const REQUEST_TIME: Duration = Duration::from_secs(20);

/// A type of Kubernetes object.
pub trait Object: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Object for K {}

/// Gives `None` where the object is missing, or is not as the caller last saw it.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>> {
    ignoring(&[404, 409], request).await
}

/// All of a cluster's PackageFunctions, or all its FunctionRuntimes.
pub async fn list<K: Object>(api: Api<K>) -> Result<Vec<K>> {
    let missing = Error::new(format!("the cluster does not know {}s", K::kind(&()))).help("see `pkgfn install --help`");
    Ok(call(api.list(&Default::default())).await?.ok_or(missing)?.items)
}

/// Gives `None` where the object exists. Here "not found" is an error, about the namespace or the kind.
pub async fn create<K: Object + Serialize>(api: &Api<K>, object: &K) -> Result<Option<K>> {
    ignoring(&[409], api.create(&PostParams::default(), object)).await
}

/// Replaces an object if it is still at its `resourceVersion`, or creates one that has none.
pub async fn save<K: Object + Serialize>(api: &Api<K>, object: &K) -> Result<Option<K>> {
    match object.meta().resource_version {
        Some(_) => call(api.replace(&object.name_any(), &PostParams::default(), object)).await,
        None => create(api, object).await,
    }
}

/// Creates or updates an object by server-side apply, which leaves others' fields alone.
pub async fn apply<K: Object>(api: &Api<K>, name: &str, mut object: Value) -> Result<K> {
    (object["apiVersion"], object["kind"]) = (K::api_version(&()).into(), K::kind(&()).into());
    let written = call(api.patch(name, &PatchParams::apply("pkgfn").force(), &Patch::Apply(object))).await?;
    written.ok_or_else(|| Error::new(format!("the {} `{name}` could not be written", K::kind(&()))))
}

/// Merges into an object's status, and returns whether it did. With a `version`, only if the object is still at it.
pub async fn patch_status<K: Object>(api: &Api<K>, name: &str, version: Option<String>, status: Value) -> Result<bool> {
    let metadata = version.map_or_else(|| json!({}), |version| json!({"resourceVersion": version}));
    let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
    Ok(call(api.patch_status(name, &PatchParams::default(), &patch)).await?.is_some())
}

/// Deletes an object if it has not changed, and returns whether it did.
pub async fn delete<K: Object>(api: &Api<K>, object: &K) -> Result<bool> {
    let unchanged = Preconditions { resource_version: object.resource_version(), uid: None };
    Ok(call(api.delete(&object.name_any(), &DeleteParams::background().preconditions(unchanged))).await?.is_some())
}

async fn ignoring<T>(codes: &[u16], request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>> {
    match tokio::time::timeout(REQUEST_TIME, request).await.map_err(|_| Error::new("the API server does not answer"))? {
        Ok(answer) => Ok(Some(answer)),
        Err(kube::Error::Api(status)) if codes.contains(&status.code) => Ok(None),
        Err(kube::Error::Api(status)) => Err(Error::new(status.message)),
        Err(error) => Err(Error::from(error).context("calling the API server")),
    }
}
