//! Learns which kinds a cluster serves, and remembers it between calls.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join};
use http::StatusCode;
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use parking_lot::Mutex;
use pkgfn_kube::Fingerprint;
use serde::Deserialize;
use serde_json::Value;

use super::kind::Kind;
use super::transport::{Api, Request};
use crate::error::{Error, Result, error};
use crate::object::{GroupKind, split_api_version};
use crate::value::{items, text};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
/// How long an answer is used without asking again, if no call misses a kind in it.
const TRUSTED_FOR: Duration = Duration::from_mins(10);
const CLUSTERS: usize = 64;

/// The kinds under `/api`, and those under `/apis`.
#[derive(Clone, Default)]
pub struct Discovery([Arc<Index>; 2]);

#[derive(Default)]
struct Index {
    etag: Option<String>,
    /// The versions of each kind, the preferred one first.
    kinds: HashMap<GroupKind, Vec<Arc<Kind>>>,
    /// The API versions whose own server does not answer.
    failing: BTreeSet<String>,
}

/// Tells one answer from another, and keeps neither in memory.
pub struct DiscoveryId([Weak<Index>; 2]);

impl DiscoveryId {
    pub fn is(&self, discovery: &Discovery) -> bool {
        self.0.iter().zip(&discovery.0).all(|(own, other)| own.as_ptr() == Arc::as_ptr(other))
    }
}

impl Discovery {
    pub fn id(&self) -> DiscoveryId {
        DiscoveryId(self.0.each_ref().map(Arc::downgrade))
    }

    pub fn versions(&self, kind: &GroupKind) -> &[Arc<Kind>] {
        self.0.iter().find_map(|index| index.kinds.get(kind)).map_or(&[], Vec::as_slice)
    }

    pub fn kinds(&self) -> impl Iterator<Item = &GroupKind> {
        self.0.iter().flat_map(|index| index.kinds.keys())
    }

    pub fn failing(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|index| &index.failing).map(String::as_str)
    }
}

/// Discovery by cluster. Kubernetes gives every signed-in user the same answer, so tenants share it.
#[derive(Default)]
pub struct DiscoveryCache(Mutex<HashMap<Fingerprint, Entry>>);

struct Entry {
    discovery: Discovery,
    /// `None` once it is in doubt.
    checked: Option<Instant>,
}

impl DiscoveryCache {
    pub fn recent(&self, cluster: &Fingerprint) -> Option<Discovery> {
        let entries = self.0.lock();
        let entry = entries.get(cluster)?;
        (entry.checked?.elapsed() < TRUSTED_FOR).then(|| entry.discovery.clone())
    }

    pub fn expire(&self, cluster: &Fingerprint) {
        if let Some(entry) = self.0.lock().get_mut(cluster) {
            entry.checked = None;
        }
    }

    /// Asks the server, which sends nothing if nothing changed.
    pub async fn refresh(&self, cluster: &Fingerprint, api: &Api) -> Result<Discovery> {
        let Discovery([core, groups]) =
            self.0.lock().get(cluster).map(|entry| entry.discovery.clone()).unwrap_or_default();
        let indexes = try_join(fetch(api, "/api", core), fetch(api, "/apis", groups)).await;
        let discovery = Discovery(indexes.map_err(|cause| cause.at("discovering the cluster's APIs"))?.into());
        let mut entries = self.0.lock();
        if entries.len() >= CLUSTERS && !entries.contains_key(cluster) {
            let oldest = entries.iter().min_by_key(|(_, entry)| entry.checked).map(|(cluster, _)| *cluster);
            entries.retain(|cluster, _| Some(*cluster) != oldest);
        }
        entries.insert(*cluster, Entry { discovery: discovery.clone(), checked: Some(Instant::now()) });
        Ok(discovery)
    }
}

#[derive(Deserialize)]
struct Document {
    /// Absent from the answer of a server that has no aggregated discovery.
    items: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Value,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Resource>,
}

/// One kind, in either form of discovery.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    #[serde(alias = "name")]
    resource: String,
    response_kind: Option<ResponseKind>,
    kind: String,
    scope: String,
    namespaced: bool,
    verbs: Option<Vec<String>>,
    subresources: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

async fn fetch(api: &Api, root: &str, known: Arc<Index>) -> Result<Arc<Index>> {
    let mut request = http::Request::get(root).header(ACCEPT, AGGREGATED);
    if let Some(etag) = &known.etag {
        request = request.header(IF_NONE_MATCH, etag);
    }
    let response = api.send(&request.body(Vec::new()).map_err(|cause| error!("{cause}"))?.into()).await?;
    if response.status() == StatusCode::NOT_MODIFIED {
        return Ok(known);
    }
    let Some(groups) = parse::<Document>(response.body())?.items else {
        return fetch_each_version(api, root, &parse(response.body())?).await.map(Arc::new);
    };
    let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok()).map(str::to_owned);
    let mut index = Index { etag, ..Index::default() };
    for Group { metadata, versions } in groups {
        for Version { version, freshness, resources } in versions {
            let api_version = format!("{}/{version}", text(&metadata["name"]));
            index.add(api_version.trim_start_matches('/'), (freshness != "Stale").then_some(resources));
        }
    }
    Ok(Arc::new(index))
}

/// Discovery before Kubernetes 1.27.
async fn fetch_each_version(api: &Api, root: &str, overview: &Value) -> Result<Index> {
    let grouped = items(&overview["groups"]).iter().flat_map(|group| items(&group["versions"]));
    let versions: Vec<&str> =
        items(&overview["versions"]).iter().chain(grouped.map(|version| &version["groupVersion"])).map(text).collect();
    let mut requests = Vec::new();
    for version in &versions {
        requests.push(async move {
            let request = http::Request::get(format!("{root}/{version}")).body(Vec::new()).ok()?;
            let response = api.send(&Request { attempts: 2, ..request.into() }).await.ok()?;
            Some(parse::<Version>(response.body()).ok()?.resources)
        });
    }
    let mut index = Index::default();
    for (version, resources) in versions.iter().zip(join_all(requests).await) {
        index.add(version, resources);
    }
    Ok(index)
}

fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|_| error!("the answer is not that of a Kubernetes API server"))
}

impl Index {
    fn add(&mut self, api_version: &str, resources: Option<Vec<Resource>>) {
        let Some(resources) = resources else {
            self.failing.insert(api_version.to_owned());
            return;
        };
        // The older form lists a subresource beside its resource.
        let with_status: Vec<_> =
            resources.iter().filter_map(|it| it.resource.strip_suffix("/status").map(str::to_owned)).collect();
        for resource in resources.into_iter().filter(|resource| !resource.resource.contains('/')) {
            let can = |verb| resource.verbs.iter().flatten().any(|known| known == verb);
            let kind = Kind {
                api_version: api_version.to_owned(),
                listable: can("list"),
                deletable: can("delete"),
                has_status: with_status.contains(&resource.resource)
                    || resource.subresources.iter().any(|it| it["subresource"] == "status"),
                namespaced: resource.namespaced || resource.scope == "Namespaced",
                name: resource.response_kind.map_or(resource.kind, |response| response.kind),
                plural: resource.resource,
            };
            let key = GroupKind::new(split_api_version(api_version).0, &kind.name);
            self.kinds.entry(key).or_default().push(Arc::new(kind));
        }
    }
}
