//! Keeps connections between calls, and follows Pods and certificates as they change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use pkgfn_connect::Security;
use pkgfn_runner::Handle;
use pkgfn_sdk::Result;
use pkgfn_wire::{Client, Schema};
use serde_json::Value;
use tokio::sync::OnceCell;
use tonic::transport::Channel;

use super::Shared;
use crate::api::{self, text};
use crate::identity::{HOST_SECRET, Identity};
use crate::mirror::{Mirror, lock};
use crate::replicas::{ready_addresses, server_name};

/// Where servers are, and how the host proves itself to them.
pub struct Peers {
    pub slices: Mirror,
    pub secret: Mirror,
}

impl Peers {
    pub fn identity(&self) -> Option<Identity> {
        Identity::from_secret(&*self.secret.get(HOST_SECRET)?)
    }
}

/// How the function of a FunctionRuntime or a PackageFunction is reached.
pub enum Server {
    Runtime,
    Tls { address: String, host: String },
    Plain(String),
}

/// What is kept for each object, by its UID.
#[derive(Default)]
pub struct Connections {
    handles: Mutex<HashMap<String, Kept>>,
    schemas: Mutex<HashMap<String, (Value, Arc<Schema>)>>,
}

struct Kept {
    revision: Value,
    handle: Arc<OnceCell<Arc<Handle>>>,
}

impl Connections {
    /// The handle for an object. The function describes itself again when `revision` changes.
    pub async fn handle(
        &self,
        shared: &Shared,
        object: &Value,
        revision: Value,
        server: Server,
    ) -> Result<Arc<Handle>> {
        let cell = {
            let mut handles = lock(&self.handles);
            match handles.get(uid(object)).filter(|kept| kept.revision == revision) {
                Some(kept) => kept.handle.clone(),
                None => {
                    let live = [shared.functions.all(), shared.runtimes.all()];
                    let live: BTreeSet<_> = live.iter().flatten().map(|(_, object)| uid(object)).collect();
                    handles.retain(|uid, _| live.contains(uid.as_str()));
                    lock(&self.schemas).retain(|uid, _| live.contains(uid.as_str()));
                    let handle = Arc::<OnceCell<_>>::default();
                    handles.insert(uid(object).into(), Kept { revision, handle: handle.clone() });
                    handle
                }
            }
        };
        if let Some(handle) = cell.get() {
            return Ok(handle.clone());
        }
        // Not `get_or_try_init`, under which callers would queue to fail one after another.
        let handle = Handle::new(client(shared, api::name(object), server)?).await?;
        Ok(cell.get_or_init(|| async { handle }).await.clone())
    }

    /// A PackageFunction's options schema, compiled once for each generation.
    pub fn declared_schema(&self, function: &Value) -> Option<Arc<Schema>> {
        let json = Some(&function["spec"]["optionsSchema"]["openAPIv3"]).filter(|json| json.is_object())?;
        let generation = &function["metadata"]["generation"];
        let mut schemas = lock(&self.schemas);
        if schemas.get(uid(function)).is_none_or(|(known, _)| known != generation) {
            schemas.insert(uid(function).into(), (generation.clone(), Arc::new(Schema::new(json.clone()))));
        }
        Some(schemas.get(uid(function))?.1.clone())
    }
}

fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

fn client(shared: &Shared, name: &str, server: Server) -> Result<Client> {
    let (peers, channels) = (shared.peers.clone(), Mutex::<Channels>::default());
    Ok(match server {
        Server::Plain(address) => {
            pkgfn_connect::connect(&address, &Security { tls: None, insecure: shared.options.insecure })?
        }
        Server::Tls { address, host } => {
            let addresses = BTreeSet::from([address.clone()]);
            pkgfn_connect::replicated(&address, move || lock(&channels).refresh(&peers, &addresses, &host))
        }
        Server::Runtime => {
            let (runtime, host) = (name.to_owned(), server_name(name, &shared.api.namespace));
            pkgfn_connect::replicated(&host.clone(), move || {
                lock(&channels).refresh(&peers, &ready_addresses(&peers.slices, &runtime), &host)
            })
        }
    })
}

/// One function's channels by address, and the version of the Secret that they were made with.
#[derive(Default)]
struct Channels {
    secret_version: String,
    open: BTreeMap<String, Channel>,
}

impl Channels {
    /// A channel that is dropped here lasts until its calls have ended.
    fn refresh(&mut self, peers: &Peers, addresses: &BTreeSet<String>, host: &str) -> Vec<Channel> {
        if let Some(secret) = peers.secret.get(HOST_SECRET).filter(|it| api::version(it) != self.secret_version) {
            *self = Self { secret_version: api::version(&secret).into(), open: BTreeMap::new() };
        }
        self.open.retain(|address, _| addresses.contains(address));
        for address in addresses {
            if !self.open.contains_key(address)
                && let Some(identity) = peers.identity()
            {
                let channel = identity.channel(address, host).inspect_err(|error| tracing::warn!("{error}"));
                self.open.extend(channel.ok().map(|channel| (address.clone(), channel)));
            }
        }
        self.open.values().cloned().collect()
    }
}
