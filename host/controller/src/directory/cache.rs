//! What a host knows of the cluster.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::watcher::Config;

use crate::allow;
use crate::endpoints::RUNTIME_LABEL;
use crate::identity::{HOST_SECRET, Identity};
use crate::informer::{Informer, InformerFactory};
use crate::resources::{FunctionRuntime, PackageFunction};

pub struct Cache {
    pub informers: InformerFactory,
    pub functions: Informer<PackageFunction>,
    pub runtimes: Informer<FunctionRuntime>,
    pub allow_lists: Informer<ConfigMap>,
    pub slices: Informer<EndpointSlice>,
    pub secret: Informer<Secret>,
}

impl Cache {
    pub fn new(mut informers: InformerFactory) -> Self {
        Self {
            functions: informers.cluster(),
            runtimes: informers.cluster(),
            allow_lists: informers.labelled(allow::SELECTOR),
            slices: informers.labelled(RUNTIME_LABEL),
            secret: informers.namespaced(Config::default().fields(&format!("metadata.name={HOST_SECRET}"))),
            informers,
        }
    }

    /// How the host proves itself to servers.
    pub fn identity(&self) -> Option<Identity> {
        Identity::from_secret(&*self.secret.get(HOST_SECRET)?)
    }
}
