//! The deploy function that is compatible with kapp: it takes over kapp's apps with no restart, and keeps their form.
//!
//! A request's options become settings (`options`), and its kubeconfig a client; `call` holds both. `deploy` then reads
//! the documents and their kapp `config` (`package`), opens the app's ConfigMap (`record`), and lists the objects that
//! have the app's label (`cluster`). It compares the two to get the changes and their order (`plan`, `prune`), reports
//! them, and carries them out (`apply`), waiting for each object to be `ready`. Last, it notes the outcome in the
//! record. `delete` does the same with no documents, and `inspect` only lists. Where the documents are a Helm
//! `chart`'s, its `hooks` run before and after the changes. A server skips all but the reads where the last deploy was
//! `idle` and nothing has changed since.

mod adopt;
mod apply;
mod call;
mod chart;
mod cluster;
mod config;
mod delete;
mod deploy;
mod error;
mod explain;
mod exported;
mod history;
mod hooks;
mod idle;
mod inspect;
mod keep;
mod keys;
mod managed;
mod mask;
mod memory;
mod object;
mod offline;
mod options;
mod output;
mod package;
mod plan;
mod preflight;
mod prune;
mod ready;
mod record;
mod secret;
mod steps;
mod strategy;
mod survey;
mod value;

use std::sync::Arc;

use pkgfn_kube::{Pool, Trust};
use pkgfn_sdk::{Deploy, DeployRequest, Deployed, Function, Info, capability};

use crate::call::Call;
use crate::cluster::DiscoveryCache;
use crate::idle::IdleDeploys;
pub use crate::offline::changes_between;
use crate::options::{Options, Settings};

/// Enough for the idle deploys of some thousand apps.
pub const REUSE_MIB: u16 = 8;

/// The function for one person's own process, whose kubeconfig may name files and commands.
pub fn function() -> Function {
    Function::deploy(Kapp::new(Trust::Local, 0))
}

/// The function for a process that serves many tenants, whose kubeconfigs must hold their own credentials.
pub fn shared() -> Function {
    shared_with(REUSE_MIB)
}

/// Like [`shared`], with this much memory for the deploys that had nothing to do.
pub fn shared_with(reuse_mib: u16) -> Function {
    Function::deploy(Kapp::new(Trust::Shared, reuse_mib))
}

/// All that outlives a call.
struct Kapp {
    connections: Pool,
    discovery: Arc<DiscoveryCache>,
    idle: Arc<IdleDeploys>,
}

impl Kapp {
    fn new(trust: Trust, reuse_mib: u16) -> Self {
        let idle = Arc::new(IdleDeploys::new(usize::from(reuse_mib) << 20));
        Self { connections: Pool::new(trust), discovery: Arc::default(), idle }
    }

    async fn run<F: Future<Output = error::Result<()>>>(
        &self,
        request: DeployRequest<Options>,
        settings: fn(&Options) -> error::Result<Settings>,
        command: impl FnOnce(Arc<Call>) -> F,
    ) -> pkgfn_sdk::Result<Deployed> {
        let settings = settings(&request.options).map_err(pkgfn_sdk::Error::new)?;
        let connection = self.connections.connect(request.cluster()?).await?;
        let cluster = connection.cluster;
        let call = Call::new(request, settings, connection, self.discovery.clone());
        command(Arc::new(call)).await.map_err(|error| {
            // Whatever failed, the next try should not trip over an outdated view of the cluster's kinds.
            self.discovery.expire(&cluster);
            pkgfn_sdk::Error::new(error)
        })?;
        Ok(Deployed::default())
    }
}

impl Deploy for Kapp {
    type Options = Options;

    fn info(&self) -> Info {
        let info = Info::new("kapp", env!("CARGO_PKG_VERSION")).capability(capability::CLUSTER);
        info.capability(capability::APPLY).capability(capability::NOTES).capability(capability::SERVER_DRY_RUN)
    }

    fn check(&self, options: &Options) -> pkgfn_sdk::Result<()> {
        let settings = [Settings::for_deploy, Settings::for_delete, Settings::for_inspect];
        pkgfn_sdk::Error::check(settings.iter().filter_map(|read| read(options).err()).map(pkgfn_sdk::Error::new))
    }

    async fn deploy(&self, mut request: DeployRequest<Options>) -> pkgfn_sdk::Result<Deployed> {
        let (yaml, options) = (request.yaml.take().unwrap_or_default(), format!("{:?}", request.options));
        let deploy = |call: Arc<Call>| {
            let idle = self.idle.of(&call, &options, &yaml);
            deploy::deploy(call, yaml, idle)
        };
        self.run(request, Settings::for_deploy, deploy).await
    }

    async fn delete(&self, request: DeployRequest<Options>) -> pkgfn_sdk::Result<Deployed> {
        self.run(request, Settings::for_delete, delete::delete).await
    }

    async fn inspect(&self, request: DeployRequest<Options>) -> pkgfn_sdk::Result<Deployed> {
        self.run(request, Settings::for_inspect, inspect::inspect).await
    }
}
