//! Keeps connections between calls, and follows Pods and certificates as they change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use pkgfn_connect::Security;
use pkgfn_runner::Handle;
use pkgfn_sdk::Result;
use pkgfn_wire::{Client, Schema};
use serde_json::Value;
use tokio::sync::OnceCell;
use tonic::transport::Channel;

use super::cache::Cache;
use crate::endpoints::{ready_addresses, server_name};
use crate::identity::HOST_SECRET;
use crate::resources::PackageFunction;

/// How the function of a FunctionRuntime or a PackageFunction is reached.
pub enum Server {
    Runtime(String),
    Tls { address: String, host: String },
    Plain(String),
}

/// What is kept for each object, by its UID.
pub struct Connections {
    pub cache: Arc<Cache>,
    insecure: bool,
    handles: Mutex<HashMap<String, Connection>>,
    /// With the generation that each was compiled for.
    schemas: Mutex<HashMap<String, (i64, Arc<Schema>)>>,
}

struct Connection {
    revision: Value,
    handle: Arc<OnceCell<Arc<Handle>>>,
}

impl Connections {
    pub fn new(cache: Cache, insecure: bool) -> Self {
        Self { cache: Arc::new(cache), insecure, handles: Mutex::default(), schemas: Mutex::default() }
    }

    /// The handle for an object. The function describes itself again when `revision` changes.
    pub async fn handle(&self, object: &ObjectMeta, revision: Value, server: Server) -> Result<Arc<Handle>> {
        let cell = {
            let (mut handles, uid) = (self.handles.lock(), object.uid.clone().unwrap_or_default());
            match handles.get(&uid).filter(|kept| kept.revision == revision) {
                Some(kept) => kept.handle.clone(),
                None => {
                    let mut live = BTreeSet::from_iter(self.cache.functions.list().iter().filter_map(|it| it.uid()));
                    live.extend(self.cache.runtimes.list().iter().filter_map(|it| it.uid()));
                    handles.retain(|uid, _| live.contains(uid));
                    self.schemas.lock().retain(|uid, _| live.contains(uid));
                    let handle = Arc::<OnceCell<_>>::default();
                    handles.insert(uid, Connection { revision, handle: handle.clone() });
                    handle
                }
            }
        };
        if let Some(handle) = cell.get() {
            return Ok(handle.clone());
        }
        // Not `get_or_try_init`, under which callers would queue to fail one after another.
        let handle = Handle::new(self.client(server)?).await?;
        Ok(cell.get_or_init(|| async { handle }).await.clone())
    }

    /// A PackageFunction's options schema, compiled once for each generation.
    pub fn declared_schema(&self, function: &PackageFunction) -> Option<Arc<Schema>> {
        let json = function.spec.options_schema.as_ref()?.open_api_v3.as_ref().filter(|json| json.is_object())?;
        let (uid, generation, mut schemas) = (function.uid()?, function.metadata.generation?, self.schemas.lock());
        if schemas.get(&uid).is_none_or(|(known, _)| *known != generation) {
            schemas.insert(uid.clone(), (generation, Arc::new(Schema::new(json.clone()))));
        }
        Some(schemas.get(&uid)?.1.clone())
    }

    fn client(&self, server: Server) -> Result<Client> {
        let (cache, channels) = (self.cache.clone(), Mutex::<Channels>::default());
        Ok(match server {
            Server::Plain(address) => {
                pkgfn_connect::connect(&address, &Security { tls: None, insecure: self.insecure })?
            }
            Server::Tls { address, host } => {
                let addresses = BTreeSet::from([address.clone()]);
                pkgfn_connect::replicated(&address, move || channels.lock().refresh(&cache, &addresses, &host))
            }
            Server::Runtime(name) => {
                let host = server_name(&name, &cache.informers.namespace);
                pkgfn_connect::replicated(&host.clone(), move || {
                    channels.lock().refresh(&cache, &ready_addresses(&cache.slices, &name), &host)
                })
            }
        })
    }
}

/// One function's channels by address, and the version of the Secret that they were made with.
#[derive(Default)]
struct Channels {
    secret_version: String,
    open: BTreeMap<String, Channel>,
}

impl Channels {
    /// A channel that is dropped here lasts until its calls have ended.
    fn refresh(&mut self, cache: &Cache, addresses: &BTreeSet<String>, host: &str) -> Vec<Channel> {
        let version = cache.secret.get(HOST_SECRET).and_then(|secret| secret.resource_version());
        if let Some(secret_version) = version.filter(|version| *version != self.secret_version) {
            *self = Self { secret_version, open: BTreeMap::new() };
        }
        self.open.retain(|address, _| addresses.contains(address));
        for address in addresses {
            if !self.open.contains_key(address)
                && let Some(identity) = cache.identity()
            {
                let channel = identity.channel(address, host).inspect_err(|error| tracing::warn!("{error}"));
                self.open.extend(channel.ok().map(|channel| (address.clone(), channel)));
            }
        }
        self.open.values().cloned().collect()
    }
}
