//! Requests to the API server. Objects are JSON, since the typed forms of the built-in kinds are slow to compile.

use std::time::Duration;

use http::Method;
use pkgfn_sdk::{Error, Result};
use serde_json::{Value, json};

use crate::resources::{FunctionRuntimeSpec, RuntimeSettings};
use crate::{Image, resources::User};

const REQUEST_TIME: Duration = Duration::from_secs(20);

/// A kind of object.
#[derive(Clone, Copy)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// Whether its objects are in the functions' namespace, and not all over the cluster.
    pub is_local: bool,
}

const fn kind(api_version: &'static str, name: &'static str, plural: &'static str, is_local: bool) -> Kind {
    Kind { api_version, name, plural, is_local }
}

pub const FUNCTION: Kind = kind("data.packaging.carvel.dev/v1alpha2", "PackageFunction", "packagefunctions", false);
pub const RUNTIME: Kind = kind("data.packaging.carvel.dev/v1alpha2", "FunctionRuntime", "functionruntimes", false);
pub const APP: Kind = kind("kappctrl.k14s.io/v1alpha1", "App", "apps", false);
pub const CONFIG_MAP: Kind = kind("v1", "ConfigMap", "configmaps", true);
pub const DEPLOYMENT: Kind = kind("apps/v1", "Deployment", "deployments", true);
pub const ENDPOINT_SLICE: Kind = kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true);
pub const LEASE: Kind = kind("coordination.k8s.io/v1", "Lease", "leases", true);
pub const POD: Kind = kind("v1", "Pod", "pods", true);
pub const SECRET: Kind = kind("v1", "Secret", "secrets", true);
pub const SERVICE: Kind = kind("v1", "Service", "services", true);

/// A cluster, and the functions' namespace in it.
///
/// A request gives `None` where the object is missing, or is not as the caller last saw it.
#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    pub namespace: String,
}

impl Api {
    pub async fn get(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        self.send(Method::GET, format!("{}/{name}", self.path(kind)), "json", None).await
    }

    pub async fn list(&self, kind: Kind) -> Result<Option<Value>> {
        self.send(Method::GET, self.path(kind), "json", None).await
    }

    pub async fn app(&self, user: &User) -> Result<Option<Value>> {
        let apps = pkgfn_runner::cluster::objects(APP.api_version, APP.plural, Some(&user.namespace))?;
        self.send(Method::GET, apps.get(&user.name, &Default::default())?.uri().to_string(), "json", None).await
    }

    pub async fn create(&self, kind: Kind, object: Value) -> Result<Option<Value>> {
        self.send(Method::POST, self.path(kind), "json", Some(typed(kind, object))).await
    }

    pub async fn create_runtime(&self, image: &Image, settings: RuntimeSettings) -> Result<Option<Value>> {
        let spec = FunctionRuntimeSpec { image: image.to_string(), settings };
        self.create(RUNTIME, json!({"metadata": {"name": image.runtime_name()}, "spec": spec})).await
    }

    /// Replaces an object, if it still has the `resourceVersion` in `object`.
    pub async fn replace(&self, kind: Kind, object: Value) -> Result<Option<Value>> {
        let path = format!("{}/{}", self.path(kind), name(&object));
        self.send(Method::PUT, path, "json", Some(typed(kind, object))).await
    }

    /// Creates or updates an object by server-side apply, which leaves others' fields alone.
    pub async fn apply(&self, kind: Kind, object: Value) -> Result<Option<Value>> {
        let path = format!("{}/{}?fieldManager=pkgfn&force=true", self.path(kind), name(&object));
        self.send(Method::PATCH, path, "apply-patch+yaml", Some(typed(kind, object))).await
    }

    /// Merges into an object's status. With a `version`, only if the object is still at it.
    pub async fn patch_status(
        &self,
        kind: Kind,
        name: &str,
        version: Option<&str>,
        status: Value,
    ) -> Result<Option<Value>> {
        let metadata = version.map_or_else(|| json!({}), |version| json!({"resourceVersion": version}));
        let patch = json!({"metadata": metadata, "status": status});
        self.send(Method::PATCH, format!("{}/{name}/status", self.path(kind)), "merge-patch+json", Some(patch)).await
    }

    /// Deletes an object, if it is still at `version`.
    pub async fn delete(&self, kind: Kind, name: &str, version: &str) -> Result<Option<Value>> {
        let options = json!({"preconditions": {"resourceVersion": version}, "propagationPolicy": "Background"});
        self.send(Method::DELETE, format!("{}/{name}", self.path(kind)), "json", Some(options)).await
    }

    fn path(&self, kind: Kind) -> String {
        let root = if kind.api_version.contains('/') { "apis" } else { "api" };
        let namespace = if kind.is_local { format!("/namespaces/{}", self.namespace) } else { String::new() };
        format!("/{root}/{}{namespace}/{}", kind.api_version, kind.plural)
    }

    async fn send(&self, method: Method, path: String, format: &str, body: Option<Value>) -> Result<Option<Value>> {
        // To a POST, "not found" is about the namespace or the kind.
        let may_be_missing = method != Method::POST;
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header(http::header::CONTENT_TYPE, format!("application/{format}"));
        let request = request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())?;
        let answer = tokio::time::timeout(REQUEST_TIME, self.client.request_text(request)).await;
        match answer.map_err(|_| Error::new("the API server does not answer"))? {
            Ok(text) => Ok(Some(serde_json::from_str(&text)?)),
            Err(kube::Error::Api(status)) if status.code == 409 || (status.code == 404 && may_be_missing) => Ok(None),
            Err(kube::Error::Api(status)) => Err(Error::new(status.message)),
            Err(error) => Err(Error::from(error).context("calling the API server")),
        }
    }
}

fn typed(kind: Kind, mut object: Value) -> Value {
    object["apiVersion"] = kind.api_version.into();
    object["kind"] = kind.name.into();
    object
}

/// A string, or else the empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items, or else none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn version(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}
