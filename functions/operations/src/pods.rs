//! Finds what is left in the cluster of a resource that is held: its objects, and its Pods.

use std::collections::BTreeMap;

use pkgfn_sdk::{Document, Query, Result};
use serde_json::Value;

use crate::scene::Scene;
use crate::workload;

const CONTROLLERS: [&str; 7] =
    ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"];
/// How many owners may stand between a custom resource and its Pods. Each takes a round of observation.
const OWNERS_BETWEEN: usize = 3;

/// A resource that is held at zero or left out.
pub(crate) struct Subject<'a> {
    api_version: &'a str,
    kind: &'a str,
    /// Where the applier puts it.
    namespace: &'a str,
    name: &'a str,
    /// `None` if the templates have dropped it since.
    rendered: Option<&'a Document>,
    is_left_out: bool,
}

/// How to tell a subject's Pods from others.
enum Search {
    /// Kubernetes' own controllers put their names in their Pods' owners.
    OwnerName,
    /// A custom workload says which labels its Pods have.
    Selector,
    /// Any other custom resource may have an operator that makes Pods.
    OwnerChain,
}

impl<'a> Subject<'a> {
    pub fn rendered(scene: &'a Scene<'_>, document: &'a Document, is_left_out: bool) -> Self {
        let (api_version, kind, name) = (document.text("/apiVersion"), document.kind(), document.name());
        let namespace = scene.live_namespace(scene.rendered_namespace(document));
        Self { api_version, kind, namespace, name, rendered: Some(document), is_left_out }
    }

    pub fn recorded(scene: &'a Scene<'_>, key: &'a str, api_version: &'a str, is_left_out: bool) -> Option<Self> {
        let (namespace, rest) = key.split_once('/')?;
        let (kind, name) = rest.split_once('/')?;
        let mut namesakes = scene.rendered.iter().filter(|document| document.name() == name);
        let rendered = namesakes.find(|document| workload::key(scene, document) == key);
        Some(Self { api_version, kind, namespace: scene.live_namespace(namespace), name, rendered, is_left_out })
    }

    fn may_have_versions(&self) -> bool {
        self.rendered.is_none_or(workload::is_versioned)
    }

    fn is_named(&self, name: &str) -> bool {
        let version = name.strip_prefix(self.name).and_then(|rest| rest.strip_prefix("-ver-"));
        name == self.name || self.may_have_versions() && version.is_some_and(|number| number.parse::<u64>().is_ok())
    }

    /// Whether an owner reference names this resource, or the ReplicaSet or Job that it made.
    fn is_behind(&self, owner: &Value) -> bool {
        let (kind, name) = (text(&owner["kind"]), text(&owner["name"]));
        match (self.kind, kind) {
            ("Deployment", "ReplicaSet") | ("CronJob", "Job") => {
                name.rsplit_once('-').is_some_and(|(stem, _)| self.is_named(stem))
            }
            _ => kind == self.kind && self.is_named(name),
        }
    }

    /// `None` for a kind that has no Pods.
    fn search(&self, live: &[Document]) -> Option<(Search, Query)> {
        let is_built_in = !group(self.api_version).contains('.') || group(self.api_version).ends_with(".k8s.io");
        // In what cannot be scaled, such as a monitor, a selector is about somebody else's Pods.
        let has_own_pods = |document: &&Document| is_built_in || workload::is_scalable(document);
        let model = live.last().or(self.rendered).filter(|_| !self.may_have_versions()).filter(has_own_pods);
        let selector = model.map_or(&Value::Null, |model| &model["spec"]["selector"]);
        let labels = selector.get("matchLabels").unwrap_or(selector).as_object().into_iter().flatten();
        let pods = query(self.namespace, labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
        match is_built_in {
            true => CONTROLLERS.contains(&self.kind).then_some((Search::OwnerName, pods)),
            false if pods.labels.is_empty() => Some((Search::OwnerChain, pods)),
            false => Some((Search::Selector, pods)),
        }
    }
}

/// Each subject's live objects. A versioned one can have several.
pub(crate) fn live(scene: &Scene<'_>, subjects: &[Subject<'_>]) -> Result<Vec<Vec<Document>>> {
    let query = |subject: &Subject<'_>| {
        let name = if subject.may_have_versions() { "" } else { subject.name };
        scene.query(subject.api_version, subject.kind, Some(subject.namespace), name)
    };
    let mut answers = scene.context.observe_all(&subjects.iter().map(query).collect::<Vec<_>>())?;
    for (subject, objects) in subjects.iter().zip(&mut answers) {
        objects.retain(|object| subject.is_named(object.name()));
    }
    Ok(answers)
}

