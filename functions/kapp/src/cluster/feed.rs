//! Follows objects by watch: one for each kind and namespace, however many of its objects are awaited.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api::{Kind, query};
use crate::call::Call;
use crate::object::{AppLabel, Live};
use crate::value::{take, text};

/// A watch is started anew after this long, in case it has died in silence.
const WATCH_TIME: Duration = Duration::from_mins(2);

/// The latest news of one object.
#[derive(Clone, Default)]
pub enum Sighting {
    /// The feed has not listed yet, or cannot.
    #[default]
    Unknown,
    /// It was not in the list, though it may have been created since.
    Absent,
    Present(Arc<Live>),
    /// It was deleted, or lost the label, in this state.
    Departed(Arc<Live>),
}

/// The watches of one call. Dropping this ends them.
pub struct Feeds {
    call: Arc<Call>,
    label: AppLabel,
    by_path: Mutex<HashMap<String, Arc<Feed>>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Feeds {
    pub fn new(call: Arc<Call>, label: AppLabel) -> Self {
        Self { call, label, by_path: Mutex::default(), tasks: Mutex::default() }
    }

    pub fn subscribe(&self, kind: &Arc<Kind>, object: &Live) -> watch::Receiver<Sighting> {
        let id = &object.id;
        let selector = match self.label.marks(object) {
            true => query("labelSelector", &self.label),
            false => query("fieldSelector", format_args!("metadata.name={}", id.name)),
        };
        let mut feeds = lock(&self.by_path);
        let feed = feeds.entry(format!("{}?{selector}", kind.collection(&id.namespace))).or_insert_with(|| {
            let feed = Arc::new(Feed {
                kind: kind.clone(),
                namespace: id.namespace.clone(),
                selector,
                news: Mutex::default(),
            });
            lock(&self.tasks).spawn(feed.clone().run(self.call.clone()));
            feed
        });
        lock(&feed.news).of(&id.name).subscribe()
    }
}

struct Feed {
    kind: Arc<Kind>,
    namespace: String,
    selector: String,
    news: Mutex<News>,
}

#[derive(Default)]
struct News {
    by_name: HashMap<String, watch::Sender<Sighting>>,
    /// The news of every object that has no entry.
    others: Sighting,
}

impl News {
    fn of(&mut self, name: &str) -> &watch::Sender<Sighting> {
        self.by_name.entry(name.to_owned()).or_insert_with(|| watch::Sender::new(self.others.clone()))
    }

    fn reset(&mut self, objects: Vec<Live>, others: Sighting) {
        let mut listed: HashMap<_, _> =
            objects.into_iter().map(|live| (live.id.name.clone(), Arc::new(live))).collect();
        for (name, sender) in &self.by_name {
            let news = listed.remove(name).map_or_else(|| others.clone(), Sighting::Present);
            // Saying again that there is nothing to see would put off the subscriber's own polling.
            sender.send_if_modified(|old| {
                let repeated = discriminant(old) == discriminant(&news) && !matches!(news, Sighting::Present(_));
                *old = news;
                !repeated
            });
        }
        self.by_name.extend(listed.into_iter().map(|(name, live)| (name, watch::Sender::new(Sighting::Present(live)))));
        self.others = others;
    }
}

impl Feed {
    /// For an account that may list but not watch, this amounts to polling.
    async fn run(self: Arc<Self>, call: Arc<Call>) {
        loop {
            match call.api.list(&self.kind, &self.namespace, &self.selector).await {
                Ok(listing) => {
                    lock(&self.news).reset(listing.objects, Sighting::Absent);
                    let _ = timeout(WATCH_TIME, self.watch(&call, &listing.resource_version)).await;
                }
                Err(_) => lock(&self.news).reset(Vec::new(), Sighting::Unknown),
            }
            sleep(call.settings.wait_interval).await;
        }
    }

    async fn watch(&self, call: &Call, since: &str) -> Option<()> {
        let (collection, since) = (self.kind.collection(&self.namespace), query("resourceVersion", since));
        let mut lines = call.api.follow(format!("{collection}?watch=true&{}&{since}", self.selector)).await.ok()?;
        loop {
            let mut event = call.api.parse(&lines.next().await?).ok()?;
            let live = Arc::new(call.api.live(take(&mut event, "object")?).ok()?);
            let sighting = match text(&event["type"]) {
                "ADDED" | "MODIFIED" => Sighting::Present(live.clone()),
                "DELETED" => Sighting::Departed(live.clone()),
                _ => return None,
            };
            lock(&self.news).of(&live.id.name).send_replace(sighting);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
