//! What every part of one deploy, delete or inspect shares.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use jiff::Timestamp;
use pkgfn_explain::Explainer;
use pkgfn_kube::{Connection, Fingerprint};
use pkgfn_sdk::{App, Context, DeployRequest, Target};
use tokio::time::Instant;

use crate::cluster::{Api, DiscoveryCache};
use crate::error::{Result, error};
use crate::memory::Memory;
use crate::options::{Options, Settings};
use crate::output::Output;

/// The time kept back from the call's deadline, to say what was not ready and to close the record.
const WIND_DOWN: Duration = Duration::from_secs(5);

pub struct Call {
    pub settings: Settings,
    pub target: Target,
    pub api: Api,
    pub output: Arc<Output>,
    pub memory: Arc<Memory>,
    pub cluster: Fingerprint,
    pub discovery: Arc<DiscoveryCache>,
    /// When to give up applying and waiting.
    pub deadline: Instant,
    pub started: Timestamp,
    /// The same in every pass of one deploy.
    pub deploy_id: String,
    /// Only for a host that compares the deploy with kapp's.
    pub explainer: Option<Explainer>,
    context: Context,
}

impl Call {
    pub fn new(
        request: DeployRequest<Options>,
        mut settings: Settings,
        connection: Connection,
        discovery: Arc<DiscoveryCache>,
    ) -> Self {
        let DeployRequest { context, mut target, dry_run, deploy_id, .. } = request;
        let started = Timestamp::now();
        let deploy_id = if deploy_id.is_empty() { started.as_nanosecond().to_string() } else { deploy_id };
        settings.dry_run |= dry_run;
        settings.show_diffs |= dry_run;
        if target.default_namespace.is_empty() {
            connection.client.default_namespace().clone_into(&mut target.default_namespace);
        }
        if target.record_namespace.is_empty() {
            target.record_namespace.clone_from(&target.default_namespace);
        }
        let output = Arc::new(Output::new(context.report.clone(), dry_run));
        let memory = Arc::new(Memory::for_this_call());
        let api = Api::new(connection.client, &settings, output.clone(), memory.clone());
        let deadline = Instant::from_std(context.deadline);
        let deadline = deadline - WIND_DOWN.min(deadline.duration_since(Instant::now()) / 4);
        Self {
            settings,
            target,
            api,
            output,
            memory,
            cluster: connection.cluster,
            discovery,
            deadline,
            started,
            deploy_id,
            explainer: Explainer::of(&context),
            context,
        }
    }

    /// Runs work that is long, or that may run a package's ytt rules, where it holds up no other call.
    pub async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let call = self.clone();
        self.context.blocking(move || Ok(work(&call))).await.map_err(|cause| error!("{cause}"))?
    }

    pub fn host_has(&self, capability: &str) -> bool {
        self.context.require(capability).is_ok()
    }

    pub fn app(&self) -> &App {
        self.context.app()
    }

    pub fn app_annotation(&self, key: &str) -> Option<&str> {
        self.app().annotations.get(key).map(String::as_str)
    }

    /// Is set when the call is over.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        self.context.cancellation.flag()
    }

    /// For work in [`Call::compute`] to call between objects.
    pub fn check_cancelled(&self) -> Result<()> {
        self.context.cancellation.check().map_err(|cause| error!("{cause}"))
    }
}