/// The first subject that is still there or may still have a process running, in words that follow "waiting for".
pub(crate) fn awaited(scene: &Scene<'_>, subjects: &[Subject<'_>]) -> Result<Option<String>> {
    let objects = live(scene, subjects)?;
    let searches = subjects.iter().zip(&objects).filter_map(|(subject, live)| Some((subject, subject.search(live)?)));
    let searches: Vec<_> = searches.collect();
    // A status stops counting a Pod as soon as it is told to end, while it can still write.
    let queries: Vec<_> = searches.iter().map(|(_, (_, query))| query.clone()).collect();
    let (mut running, mut trails) = (None, Vec::new());
    for ((subject, (search, query)), pods) in searches.iter().zip(scene.context.observe_all(&queries)?) {
        for pod in pods.iter().filter(|pod| may_run(pod)) {
            let mut owners = owners(pod);
            let is_own = match search {
                _ if owners.clone().any(|owner| subject.is_behind(owner)) => true,
                // An orphan, as after `kubectl delete --cascade=orphan`.
                Search::OwnerName => {
                    owners.next().is_none() && !query.labels.is_empty() && pod.name().starts_with(subject.name)
                }
                _ if owners.clone().any(|owner| is_rendered(scene, subject.namespace, owner)) => false,
                Search::Selector => true,
                Search::OwnerChain => {
                    trails.extend(owners.map(|owner| (*subject, owner.clone())));
                    false
                }
            };
            running = running.or(is_own.then_some(*subject));
        }
    }
    let running = running.or(follow_owners(scene, trails)?);
    let is_up = |(subject, live): &(&Subject<'_>, &Vec<Document>)| {
        live.iter().any(|object| subject.is_left_out || workload::is_up(object))
    };
    Ok(match subjects.iter().zip(&objects).find(is_up) {
        Some((Subject { kind, name, is_left_out: true, .. }, _)) => Some(format!("{kind} `{name}` to go")),
        up => up.map(|(subject, _)| subject).or(running).map(|one| format!("{} `{}` to stop", one.kind, one.name)),
    })
}

/// Follows Pods' owners upwards, each in search of a subject, and returns one that is reached.
fn follow_owners<'a>(scene: &Scene<'_>, mut trails: Vec<(&'a Subject<'a>, Value)>) -> Result<Option<&'a Subject<'a>>> {
    let mut reached = None;
    for _ in 0..OWNERS_BETWEEN {
        trails.retain(|(subject, owner)| {
            ["apps", "batch", group(subject.api_version)].contains(&group(text(&owner["apiVersion"])))
        });
        let list = |(subject, owner): &(&Subject<'_>, Value)| {
            scene.query(text(&owner["apiVersion"]), text(&owner["kind"]), Some(subject.namespace), "")
        };
        let mut queries = Vec::new();
        for query in trails.iter().map(list) {
            if !queries.contains(&query) {
                queries.push(query);
            }
        }
        let objects = scene.context.observe_all(&queries)?.concat();
        for (subject, owner) in std::mem::take(&mut trails) {
            match objects.iter().find(|object| object["metadata"]["uid"] == owner["uid"]) {
                Some(object) if !owners(object).any(|next| subject.is_behind(next)) => {
                    trails.extend(owners(object).map(|next| (subject, next.clone())));
                }
                // Nothing says whose Pod it was once its owner is deleted, and it is about to stop.
                _ => reached = reached.or(Some(subject)),
            }
        }
    }
    Ok(reached)
}

/// Whether an owner reference names a resource of the app, which is then no operator's doing.
fn is_rendered(scene: &Scene<'_>, namespace: &str, owner: &Value) -> bool {
    let mut resources = scene.rendered.iter().map(|document| Subject::rendered(scene, document, false));
    resources.any(|resource| resource.namespace == namespace && resource.is_behind(owner))
}

pub(crate) fn query<'a>(namespace: &str, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Query {
    let labels: BTreeMap<_, _> = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    Query { api_version: "v1".into(), kind: "Pod".into(), namespace: namespace.into(), name: String::new(), labels }
}

/// Whether a Pod may have a process running, now or later.
pub(crate) fn may_run(pod: &Document) -> bool {
    !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

fn owners(object: &Document) -> impl Iterator<Item = &Value> + Clone {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten()
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
