//! What every call has beside its options: the App, resolved references, observations, a reporter and cancellation.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use pkgfn_memory::{Account, Reservation};
use pkgfn_proto::{Call, ClusterFacts, Observation, Reference, reference::Kind};
use pkgfn_wire::{CallState, Input, OpenQueries};

use crate::{
    App, Cancellation, ConfigMapRef, Document, Error, Network, Query, Reporter, Result, SecretRef, capability,
};

/// What a call has beside its options: the App, Secrets, cluster objects and a way to report. Cheap to clone.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// # struct Example;
/// # impl Template for Example {
/// # type Options = Options;
/// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
///     let namespace = &request.context.app().namespace;
///     Ok(Documents(vec![Document(json!({"namespace": namespace}))]))
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// assert_eq!(Trial::new(Function::template(Example), json!({})).documents().await?[0]["namespace"], "default");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Context {
    /// Sends progress to the user.
    pub report: Reporter,
    /// Set when the call is cancelled or out of time. Async code is simply dropped; threads must poll this.
    pub cancellation: Cancellation,
    /// When the call runs out of time.
    pub deadline: Instant,
    sent: Arc<Sent>,
    account: Account,
    open_queries: OpenQueries,
}

/// What the host sent.
struct Sent {
    app: App,
    network: Network,
    capabilities: Vec<String>,
    cluster_facts: Option<ClusterFacts>,
    references: Vec<Reference>,
    observations: Vec<Observation>,
}

impl Context {
    /// Takes the parts of a request that every stage has.
    pub(crate) fn new(state: CallState, input: &mut Input) -> Self {
        let CallState { report, cancellation, deadline, account, open_queries } = state;
        let Call { app, network, capabilities, cluster_facts, .. } = mem::take(&mut input.call);
        let sent = Arc::new(Sent {
            app: app.unwrap_or_default(),
            network: network.unwrap_or_default(),
            capabilities,
            cluster_facts,
            references: mem::take(&mut input.references),
            observations: mem::take(&mut input.observations),
        });
        Self { report, cancellation, deadline, sent, account, open_queries }
    }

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

    fn reference(&self, kind: Kind, name: &str) -> Result<&Reference> {
        let found = self.sent.references.iter().find(|reference| reference.kind() == kind && reference.name == name);
        found.ok_or_else(|| Error::new(format!("the host did not send {kind} `{name}`")))
    }

    /// The cluster's version and APIs, if an option asks for them with `"x-pkgfn-input": "clusterFacts"`.
    pub fn cluster_facts(&self) -> Option<&ClusterFacts> {
        self.sent.cluster_facts.as_ref()
    }

    /// The cluster objects that match a query, read by the host as the App's service account.
    ///
    /// Declare [`capability::OBSERVE`]. The first time, this returns an error. The host then reads the objects and
    /// starts the call again, whatever the function does with that error, and drops what it reported or returned after
    /// it. So observe before you change anything.
    ///
    /// ```
    /// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
    /// # #[derive(Deserialize, JsonSchema)] struct Options {}
    /// # struct Example;
    /// # impl Template for Example {
    /// # type Options = Options;
    /// fn info(&self) -> Info {
    ///     Info::new("list-services", "1.0.0").capability(capability::OBSERVE)
    /// }
    ///
    /// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
    ///     let services = Query { api_version: "v1".into(), kind: "Service".into(), ..Query::default() };
    ///     Ok(Documents(request.context.observe(&services)?))
    /// }
    /// # }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
    /// let web = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}});
    /// let trial = Trial::new(Function::template(Example), json!({})).observed(web);
    /// assert_eq!(trial.documents().await?[0].name(), "web");
    /// # Ok(()) }
    /// ```
    pub fn observe(&self, query: &Query) -> Result<Vec<Document>> {
        Ok(self.observe_all(std::slice::from_ref(query))?.pop().unwrap_or_default())
    }

    /// Like [`Context::observe`], for many queries in one round.
    pub fn observe_all(&self, queries: &[Query]) -> Result<Vec<Vec<Document>>> {
        let answers = |query| self.sent.observations.iter().filter(move |seen| seen.query.as_ref() == Some(query));
        let wanted: Vec<_> = queries.iter().filter(|query| answers(*query).next().is_none()).cloned().collect();
        if !wanted.is_empty() {
            self.require(capability::OBSERVE)?;
            self.open_queries.add(wanted);
            return Err(Error::new("waiting for the host to observe objects"));
        }
        let parse = |seen: &Observation| {
            let mut reservation = Reservation::of(&self.account);
            reservation.add_blocking(pkgfn_memory::parsed_size(&seen.object))?;
            reservation.keep();
            Ok(Document(serde_json::from_slice(&seen.object)?))
        };
        queries.iter().map(|query| answers(query).filter(|seen| !seen.object.is_empty()).map(parse).collect()).collect()
    }

    /// Takes `bytes` of the server's memory, for as long as the result lives. It waits while other calls have them, and
    /// fails if one call may never have that much.
    ///
    /// Call it before a large allocation of your own. The request, parsed YAML and files that are read from a tree
    /// are counted already, in the function's future and in [`Context::blocking`].
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = Reservation::of(&self.account);
        reservation.add(bytes).await?;
        Ok(reservation)
    }

    /// Runs blocking or CPU-heavy work on a thread of its own, so that other calls go on. Long work should poll
    /// [`Context::cancellation`].
    ///
    /// ```
    /// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
    /// # #[derive(Deserialize, JsonSchema)] struct Options {}
    /// # struct Example;
    /// # impl Template for Example {
    /// # type Options = Options;
    /// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
    ///     let _reservation = request.context.reserve(10 << 20).await?;
    ///     request.context.clone().blocking(move || request.documents()).await
    /// }
    /// # }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
    /// assert_eq!(Trial::new(Function::template(Example), json!({})).yaml("kind: Service").documents().await?.len(), 1);
    /// # Ok(()) }
    /// ```
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let (account, span) = (self.account.clone(), tracing::Span::current());
        match tokio::task::spawn_blocking(move || span.in_scope(|| account.enter(work))).await {
            Ok(result) => result,
            Err(error) => match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(error) => Err(error.into()),
            },
        }
    }
}
