//! The cluster that kapp-controller runs in, as the host sees it: its settings, and the App behind a command.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use pkgfn_kube::{Pool, Trust};
use pkgfn_runner::cluster::{Cluster, segment};
use pkgfn_runner::{App, Destination, Surroundings};
use pkgfn_sdk::proto::reference::Kind;
use pkgfn_sdk::{ClusterAccess, Error, Network, Result, ResultExt};
use serde_json::{Value, json};

use crate::network;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const SETTINGS_TIME: Duration = Duration::from_secs(10);
/// How long a command waits for new settings when there are old ones.
const REFRESH_TIME: Duration = Duration::from_secs(3);
/// Well within the life of a service account's token.
const DESTINATION_TIME: Duration = Duration::from_mins(30);
const LIST_TIME: Duration = Duration::from_secs(60);
/// How long a command waits for another's list of Apps, before it makes its own.
const SHARED_LIST_TIME: Duration = Duration::from_secs(2);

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
    /// The namespace and name of each App, by UID.
    names: Mutex<HashMap<String, (String, String)>>,
    /// Held during a list of Apps, so that those that are created together cost one list.
    listing: tokio::sync::Mutex<()>,
    reconciles: Mutex<HashMap<PathBuf, Reconcile>>,
    /// By an App's UID and generation.
    destinations: Mutex<HashMap<String, (Instant, Destination)>>,
}

struct Reconcile {
    uid: String,
    app: Option<Arc<Value>>,
}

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
            reconciles: Mutex::default(),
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

    /// Notes whose files a folder gets. Only the fetch command tells, and only in a way that no tenant can choose.
    pub(crate) fn begin(&self, folder: &Path, uid: &str) {
        let mut reconciles = lock(&self.reconciles);
        reconciles.retain(|folder, _| folder.exists());
        reconciles.insert(folder.into(), Reconcile { uid: uid.into(), app: None });
    }

    /// The App whose files are in a folder.
    pub(crate) async fn app_in(&self, folder: &Path) -> Result<Arc<Value>> {
        let uid = match lock(&self.reconciles).get(folder) {
            Some(Reconcile { app: Some(app), .. }) => return Ok(app.clone()),
            Some(Reconcile { uid, .. }) => uid.clone(),
            None => {
                return Err(Error::new("the host did not see this App's fetch, so it does not know the App")
                    .help("if the host has just started, the next reconcile will work"));
            }
        };
        let missing = || Error::new("function steps run only for an App, and none has this command's UID");
        let app = Arc::new(self.app(&uid).await?.ok_or_else(missing)?);
        lock(&self.reconciles).entry(folder.into()).and_modify(|reconcile| reconcile.app = Some(app.clone()));
        Ok(app)
    }

    /// Apps are read on demand, since a watch would cost the host every status update of every App.
    pub(crate) async fn app(&self, uid: &str) -> Result<Option<Value>> {
        let cluster = self.cluster().await?;
        let Some((namespace, name)) = self.name_of(&cluster, uid).await? else { return Ok(None) };
        let path =
            format!("/apis/kappctrl.k14s.io/v1alpha1/namespaces/{}/apps/{}", segment(&namespace)?, segment(&name)?);
        Ok(cluster.get(&path).await.context("reading the App")?.filter(|app| app["metadata"]["uid"] == uid))
    }

    /// An App's namespace and name. The API server cannot select by UID, so an unknown one takes a list.
    async fn name_of(&self, cluster: &Cluster, uid: &str) -> Result<Option<(String, String)>> {
        let known = || lock(&self.names).get(uid).cloned();
        if let Some(name) = known() {
            return Ok(Some(name));
        }
        let _turn = tokio::time::timeout(SHARED_LIST_TIME, self.listing.lock()).await;
        if let Some(name) = known() {
            return Ok(Some(name));
        }
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kappctrl.k14s.io", "v1alpha1", "App"));
        let apps = Api::<DynamicObject>::all_with(cluster.client().clone(), &kind);
        let list = tokio::time::timeout(LIST_TIME, apps.list_metadata(&ListParams::default())).await;
        let list = list.context("listing Apps")?.context("listing Apps")?.into_iter().map(|app| app.metadata);
        let names: HashMap<_, _> = list.filter_map(|app| Some((app.uid?, (app.namespace?, app.name?)))).collect();
        let name = names.get(uid).cloned();
        *lock(&self.names) = names;
        Ok(name)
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

fn destination_key(app: &Value) -> String {
    format!("{}/{}", app["metadata"]["uid"], app["metadata"]["generation"])
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
