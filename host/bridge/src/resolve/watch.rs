//! One watch of the metadata of all Apps, and one of all PackageInstalls. No command shows their labels and
//! annotations, and asking for them would cost each reconcile two requests.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use kube::api::{ApiResource, GetParams, ListParams, ObjectMeta};
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use pkgfn_planner::{DeployAnnotations, metadata, mode};
use pkgfn_runner::cluster::{Cluster, objects};
use pkgfn_sdk::{Result, ResultExt};
use pkgfn_yaml::json::items;
use serde::Deserialize;
use tokio::sync::Notify;

use super::metadata::Metadata;

/// Between the starts of two tries. Meanwhile each deploy asks for its own App, and modes stay as they are.
const WATCH_PAUSE: Duration = Duration::from_secs(10);

/// Starts a watch again whenever it fails.
pub async fn repeat<F: Future<Output = Result<()>>>(watch: impl Fn() -> F) {
    loop {
        let started = Instant::now();
        if let Err(error) = watch().await {
            tracing::warn!("{error}");
        }
        tokio::time::sleep(WATCH_PAUSE.saturating_sub(started.elapsed())).await;
    }
}

/// The objects of one kind, by namespace and name. It is empty while the watch is down.
pub struct Watched {
    resource: ApiResource,
    entries: Mutex<HashMap<(String, String), Entry>>,
    is_whole: AtomicBool,
}

/// As much of an object as the host needs.
#[derive(Clone, Default, PartialEq)]
pub struct Entry {
    pub uid: String,
    pub generation: Option<i64>,
    pub is_deleting: bool,
    /// Its label.
    pub mode: Option<String>,
    pub annotations: DeployAnnotations,
    /// The name and UID of the PackageInstall that owns it.
    pub install: Option<(String, String)>,
}

impl From<ObjectMeta> for Entry {
    fn from(metadata: ObjectMeta) -> Self {
        let ObjectMeta { uid, generation, labels, annotations, owner_references, deletion_timestamp, .. } = metadata;
        let owner = owner_references.into_iter().flatten().find(|owner| owner.kind == "PackageInstall");
        Self {
            uid: uid.unwrap_or_default(),
            generation,
            is_deleting: deletion_timestamp.is_some(),
            mode: labels.and_then(|mut labels| labels.remove(mode::LABEL)),
            annotations: DeployAnnotations::of(&annotations.unwrap_or_default()),
            install: owner.map(|owner| (owner.name, owner.uid)),
        }
    }
}

impl Watched {
    pub fn new(resource: ApiResource) -> Self {
        Self { resource, entries: Mutex::default(), is_whole: false.into() }
    }

    /// Keeps the entries current until the watch fails, as it does when the host's token has run out.
    pub async fn follow(&self, cluster: &Cluster, changed: &Notify) -> Result<()> {
        let api = Api::<Metadata>::all_with(cluster.client(), &self.resource);
        let followed = pin!(watcher(api, Config::default()).try_for_each(|event| {
            let key = |object: &Metadata| (object.namespace().unwrap_or_default(), object.name_any());
            let mut entries = self.entries.lock();
            let is_news = match event {
                Event::Init => {
                    self.is_whole.store(false, Ordering::Relaxed);
                    entries.clear();
                    false
                }
                Event::InitApply(it) | Event::Apply(it) => {
                    let (key, entry) = (key(&it), Entry::from(it.metadata));
                    entries.insert(key, entry.clone()) != Some(entry)
                }
                Event::Delete(object) => entries.remove(&key(&object)).is_some(),
                Event::InitDone => !self.is_whole.swap(true, Ordering::Relaxed),
            };
            if is_news {
                changed.notify_one();
            }
            std::future::ready(Ok(()))
        }));
        let result = followed.await;
        self.is_whole.store(false, Ordering::Relaxed);
        self.entries.lock().clear();
        result.with_context(|| format!("watching {}", self.resource.plural))
    }

    /// All the cluster's, or `None` while the watch is down.
    pub fn all(&self) -> Option<HashMap<(String, String), Entry>> {
        let entries = self.entries.lock();
        self.is_whole.load(Ordering::Relaxed).then(|| entries.clone())
    }

    /// An object that the watch has seen. A `uid` tells it from an earlier one of that name.
    pub fn get(&self, namespace: &str, name: &str, uid: &str) -> Option<Entry> {
        let entry = self.entries.lock().get(&(namespace.into(), name.into())).cloned();
        entry.filter(|entry| entry.uid == uid)
    }

    /// Whether one of this name, in any namespace, has annotations for its deploy.
    pub async fn any_annotated(&self, cluster: &Cluster, name: &str) -> Result<bool> {
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        let list =
            cluster.send(objects(&self.resource.api_version, &self.resource.plural, None)?.list_metadata(&named));
        let list = list.await.with_context(|| format!("listing {}", self.resource.plural))?.unwrap_or_default();
        let mut all = items(&list["items"]).map(|object| DeployAnnotations::of(&metadata(object).annotations));
        Ok(all.any(|annotations| annotations != DeployAnnotations::default()))
    }

    /// Asks for one that it has not.
    pub async fn read(&self, cluster: &Cluster, namespace: &str, name: &str) -> Result<Entry> {
        let objects = objects(&self.resource.api_version, &self.resource.plural, Some(namespace))?;
        let object = cluster.send(objects.get_metadata(name, &GetParams::default())).await;
        let object = object.with_context(|| format!("reading the {}", self.resource.kind))?;
        Ok(object.map(|object| ObjectMeta::deserialize(&object["metadata"])).transpose()?.unwrap_or_default().into())
    }
}
