//! The cluster that kapp-controller runs in, as the host sees it: its settings, and the App behind a command.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use pkgfn_kube::{Pool, Trust};
use pkgfn_runner::cluster::{Cluster, segment};
use pkgfn_runner::{App, Destination, Surroundings};
use pkgfn_sdk::proto::reference::Kind;
use pkgfn_sdk::{ClusterAccess, Error, Network, Result, ResultExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::network;
use crate::reconcile::{self, Reconcile};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const SETTINGS_TIME: Duration = Duration::from_secs(10);
/// How long a command waits for new settings when there are old ones.
const REFRESH_TIME: Duration = Duration::from_secs(3);
/// Well within the life of a service account's token.
const DESTINATION_TIME: Duration = Duration::from_mins(30);
const LIST_TIME: Duration = Duration::from_secs(60);
/// How long a command waits for another's list of Apps, before it makes its own.
const SHARED_LIST_TIME: Duration = Duration::from_secs(2);
const APPS: &str = "/apis/kappctrl.k14s.io/v1alpha1";
/// Few, since an App's status can have a megabyte.
const PAGE_SIZE: usize = 25;

/// The API server's address, as a Pod is told it.
pub(crate) fn api_server() -> Result<String> {
    let variable = |name| env::var(name).map_err(|_| Error::new(format!("{name} is not set, as it is in a Pod")));
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

/// The credentials of this Pod's service account, as they are now.
pub fn pod_access() -> Result<ClusterAccess> {
    let read =
        |name| fs::read_to_string(format!("{ACCOUNT}/{name}")).with_context(|| format!("reading {ACCOUNT}/{name}"));
    let authority = BASE64_STANDARD.encode(read("ca.crt")?);
    let cluster = json!({"server": format!("https://{}", api_server()?), "certificate-authority-data": authority});
    let kubeconfig = json!({
        "current-context": "pod",
        "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
        "clusters": [{"name": "pod", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"token": read("token")?.trim()}}],
    });
    Ok(ClusterAccess { kubeconfig: kubeconfig.to_string().into() })
}

/// Whose credentials the host has.
pub enum Login {
    /// The Pod's, which the kubelet renews.
    Pod,
    /// A kubeconfig's.
    Given(ClusterAccess),
}

/// kapp-controller's cluster.
pub struct Home {
    login: Login,
    /// kapp-controller's own.
    pub(crate) namespace: String,
    pool: Pool,
    settings: Mutex<Option<(Instant, Option<Network>)>>,
    names: Mutex<HashMap<reconcile::Kind, Names>>,
    /// Held during a list of Apps, so that those that are created together cost one list.
    listing: tokio::sync::Mutex<()>,
    /// By an App's UID and generation.
    destinations: Mutex<HashMap<String, (Instant, Destination)>>,
}

/// The namespace and name of each object, by UID.
type Names = HashMap<String, (String, String)>;

impl Home {
    /// Makes no request. `namespace` is kapp-controller's.
    pub fn new(login: Login, namespace: String) -> Self {
        Self {
            login,
            namespace,
            pool: Pool::new(Trust::Local),
            settings: Mutex::default(),
            names: Mutex::default(),
            listing: Default::default(),
            destinations: Mutex::default(),
        }
    }

    pub(crate) async fn cluster(&self) -> Result<Cluster> {
        let access = match &self.login {
            Login::Pod => pod_access()?,
            Login::Given(access) => access.clone(),
        };
        Cluster::connect(&self.pool, access).await
    }

    /// kapp-controller's settings for outgoing connections, if any. The last ones hold while they cannot be read.
    pub(crate) async fn network(&self) -> Result<Option<Network>> {
        let last = match lock(&self.settings).as_mut() {
            Some((tried, network)) if tried.elapsed() < SETTINGS_TIME => return Ok(network.clone()),
            Some((tried, network)) => {
                // So only this command waits for the API server.
                *tried = Instant::now();
                Some(network.clone())
            }
            None => None,
        };
        let Some(last) = last else { return self.read_network().await };
        let read = tokio::time::timeout(REFRESH_TIME, self.read_network()).await;
        Ok(read.unwrap_or_else(|_| Err(Error::new("the API server does not answer"))).unwrap_or_else(|error| {
            tracing::warn!("keeping kapp-controller's last configuration: {error}");
            last
        }))
    }

    async fn read_network(&self) -> Result<Option<Network>> {
        let (cluster, name) = (self.cluster().await?, network::CONFIG_NAME);
        let config = match cluster.reference(Kind::Secret, &self.namespace, name).await? {
            None => cluster.reference(Kind::ConfigMap, &self.namespace, name).await?,
            secret => secret,
        };
        let network = config.as_ref().map(network::from_config);
        *lock(&self.settings) = Some((Instant::now(), network.clone()));
        Ok(network)
    }

    /// The App of a reconcile, as it was when a step first needed it.
    pub(crate) async fn app_of(&self, reconcile: Option<&Reconcile>) -> Result<Arc<Value>> {
        let reconcile = reconcile.ok_or_else(|| {
            Error::new("the host did not see this App's fetch, so it does not know the App")
                .help("if the host has just started, the next reconcile will work")
        })?;
        if let Some(app) = reconcile.object.get() {
            return Ok(app.clone());
        }
        let missing = || Error::new("function steps run only for an App, and none has this command's UID");
        let app = self.app(&reconcile.metadata.uid).await?.ok_or_else(missing)?;
        Ok(reconcile.object.get_or_init(|| Arc::new(app)).clone())
    }

    /// Apps are read on demand, since a watch would cost the host every status update of every App.
    pub(crate) async fn app(&self, uid: &str) -> Result<Option<Value>> {
        let Some((namespace, name)) = self.name_of(reconcile::Kind::App, uid).await? else { return Ok(None) };
        let app = self.cluster().await?.get(&app_path(&namespace, &name)?).await.context("reading the App")?;
        Ok(app.filter(|app| app["metadata"]["uid"] == uid))
    }

    /// An object's namespace and name. The API server cannot select by UID, so an unknown one takes a list.
    pub(crate) async fn name_of(&self, kind: reconcile::Kind, uid: &str) -> Result<Option<(String, String)>> {
        let known = || lock(&self.names).get(&kind)?.get(uid).cloned();
        if let Some(name) = known() {
            return Ok(Some(name));
        }
        let _turn = tokio::time::timeout(SHARED_LIST_TIME, self.listing.lock()).await;
        if let Some(name) = known() {
            return Ok(Some(name));
        }
        let (group, name, plural) = match kind {
            reconcile::Kind::App => ("kappctrl.k14s.io", "App", "apps"),
            reconcile::Kind::PackageRepository => ("packaging.carvel.dev", "PackageRepository", "packagerepositories"),
        };
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1alpha1", name), plural);
        let api = Api::<DynamicObject>::all_with(self.cluster().await?.client().clone(), &resource);
        let list = tokio::time::timeout(LIST_TIME, api.list_metadata(&ListParams::default())).await;
        let listing = || format!("listing {plural}");
        let list = list.with_context(listing)?.with_context(listing)?.into_iter().map(|object| object.metadata);
        let names: Names = list.filter_map(|it| Some((it.uid?, (it.namespace?, it.name?)))).collect();
        let name = names.get(uid).cloned();
        lock(&self.names).insert(kind, names);
        Ok(name)
    }

    /// The Apps of all namespaces that pass a test.
    pub(crate) async fn apps_where(&self, test: fn(&Value) -> bool) -> Result<Vec<pkgfn_sdk::App>> {
        let (cluster, mut found, mut from) = (self.cluster().await?, Vec::new(), String::new());
        loop {
            let page =
                cluster.get(&format!("{APPS}/apps?limit={PAGE_SIZE}&continue={from}")).await?.unwrap_or_default();
            found.extend(page["items"].as_array().into_iter().flatten().filter(|app| test(app)).map(metadata));
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(found),
                Some(token) => from = segment(token)?,
            }
        }
    }

    /// kapp-controller reconciles at once an App whose status is behind its spec. Returns whether the App exists.
    pub(crate) async fn request_reconcile(&self, app: &pkgfn_sdk::App) -> Result<bool> {
        let path = format!("{}/status", app_path(&app.namespace, &app.name)?);
        let patch = json!({"status": {"observedGeneration": 0}});
        let patched = self.cluster().await?.send(Method::PATCH, &path, Some(&patch)).await?;
        Ok(patched.is_some_and(|patched| patched["metadata"]["uid"] == app.uid.as_str()))
    }

    /// Where an App is deployed, with its own credentials.
    pub(crate) async fn destination(&self, app: &App, object: &Value) -> Result<Destination> {
        if app.service_account.is_none() && app.cluster.is_none() {
            return Err(Error::new("the App names neither a service account nor a cluster"));
        }
        let key = destination_key(object);
        if let Some((_, kept)) =
            lock(&self.destinations).get(&key).filter(|(made, _)| made.elapsed() < DESTINATION_TIME)
        {
            return Ok(kept.clone());
        }
        let mut surroundings = Surroundings { is_bridged: true, ..Surroundings::default() };
        surroundings.connect(app, self.cluster().await?, pkgfn_runner::Login::ServiceAccount, &self.pool).await?;
        let destination = surroundings.destination.ok_or_else(|| Error::new("the App has no cluster"))?;
        let mut destinations = lock(&self.destinations);
        destinations.retain(|_, (made, _)| made.elapsed() < DESTINATION_TIME);
        destinations.insert(key, (Instant::now(), destination.clone()));
        Ok(destination)
    }

    /// After a failure, which a new token might mend.
    pub(crate) fn forget_destination(&self, object: &Value) {
        lock(&self.destinations).remove(&destination_key(object));
    }
}

fn app_path(namespace: &str, name: &str) -> Result<String> {
    Ok(format!("{APPS}/namespaces/{}/apps/{}", segment(namespace)?, segment(name)?))
}

/// What functions are told of an App.
pub(crate) fn metadata(object: &Value) -> pkgfn_sdk::App {
    let field = |name: &str| &object["metadata"][name];
    pkgfn_sdk::App {
        name: read(field("name")),
        namespace: read(field("namespace")),
        uid: read(field("uid")),
        labels: read(field("labels")),
        annotations: read(field("annotations")),
    }
}

pub(crate) fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

fn destination_key(app: &Value) -> String {
    format!("{}/{}", app["metadata"]["uid"], app["metadata"]["generation"])
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
