//! Leader election with a Lease. It is our own because kube-lease-manager, the crate that works with our kube, compares
//! the clocks of different machines and takes over a Lease without a precondition, so that two can lead.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use pkgfn_sdk::{Error, Result};
use tokio::time::{Instant, sleep, timeout_at};

use crate::api;

const NAME: &str = "pkgfn-controller";
/// How long others wait for a leader that has gone silent.
const DURATION_SECONDS: i32 = 30;
/// Shorter, so that a leader which cannot renew has stopped before another starts.
const RENEW_DEADLINE: Duration = Duration::from_secs(20);
const RENEW_PAUSE: Duration = Duration::from_secs(5);
const ACQUIRE_PAUSE: Duration = Duration::from_secs(2);

pub struct LeaderElector {
    api: Api<Lease>,
    identity: String,
    /// The Lease's version, and when this process first saw it. Other machines' clocks are never compared.
    seen: (Option<String>, Instant),
}

impl LeaderElector {
    pub fn new(api: Api<Lease>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        Self { api, identity: format!("{host}_{:08x}", fastrand::u32(..)), seen: (None, Instant::now()) }
    }

    pub async fn acquire(&mut self) {
        tracing::info!("waiting to lead, as {}", self.identity);
        while self.claim().await.inspect_err(warn) != Ok(true) {
            sleep(ACQUIRE_PAUSE).await;
        }
        tracing::info!("leading");
    }

    /// Renews the Lease, and returns only when the lead is lost.
    pub async fn keep(&mut self) -> Error {
        let mut renewed = Instant::now();
        loop {
            let renewal = async {
                sleep(RENEW_PAUSE).await;
                (Instant::now(), self.claim().await.inspect_err(warn))
            };
            match timeout_at(renewed + RENEW_DEADLINE, renewal).await {
                Ok((asked, Ok(true))) => renewed = asked,
                Ok((_, Ok(false))) => return Error::new("another controller has taken the lead"),
                Ok((_, Err(_))) => {}
                Err(_) => return Error::new(format!("lost the lead: the Lease was not renewed in {RENEW_DEADLINE:?}")),
            }
        }
    }

    /// Lets another controller lead at once.
    pub async fn release(&self) -> Result<()> {
        let mut lease = api::call(self.api.get(NAME)).await?.unwrap_or_default();
        if lease.spec.as_mut().and_then(|spec| spec.holder_identity.take()).as_ref() == Some(&self.identity) {
            api::save(&self.api, &lease).await?;
        }
        Ok(())
    }

    /// Takes or renews the Lease. Returns false if another holds it.
    async fn claim(&mut self) -> Result<bool> {
        let mut lease = api::call(self.api.get(NAME)).await?.unwrap_or_default();
        lease.metadata.name = Some(NAME.into());
        if lease.metadata.resource_version != self.seen.0 {
            self.seen = (lease.metadata.resource_version.clone(), Instant::now());
        }
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        let holder = spec.holder_identity.replace(self.identity.clone()).unwrap_or_default();
        if holder != self.identity {
            let seconds = spec.lease_duration_seconds.unwrap_or(DURATION_SECONDS);
            if !holder.is_empty() && self.seen.1.elapsed().as_secs_f64() < seconds.into() {
                return Ok(false);
            }
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            spec.acquire_time = now.clone();
        }
        (spec.lease_duration_seconds, spec.renew_time) = (Some(DURATION_SECONDS), now);
        api::save(&self.api, &lease).await?.map(|_| true).ok_or_else(|| Error::new("another writer came first"))
    }
}

fn warn(error: &Error) {
    tracing::warn!("the Lease `{NAME}`: {error}");
}
