//! What every call has beside its options: the App, resolved references, observations, a reporter and cancellation.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use bytes::Bytes;
use pkgfn_memory::{Account, Reservation};
use pkgfn_proto::{Call, ClusterFacts, Log, Observation, Reference, log::Level, reference::Kind};

use crate::{App, Change, ConfigMapRef, Document, Error, Network, Query, Resource, Result, SecretRef, capability};

/// The surroundings of one call. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    /// Sends progress to the user.
    pub report: Reporter,
    /// Set when the call is cancelled or out of time. Async code is simply dropped; threads must poll this.
    pub cancellation: Cancellation,
    /// When the call runs out of time.
    pub deadline: Instant,
    pub(crate) sent: Arc<Sent>,
    pub(crate) account: Account,
}

/// What the host sent.
#[derive(Default)]
pub(crate) struct Sent {
    app: App,
    network: Network,
    capabilities: Vec<String>,
    cluster_facts: Option<ClusterFacts>,
    references: Vec<Reference>,
    observations: Vec<Observation>,
}

impl Sent {
    pub(crate) fn new(call: Call, references: Vec<Reference>, observations: Vec<Observation>) -> Self {
        Self {
            app: call.app.unwrap_or_default(),
            network: call.network.unwrap_or_default(),
            capabilities: call.capabilities,
            cluster_facts: call.cluster_facts,
            references,
            observations,
        }
    }
}

impl Context {
    /// The App that the step belongs to.
    pub fn app(&self) -> &App {
        &self.sent.app
    }

    /// The administrator's settings for outgoing connections.
    pub fn network(&self) -> &Network {
        &self.sent.network
    }

    /// Fails unless the host has a [`capability`].
    pub fn require(&self, capability: &str) -> Result<()> {
        if self.sent.capabilities.iter().any(|name| name == capability) {
            return Ok(());
        }
        Err(Error::new(format!("this step needs a host with the `{capability}` capability")))
    }

    /// The Secret that an option names.
    pub fn secret(&self, secret: &SecretRef) -> Result<&Reference> {
        self.reference(Kind::Secret, &secret.name)
    }

    /// The ConfigMap that an option names.
    pub fn config_map(&self, config_map: &ConfigMapRef) -> Result<&Reference> {
        self.reference(Kind::ConfigMap, &config_map.name)
    }

    pub(crate) fn reference(&self, kind: Kind, name: &str) -> Result<&Reference> {
        let found = self.sent.references.iter().find(|reference| reference.kind() == kind && reference.name == name);
        found.ok_or_else(|| Error::new(format!("the host did not send {kind} `{name}`")))
    }

    pub(crate) fn cluster_facts(&self) -> Option<&ClusterFacts> {
        self.sent.cluster_facts.as_ref()
    }

    /// The cluster objects that match a query, read by the host as the App's service account.
    ///
    /// The first time, this returns an error that must be passed up with `?`: the host then reads the objects and
    /// starts the call again. So observe before doing anything else, and declare [`capability::OBSERVE`].
    pub fn observe(&self, query: &Query) -> Result<Vec<Document>> {
        Ok(self.observe_all(std::slice::from_ref(query))?.pop().unwrap_or_default())
    }

    /// Like [`Context::observe`], for many queries in one round.
    pub fn observe_all(&self, queries: &[Query]) -> Result<Vec<Vec<Document>>> {
        let answers = |query| self.sent.observations.iter().filter(move |seen| seen.query.as_ref() == Some(query));
        let wanted: Vec<_> = queries.iter().filter(|query| answers(*query).next().is_none()).cloned().collect();
        if !wanted.is_empty() {
            self.require(capability::OBSERVE)?;
            let mut error = Error::new("waiting for the host to observe objects");
            error.wanted = wanted;
            return Err(error);
        }
        let parse = |seen: &Observation| {
            self.reserve_blocking(pkgfn_memory::parsed_size(&seen.object))?.keep();
            Ok(Document(serde_json::from_slice(&seen.object)?))
        };
        queries.iter().map(|query| answers(query).filter(|seen| !seen.object.is_empty()).map(parse).collect()).collect()
    }

    /// Takes `bytes` of the server's memory, for as long as the result lives. It waits while other calls have them, and
    /// fails if one call may never have that much.
    ///
    /// Call it before a large allocation of your own. The request, parsed YAML, files that are read from a tree, and
    /// programs are counted already, in the function's future and in [`Context::blocking`].
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = Reservation::of(&self.account);
        reservation.add(bytes).await?;
        Ok(reservation)
    }

    /// Like [`Context::reserve`], inside [`Context::blocking`].
    pub fn reserve_blocking(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = Reservation::of(&self.account);
        reservation.add_blocking(bytes)?;
        Ok(reservation)
    }

    /// Runs blocking or CPU-heavy work on a thread of its own, so that other calls go on. Long work should poll
    /// [`Context::cancellation`].
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let account = self.account.clone();
        match tokio::task::spawn_blocking(move || account.enter(work)).await {
            Ok(result) => result,
            Err(error) => match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(error) => Err(error.into()),
            },
        }
    }
}

/// Tells threads that their call is over.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Fails once the call is over.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::new("the call was cancelled")) } else { Ok(()) }
    }

    /// The flag itself, for a library that polls one.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }

    pub(crate) fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Something that a function reports while it works.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Progress or a warning.
    Log(Log),
    /// A planned change.
    Change(Change),
    /// A live resource of the app.
    Resource(Resource),
    /// What the applier records about the app, as JSON.
    Record(Bytes),
}

/// Streams events to the host. Sending never blocks, and works from any thread.
#[derive(Clone)]
pub struct Reporter(Arc<dyn Fn(Event) + Send + Sync>);

impl Reporter {
    /// A reporter that hands each event to `receive`.
    pub fn new(receive: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    /// A line of progress.
    pub fn info(&self, message: impl Display) {
        self.log(Level::Info, message.to_string());
    }

    /// Something that the user should mend, though the step goes on.
    pub fn warn(&self, message: impl Display) {
        self.log(Level::Warning, message.to_string());
    }

    /// Any event. Only the deploy stage carries those other than logs.
    pub fn send(&self, event: Event) {
        (self.0)(event);
    }

    fn log(&self, level: Level, message: String) {
        self.send(Event::Log(Log { level: level.into(), message }));
    }
}
