//! A function with its types erased, as a server runs it.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use futures::future::BoxFuture;
use pkgfn_memory::Account;
use pkgfn_proto::{DescribeResponse, Query, Stage};
use serde_json::Value;

use crate::{Cancellation, Description, Error, Input, Method, Output, Reporter, Result, Schema};

/// The capability of a function that checks options before any step runs. Every [`Handler`] has it.
pub const CHECK_CAPABILITY: &str = "check";

/// A call whose options have been accepted.
pub type Run = Box<dyn FnOnce(Method, CallState, Input) -> BoxFuture<'static, Result<Output>> + Send>;

/// What a server shares with the function for one call.
pub struct CallState {
    /// Streams events to the host.
    pub report: Reporter,
    /// Set when the call is over.
    pub cancellation: Cancellation,
    /// When the call runs out of time.
    pub deadline: Instant,
    /// The call's share of the server's memory.
    pub account: Account,
    /// What the function has asked to observe.
    pub open_queries: OpenQueries,
}

/// The queries of one call that the host has not answered. Once there is one, the call's outcome is to ask.
#[derive(Clone, Default)]
pub struct OpenQueries(Arc<Mutex<Vec<Query>>>);

impl OpenQueries {
    /// Asks for more. The host passes over a query that repeats.
    pub fn add(&self, queries: Vec<Query>) {
        self.lock().extend(queries);
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Vec<Query>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A function of any stage. Cheap to make and to clone.
#[derive(Clone)]
pub struct Handler {
    info: DescribeResponse,
    stage: Stage,
    derive_schema: fn() -> Value,
    /// Made on first use: a host embeds many functions and calls few.
    schema: Arc<OnceLock<Schema>>,
    prepare: Arc<dyn Fn(Value) -> Result<Run> + Send + Sync>,
    /// Its random key tells this process from any other.
    hasher: RandomState,
    revision: Arc<dyn Fn() -> String + Send + Sync>,
}

impl Handler {
    /// `info` needs no stages. A schema in it replaces the derived one. `prepare` gets options that fit the schema.
    pub fn new(
        mut info: DescribeResponse,
        stage: Stage,
        derive_schema: fn() -> Value,
        prepare: impl Fn(Value) -> Result<Run> + Send + Sync + 'static,
    ) -> Self {
        info.stages = vec![stage.into()];
        info.capabilities.push(CHECK_CAPABILITY.into());
        let (hasher, revision) = (RandomState::new(), Arc::new(String::new));
        Self { info, stage, derive_schema, schema: Arc::default(), prepare: Arc::new(prepare), hasher, revision }
    }

    /// `revision` changes whenever something that the function works with does, while the process runs.
    #[must_use]
    pub fn with_revision(self, revision: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { revision: Arc::new(revision), ..self }
    }

    /// The protocol's `instance`.
    pub(crate) fn instance(&self) -> String {
        format!("{:016x}", self.hasher.hash_one((self.revision)()))
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The stage that it serves.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The schema of its options.
    pub fn schema(&self) -> &Schema {
        let given = || serde_json::from_slice(&self.info.options_schema).ok();
        self.schema.get_or_init(|| given().map_or_else(|| Schema::derived((self.derive_schema)()), Schema::new))
    }

    /// What it answers to `Describe`.
    pub fn describe(&self) -> DescribeResponse {
        DescribeResponse { options_schema: self.schema().as_json().to_string().into(), ..self.summarized() }
    }

    /// The same for this process, which shares the schema and what is compiled of it.
    pub fn description(&self) -> Description {
        Description::with_schema(self.summarized(), self.schema().clone())
    }

    fn summarized(&self) -> DescribeResponse {
        let (mut answer, schema) = (self.info.clone(), self.schema().as_json());
        if answer.summary.is_empty() {
            answer.summary = schema.get("description").and_then(Value::as_str).unwrap_or_default().into();
        }
        answer
    }

    /// Checks the options, since the caller may be any gRPC client, and gives the call that they allow.
    pub(crate) fn prepare(&self, options: &[u8]) -> Result<Run> {
        let options = match options {
            [] => Value::Null,
            json => serde_json::from_slice(json).map_err(|_| Error::new("the options are not JSON"))?,
        };
        (self.prepare)(self.schema().check(options, |_, error| error)?)
    }
}
