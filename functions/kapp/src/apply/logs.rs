//! Shows the logs of the app's Pods during a deploy, for those that ask with `deploy-logs`.

use std::collections::{BTreeSet, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{FuturesUnordered, StreamExt};
use kube::api::{ListParams, LogParams};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Applier;
use crate::cluster::Kind;
use crate::keys;
use crate::object::Live;
use crate::plan::Change;
use crate::value::{items, text};

const POLL: Duration = Duration::from_secs(1);
/// How long logs may go on after the last change, so that a failed Job's last words are heard.
const LINGER: Duration = Duration::from_secs(1);
const MOST_STREAMS: usize = 32;

impl Applier {
    pub(super) async fn with_pod_logs<T>(&self, changes: &[Arc<Change>], work: impl Future<Output = T>) -> T {
        let settings = &self.call.settings;
        let subjects =
            changes.iter().filter(|change| settings.logs && !change.removes()).map(|change| change.subject());
        let asking =
            subjects.filter(|object| !object.id.namespace.is_empty() && (settings.all_logs || asks(&object.body())));
        let namespaces: BTreeSet<&str> = asking.map(|object| object.id.namespace.as_str()).collect();
        if namespaces.is_empty() {
            return work.await;
        }
        let existing = self.pods(&namespaces).await.iter().map(|pod| pod.uid().to_owned()).collect();
        let finished = Notify::new();
        let mut logs = pin!(self.follow_pods(&namespaces, &existing, &finished));
        let mut work = pin!(work);
        let outcome = tokio::select! {
            outcome = &mut work => outcome,
            () = &mut logs => return work.await,
        };
        finished.notify_one();
        let _ = timeout(LINGER, logs).await;
        outcome
    }

    async fn follow_pods(&self, namespaces: &BTreeSet<&str>, existing: &HashSet<String>, finished: &Notify) {
        let mut streams = FuturesUnordered::<BoxFuture<()>>::new();
        let mut followed = HashSet::new();
        let mut last_round = false;
        while !last_round && self.call.output.has_room_for_pod_logs() {
            let mut pause = pin!(sleep(POLL));
            last_round = loop {
                tokio::select! {
                    () = &mut pause => break false,
                    () = finished.notified() => break true,
                    Some(()) = streams.next() => {}
                }
            };
            for pod in self.pods(namespaces).await {
                let existed = existing.contains(pod.uid());
                for container in self.containers_to_show(&pod, existed) {
                    let name = text(&container["name"]).to_owned();
                    let run = (pod.uid().to_owned(), name.clone(), container["restartCount"].as_i64());
                    if streams.len() < MOST_STREAMS && followed.insert(run) {
                        streams.push(
                            self.follow_container(pod.id.namespace.clone(), pod.id.name.clone(), name, existed).boxed(),
                        );
                    }
                }
            }
        }
        while streams.next().await.is_some() {}
    }

    /// The statuses of the containers that have started, if `pod` wants its logs shown.
    fn containers_to_show<'a>(&self, pod: &'a Live, existed: bool) -> Vec<&'a Value> {
        let wanted = match pod.annotation(keys::LOGS) {
            Some("" | "for-new") => !existed,
            Some("for-existing") => existed,
            choice => choice == Some("for-new-or-existing"),
        };
        let names = pod.annotation(keys::LOGS_CONTAINERS).unwrap_or_default();
        let status = pod.status();
        let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
        containers
            .filter(|container| (wanted || self.call.settings.all_logs) && container["state"]["waiting"].is_null())
            .filter(|container| names.is_empty() || names.split(',').any(|name| container["name"] == name.trim()))
            .collect()
    }

    async fn follow_container(&self, namespace: String, pod: String, container: String, existed: bool) {
        let (output, tail_lines) = (&self.call.output, existed.then_some(10));
        let options =
            LogParams { container: Some(container.clone()), follow: true, tail_lines, ..LogParams::default() };
        match self.call.api.follow(Kind::known("v1", "Pod").requests(&namespace).logs(&pod, &options)).await {
            Err(error) => output.warn(format_args!("cannot show the logs of pod/{pod}: {}", error.message)),
            Ok(mut lines) => {
                while output.has_room_for_pod_logs()
                    && let Some(line) = lines.next().await
                {
                    output.pod_log(format_args!(
                        "logs | {pod} > {container} | {}",
                        String::from_utf8_lossy(&line).trim_end()
                    ));
                }
            }
        }
    }

    async fn pods(&self, namespaces: &BTreeSet<&str>) -> Vec<Live> {
        let (kind, selector) = (Kind::known("v1", "Pod"), ListParams::default().labels(&self.label.to_string()));
        let mut pods = Vec::new();
        for namespace in namespaces {
            match self.call.api.list_once(&kind, namespace, &selector).await {
                Ok(listing) => pods.extend(listing.objects),
                Err(error) => self.call.output.warn(format_args!("cannot show Pod logs: {}", error.message)),
            }
        }
        pods
    }
}

/// Whether the annotation is anywhere in `value`, since any kind may have a Pod template.
fn asks(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(key, child)| key == keys::LOGS || asks(child)),
        Value::Array(items) => items.iter().any(asks),
        _ => false,
    }
}
