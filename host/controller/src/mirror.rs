//! Copies of cluster objects, kept current by watches.

use std::collections::BTreeMap;
use std::mem;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use pkgfn_sdk::{Error, Result};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::api::{Api, Kind};

/// Objects by name. Where they come from many namespaces, by `NAMESPACE/NAME`.
pub type Objects = BTreeMap<String, Arc<Value>>;

/// Starts mirrors, and tells when any of them changes.
pub struct Mirrors {
    api: Api,
    pub changes: watch::Sender<()>,
}

impl Mirrors {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), changes: watch::Sender::new(()) }
    }

    /// Mirrors the objects that match a label selector, which may be empty.
    pub fn labelled(&self, kind: Kind, selector: &str) -> Mirror {
        self.start(kind, watcher::Config::default().labels(selector), |object| object)
    }

    /// Mirrors one object.
    pub fn named(&self, kind: Kind, name: &str) -> Mirror {
        self.start(kind, watcher::Config::default().fields(&format!("metadata.name={name}")), |object| object)
    }

    /// Mirrors only what `keep` takes from each object. A change to the rest wakes nobody.
    pub fn reduced(&self, kind: Kind, keep: fn(Value) -> Value) -> Mirror {
        self.start(kind, watcher::Config::default().page_size(50), keep)
    }

    fn start(&self, kind: Kind, config: watcher::Config, keep: fn(Value) -> Value) -> Mirror {
        let (group, version) = kind.api_version.split_once('/').unwrap_or(("", kind.api_version));
        let resource = ApiResource::from_gvk_with_plural(
            &kube::api::GroupVersionKind::gvk(group, version, kind.name),
            kind.plural,
        );
        let objects = match kind.is_local {
            true => kube::Api::namespaced_with(self.api.client.clone(), &self.api.namespace, &resource),
            false => kube::Api::all_with(self.api.client.clone(), &resource),
        };
        let state = Arc::<Mutex<State>>::default();
        let (shared, changes) = (state.clone(), self.changes.clone());
        let task = tokio::spawn(async move {
            let mut events = pin!(watcher(objects, config).default_backoff());
            while let Some(event) = events.next().await {
                if lock(&shared).update(kind, event, keep) {
                    changes.send_replace(());
                }
            }
        });
        Mirror { state, task: task.abort_handle() }
    }
}

/// The objects of one kind. While the API server is away they stay as they were last seen.
pub struct Mirror {
    state: Arc<Mutex<State>>,
    task: AbortHandle,
}

impl Mirror {
    /// Whether the objects have been read once. It fails while the last try at that has.
    pub fn is_filled(&self) -> Result<bool> {
        let state = lock(&self.state);
        state.error.clone().filter(|_| !state.is_filled).map_or(Ok(state.is_filled), Err)
    }

    pub fn get(&self, key: &str) -> Option<Arc<Value>> {
        lock(&self.state).objects.get(key).cloned()
    }

    pub fn all(&self) -> Objects {
        lock(&self.state).objects.clone()
    }

    /// The objects with a label of this value.
    pub fn with_label(&self, key: &str, value: &str) -> Vec<Arc<Value>> {
        lock(&self.state)
            .objects
            .values()
            .filter(|object| object["metadata"]["labels"][key] == value)
            .cloned()
            .collect()
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Default)]
struct State {
    objects: Objects,
    /// The list that is being read, which replaces `objects` when it is whole.
    listed: Objects,
    is_filled: bool,
    error: Option<Error>,
}

impl State {
    /// Returns whether anything changed.
    fn update(
        &mut self,
        kind: Kind,
        event: watcher::Result<watcher::Event<DynamicObject>>,
        keep: fn(Value) -> Value,
    ) -> bool {
        let entry = |DynamicObject { mut metadata, mut data, .. }| {
            let name = metadata.name.clone().unwrap_or_default();
            let key = match &metadata.namespace {
                Some(namespace) if !kind.is_local => format!("{namespace}/{name}"),
                _ => name,
            };
            metadata.managed_fields = None;
            data["metadata"] = json!(metadata);
            (key, Arc::new(keep(data)))
        };
        match event {
            Ok(watcher::Event::Init) => self.listed.clear(),
            Ok(watcher::Event::InitApply(object)) => self.listed.extend([entry(object)]),
            Ok(watcher::Event::InitDone) => {
                (self.objects, self.is_filled) = (mem::take(&mut self.listed), true);
                return true;
            }
            Ok(watcher::Event::Apply(object)) => {
                let (key, object) = entry(object);
                return self.objects.insert(key, object.clone()) != Some(object);
            }
            Ok(watcher::Event::Delete(object)) => return self.objects.remove(&entry(object).0).is_some(),
            Err(error) => {
                let error = Error::from(error).context(format_args!("watching {}", kind.plural));
                tracing::warn!("{error}");
                self.error = Some(error);
                return !self.is_filled;
            }
        }
        false
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
