//! Requests and results as whole values, and their chunked form on the wire. Server and client both use it.

mod assemble;
mod handover;
mod part;
mod split;

use std::fmt;

pub(crate) use assemble::Assembler;
use bytes::Bytes;
pub(crate) use handover::Handover;
pub use part::Done;
pub(crate) use part::{Message, Part};
use pkgfn_proto::{Call, Change, Deployment, Observation, Reference};
pub(crate) use split::Parts;

use crate::Tree;

/// The most YAML, values and other data that one request or response may hold in memory.
pub const MAX_STREAM_BYTES: usize = 512 << 20;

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
pub struct Output {
    /// Fetch and template: the files.
    pub tree: Option<Tree>,
    /// Template and deploy: the documents.
    pub yaml: Option<Bytes>,
    /// The rest of the result.
    pub done: Done,
}

/// A file of values. It may hold passwords: never quote it.
#[derive(Clone, PartialEq, Eq)]
pub struct ValuesFile {
    /// A path or a `secret/NAME/KEY`, for messages. It ends as the file or the key does.
    pub name: String,
    /// The content, as the user saved it.
    pub data: Bytes,
}

impl fmt::Debug for ValuesFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValuesFile").field("name", &self.name).finish_non_exhaustive()
    }
}
