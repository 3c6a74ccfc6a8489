//! What the host itself asks of a cluster.

mod facts;
mod observe;
pub(crate) mod state;

use std::time::Duration;

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pkgfn_kube::Pool;
use pkgfn_sdk::proto::{Reference, reference::Kind};
use pkgfn_sdk::{ClusterAccess, Error, Result, ResultExt};
use serde_json::{Value, json};

use crate::manifest::reference_from_json;

const REQUEST_TIME: Duration = Duration::from_secs(60);
/// Longer than a deploy step's default timeout.
const TOKEN_SECONDS: u32 = 2 * 3600;

/// A cluster, as one identity.
#[derive(Clone)]
pub struct Cluster {
    access: ClusterAccess,
    client: kube::Client,
}

impl Cluster {
    /// Makes no request.
    pub async fn connect(pool: &Pool, access: ClusterAccess) -> Result<Self> {
        Ok(Self { client: pool.connect(&access).await?.client, access })
    }

    /// The credentials, for a function that declares the need.
    pub fn access(&self) -> &ClusterAccess {
        &self.access
    }

    /// The client itself.
    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// A Secret or a ConfigMap, if there is one.
    pub async fn reference(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Reference>> {
        let plural = if kind == Kind::Secret { "secrets" } else { "configmaps" };
        let object = self.get(&format!("{}/{}", core_path(namespace, plural)?, segment(name)?)).await;
        object.with_context(|| format!("reading {kind} `{name}`"))?.as_ref().map(reference_from_json).transpose()
    }

    /// Credentials for the same cluster as one of its service accounts, from a short-lived token.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<ClusterAccess> {
        let path = format!("{}/{}/token", core_path(namespace, "serviceaccounts")?, segment(name)?);
        let request = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": {"expirationSeconds": TOKEN_SECONDS},
        });
        let answer = self.send(Method::POST, &path, Some(&request)).await;
        let answer = answer.with_context(|| format!("getting a token for the service account `{namespace}/{name}`"))?;
        let answer = answer.ok_or_else(|| Error::new(format!("there is no service account `{namespace}/{name}`")))?;
        let mut kubeconfig: Value = serde_json::from_slice(&self.access.kubeconfig)?;
        let user = kubeconfig.pointer_mut("/users/0/user").ok_or_else(|| Error::new("the kubeconfig has no user"))?;
        *user = json!({"token": answer["status"]["token"]});
        Ok(ClusterAccess { kubeconfig: kubeconfig.to_string().into() })
    }

    /// Reads a path. `None` is "not found".
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.send(Method::GET, path, None).await
    }

    /// Makes one request. `None` is "not found".
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Option<Value>> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header(http::header::CONTENT_TYPE, kind);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        let answer = tokio::time::timeout(REQUEST_TIME, self.client.request_text(request)).await;
        match answer.map_err(|_| Error::new("the API server does not answer"))? {
            Ok(text) => Ok(Some(serde_json::from_str(&text).context("reading the API server's answer")?)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => Err(Error::new(status.message)),
            Err(error) => Err(Error::from(error).context("calling the API server")),
        }
    }
}

/// The path of a kind of the core group in a namespace.
fn core_path(namespace: &str, plural: &str) -> Result<String> {
    Ok(format!("/api/v1/namespaces/{}/{plural}", segment(namespace)?))
}

/// Writes a name as one segment of a path, or as the value of a query parameter.
pub fn segment(name: &str) -> Result<String> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    if matches!(name, "" | "." | "..") {
        return Err(Error::new(format!("`{name}` is not a valid name")));
    }
    Ok(utf8_percent_encode(name, RESERVED).to_string())
}
