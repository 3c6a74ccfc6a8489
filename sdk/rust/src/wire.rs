//! Requests and results as whole values, and their chunked form on the wire. Server and client both use it.

mod assemble;
mod part;
mod split;

use std::time::Duration;

pub(crate) use assemble::Assembler;
use bytes::Bytes;
pub(crate) use part::{Done, Message, Part};
use pkgfn_proto::{self as proto, Call, Deployment, Observation, Reference};
pub(crate) use split::Parts;

use crate::{Change, Deployed, Error, Fetched, Rendered, Tree, ValuesFile};

/// The most YAML, values and other data that one request or response may hold in memory.
pub(crate) const MAX_STREAM_BYTES: usize = 512 << 20;

/// One of the stage calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// `Fetch.Fetch`.
    Fetch,
    /// `Template.Template`.
    Template,
    /// `Deploy.Deploy`.
    Deploy,
    /// `Deploy.Delete`.
    Delete,
    /// `Deploy.Inspect`.
    Inspect,
}

/// A whole request. Each stage carries only its own fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Input {
    /// The options and their context.
    pub call: Call,
    /// The Secrets and ConfigMaps that the options name.
    pub references: Vec<Reference>,
    /// Answers to the function's queries so far.
    pub observations: Vec<Observation>,
    /// Template: the fetched files.
    pub tree: Option<Tree>,
    /// Template and deploy: the documents so far.
    pub yaml: Option<Bytes>,
    /// Template: the consumer's values.
    pub values: Vec<ValuesFile>,
    /// Deploy: where and how.
    pub deployment: Option<Deployment>,
    /// Deploy: what the applier changed.
    pub changes: Vec<Change>,
}

/// A whole successful response.
pub(crate) struct Output {
    pub tree: Option<Tree>,
    pub yaml: Option<Bytes>,
    pub done: Done,
}

impl From<Fetched> for Output {
    fn from(Fetched { tree, revision, details }: Fetched) -> Self {
        Self { tree: Some(tree), yaml: None, done: Done::Fetched(proto::Fetched { revision, details }) }
    }
}

impl From<Rendered> for Output {
    fn from(Rendered { yaml, tree }: Rendered) -> Self {
        Self { tree, yaml, done: Done::Templated(proto::Templated {}) }
    }
}

impl From<Deployed> for Output {
    fn from(Deployed { yaml, state, conditions, run_again_after, deferred_failure }: Deployed) -> Self {
        let seconds = |wait: Duration| u32::try_from(wait.as_secs()).unwrap_or(u32::MAX).max(1);
        let run_again_after_seconds = run_again_after.map_or(0, seconds);
        let deferred_failure = deferred_failure.map(|error| error.problems().to_vec()).unwrap_or_default();
        let state = state.unwrap_or_default();
        let done = proto::Deployed { state, conditions, run_again_after_seconds, deferred_failure };
        Self { tree: None, yaml, done: Done::Deployed(done) }
    }
}

impl From<Output> for Fetched {
    fn from(output: Output) -> Self {
        let done = if let Done::Fetched(done) = output.done { done } else { proto::Fetched::default() };
        Self { tree: output.tree.unwrap_or_default(), revision: done.revision, details: done.details }
    }
}

impl From<Output> for Rendered {
    fn from(output: Output) -> Self {
        Self { yaml: output.yaml, tree: output.tree }
    }
}

impl From<Output> for Deployed {
    fn from(output: Output) -> Self {
        let done = if let Done::Deployed(done) = output.done { done } else { proto::Deployed::default() };
        let seconds = done.run_again_after_seconds;
        Self {
            yaml: output.yaml,
            state: Some(done.state).filter(|state| !state.is_empty()),
            conditions: done.conditions,
            run_again_after: (seconds > 0).then(|| Duration::from_secs(seconds.into())),
            deferred_failure: Some(done.deferred_failure).filter(|all| !all.is_empty()).map(Error::from_problems),
        }
    }
}
