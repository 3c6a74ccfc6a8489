//! Finds a step's function among a cluster's PackageFunctions and FunctionRuntimes.

mod connections;
mod search;

use std::sync::Arc;
use std::time::Duration;

use connections::{Connections, Peers};
use futures::future::BoxFuture;
use pkgfn_planner::{FunctionRef, Step};
use pkgfn_runner::{Directory, Handle};
use pkgfn_sdk::Result;
use search::Search;
use serde_json::Value;
use tokio::sync::watch;

use crate::api::{self, Api, text};
use crate::identity::HOST_SECRET;
use crate::mirror::{Mirror, Mirrors};
use crate::replicas::RUNTIME_LABEL;
use crate::resources::User;
use crate::{DEFAULT_NAMESPACE, allow};

/// The settings of a [`ClusterDirectory`].
#[derive(Clone, Debug)]
pub struct DirectoryOptions {
    /// The namespace of the controller and the functions.
    pub namespace: String,
    /// Allows an `endpoint` of `http://HOST:PORT`, to which Secrets travel in the clear.
    pub insecure: bool,
    /// How long a step waits for its runtime to become ready.
    pub start_timeout: Duration,
}

impl Default for DirectoryOptions {
    fn default() -> Self {
        Self { namespace: DEFAULT_NAMESPACE.into(), insecure: false, start_timeout: Duration::from_mins(2) }
    }
}

/// The functions of a cluster. Cheap to clone. Once a function runs, finding it makes no request.
#[derive(Clone)]
pub struct ClusterDirectory(Arc<Shared>);

struct Shared {
    api: Api,
    options: DirectoryOptions,
    changes: watch::Sender<()>,
    functions: Mirror,
    runtimes: Mirror,
    allow_lists: Mirror,
    peers: Arc<Peers>,
    connections: Connections,
}

impl ClusterDirectory {
    /// Starts watching the cluster, on the current Tokio runtime.
    pub fn new(client: kube::Client, options: DirectoryOptions) -> Self {
        let api = Api { client, namespace: options.namespace.clone() };
        let mirrors = Mirrors::new(&api);
        let peers = Peers {
            slices: mirrors.labelled(api::ENDPOINT_SLICE, RUNTIME_LABEL),
            secret: mirrors.named(api::SECRET, HOST_SECRET),
        };
        Self(Arc::new(Shared {
            functions: mirrors.labelled(api::FUNCTION, ""),
            runtimes: mirrors.labelled(api::RUNTIME, ""),
            allow_lists: mirrors.labelled(api::CONFIG_MAP, allow::SELECTOR),
            peers: Arc::new(peers),
            connections: Connections::default(),
            changes: mirrors.changes,
            api,
            options,
        }))
    }

    /// The same directory for one App, given as its object. Each runtime that it finds lists the App as a user, and
    /// stays until the App is deleted or stops using it.
    pub fn for_app(&self, app: &Value) -> AppDirectory {
        let metadata = &app["metadata"];
        let user = User {
            namespace: text(&metadata["namespace"]).into(),
            name: text(&metadata["name"]).into(),
            uid: text(&metadata["uid"]).into(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
            function: None,
        };
        AppDirectory { shared: self.0.clone(), user, is_deleting: !metadata["deletionTimestamp"].is_null() }
    }
}

/// A [`ClusterDirectory`] on behalf of one App.
#[derive(Clone)]
pub struct AppDirectory {
    shared: Arc<Shared>,
    user: User,
    is_deleting: bool,
}

impl Directory for ClusterDirectory {
    fn find<'a>(&'a self, step: &'a Step) -> BoxFuture<'a, Result<Arc<Handle>>> {
        Box::pin(Search { shared: &self.0, step, user: None, is_deleting: false }.run())
    }

    fn needs_image(&self, step: &Step) -> bool {
        matches!(step.function, FunctionRef::Image(_))
    }
}

impl Directory for AppDirectory {
    fn find<'a>(&'a self, step: &'a Step) -> BoxFuture<'a, Result<Arc<Handle>>> {
        Box::pin(Search { shared: &self.shared, step, user: Some(&self.user), is_deleting: self.is_deleting }.run())
    }

    fn needs_image(&self, step: &Step) -> bool {
        matches!(step.function, FunctionRef::Image(_))
    }
}
