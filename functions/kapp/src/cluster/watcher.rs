//! Follows objects by watch: one for each kind and namespace, however many of its objects are awaited.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ListParams, WatchParams};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::kind::Kind;
use crate::call::Call;
use crate::object::{AppLabel, Live};
use crate::value::{take, text};

/// A watch is started anew after this long, in case it has died in silence.
const WATCH_TIME: Duration = Duration::from_mins(2);

/// The latest that a watch has shown of one object.
#[derive(Clone, Default)]
pub enum Observed {
    /// The watcher has not listed yet, or cannot.
    #[default]
    Unknown,
    /// It was not in the list, though it may have been created since.
    Absent,
    Present(Arc<Live>),
    /// It was deleted, or lost the label, in this state.
    Removed(Arc<Live>),
}

/// The path of a collection, and the selector unless that is the app's label.
type Query = (String, Option<String>);

/// The watches of one call. Dropping this ends them.
pub struct Watchers {
    call: Arc<Call>,
    label: AppLabel,
    by_query: Mutex<HashMap<Query, Arc<Watcher>>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Watchers {
    pub fn new(call: Arc<Call>, label: AppLabel) -> Self {
        Self { call, label, by_query: Mutex::default(), tasks: Mutex::default() }
    }

    pub fn subscribe(&self, kind: &Arc<Kind>, object: &Live) -> watch::Receiver<Observed> {
        let id = &object.id;
        let selector = match self.label.marks(object) {
            true => ListParams::default().labels(&self.label.to_string()),
            false => ListParams::default().fields(&format!("metadata.name={}", id.name)),
        };
        let mut watchers = self.by_query.lock();
        let query = (kind.requests(&id.namespace).url_path, selector.field_selector.clone());
        let watcher = watchers.entry(query).or_insert_with(|| {
            let watcher = Arc::new(Watcher {
                kind: kind.clone(),
                namespace: id.namespace.clone(),
                selector,
                store: Mutex::default(),
            });
            self.tasks.lock().spawn(watcher.clone().run(self.call.clone()));
            watcher
        });
        watcher.store.lock().of(&id.name).subscribe()
    }
}

struct Watcher {
    kind: Arc<Kind>,
    namespace: String,
    selector: ListParams,
    store: Mutex<Store>,
}

#[derive(Default)]
struct Store {
    by_name: HashMap<String, watch::Sender<Observed>>,
    /// The state of every object that has no entry.
    others: Observed,
}

impl Store {
    fn of(&mut self, name: &str) -> &watch::Sender<Observed> {
        self.by_name.entry(name.to_owned()).or_insert_with(|| watch::Sender::new(self.others.clone()))
    }

    fn reset(&mut self, objects: Vec<Live>, others: Observed) {
        let mut listed: HashMap<_, _> =
            objects.into_iter().map(|live| (live.id.name.clone(), Arc::new(live))).collect();
        for (name, sender) in &self.by_name {
            let latest = listed.remove(name).map_or_else(|| others.clone(), Observed::Present);
            // Saying again that there is nothing to see would put off the subscriber's own polling.
            sender.send_if_modified(|old| {
                let repeated = discriminant(old) == discriminant(&latest) && !matches!(latest, Observed::Present(_));
                *old = latest;
                !repeated
            });
        }
        self.by_name.extend(listed.into_iter().map(|(name, live)| (name, watch::Sender::new(Observed::Present(live)))));
        self.others = others;
    }
}

impl Watcher {
    /// For an account that may list but not watch, this amounts to polling.
    async fn run(self: Arc<Self>, call: Arc<Call>) {
        loop {
            match call.api.list(&self.kind, &self.namespace, &self.selector).await {
                Ok(listing) => {
                    self.store.lock().reset(listing.objects, Observed::Absent);
                    let _ = timeout(WATCH_TIME, self.watch(&call, &listing.resource_version)).await;
                }
                Err(_) => self.store.lock().reset(Vec::new(), Observed::Unknown),
            }
            sleep(call.settings.wait_interval).await;
        }
    }

    async fn watch(&self, call: &Call, since: &str) -> Option<()> {
        let ListParams { label_selector, field_selector, .. } = self.selector.clone();
        let options = WatchParams { label_selector, field_selector, ..WatchParams::default().disable_bookmarks() };
        let mut lines = call.api.follow(self.kind.requests(&self.namespace).watch(&options, since)).await.ok()?;
        loop {
            let mut event = call.api.parse(&lines.next().await?).ok()?;
            let live = Arc::new(call.api.live(take(&mut event, "object")?).ok()?);
            let observed = match text(&event["type"]) {
                "ADDED" | "MODIFIED" => Observed::Present(live.clone()),
                "DELETED" => Observed::Removed(live.clone()),
                _ => return None,
            };
            self.store.lock().of(&live.id.name).send_replace(observed);
        }
    }
}
