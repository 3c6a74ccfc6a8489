//! The fetch stage: get a package's files.

use std::collections::BTreeMap;

use pkgfn_proto as proto;
use pkgfn_wire::{Done, Output};

use crate::{Context, Info, Options, Result, Tree};

/// A function that gets a package's files.
pub trait Fetch: Send + Sync + 'static {
    /// The step's options. Doc comments on the fields become the schema's descriptions.
    type Options: Options;

    /// The function's name, version and capabilities.
    fn info(&self) -> Info {
        Info::of_type::<Self>()
    }

    /// Refuses options that the schema allows but that cannot work. Hosts ask before they run any step.
    fn check(&self, _options: &Self::Options) -> Result<()> {
        Ok(())
    }

    /// Gets the files. The future is dropped if the call is cancelled.
    fn fetch(&self, request: FetchRequest<Self::Options>) -> impl Future<Output = Result<Fetched>> + Send;
}

/// One call of a fetch function.
#[non_exhaustive]
pub struct FetchRequest<O> {
    /// The step's options, already validated.
    pub options: O,
    /// The App, its Secrets and ConfigMaps, and the reporter.
    pub context: Context,
}

/// What a fetch step got.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fetched {
    /// The files.
    pub tree: Tree,
    /// What identifies them at their source: a digest, a commit or a chart version. Empty if nothing does.
    pub revision: String,
    /// More about the revision, such as the `tag` that was selected.
    pub details: BTreeMap<String, String>,
}

impl Fetched {
    /// A tree and its revision.
    pub fn new(tree: Tree, revision: impl Into<String>) -> Self {
        Self { tree, revision: revision.into(), details: BTreeMap::new() }
    }
}

impl From<Fetched> for Output {
    fn from(Fetched { tree, revision, details }: Fetched) -> Self {
        Self { tree: Some(tree), yaml: None, done: Done::Fetched(proto::Fetched { revision, details }) }
    }
}

impl From<Output> for Fetched {
    fn from(output: Output) -> Self {
        let done = if let Done::Fetched(done) = output.done { done } else { proto::Fetched::default() };
        Self { tree: output.tree.unwrap_or_default(), revision: done.revision, details: done.details }
    }
}
