//! Makes the cluster match its PackageFunctions and FunctionRuntimes.
//!
//! A cluster has tens of these, and they depend on each other, so any change starts one pass over all of them. A pass
//! reads only mirrors, and writes only what differs.

mod authority;
mod certificates;
mod condition;
mod function;
mod lease;
mod readiness;
mod runtime;
mod users;
mod workload;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use authority::Authority;
use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use lease::Lease;
use pkgfn_sdk::{Error, Result, ResultExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::allow;
use crate::api::{self, Api};
use crate::identity::Identity;
use crate::mirror::{Mirror, Mirrors, lock};
use crate::replicas::RUNTIME_LABEL;
use crate::resources::{FunctionRuntime, PackageFunction};

/// Lets the changes of a busy cluster share a pass.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY_TIME: Duration = Duration::from_secs(3);
const RESYNC_TIME: Duration = Duration::from_mins(5);

/// The controller's settings.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where functions run, and where the allow-list and the certificates are.
    pub namespace: String,
    /// How long a certificate lasts. It is renewed at half of that.
    pub certificate_lifetime: Duration,
    /// How long a runtime stays after its last user has gone.
    pub idle_time: Duration,
}

/// Waits to be the leader, and then works until `stop`. Fails if it loses the lead.
pub async fn run(client: kube::Client, settings: Settings, stop: BoxFuture<'_, ()>) -> Result<()> {
    let api = Api { client, namespace: settings.namespace.clone() };
    let mut lease = Lease::new(api.clone());
    let lead = async {
        lease.acquire().await;
        let controller = Controller::new(api, settings);
        tokio::select! {
            error = lease.keep() => Err(error),
            () = controller.work() => Ok(()),
        }
    };
    tokio::select! {
        result = lead => return result,
        () = stop => {}
    }
    lease.release().await.context("giving up the lead")
}

struct Controller {
    api: Api,
    settings: Settings,
    changes: watch::Sender<()>,
    functions: Mirror,
    runtimes: Mirror,
    allow_lists: Mirror,
    apps: Mirror,
    secrets: Mirror,
    deployments: Mirror,
    services: Mirror,
    slices: Mirror,
    pods: Mirror,
    /// By the runtime's UID, and kind.
    applied: Mutex<HashMap<(String, &'static str), runtime::Applied>>,
    /// When the next pass is due if nothing changes.
    next_pass: Mutex<Instant>,
}

/// What all the work of one pass shares.
struct Pass<'a> {
    controller: &'a Controller,
    now: Timestamp,
    authority: Authority,
    host: Identity,
    /// Oldest first.
    functions: Vec<PackageFunction>,
    runtimes: Vec<FunctionRuntime>,
}

impl Controller {
    fn new(api: Api, settings: Settings) -> Self {
        let mirrors = Mirrors::new(&api);
        Self {
            functions: mirrors.labelled(api::FUNCTION, ""),
            runtimes: mirrors.labelled(api::RUNTIME, ""),
            allow_lists: mirrors.labelled(api::CONFIG_MAP, allow::SELECTOR),
            apps: mirrors.reduced(api::APP, users::summary),
            secrets: mirrors.labelled(api::SECRET, certificates::LABEL),
            deployments: mirrors.labelled(api::DEPLOYMENT, RUNTIME_LABEL),
            services: mirrors.labelled(api::SERVICE, RUNTIME_LABEL),
            slices: mirrors.labelled(api::ENDPOINT_SLICE, RUNTIME_LABEL),
            pods: mirrors.labelled(api::POD, RUNTIME_LABEL),
            changes: mirrors.changes,
            applied: Mutex::default(),
            next_pass: Mutex::new(Instant::now()),
            api,
            settings,
        }
    }

    async fn work(&self) {
        let mut changes = self.changes.subscribe();
        // Apps are left out: the controller may be installed before kapp-controller.
        let Self { functions, runtimes, allow_lists, secrets, deployments, services, slices, pods, .. } = self;
        let needed = [functions, runtimes, allow_lists, secrets, deployments, services, slices, pods];
        loop {
            *lock(&self.next_pass) = Instant::now() + RESYNC_TIME;
            changes.mark_unchanged();
            if needed.iter().all(|mirror| mirror.is_filled() == Ok(true)) {
                self.report(self.pass().await);
            }
            let due = *lock(&self.next_pass);
            // Either a change or the time starts the next pass.
            let _ = timeout_at(due, changes.changed()).await;
            sleep(PAUSE).await;
        }
    }

    async fn pass(&self) -> Result<()> {
        let now = Timestamp::now();
        let authority = self.authority(now).await.context("the certificate authority")?;
        let host = self.host_certificate(&authority, now).await.context("the hosts' certificate")?;
        let mut functions: Vec<PackageFunction> = read(&self.functions)?;
        functions.sort_by_key(|function| function.metadata.creation_timestamp.clone());
        let pass = Pass { controller: self, now, authority, host, functions, runtimes: read(&self.runtimes)? };
        lock(&self.applied).retain(|(uid, _), _| pass.runtimes.iter().any(|it| it.metadata.uid.as_ref() == Some(uid)));

        for function in &pass.functions {
            let result = pass.function(function).await;
            self.report(result.with_context(|| format!("PackageFunction `{}`", name(&function.metadata))));
        }
        // Together, because one may be waiting for a server that does not answer.
        let results = join_all(pass.runtimes.iter().map(|runtime| pass.runtime(runtime))).await;
        for (runtime, result) in pass.runtimes.iter().zip(results) {
            self.report(result.with_context(|| format!("FunctionRuntime `{}`", name(&runtime.metadata))));
        }
        Ok(())
    }

    fn report(&self, result: Result<()>) {
        if let Err(error) = result {
            tracing::warn!("{error}");
            self.wake_in(RETRY_TIME);
        }
    }

    fn wake_in(&self, time: Duration) {
        let mut next_pass = lock(&self.next_pass);
        *next_pass = (Instant::now() + time.min(RESYNC_TIME)).min(*next_pass);
    }

    fn wake_at(&self, time: Timestamp) {
        self.wake_in(time.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    }
}

fn read<T: for<'de> Deserialize<'de>>(mirror: &Mirror) -> Result<Vec<T>> {
    let read = |(name, object): (&String, &std::sync::Arc<Value>)| {
        T::deserialize(&**object).map_err(|error| Error::new(format!("reading `{name}`: {error}")))
    };
    mirror.all().iter().map(read).collect()
}

fn name(metadata: &kube::api::ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}
