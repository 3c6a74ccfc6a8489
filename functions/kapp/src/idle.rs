//! Remembers the deploys that had nothing to do.
//!
//! Such a deploy is decided by its request and by what the cluster has answered. The next one with the same request
//! makes the same reads, with its own credentials. If every answer is as before, it has nothing to do either, and
//! need not parse or compare anything. Any other answer, which is what drift is, leads to a whole deploy.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use pkgfn_kube::Fingerprint;
use pkgfn_sdk::Event;
use sha2::{Digest, Sha256};

use crate::call::Call;
use crate::cluster::{DiscoveryId, Read, RestMapper};
use crate::record::Record;

const UNUSED_TIME: Duration = Duration::from_hours(1);

/// The last idle deploy of each app.
pub struct IdleDeploys {
    most_bytes: usize,
    apps: Mutex<HashMap<Fingerprint, (Instant, Idle)>>,
}

struct Idle {
    request: Fingerprint,
    discovery: DiscoveryId,
    reads: Vec<Read>,
    /// How many of the first reads are those of the record.
    record_reads: usize,
    record: Bytes,
    size: usize,
}

/// One deploy's use of [`IdleDeploys`].
pub struct Recollection {
    deploys: Arc<IdleDeploys>,
    app: Fingerprint,
    request: Fingerprint,
}

impl IdleDeploys {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, apps: Mutex::default() }
    }

    /// `None` for a preview, which is there for what it says, and for a filter, which can go by the time.
    pub fn of(self: &Arc<Self>, call: &Call, options: &str, yaml: &[u8]) -> Option<Recollection> {
        let settings = &call.settings;
        if self.most_bytes == 0 || settings.dry_run || settings.filter.is_set() || call.explainer.is_some() {
            return None;
        }
        let (app, target) = (call.app(), &call.target);
        let whose = format!("{:?}", (&app.namespace, &app.name, &target.record_namespace, &target.name));
        let request = Sha256::new_with_prefix(format!("{:?}", (app, target, options))).chain_update(yaml);
        let app = Sha256::new_with_prefix(call.cluster).chain_update(whose);
        Some(Recollection { deploys: self.clone(), app: app.finalize().into(), request: request.finalize().into() })
    }
}

impl Recollection {
    /// Answers the call if all is as it was at the app's last idle deploy. Otherwise starts to note what it reads.
    pub async fn answer(&self, call: &Call, mapper: &RestMapper) -> bool {
        let last = self.deploys.apps.lock().remove(&self.app).map(|(_, last)| last);
        if let Some(last) = last.filter(|last| last.request == self.request && last.discovery.is(&mapper.discovery)) {
            // Objects that were read before the record could be older than it.
            let (record, objects) = last.reads.split_at(last.record_reads);
            let concurrency = call.settings.find_concurrency;
            if call.api.read_again(record, concurrency).await && call.api.read_again(objects, concurrency).await {
                tracing::debug!("the cluster is as it was at a deploy that had nothing to do");
                call.output.send(Event::Record(last.record.clone()));
                self.deploys.apps.lock().insert(self.app, (Instant::now(), last));
                return true;
            }
        }
        call.api.note_reads();
        false
    }

    /// For a pass that has succeeded. One that has written, waited or said anything was not idle.
    pub fn keep(&self, call: &Call, mapper: &RestMapper, record: &Record, record_reads: usize) {
        let Some(mut reads) = call.api.take_reads().filter(|_| call.output.is_empty()) else { return };
        reads.shrink_to_fit();
        let (discovery, record) = (mapper.discovery.id(), Bytes::copy_from_slice(record.spec.to_json().as_bytes()));
        let size = size_of::<Idle>() + record.len() + reads.iter().map(Read::size).sum::<usize>();
        let idle = Idle { request: self.request, discovery, reads, record_reads, record, size };
        let mut apps = self.deploys.apps.lock();
        apps.retain(|_, (used, _)| used.elapsed() < UNUSED_TIME);
        // Apps take turns, so making room for each would leave none in place until its next turn.
        if size + apps.values().map(|(_, idle)| idle.size).sum::<usize>() <= self.deploys.most_bytes {
            apps.insert(self.app, (Instant::now(), idle));
        }
    }
}
