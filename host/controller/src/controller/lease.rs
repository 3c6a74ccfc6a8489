//! Leader election with a Lease.

use std::time::Duration;

use jiff::Timestamp;
use pkgfn_sdk::{Error, Result};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{self, Api, text};

const NAME: &str = "pkgfn-controller";
/// How long others wait for a leader that has gone silent.
const DURATION: Duration = Duration::from_secs(30);
/// Shorter, so that a leader which cannot renew has stopped before another starts.
const RENEW_DEADLINE: Duration = Duration::from_secs(20);
const RENEW_PAUSE: Duration = Duration::from_secs(5);
const ACQUIRE_PAUSE: Duration = Duration::from_secs(2);

pub struct Lease {
    api: Api,
    identity: String,
    /// The Lease's version, and when this process first saw it. Other machines' clocks are never compared.
    seen: (String, Instant),
}

impl Lease {
    pub fn new(api: Api) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        Self { api, identity: format!("{host}_{:08x}", fastrand::u32(..)), seen: (String::new(), Instant::now()) }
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
        let lease = self.api.get(api::LEASE, NAME).await?;
        if let Some(mut lease) = lease.filter(|lease| lease["spec"]["holderIdentity"] == self.identity) {
            lease["spec"]["holderIdentity"] = Value::Null;
            self.api.replace(api::LEASE, lease).await?;
        }
        Ok(())
    }

    /// Takes or renews the Lease. Returns false if another holds it.
    async fn claim(&mut self) -> Result<bool> {
        let live = self.api.get(api::LEASE, NAME).await?;
        let mut lease = live.clone().unwrap_or_else(|| json!({"metadata": {"name": NAME}}));
        if api::version(&lease) != self.seen.0 {
            self.seen = (api::version(&lease).into(), Instant::now());
        }
        let (spec, now) = (&mut lease["spec"], format!("{:.6}", Timestamp::now()));
        let holder = text(&spec["holderIdentity"]);
        if holder != self.identity {
            let duration = spec["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs);
            if !holder.is_empty() && self.seen.1.elapsed() < duration {
                return Ok(false);
            }
            let transitions = spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
            *spec = json!({"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions});
        }
        spec["leaseDurationSeconds"] = DURATION.as_secs().into();
        spec["renewTime"] = now.into();
        let written = match live {
            Some(_) => self.api.replace(api::LEASE, lease).await?,
            None => self.api.create(api::LEASE, lease).await?,
        };
        written.map(|_| true).ok_or_else(|| Error::new("another writer came first"))
    }
}

fn warn(error: &Error) {
    tracing::warn!("the Lease `{NAME}`: {error}");
}
